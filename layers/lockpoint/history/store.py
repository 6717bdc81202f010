"""A store as a source of history. Each snapshot reads the head first, and then only what that head lists."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from lockpoint.blobs.base import BlobReader
from lockpoint.cargo.index_entry import Release
from lockpoint.errors import LockpointError, Remedy
from lockpoint.history.head import Head, read_head
from lockpoint.history.model import Commit, Located, LockedChecksums, MissingHistory, Status, Timeline, parse_moment
from lockpoint.history.objects.scratch import job_progress
from lockpoint.history.objects.shard import FOREVER, Shard, ShardAt
from lockpoint.history.protocol import CrateState
from lockpoint.history.reading.commits import CommitCache, CommitLookup
from lockpoint.history.reading.crates import CrateCache, CrateReader
from lockpoint.history.reading.earliest import absence_error, earliest, unknown_versions
from lockpoint.times import format_time

# Of shards, counted as JSON. Index files get three times as much, and lists of commits a quarter.
CACHE_BYTES = 32 << 20


def _missing(after: Commit, before: Commit) -> MissingHistory:
    after_at, before_at = format_time(after.time), format_time(before.time)
    return {"after": after.id, "after_at": after_at, "before": before.id, "before_at": before_at}


class StoreHistory:
    """A store's history. Keep one for many requests: it caches what it reads, yet sees every change to the store."""

    def __init__(self, blobs: BlobReader, cache_bytes: int = CACHE_BYTES) -> None:
        self.blobs = blobs
        self._crates = CrateCache(cache_bytes)
        self._commits = CommitCache(cache_bytes // 4)

    def snapshot(self) -> "StoreSnapshot":
        head = read_head(self.blobs)
        if not head.segments:
            if head.newer:
                raise LockpointError("mirror_empty", "Nothing is mirrored yet. The first sync is under way.")
            raise LockpointError("mirror_empty", "Nothing is mirrored yet.", remedy=Remedy.FIRST_SYNC)
        return self.snapshot_at(head)

    def snapshot_at(self, head: Head) -> "StoreSnapshot":
        return StoreSnapshot(self.blobs, head, self._crates, self._commits)

    def open_early(self) -> None:
        """Read a local store's revision table now, to spare a server's first request. That one reports a failure."""
        if not self.blobs.is_remote:
            with suppress(LockpointError):
                CrateReader(self.blobs, self.snapshot().head, self._crates).read_revisions()

    def status(self) -> Status:
        head = read_head(self.blobs)
        first, last = (head.first, head.last) if head.segments else (None, None)
        report: Status = {
            "head": last.id if last else None,
            "head_at": format_time(last.time) if last else None,
            "age_seconds": int(time.time()) - last.time if last else None,
            "oldest": first.id if first else None,
            "oldest_at": format_time(first.time) if first else None,
            "complete": bool(first) and head.complete,
            "segments": len(head.segments),
            "commits": head.commits,
            "jobs": [job_progress(self.blobs, job) for job in head.jobs],
        }
        if head.gaps:
            report["gaps"] = [_missing(gap.after, gap.before) for gap in head.gaps]
        return report


class StoreSnapshot:
    """The history that one head lists, whatever writers do meanwhile."""

    def __init__(self, blobs: BlobReader, head: Head, crates: CrateCache, commits: CommitCache) -> None:
        self.head = head
        self.method = "mirror"
        self.newest, self.oldest, self.complete = head.last, head.first, head.complete
        self._blobs = blobs
        self.crates = CrateReader(blobs, head, crates)
        self.commits = CommitLookup(blobs, head, commits)
        self._shards: dict[str, Shard] = {}

    def shards(self, names: Iterable[str]) -> dict[str, Shard]:
        """The shard of each crate. A snapshot reads each at most once."""
        crates = {name: name.lower() for name in names}
        self._shards |= self.crates.shards(sorted(set(crates.values()) - self._shards.keys()))
        return {name: self._shards[crate] for name, crate in crates.items()}

    def earliest(self, releases: LockedChecksums, published: int | None = None, with_complete: bool = False) -> Located:
        """Reads one shard for each crate, and one object more before it calls a version unknown."""
        shards = self.shards({each.name for each in releases})
        spans = {each: shards[each.name].spans(each.name, each.version, releases[each], self.head) for each in releases}
        if absent := {each: releases[each] for each in releases if not spans[each]}:
            # Checking one is enough: if that version really is unknown, there is no answer.
            for each in unknown_versions(absent, shards, self.head)[:1]:
                self.crates.confirm_absent(each.name, each.version)
            raise absence_error(absent, shards, self.head, published)
        commit = earliest(spans, self.head)
        arrived = {each: span.since for each in spans for span in spans[each] if span.since <= commit}
        gap = next((gap for gap in self.head.gaps if gap.before == commit), None)
        return Located(
            commit=commit,
            exact=self.head.is_exact(commit.position),
            doubt=f"The index's history {gap} is lost, and the true commit may be in it." if gap else None,
            arrivals={each: since for each, since in arrived.items() if self.head.is_exact(since.position)},
            gone={each: shards[each.name].timeline(self.head) for each in spans if spans[each][-1].end != FOREVER},
        )

    def crates_at(self, commit: Commit, names: Iterable[str]) -> Mapping[str, CrateState]:
        return {name: ShardAt(shard, commit.position) for name, shard in self.shards(names).items()}

    def timelines(self, names: Iterable[str]) -> Mapping[str, Timeline]:
        """Reads one shard for each crate, and one object more for each that has none."""
        shards = self.shards(names)
        if absent := {name.lower() for name, shard in shards.items() if not shard.size}:
            self.crates.confirm_never_existed(sorted(absent))
        return {name: shard.timeline(self.head) for name, shard in shards.items()}

    def known_releases(self, names: Iterable[str]) -> Mapping[str, list[Release]]:
        return {
            name: [line for states in timeline.values() for state in states for line in state.releases]
            for name, timeline in self.timelines(names).items()
        }

    def index_files(self, crates: Sequence[str], commit: Commit) -> list[bytes | None]:
        return self.crates.index_files(crates, commit)

    def each_index_file(self, crates: Sequence[str], commit: Commit) -> Iterator[bytes | None]:
        return (lines.content_at(commit.position) for lines in self.crates.each_lines(crates, commit))

    def file_changes(self, crates: Sequence[str]) -> Iterator[set[Commit]]:
        for lines in self.crates.each_lines(crates, self.newest):
            edits = (each for each in lines.edits.values() if self.head.holds(each.position))
            yield {Commit(each.position, each.commit, each.time) for each in edits}

    def some_crates(self, count: int | None) -> list[str]:
        prefix = self.head.key("shards", "")
        return [key.removeprefix(prefix) for key in self._blobs.keys(prefix, limit=count)]

    def changed_since(self, commit: str) -> set[str] | None:
        """The lower-case crates whose shards changed after `commit`, or None if the change log does not reach it.

        It may add crates that changed only after this snapshot's newest commit.
        """
        at = self.commits.position_of(commit)
        if at == self.newest.position:
            return set()
        if at is None or (log := self.crates.changes_after(at)) is None:
            return None
        return {crate for crate in log.crates if log.changed_after(crate, at)}

    def resolve(self, moment: str) -> Commit:
        named = parse_moment(moment)
        return self.commits.by_time(named) if isinstance(named, int) else self.commits.by_id(named)
