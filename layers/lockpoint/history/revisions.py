"""The revision table: how large each crate's two objects were when the last job finished with them.

Both objects only ever grow, so one that is smaller than the table says is out of date, or lost. A table that
lacks crates would hide such damage from a query, so it records how far it is complete, and a sync adds the rest.

A query wants a few hundred crates of 250,000, so the table is split into groups by a hash of the name, and each
group is a frame of its own. The object is the length of a first frame, that frame with the length of each group,
and then the groups. A group is the text `,NAME LINES SHARD` for each of its crates, in order of name.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from msgspec import Struct

from lockpoint.history.codec import Decoder, damaged, encode
from lockpoint.history.head import Head

_GROUPS = 4096  # of a new table
_LENGTH_BYTES = 4
# The table is completed in this many parts. The entry under a name that no crate can have counts the finished ones.
PARTS = 32
_PROGRESS = "*"

_decode_lengths = Decoder(list[int])
_decode_group = Decoder(str)


class Revision(Struct, frozen=True, array_like=True, gc=False):
    lines: int = 0  # `CrateLines.size`
    shard: int = 0  # `Shard.size`

    def latest(self, other: "Revision") -> "Revision":
        return Revision(max(self.lines, other.lines), max(self.shard, other.shard))


# No object is this large, so queries refuse a crate with this entry until it is repaired.
OUT_OF_DATE = Revision(1 << 40, 1 << 40)


def part_of(crate: str) -> int:
    return zlib.crc32(crate.encode()) % PARTS


def revisions_key(head: Head) -> str:
    return f"{head.generation}/revisions"


class RevisionTable:
    """Each crate's `Revision`. A method raises `Damaged` if the part that it reads is damaged."""

    def __init__(self, key: str, data: bytes | None) -> None:
        self._key = key
        self._data = memoryview(data or b"")
        self._offsets = [0] * (_GROUPS + 1)  # where each group's frame starts, and where the last one ends
        self._rewritten: dict[int, bytes] = {}
        self._texts: dict[int, str] = {}  # the frames that have been expanded
        if data is not None:
            start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
            offsets = list(accumulate(_decode_lengths(key, data[_LENGTH_BYTES:start]), initial=start))
            if len(offsets) == 1 or offsets[-1] != len(data):
                raise damaged(key, "it has the wrong length")
            self._offsets = offsets
        self._groups = range(len(self._offsets) - 1)

    def _frame(self, group: int) -> bytes | memoryview:
        return self._rewritten.get(group) or self._data[self._offsets[group] : self._offsets[group + 1]]

    def to_bytes(self) -> bytes:
        frames = [self._frame(group) for group in self._groups]
        lengths = encode(self._key, [len(frame) for frame in frames])
        return b"".join([len(lengths).to_bytes(_LENGTH_BYTES), lengths, *frames])

    def _group_of(self, crate: str) -> int:
        return zlib.crc32(crate.encode()) % len(self._groups)

    def _text(self, group: int) -> str:
        if group not in self._texts:
            frame = self._frame(group)
            self._texts[group] = _decode_group(self._key, frame) if frame else ""
        return self._texts[group]

    def _entries(self, group: int) -> dict[str, Revision]:
        rows = map(str.split, self._text(group).split(",")[1:])
        return {crate: Revision(int(lines), int(shard)) for crate, lines, shard in rows}

    def verify(self) -> None:
        for group in self._groups:
            self._text(group)

    def get(self, crate: str) -> Revision:
        _, found, rest = self._text(self._group_of(crate)).partition(f",{crate} ")
        if not found:
            return Revision()
        lines, shard = rest.partition(",")[0].split()
        return Revision(int(lines), int(shard))

    def crates(self) -> Iterator[str]:
        for group in self._groups:
            yield from self._entries(group).keys() - {_PROGRESS}

    @property
    def complete_parts(self) -> int:
        return self.get(_PROGRESS).lines

    @complete_parts.setter
    def complete_parts(self, count: int) -> None:
        group = self._group_of(_PROGRESS)
        self._rewrite(group, self._entries(group) | {_PROGRESS: Revision(count)})

    def _rewrite(self, group: int, entries: Mapping[str, Revision]) -> None:
        text = "".join(f",{crate} {each.lines} {each.shard}" for crate, each in sorted(entries.items()))
        self._rewritten[group], self._texts[group] = encode(self._key, text), text

    def advance(self, revisions: Mapping[str, Revision]) -> None:
        """Raise these crates' entries to at least the given revisions."""
        by_group = defaultdict(list)
        for crate, revision in revisions.items():
            if revision != Revision():
                by_group[self._group_of(crate)].append(crate)
        for group, crates in by_group.items():
            entries = self._entries(group)
            for crate in crates:
                entries[crate] = revisions[crate].latest(entries.get(crate, Revision()))
            self._rewrite(group, entries)
