"""Dividing a segment without fetching its commits.

A segment can have 400,000 commits. But a server will name the commit at any depth below a tip. These commits are
the landmarks: each ends one range and starts the next, and only the ranges that matter are fetched.
"""

import re
import threading
from collections.abc import Callable
from itertools import pairwise

from cachetools import LRUCache

from lockpoint.direct.cache import Cache
from lockpoint.direct.objects import IndexCommit, Objects
from lockpoint.git.failures import GitFailure, Temporary
from lockpoint.git.protocol import Fetch
from lockpoint.git.upstream import Upstream
from lockpoint.times import format_time

COMMITS_PER_RANGE = 16_000  # about 2.5 MB
# `master` moves every few seconds. Its landmarks stay put for this long, so that their cached ranges stay useful.
REUSE_SECONDS = 86_400


class Landmarks:
    """Threads may share it, if nothing else uses `upstream` and `cache`."""

    def __init__(self, upstream: Upstream, cache: Cache, progress: Callable[[str], None]) -> None:
        self._upstream = upstream
        self._objects = Objects(upstream, cache)
        self._cache = cache
        self._progress = progress
        self._lock = threading.Lock()
        self._by_tip: LRUCache[str, list[IndexCommit]] = LRUCache(128)

    def up_to(self, tip: IndexCommit, segment: str) -> list[IndexCommit]:
        """The last commit of each of a segment's ranges, oldest first. `segment` names it in the cache."""
        with self._lock:
            if tip.id not in self._by_tip:
                key = f"landmarks/{segment}"
                if (below := self._cached_landmarks(key, tip)) is None:
                    self._progress(f"Dividing the segment that ends at {format_time(tip.time)}")
                    below = self._objects.commits(dict.fromkeys(reversed(self._ask_for_landmarks(tip)), tip.place))
                    self._cache.put(key, " ".join(each.id for each in [*below, tip]).encode())
                    self._cache.save()
                self._by_tip[tip.id] = [*below, tip]
            return self._by_tip[tip.id]

    def _cached_landmarks(self, key: str, tip: IndexCommit) -> list[IndexCommit] | None:
        """The landmarks of an earlier run, if they still serve. The cache lists them, and then that run's tip."""
        ids = [each.decode() for each in re.findall(rb"[0-9a-f]{40}", self._cache.get(key) or b"")]
        try:
            commits = self._objects.commits(dict.fromkeys(ids, tip.place))
            if not commits or not 0 <= tip.time - commits[-1].time <= REUSE_SECONDS:
                return None
            below = commits[:-1]
            in_order = all(earlier.time < later.time for earlier, later in pairwise([*below, tip]))
            return below if in_order and self._lead_to(tip, below) else None
        except Temporary:
            raise
        except GitFailure:  # the server lacks one, or it is not a commit
            return None

    def _lead_to(self, tip: IndexCommit, commits: list[IndexCommit]) -> bool:
        """Whether the server takes `commits` for ancestors of `tip`. It sends no ancestor of what a client has."""
        ids = [each.id for each in commits]
        if ids:
            self._upstream.fetch(Fetch(ids, "tree:0", haves=[tip.id]), tip.place.archived)
        was_sent = any(map(self._upstream.holds, ids))
        self._upstream.forget()
        return not was_sent

    def _ask_for_landmarks(self, tip: IndexCommit) -> list[str]:
        """The landmarks below `tip`, newest first.

        Where history is a single commit wide, every path to the root passes that commit, and so does the path of
        first parents. Where a merge makes it wider, the landmark moves further back. Just above the root, the single
        commit could be on a merged branch that is longer than the main line, so no landmark is placed there.
        """
        archived, margin = tip.place.archived, max(COMMITS_PER_RANGE // 16, 3)
        ids: list[str] = []
        depth = COMMITS_PER_RANGE
        while boundary := self._upstream.boundary(ids[-1] if ids else tip.id, depth, archived):
            if len(boundary) == 1:
                ids += boundary
            depth = COMMITS_PER_RANGE if len(boundary) == 1 else depth + margin
        if ids and not self._upstream.boundary(ids[-1], margin, archived):
            ids.pop()
        return ids
