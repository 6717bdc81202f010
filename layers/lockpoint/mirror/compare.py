"""Comparing one crate's two objects with what git says happened to its files, and rebuilding them."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from lockpoint.blobs.base import Blobs
from lockpoint.errors import LockpointError
from lockpoint.history.codec import Damaged
from lockpoint.history.head import Head, segment_number
from lockpoint.history.objects.lines import CrateLines, blob_id
from lockpoint.history.objects.scratch import Change, is_listing
from lockpoint.history.objects.shard import Shard, derive_shard
from lockpoint.history.objects.summaries import Revision

_CRATES_PER_READ = 256


class StoreDifference(NamedTuple):
    key: str
    problem: str


class Extent(NamedTuple):
    """The part of a store's history that git still has."""

    first: int
    last: int
    lost: Collection[int] = ()  # the numbers of the segments that it lacks
    listings: Collection[int] = ()  # the positions at which it lists every file, if all its changes are known

    def has_edits_at(self, at: int) -> bool:
        """The first commit changes nothing, and an edit takes the commit before it too."""
        is_lost = segment_number(at) in self.lost or segment_number(at - 1) in self.lost
        return self.first < at <= self.last and not is_lost


def stored_crates(blobs: Blobs, head: Head) -> set[str]:
    keys = [*blobs.keys(head.key("shards", "")), *blobs.keys(head.key("lines", ""))]
    return {key.rpartition("/")[2] for key in keys}


def each_crate(blobs: Blobs, head: Head, crates: list[str]) -> Iterator[tuple[str, bytes | None, bytes | None]]:
    """Each crate's name, shard and lines."""
    for start in range(0, len(crates), _CRATES_PER_READ):
        batch = crates[start : start + _CRATES_PER_READ]
        shards = blobs.get_many([head.key("shards", crate) for crate in batch])
        lines = blobs.get_many([head.key("lines", crate) for crate in batch])
        for crate, shard, stored in zip(batch, shards, lines, strict=True):
            yield crate, shard.data if shard else None, stored.data if stored else None


def _has_edit(lines: CrateLines, change: Change) -> bool:
    at, commit, time = change.commit
    edit = lines.edits.get((at, change.path))
    result = change.new if at > 0 else change.old
    return edit is not None and (edit.commit, edit.time, edit.blob) == (commit, time, result)


def _lacking(lines: CrateLines, changes: list[Change]) -> str | None:
    for change in changes:
        if is_listing(change):
            if blob_id(lines.files_at(change.commit.position).get(change.path)) != change.new:
                return f"{change.path} differs from git's"
        elif not _has_edit(lines, change):
            return f"what commit {change.commit.id} did to {change.path} is missing or wrong"
    return None


def _surplus(lines: CrateLines, changes: list[Change], extent: Extent) -> str | None:
    known = {(change.commit.position, change.path) for change in changes if not is_listing(change)}
    if any(extent.has_edits_at(edit.position) and key not in known for key, edit in lines.edits.items()):
        return "it has a change that git does not have"
    listed = {(change.commit.position, change.path) for change in changes if is_listing(change)}
    if any((at, path) not in listed for at in extent.listings for path in lines.files_at(at)):
        return "it has a file that git does not have"
    return None


def compare_crate(
    head: Head, crate: str, changes: list[Change], *, shard: bytes | None, lines: bytes | None, whole: Extent | None
) -> StoreDifference | Revision:
    """The first difference, or the crate's revision if there is none.

    If `changes` are all that happened in `whole`, anything more in the store is a difference too. Only what a reader of
    `head` can see is compared, since a running job may have written more.
    """
    lines_key, shard_key = head.key("lines", crate), head.key("shards", crate)
    extent = (whole or Extent(0, 0))._replace(first=head.first.position, last=head.last.position)
    listed = [change for change in changes if is_listing(change) or extent.has_edits_at(change.commit.position)]
    if lines is None and listed:
        return StoreDifference(lines_key, "missing" if shard else "missing, and so is its shard")
    try:
        history = CrateLines.from_bytes(lines_key, lines)
        if problem := _lacking(history, listed) or (_surplus(history, listed, extent) if whole else None):
            return StoreDifference(lines_key, problem)
        history.prove_every_state()
        expected = derive_shard(shard_key, crate, history).data
    except Damaged:
        return StoreDifference(lines_key, "damaged")
    try:
        stored = Shard(shard_key, shard)
        if shard != expected:
            ours, theirs = (list(each.timeline(head).items()) for each in (stored, Shard(shard_key, expected)))
            if ours != theirs:
                return StoreDifference(shard_key, "its versions differ from git's" if shard else "missing")
    except Damaged:
        return StoreDifference(shard_key, "damaged")
    return Revision(history.size, stored.size)


def beyond_repair(key: str) -> LockpointError:
    message = (
        f"{key} cannot be repaired, since part of it comes from history that git has lost. "
        "Restore it from a backup and repair again, or sync into a new store."
    )
    return LockpointError("store_unavailable", message)


def rebuilt_lines(extent: Extent, changes: list[Change], stored: bytes | None, from_git: CrateLines) -> CrateLines:
    """What git says of `extent`. Beyond it, what the store has: lost history, and what a sync has added meanwhile."""
    lines = CrateLines(from_git.key)
    with suppress(Damaged):
        kept = CrateLines.from_bytes(from_git.key, stored)
        lines.edits = {key: edit for key, edit in kept.edits.items() if not extent.has_edits_at(edit.position)}
        lines.base = kept.base if 0 in extent.lost else {}
    lines.absorb(from_git)
    with suppress(Damaged):
        lines.prove_every_state()
        if not (extent.lost and (_lacking(lines, changes) or _surplus(lines, changes, extent))):
            return lines
    if extent.lost:
        raise beyond_repair(lines.key)
    return from_git
