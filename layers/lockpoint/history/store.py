"""A store as a source of history. Each snapshot reads the head first, and then only what that head lists."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from lockpoint.blobs.base import BlobReader
from lockpoint.cargo.index_entry import Release
from lockpoint.errors import LockpointError, Remedy
from lockpoint.history.crates import CrateCache, CrateReader
from lockpoint.history.earliest import absence_error, arrivals, earliest, presence, unknown_versions
from lockpoint.history.head import Head, read_head
from lockpoint.history.lines import CrateLines
from lockpoint.history.lookup import CommitCache, CommitLookup
from lockpoint.history.model import Commit, Located, LockedReleases, Status, Timeline, parse_moment
from lockpoint.history.protocol import CrateState
from lockpoint.history.shard import FOREVER, Shard, ShardAt
from lockpoint.history.status import status

# Of shards, counted as JSON. Index files get three times as much, and lists of commits a quarter.
CACHE_BYTES = 32 << 20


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
        """Open a local store and read its revision table now, so that a server's first request need not.

        A store that is empty or unreadable is left for that request to report.
        """
        if not self.blobs.is_remote:
            with suppress(LockpointError):
                CrateReader(self.blobs, self.snapshot().head, self._crates).read_revisions()

    def status(self) -> Status:
        return status(self.blobs)


class StoreSnapshot:
    """The history that one head lists, whatever writers do meanwhile."""

    def __init__(self, blobs: BlobReader, head: Head, crates: CrateCache, commits: CommitCache) -> None:
        self.head = head
        self.method = "mirror"
        self.newest, self.oldest, self.complete = head.last, head.first, head.complete
        self._blobs = blobs
        self._crates = CrateReader(blobs, head, crates)
        self._commits = CommitLookup(blobs, head, commits)
        self._shards: dict[str, Shard] = {}

    def shards(self, names: Iterable[str]) -> dict[str, Shard]:
        """The shard of each crate. A snapshot reads each at most once."""
        crates = {name: name.lower() for name in names}
        self._shards |= self._crates.shards(sorted(set(crates.values()) - self._shards.keys()))
        return {name: self._shards[crate] for name, crate in crates.items()}

    def earliest(self, releases: LockedReleases, published: int | None = None) -> Located:
        """Reads one shard for each crate, and one object more before it calls a version unknown."""
        shards = self.shards({each.name for each in releases})
        spans = presence(releases, shards, self.head)
        if absent := {each: releases[each] for each in releases if not spans[each]}:
            # Checking one is enough: if that version really is unknown, there is no answer.
            for each in unknown_versions(absent, shards, self.head)[:1]:
                self._crates.confirm_absent(each.name, each.version)
            raise absence_error(absent, shards, self.head, published)
        commit = earliest(spans, self.head)
        arrived = arrivals(spans, commit.position)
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
            self._crates.confirm_never_existed(sorted(absent))
        return {name: shard.timeline(self.head) for name, shard in shards.items()}

    def known_releases(self, names: Iterable[str]) -> Mapping[str, list[Release]]:
        return {
            name: [line for states in timeline.values() for state in states for line in state.releases]
            for name, timeline in self.timelines(names).items()
        }

    def index_files(self, crates: Sequence[str], commit: Commit) -> list[bytes | None]:
        files = self._crates.index_files(crates, commit)
        return [files[crate] for crate in crates]

    def each_index_file(self, crates: Sequence[str], commit: Commit) -> Iterator[bytes | None]:
        return self._crates.each_index_file(crates, commit)

    def each_lines(self, crates: Sequence[str], commit: Commit) -> Iterator[CrateLines]:
        return self._crates.each_lines(crates, commit)

    def some_crates(self, count: int | None) -> list[str]:
        prefix = self.head.key("shards", "")
        return [key.removeprefix(prefix) for key in self._blobs.keys(prefix, limit=count)]

    def changed_since(self, commit: str) -> set[str] | None:
        """The lower-case crates whose shards changed after `commit`, or None if the change log does not reach it.

        It may add crates that changed only after this snapshot's newest commit.
        """
        at = self.position_of(commit)
        if at == self.newest.position:
            return set()
        if at is None or (log := self._crates.changes_after(at)) is None:
            return None
        return {crate for crate in log.crates if log.changed_after(crate, at)}

    def resolve(self, moment: str) -> Commit:
        named = parse_moment(moment)
        return self.commit_by(named) if isinstance(named, int) else self._commits.by_id(named)

    def commit_by(self, time: int) -> Commit:
        return self._commits.by_time(time)

    def position_of(self, commit: str) -> int | None:
        return self._commits.position_of(commit)

    def page(self, at: int) -> list[Commit]:
        return self._commits.page(at)
