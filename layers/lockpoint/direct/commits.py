"""Reaching any commit on the index's branches without fetching the commits on the way to it.

A segment can have 400,000 commits. But a server will name the commit at any depth below a tip. These commits are
the landmarks: each ends one range and starts the next, and only the ranges that matter are fetched.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import msgspec
from cachetools import LRUCache

from lockpoint.direct.cache import Cache
from lockpoint.direct.objects import IndexCommit, Objects, index_commit, object_id
from lockpoint.errors import LockpointError, Remedy
from lockpoint.git.commits import parse_commit
from lockpoint.git.failures import GitFailure, Temporary
from lockpoint.git.protocol import Fetch
from lockpoint.git.upstream import Place, Upstream
from lockpoint.history.model import parse_moment
from lockpoint.times import HOUR, format_time

COMMITS_PER_RANGE = 12_000  # about 2 MB
# `master` moves every few seconds. Its landmarks stay put for this long, so that their cached ranges stay useful.
REUSE_SECONDS = 86_400
_COMMITS_PER_HOUR = 80  # a guess at how many to fetch. Too few only costs another request

CLOCK_ERROR = 86_400  # how much earlier than an ancestor a commit may be dated
UNAMBIGUOUS_DIGITS = 12  # among 3.6 million commits, a second match has a chance of 1 in 78 million


def _checked_range(contents: Sequence[bytes], first: IndexCommit | None, last: IndexCommit) -> list[IndexCommit]:
    """The commits from `first`, or from the root, up to `last`, given the contents of those after `first`.

    Raises unless each one is the first parent of the next.
    """
    commits = [index_commit(content, last.place) for content in contents]
    parents, ids = [each.parent for each in commits], [first.id if first else None, *(each.id for each in commits)]
    if ids != [*parents, last.id]:
        raise GitFailure(f"The first parents of {last.id} do not lead to {ids[0] or 'a root'}, as the server said.")
    return [first, *commits] if first else commits


class Commits:
    def __init__(self, upstream: Upstream, objects: Objects, cache: Cache, progress: Callable[[str], None]) -> None:
        self._upstream = upstream
        self._objects = objects
        self._cache = cache
        self._progress = progress
        self._landmarks: LRUCache[str, list[IndexCommit]] = LRUCache(128)  # by tip
        self._tips: list[IndexCommit] = []
        self._squashed: dict[str, str | None] = {}  # by root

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
        if tip.id not in self._landmarks:
            *snapshots, live = self._tips
            # The live segment's key stays the same while its tip moves.
            segment = f"after/{snapshots[-1].id if snapshots else ''}" if tip.id == live.id else tip.id
            key = f"landmarks/{segment}"
            if (below := self._cached_landmarks(key, tip)) is None:
                self._progress(f"Dividing the segment that ends at {format_time(tip.time)}")
                below = self._objects.commits(dict.fromkeys(reversed(self._ask_for_landmarks(tip)), tip.place))
                self._cache.put(key, " ".join(each.id for each in [*below, tip]).encode())
                self._cache.save()
            self._landmarks[tip.id] = [*below, tip]
        return self._landmarks[tip.id]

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

    def range_up_to(self, landmarks: Sequence[IndexCommit], index: int) -> list[IndexCommit]:
        """The commits from the landmark before, or from the root, up to this one. Both ends are included."""
        first, last = landmarks[index - 1] if index else None, landmarks[index]
        since = first.id if first else None
        key = f"range/{since}/{last.id}"
        if (cached := self._cache.get(key)) is not None:
            with suppress(msgspec.DecodeError, GitFailure):
                return _checked_range(msgspec.msgpack.decode(cached, type=list[bytes]), first, last)
        self._progress(f"Fetching the commits up to {format_time(last.time)}")
        contents = self._fetch_range(since, last)
        commits = _checked_range(contents, first, last)
        self._cache.put(key, msgspec.msgpack.encode(contents))
        self._cache.save()
        return commits

    def _fetch_range(self, since: str | None, last: IndexCommit) -> list[bytes]:
        """Asks by depth, since a `have` makes the server read a whole tree. Only a longer range needs one."""
        self._upstream.fetch(Fetch([last.id], "tree:0", depth=COMMITS_PER_RANGE), last.place.archived)
        contents: list[bytes] = []
        commit: str | None = last.id
        while commit and commit != since:
            if len(contents) >= COMMITS_PER_RANGE and not self._upstream.holds(commit):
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


class Moments:
    """Which commit an id, an abbreviated id, a time or a date names, among those that lead to `tips`, oldest first.

    GitHub serves the commits of every fork by id, so a commit counts only once a walk from a branch has met it.
    """

    def __init__(self, commits: Commits, tips: Sequence[IndexCommit], progress: Callable[[str], None]) -> None:
        self._commits = commits
        self._tips = tips
        self._progress = progress

    def resolve(self, moment: str) -> IndexCommit:
        named = parse_moment(moment)
        if isinstance(named, int):
            return self._by_time(named)
        return self._by_id(named) if len(named) == 40 else self._by_abbreviation(named)

    def _ranges_before(self, time: int) -> Iterator[list[IndexCommit]]:
        tip = next((each for each in self._tips if each.time >= time), self._tips[-1])
        return self._commits.ranges_before(tip, time)

    def _by_time(self, time: int) -> IndexCommit:
        """The last commit made by `time`, as `git rev-list -1 --first-parent --before` picks it."""
        if time > self._tips[-1].time:
            message = f"{format_time(time)} is after the index's newest commit, of {format_time(self._tips[-1].time)}."
            raise LockpointError("unknown_commit", message)
        for commits in self._ranges_before(time + CLOCK_ERROR):
            if made := [each for each in commits if each.time <= time]:
                return made[-1]
        message = f"{format_time(time)} is too early. The history after it starts at {format_time(commits[0].time)}."
        raise LockpointError("unknown_commit", message)

    def _by_id(self, commit_id: str) -> IndexCommit:
        """The commit's own time says where on the branches to look for it."""
        if tip := next((each for each in self._tips if each.id == commit_id), None):
            return tip
        self._progress(f"Checking that {commit_id[:10]} is on a branch of the index")
        offered = self._commits.look_up(commit_id)
        if offered is None:
            raise LockpointError("unknown_commit", f"The index has no commit {commit_id}.", remedy=Remedy.CHECK_INDEX)
        time = offered.time
        for start in (time, time + CLOCK_ERROR):
            for commits in self._ranges_before(start):
                if found := next((each for each in commits if each.id == commit_id), None):
                    return found
                if commits[0].time < time - CLOCK_ERROR:
                    break
        message = (
            f"Commit {commit_id} is not among the commits that the index's branches have around its time, "
            f"{format_time(time)}. A server also offers the commits of forks, so do not trust this one."
        )
        raise LockpointError("unknown_commit", message)

    def _every_range(self) -> Iterator[list[IndexCommit]]:
        """Newest first. A snapshot branch is read separately only if no squash root has led to it."""
        unmet = list(self._tips)
        while unmet:
            for commits in self._commits.ranges_before(unmet.pop(), math.inf):
                ids = {each.id for each in commits}
                unmet = [tip for tip in unmet if tip.id not in ids]
                yield commits

    def _by_abbreviation(self, digits: str) -> IndexCommit:
        """git's protocol has no abbreviations, so this reads every commit's id."""
        found: dict[str, IndexCommit] = {}
        for commits in self._every_range():
            since = format_time(commits[0].time)
            self._progress(f"Looked for {digits} in the commits since {since}; a full id would be quicker")
            found |= {each.id: each for each in commits if each.id.startswith(digits)}
            if found and len(digits) >= UNAMBIGUOUS_DIGITS:
                break
        if not found:
            raise LockpointError("unknown_commit", f"No commit on the index's branches starts with {digits}.")
        if len(found) > 1:
            listed = ", ".join(f"{each} ({format_time(found[each].time)})" for each in sorted(found))
            raise LockpointError("invalid_request", f"{digits} is ambiguous. It could be any of: {listed}.")
        return found.popitem()[1]
