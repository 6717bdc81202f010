"""Reading index files one at a time, as Cargo asks for them, without a round trip to S3 for each."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from lockpoint.cargo.index_entry import Dependency, dependencies_of
from lockpoint.cargo.names import is_crate_name
from lockpoint.errors import LockpointError
from lockpoint.history.model import Commit
from lockpoint.history.protocol import History, Snapshot
from lockpoint.history.store import StoreHistory

REUSE_SECONDS = 1.0
_COMMITS = 64
_FILES = 20_000
_READERS = 32


class IndexAt(NamedTuple):
    snapshot: Snapshot
    commit: Commit


def _newest_dependencies(content: bytes) -> list[Dependency]:
    end = len(content) - content.endswith(b"\n")
    return dependencies_of(content[content.rfind(b"\n", 0, end) + 1 : end])


class IndexReader:
    """Reads index files for the sparse routes. Safe across threads.

    For a store in S3, it saves round trips in two ways:

    - Requests that name a commit by its full id share a head for a second. Only a repair changes their answers.
    - With `read_ahead`, it reads a crate's dependencies in the background, and then their own non-optional ones.
      Cargo asks for most of those next, and keeps at most two requests going over HTTP/1.1.
    """

    def __init__(self, history: History, read_ahead: bool) -> None:
        self._history = history
        self._is_remote = isinstance(history, StoreHistory) and history.blobs.is_remote
        self._pool = ThreadPoolExecutor(_READERS) if read_ahead and self._is_remote else None
        self._lock = threading.Lock()
        self._recent: TTLCache[str, IndexAt] = TTLCache(_COMMITS, REUSE_SECONDS)
        self._started: LRUCache[tuple[str, str], Future[None]] = LRUCache(_FILES)  # by commit and crate
        self._answered: LRUCache[tuple[str, str], bool] = LRUCache(_FILES)  # so their dependencies are started too

    def open(self, moment: str, fresh: bool = False) -> IndexAt:
        """The index at an id, a time or a date. With `fresh`, the head is read whatever the moment is."""
        with self._lock:
            index = None if fresh else self._recent.get(moment.lower())
        if index is None:
            snapshot = self._history.snapshot()
            index = IndexAt(snapshot, snapshot.resolve(moment))
            if self._is_remote:
                with self._lock:
                    self._recent[index.commit.id] = index
        return index

    def file(self, index: IndexAt, crate: str) -> bytes | None:
        """The lower-case crate's file, or None if the crate did not exist then."""
        key = index.commit.id, crate
        with self._lock:
            is_new = key not in self._answered
            started = self._started.get(key) if is_new else None
        if started and not started.cancel():
            wait([started])  # if it failed, the read below says why
        [content] = index.snapshot.index_files([crate], index.commit)
        if is_new:
            self._read_ahead(index, content, with_optional=True)
            with self._lock:
                self._answered[key] = True
        return content

    def _read_ahead(self, index: IndexAt, content: bytes | None, with_optional: bool) -> None:
        if self._pool is None or content is None:
            return
        for dependency in _newest_dependencies(content):
            crate = dependency.crate.lower()
            if is_crate_name(crate) and (with_optional or not dependency.optional):
                with self._lock:
                    if (index.commit.id, crate) not in self._started:
                        task = self._pool.submit(self._fill_cache, index, crate, follow=not dependency.optional)
                        self._started[index.commit.id, crate] = task

    def _fill_cache(self, index: IndexAt, crate: str, follow: bool) -> None:
        with suppress(LockpointError):
            [content] = index.snapshot.index_files([crate], index.commit)
            if follow:
                self._read_ahead(index, content, with_optional=False)
