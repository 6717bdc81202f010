"""Limits on the time and memory that encoding and decoding take.

The decoder refuses what passes one. The encoder then stores the whole file instead of its graph.
"""

from typing import NamedTuple

from lockpoint.errors import LockpointError


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise OverLimit(self)


MAX_ENCODED_LENGTH = 6_000_000  # enough for the largest file, even if it does not compress

FILE_BYTES = Limit(4 << 20, "bytes")
TEXT_BYTES = Limit(5 << 20, "bytes")  # of the outline, and of the draft
PACKAGES = Limit(10_000, "packages")
EDGES = Limit(40_000, "dependencies")
FLAGS = Limit(250_000, "choices")
COMPARISONS = Limit(1_000_000, "comparisons of versions")
TOKENS = Limit(200_000, "lines and strings")
EDITS = Limit(50_000, "edits")
INDEX_FILES = Limit(3_000, "index files")
INDEX_READS = Limit(100, "successive reads of the index")
INDEX_BYTES = Limit(256 << 20, "bytes of index files")
INDEX_LINES = Limit(200_000, "lines of index files")
ENTRY_BYTES = Limit(16 << 20, "bytes of index entries")


class OverLimit(LockpointError):
    def __init__(self, limit: Limit) -> None:
        message = f"This encoded lockfile expands to over {limit.most:,} {limit.unit}. lockpoint never writes one."
        super().__init__("too_large", message)


class Malformed(LockpointError):
    """The check digits are right, but what they cover makes no sense."""

    def __init__(self) -> None:
        super().__init__("invalid_recipe", "This encoded lockfile holds something that lockpoint never writes.")


class Budget:
    """A running total that may not pass its limit."""

    def __init__(self, limit: Limit) -> None:
        self._limit, self._spent = limit, 0

    def spend(self, amount: int) -> None:
        self._spent += amount
        self._limit.check(self._spent)
