"""Which commit an id or a time names, when there is no mirror."""

import math
from collections.abc import Callable, Iterator, Sequence

from lockpoint.direct.commits import Commits
from lockpoint.direct.objects import IndexCommit
from lockpoint.errors import LockpointError, Remedy
from lockpoint.history.model import parse_moment
from lockpoint.times import format_time

CLOCK_ERROR = 86_400  # how much earlier than an ancestor a commit may be dated
UNAMBIGUOUS_DIGITS = 12  # among 3.6 million commits, a second match has a chance of 1 in 78 million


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
