"""Reaching any commit on the index's branches, by fetching only the range that holds it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count

import msgspec

from lockpoint.direct.cache import Cache
from lockpoint.direct.landmarks import COMMITS_PER_RANGE, Landmarks
from lockpoint.direct.objects import IndexCommit, Objects, index_commit, object_id
from lockpoint.git.failures import GitFailure
from lockpoint.git.protocol import Fetch
from lockpoint.git.upstream import Place, Upstream
from lockpoint.times import HOUR, format_time

_COMMITS_PER_HOUR = 80  # a guess at how many to fetch. Too few only costs another request


def _checked_range(commits: list[IndexCommit], first: IndexCommit | None, last: IndexCommit) -> list[IndexCommit]:
    """The commits from `first`, or from the root, up to `last`, given those after `first`.

    Raises unless each one is the first parent of the next.
    """
    parents, ids = [each.parent for each in commits], [first.id if first else None, *(each.id for each in commits)]
    if ids != [*parents, last.id]:
        raise GitFailure(f"The first parents of {last.id} do not lead to {ids[0] or 'a root'}, as the server said.")
    return [first, *commits] if first else commits


class Commits:
    def __init__(self, upstream: Upstream, cache: Cache, landmarks: Landmarks, progress: Callable[[str], None]) -> None:
        self._upstream = upstream
        self._objects = Objects(upstream, cache)
        self._cache = cache
        self._progress = progress
        self._landmarks = landmarks
        self._range_lock = threading.Lock()  # shared with siblings, so that no range is fetched twice
        self._tips: list[IndexCommit] = []
        self._squashed: dict[str, str | None] = {}  # by root

    def sibling(self, cache: Cache) -> "Commits":
        """One for another thread, with the same tips and landmarks. See `Upstream.sibling`."""
        sibling = Commits(self._upstream.sibling(), cache, self._landmarks, self._progress)
        sibling._tips, sibling._range_lock = self._tips, self._range_lock
        return sibling

    def branches(self) -> dict[str, str]:
        """The tips of the index's own branches. They are never cached."""
        self._progress("Listing the index's branches")
        return self._upstream.branches()

    def live_tip(self, branches: dict[str, str]) -> IndexCommit:
        return self._objects.commits({self._upstream.live_tip(branches): Place(archived=False)})[0]

    def shortly_before(self, tip: IndexCommit, time: int) -> IndexCommit | None:
        """The last commit made by a recent `time`, without dividing the segment. None if a squash came since."""
        commit = tip
        while commit.time > time and commit.parent:
            if not self._upstream.holds(commit.parent):
                depth = min(COMMITS_PER_RANGE, _COMMITS_PER_HOUR * (1 + (commit.time - time) // HOUR))
                self._upstream.fetch(Fetch([commit.parent], "tree:0", depth=depth))
            commit = index_commit(self._upstream.read(commit.parent), tip.place)
        self._upstream.forget()
        return commit if commit.time <= time else None

    def tips(self, branches: dict[str, str]) -> list[IndexCommit]:
        """The tips of the snapshot branches, oldest first, and then that of `master`."""
        live = self._upstream.live_tip(branches)
        places = {tip: Place(archived) for tip, archived in self._upstream.snapshot_tips(branches).items()}
        places[live] = Place(archived=False)
        self._tips = sorted(self._objects.commits(places), key=lambda tip: (tip.id == live, tip.time, tip.id))
        return self._tips

    def landmarks(self, tip: IndexCommit) -> list[IndexCommit]:
        """The last commit of each of a segment's ranges, oldest first."""
        *snapshots, live = self._tips
        # The live segment's name stays the same while its tip moves.
        segment = f"after/{snapshots[-1].id if snapshots else ''}" if tip.id == live.id else tip.id
        return self._landmarks.up_to(tip, segment)

    def range_up_to(self, landmarks: Sequence[IndexCommit], index: int) -> list[IndexCommit]:
        """The commits from the landmark before, or from the root, up to this one. Both ends are included."""
        with self._range_lock:
            return self._range(landmarks[index - 1] if index else None, landmarks[index])

    def _range(self, first: IndexCommit | None, last: IndexCommit) -> list[IndexCommit]:
        since = first.id if first else None
        key = f"range/{since}/{last.id}"
        if (cached := self._cache.get(key)) is not None:
            with suppress(msgspec.DecodeError, GitFailure):
                contents = msgspec.msgpack.decode(cached, type=list[bytes])
                return _checked_range([index_commit(each, last.place) for each in contents], first, last)
        self._progress(f"Fetching the commits up to {format_time(last.time)}")
        fetched = [*self._fetch_range(since, last)][::-1]
        commits = _checked_range([commit for commit, _ in fetched], first, last)
        contents = [content for _, content in fetched]
        self._cache.put(key, msgspec.msgpack.encode(contents))
        if first is None:
            self._objects.keep("commits", contents[0])  # the root's message names the tip that it replaced
        self._cache.save()
        return commits

    def _fetch_range(self, since: str | None, last: IndexCommit) -> Iterator[tuple[IndexCommit, bytes]]:
        """Newest first. Asks by depth, since a `have` makes the server read a whole tree. A longer range needs one."""
        self._upstream.fetch(Fetch([last.id], "tree:0", depth=COMMITS_PER_RANGE), last.place.archived)
        wanted: str | None = last.id
        for depth in count():
            if not wanted or wanted == since:
                break
            if depth >= COMMITS_PER_RANGE and not self._upstream.holds(wanted):
                self._upstream.load_history(wanted, since, last.place.archived)
            content = self._upstream.read(wanted)
            commit = index_commit(content, last.place, wanted)
            yield commit, content
            wanted = commit.parent
        self._upstream.forget()

    def squashed_tip(self, root: IndexCommit) -> str | None:
        """The id that a segment's root says it replaces. None where history really starts."""
        if root.id not in self._squashed:
            [(_, content)] = self._objects.read("commits", {root.id: root.place})
            self._squashed[root.id] = self._upstream.squashed_tip(root.id, content)
        return self._squashed[root.id]

    def replaced_tip(self, root: IndexCommit) -> IndexCommit | None:
        """The tip that a segment's root replaced. None if history starts there, or if nobody has that tip."""
        if (squashed := self.squashed_tip(root)) is None:
            return None
        return next((tip for tip in self._tips if tip.id == squashed), None) or self.look_up(squashed)

    def ranges_before(self, tip: IndexCommit, time: float) -> Iterator[list[IndexCommit]]:
        """The ranges that lead to `tip`, newest first and across squashes, less those that start after `time`."""
        current: IndexCommit | None = tip
        while current:
            landmarks = self.landmarks(current)
            start = next((index for index, each in enumerate(landmarks) if each.time >= time), len(landmarks) - 1)
            for index in range(start, -1, -1):
                commits = self.range_up_to(landmarks, index)
                yield commits
            current = self.replaced_tip(commits[0])

    def oldest_root(self, tip: IndexCommit) -> IndexCommit:
        """Where the history that leads to `tip` starts, as far as anybody has it."""
        return [commits[0] for commits in self.ranges_before(tip, 0)][-1]

    def ranges_behind(self, first: IndexCommit, landmarks: Sequence[IndexCommit]) -> Iterator[list[IndexCommit]]:
        """The ranges before the one that starts at `first`, newest first, across squashes and lost segments.

        `landmarks` are those of its segment up to `first`, and none if that is the root.
        """
        while True:
            for index in reversed(range(len(landmarks))):
                commits = self.range_up_to(landmarks, index)
                first = commits[0]
                yield commits
            older = [tip for tip in self._tips[:-1] if tip.time < first.time] if self.squashed_tip(first) else []
            if not (tip := self.replaced_tip(first) or next(reversed(older), None)):
                return
            landmarks = self.landmarks(tip)

    def look_up(self, commit_id: str) -> IndexCommit | None:
        """Any commit that a server offers, which may be a fork's. None if no repository has a commit with this id."""
        archived = self._upstream.is_archived(commit_id)
        content = b"" if archived is None else self._upstream.read(commit_id)
        self._upstream.forget()
        if object_id("commits", content) != commit_id:  # nothing, a tree or a file
            return None
        return index_commit(content, Place(bool(archived)))
