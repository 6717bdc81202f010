"""The history of the index, read straight from git."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path

from cachetools import LRUCache

from lockpoint.cargo.index_entry import Release, parse_line
from lockpoint.cargo.index_file import IndexFile
from lockpoint.direct.cache import Cache
from lockpoint.direct.commits import Commits
from lockpoint.direct.files import FileServer, locate, read_files
from lockpoint.direct.landmarks import Landmarks
from lockpoint.direct.moments import Moments
from lockpoint.direct.objects import IndexCommit, Objects
from lockpoint.direct.search import Search
from lockpoint.git.upstream import Upstream
from lockpoint.history.model import Commit, Located, LockedChecksums
from lockpoint.history.protocol import CrateState
from lockpoint.times import DAY, looks_like_time, parse_time

RECENT_SECONDS = 14 * DAY  # a time this near the newest commit is quickest to reach by walking back from it


@contextmanager
def _meanwhile(work: Callable[[], object]) -> Iterator[None]:
    """Do `work` beside the block. Unlike a pool's thread, this one does not hold up the exit after Ctrl-C."""
    done: Future[object] = Future()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        yield
    except Exception:
        wait([done])
        raise
    done.result()


class DirectHistory:
    """Answers with partial fetches from `upstream`, which nothing else may use meanwhile. Threads may share it.

    What it fetches is cached in `cache_folder`. `progress` is told of each step, in a line of plain text.
    """

    def __init__(self, upstream: Upstream, cache_folder: Path, progress: Callable[[str], None] | None = None) -> None:
        self._session, self._report = upstream.session, progress or (lambda _: None)
        self._session.on_wait = lambda seconds, reason: self._report(f"{reason} Trying again in {seconds:.0f} s")
        self.lock = threading.Lock()  # snapshots share all that follows, and hold this while they use any of it
        self.cache_folder, self.is_remote = cache_folder, upstream.is_remote
        cache, landmarks = Cache(cache_folder), Landmarks(upstream.sibling(), Cache(cache_folder), self.progress)
        self.objects = Objects(upstream, cache)
        self.commits = Commits(upstream, cache, landmarks, self.progress)
        # By commit id. Cargo's every request names its commit, which must not cost a request to git each time.
        self.on_a_branch: LRUCache[str, IndexCommit] = LRUCache(1024)
        self.servers: LRUCache[str, FileServer] = LRUCache(8)

    def progress(self, step: str) -> None:
        megabytes = self._session.bytes_received / 1e6
        self._report(f"{step} ({megabytes:.1f} MB so far)" if megabytes >= 0.1 else step)

    def snapshot(self) -> "DirectSnapshot":
        return DirectSnapshot(self)


class DirectSnapshot:
    """The history up to the tips that the branches have when they are first needed."""

    def __init__(self, source: DirectHistory) -> None:
        self._source = source
        self.method = "direct"
        self._has_met_gap = False
        self._root: IndexCommit | None = None

    @cached_property
    def _branches(self) -> dict[str, str]:
        with self._source.lock:
            return self._source.commits.branches()

    @cached_property
    def _tips(self) -> list[IndexCommit]:
        branches = self._branches
        with self._source.lock:
            return self._source.commits.tips(branches)

    @cached_property
    def _live_tip(self) -> IndexCommit:
        """Apart from `_tips`, so that a look at the newest commit never asks the archive."""
        source, branches = self._source, self._branches
        with source.lock:
            tip = source.commits.live_tip(branches)
            source.on_a_branch[tip.id] = tip
        return tip

    def _find_root(self, commits: Commits, tips: Sequence[IndexCommit]) -> IndexCommit:
        self._root = self._root or commits.oldest_root(tips[0])
        return self._root

    @property
    def _oldest_root(self) -> IndexCommit:
        tips = self._tips
        with self._source.lock:
            return self._find_root(self._source.commits, tips)

    @property
    def newest(self) -> Commit:
        return self._live_tip.public

    @property
    def oldest(self) -> Commit:
        return self._oldest_root.public

    @property
    def complete(self) -> bool:
        """Only the oldest segment is looked at, so a gap after it counts only once a search has run into it."""
        if self._has_met_gap:
            return False
        root = self._oldest_root
        with self._source.lock:
            return self._source.commits.squashed_tip(root) is None

    def earliest(self, releases: LockedChecksums, published: int | None = None, with_complete: bool = False) -> Located:
        source, tips = self._source, self._tips
        with source.lock, ExitStack() as searching:
            if with_complete and source.is_remote:  # find the oldest root while the search waits for the server
                sibling = source.commits.sibling(Cache(source.cache_folder))
                searching.enter_context(_meanwhile(partial(self._find_root, sibling, tips)))
            commit, located = Search(source.commits, source.objects, releases, published, source.progress).run(tips)
            source.on_a_branch[commit.id] = commit
        self._has_met_gap |= not located.exact and not located.doubt
        return located

    def _resolve(self, moment: str) -> IndexCommit:
        source = self._source
        with source.lock:
            commit = source.on_a_branch.get(moment)
        if commit is None:
            moments = Moments(source.commits, self._tips, source.progress)
            with source.lock:
                commit = moments.resolve(moment)
                source.on_a_branch[commit.id] = commit
        return commit

    def _resolve_recent(self, time: int) -> IndexCommit | None:
        source, tip = self._source, self._live_tip
        if not 0 <= tip.time - time <= RECENT_SECONDS:
            return None
        with source.lock:
            key = f"{tip.id} {time}"
            if commit := source.on_a_branch.get(key) or source.commits.shortly_before(tip, time):
                source.on_a_branch[key] = source.on_a_branch[commit.id] = commit
        return commit

    def resolve(self, moment: str) -> Commit:
        recent = self._resolve_recent(parse_time(moment)) if looks_like_time(moment) else None
        return (recent or self._resolve(moment)).public

    def crates_at(self, commit: Commit, names: Iterable[str]) -> Mapping[str, CrateState]:
        objects, at, crates = self._source.objects, self._resolve(commit.id), {name: name.lower() for name in names}
        with self._source.lock:
            blobs = locate(objects, {at: set(crates.values())})[at]
            files = {crate: IndexFile(content) for crate, content in read_files(objects, at, blobs)}
        return {name: files.get(crate) or IndexFile(b"") for name, crate in crates.items()}

    def index_files(self, crates: Sequence[str], commit: Commit) -> list[bytes | None]:
        return list(self.each_index_file(crates, commit))

    def each_index_file(self, crates: Sequence[str], commit: Commit) -> Iterator[bytes | None]:
        source, at = self._source, self._resolve(commit.id)
        with source.lock:
            if at.id not in source.servers:
                source.progress(f"Reading index files at {at.id[:10]}")
                source.servers[at.id] = FileServer(source.objects, at)
            return source.servers[at.id].read(crates)

    def known_releases(self, names: Iterable[str]) -> Mapping[str, list[Release]]:
        crates = {name: name.lower() for name in names}
        files = zip(crates.items(), self.index_files(list(crates.values()), self.newest), strict=True)
        return {
            name: [release for line in (file or b"").splitlines() if (release := parse_line(crate, line))]
            for (name, crate), file in files
        }
