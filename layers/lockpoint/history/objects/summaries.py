"""The two objects that sum up all crates: the revision table and the change log.

The revision table says how large each crate's two objects were when the last job finished with them.
Both only ever grow, so one that is smaller than the table says is out of date, or lost. A table that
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

from lockpoint.history.codec import Damaged, Decoder, damaged, encode

MAX_CRATES = 10_000  # in the change log: at 5,000 commits a day, no less than two days' worth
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


class RevisionTable:
    """Each crate's `Revision`. A method raises `Damaged` if the part that it reads is damaged."""

    def __init__(self, key: str, data: bytes | None) -> None:
        self._key = key
        self.is_blank = data is None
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

    @classmethod
    def sound_or_empty(cls, key: str, data: bytes | None) -> "RevisionTable":
        """Reads every part, and gives an empty table if any is damaged."""
        try:
            table = cls(key, data)
            for group in table._groups:
                table._text(group)
        except Damaged:
            return cls(key, None)
        return table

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


class ChangeLog(Struct, frozen=True, array_like=True):
    """Lists every crate whose shard has an event after position `since`, up to `until`. Stored as a JSON array.

    It lets a reader keep its cache when the head moves, and tells the watch function where to look. A store works
    without it: a reader that it cannot help reads every shard again.
    """

    since: int
    until: int
    crates: dict[str, int]  # the position of each one's newest event

    @classmethod
    def from_bytes(cls, key: str, data: bytes | None) -> "ChangeLog | None":
        """None if the log is absent or damaged. The next sync then starts a new one."""
        try:
            return None if data is None else _decode_log(key, data)
        except Damaged:
            return None

    def to_bytes(self, key: str) -> bytes:
        return encode(key, self)

    def covers(self, since: int, until: int) -> bool:
        return self.since <= since <= until <= self.until

    def changed_after(self, crate: str, at: int) -> bool:
        return self.crates.get(crate, at) > at

    def extended(self, until: int, changed: Mapping[str, int]) -> "ChangeLog":
        """With the changes from `self.until` to `until` added, and the oldest dropped if there are too many."""
        crates = self.crates | {crate: at for crate, at in changed.items() if at > self.crates.get(crate, self.since)}
        positions = sorted(crates.values(), reverse=True)
        since = min(positions[MAX_CRATES], until) if len(positions) > MAX_CRATES else self.since
        return ChangeLog(since, until, {crate: at for crate, at in sorted(crates.items()) if at > since})


_decode_log = Decoder(ChangeLog)
