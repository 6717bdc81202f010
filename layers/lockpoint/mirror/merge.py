"""A job's second phase: fetch the changed files, and merge them into each crate's two objects."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from lockpoint.blobs.base import MAX_ATTEMPTS, Blobs, Write, contended
from lockpoint.git.upstream import Places, Upstream
from lockpoint.history.codec import damaged, refuse_newer
from lockpoint.history.head import Head
from lockpoint.history.objects.lines import BaseFile, CrateLines, Edit, diff, split
from lockpoint.history.objects.scratch import Change, MergedCrate, is_listing
from lockpoint.history.objects.shard import derive_shard
from lockpoint.history.objects.summaries import Revision
from lockpoint.mirror.scan import objects_of

_CHANGES_PER_FETCH = 2_000
_CRATES_PER_WRITE = 256
_BYTES_PER_WRITE = 16 << 20


# Makes a crate's new lines from the stored object, if there is one, and what git adds.
Combine = Callable[[bytes | None, CrateLines], CrateLines]


class MalformedLine(NamedTuple):
    crate: str
    commit: str  # the one that brought the line; empty if it was there when the mirrored history starts


@dataclass
class Tally:
    """What some units of work did."""

    crates: int = 0
    writes: int = 0
    malformed: list[MalformedLine] = field(default_factory=list)

    def summary(self) -> dict[str, object]:
        return {"crates": self.crates, "writes": self.writes, "malformed": [list(each) for each in self.malformed[:20]]}

    def add(self, other: "Tally") -> None:
        self.crates += other.crates
        self.writes += other.writes
        self.malformed += other.malformed


def _lines_from_git(read_file: Callable[[str], bytes], key: str, changes: list[Change]) -> tuple[CrateLines, int]:
    """The edits that `changes` make to one crate, and the size of its largest file."""
    read = lru_cache(2)(lambda blob: read_file(blob) if blob else None)  # one change's new is the next's old
    lines, largest = CrateLines(key), 0
    for change in sorted(changes):
        path, (at, commit, time), old_id, new_id = change.path, change.commit, change.old, change.new
        old, new = read(old_id), read(new_id)
        largest = max(largest, len(new or old or b""))
        if is_listing(change):
            lines.base[path] = BaseFile(path, new_id or "", split(new))
        elif at > 0:
            lines.edits[at, path] = Edit(at, path, commit, time, new_id, diff(old, new))
        else:
            lines.edits[at, path] = Edit(at, path, commit, time, old_id, diff(new, old))
    return lines, largest


def read_crates(
    upstream: Upstream, head: Head, changes: Mapping[str, list[Change]], places: Places, held: Mapping[str, bytes]
) -> Iterator[dict[str, CrateLines]]:
    """What `changes` add to each crate, in batches small enough to hold. Files in `held` are not fetched."""

    def read_file(blob: str) -> bytes:
        return held[blob] if blob in held else upstream.read(blob)

    waiting = sorted(changes, reverse=True)
    while waiting:
        crates: list[str] = []
        count = 0
        while waiting and count < _CHANGES_PER_FETCH:
            crates.append(waiting.pop())
            count += len(changes[crates[-1]])
        wanted = (each for crate in crates for change in changes[crate] for each in objects_of(change, places))
        upstream.load("blobs", ((blob, place) for blob, place in wanted if blob not in held))
        batch, size = {}, 0
        for crate in crates:
            batch[crate], largest = _lines_from_git(read_file, head.key("lines", crate), changes[crate])
            size += largest
            if crate == crates[-1] or len(batch) >= _CRATES_PER_WRITE or size >= _BYTES_PER_WRITE:
                yield batch
                batch, size = {}, 0
        upstream.forget()


def _merged(stored: bytes | None, addition: CrateLines) -> CrateLines:
    lines = CrateLines.from_bytes(addition.key, stored)
    lines.absorb(addition)
    return lines


def write_crates(
    blobs: Blobs, head: Head, additions: Mapping[str, CrateLines], rebuild: Combine | None = None
) -> tuple[Tally, dict[str, MergedCrate]]:
    """Merge the additions into each crate's lines, and derive its shard again. A repair passes `rebuild`.

    A shard is read before its lines and written after them. So if it is still unchanged by then, what replaces it
    comes from lines that are no older than its own, and a slow writer cannot undo a fast one.
    """
    tally, merged = Tally(crates=len(additions)), {}
    crates = list(additions)
    for _ in range(MAX_ATTEMPTS):
        old_shards = blobs.get_many([head.key("shards", crate) for crate in crates])
        old_lines = blobs.get_many([head.key("lines", crate) for crate in crates])
        line_writes, shard_writes = {}, {}
        for crate, old_shard, stored in zip(crates, old_shards, old_lines, strict=True):
            addition, key = additions[crate], head.key("shards", crate)
            if old_shard and not stored and not rebuild:
                raise damaged(addition.key, "it is missing")
            lines = (rebuild or _merged)(stored.data if stored else None, addition)
            shard = derive_shard(key, crate, lines)
            merged[crate] = MergedCrate(Revision(lines.size, shard.size), shard.changed_at)
            brought = {edit.commit for edit in addition.edits.values()} | ({""} if addition.base else set())
            tally.malformed += [MalformedLine(crate, commit) for commit in shard.malformed if commit in brought]
            refuse_newer(key, old_shard.data if old_shard else b"")
            if (data := lines.to_bytes()) != (stored.data if stored else None):
                line_writes[crate] = Write(lines.key, data, stored)
            if shard.data != (old_shard.data if old_shard else None):
                shard_writes[crate] = Write(key, shard.data, old_shard)
        crates = []
        for writes in (line_writes, shard_writes):
            due = [crate for crate in writes if crate not in crates]
            done = blobs.put_many([writes[crate] for crate in due])
            crates += [crate for crate, ok in zip(due, done, strict=True) if not ok]
            tally.writes += sum(done)
        if not crates:
            return tally, merged
    raise contended(head.key("shards", crates[0]))
