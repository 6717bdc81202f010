"""Reaching any commit on the index's branches without fetching the commits on the way to it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec

from lockpoint.direct.cache import Cache
from lockpoint.direct.landmarks import Landmarks
from lockpoint.direct.objects import Objects, object_id
from lockpoint.direct.ranges import IndexCommit, checked_range, index_commit, read_commits
from lockpoint.git.commits import parse_commit
from lockpoint.git.failures import GitFailure
from lockpoint.git.protocol import Fetch
from lockpoint.git.upstream import Place, Upstream
from lockpoint.times import format_time


class Commits:
    def __init__(self, upstream: Upstream, objects: Objects, cache: Cache, progress: Callable[[str], None]) -> None:
        self._upstream = upstream
        self._objects = objects
        self._cache = cache
        self._progress = progress
        self._landmarks = Landmarks(upstream, objects, cache, progress)
        self._tips: list[IndexCommit] = []
        self._squashed: dict[str, str | None] = {}  # by root

    def tips(self) -> list[IndexCommit]:
        """The tips of the snapshot branches, oldest first, and then that of `master`. They are never cached."""
        self._progress("Listing the index's branches")
        branches = self._upstream.branches()
        live = self._upstream.live_tip(branches)
        places = {tip: Place(archived) for tip, archived in self._upstream.snapshot_tips(branches).items()}
        places[live] = Place(archived=False)
        self._tips = sorted(read_commits(self._objects, places), key=lambda tip: (tip.id == live, tip.time, tip.id))
        return self._tips

    def landmarks(self, tip: IndexCommit) -> list[IndexCommit]:
        """The last commit of each of a segment's ranges, oldest first."""
        *snapshots, live = self._tips
        is_live = tip.id == live.id
        return self._landmarks.of(tip, f"after/{snapshots[-1].id if snapshots else ''}" if is_live else tip.id)

    def range_up_to(self, landmarks: Sequence[IndexCommit], index: int) -> list[IndexCommit]:
        """The commits from the landmark before, or from the root, up to this one. Both ends are included."""
        first, last = landmarks[index - 1] if index else None, landmarks[index]
        since = first.id if first else None
        key = f"range/{since}/{last.id}"
        if (cached := self._cache.get(key)) is not None:
            with suppress(msgspec.DecodeError, GitFailure):
                return checked_range(msgspec.msgpack.decode(cached, type=list[bytes]), first, last)
        self._progress(f"Fetching the commits up to {format_time(last.time)}")
        contents = self._fetch_range(since, last)
        commits = checked_range(contents, first, last)
        self._cache.put(key, msgspec.msgpack.encode(contents))
        self._cache.save()
        return commits

    def _fetch_range(self, since: str | None, last: IndexCommit) -> list[bytes]:
        """Asks by depth, since a `have` makes the server read a whole tree. Only a longer range needs one."""
        self._upstream.fetch(Fetch([last.id], "tree:0", depth=self._landmarks.spacing), last.place.archived)
        contents: list[bytes] = []
        commit: str | None = last.id
        while commit and commit != since:
            if len(contents) >= self._landmarks.spacing and not self._upstream.holds(commit):
                self._upstream.load_history(commit, since, last.place.archived)
            contents.append(self._upstream.read(commit))
            commit = parse_commit(commit, contents[-1]).parent
        self._upstream.forget()
        return contents[::-1]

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
