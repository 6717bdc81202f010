"""Searching for the earliest commit that holds some releases.

Releases are seldom removed, so the commits that hold them all follow those that do not, and the border can be
found with probes: among the segments' tips, then among one segment's landmarks, then among one range's commits.
Hints only choose where to probe. A border rests on the files of two commits: the one named and the one before.
A release that went and came back makes several borders, so `EarlierStays` then looks for an earlier one.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from msgspec import Struct

from lockpoint.cargo.lockfile import PackageId
from lockpoint.direct.commits import Commits
from lockpoint.direct.objects import IndexCommit, Objects
from lockpoint.direct.probes import EarlierStays, Packages, Probes, around_changes
from lockpoint.errors import LockpointError, Remedy, first_few
from lockpoint.history.model import Located, LockedChecksums
from lockpoint.times import format_time

# A round of probes costs four fetches however many there are, so it has as many as its files allow.
_FILES_PER_ROUND = 400
_MIN_PROBES, _MAX_PROBES = 5, 24
_TIPS_WITH_THE_NEWEST = 3
_DELETED_SAMPLE = 8  # how many of the releases that the newest commit lacks are looked for in every segment
_USUAL_DELAY = 3600  # a release is expected in the index this long after its `pubtime`
_NAMED_IN_MESSAGE = 20


class _Border(Struct, frozen=True):
    """The first commit to hold the releases that a search followed."""

    commit: IndexCommit
    before: IndexCommit | None
    earlier: Iterable[Sequence[IndexCommit]]  # the ranges that lead to it, newest first
    exact: bool = True


def _listed(packages: Iterable[PackageId]) -> str:
    return first_few(sorted(packages), _NAMED_IN_MESSAGE)


def _mirror_needed(message: str, culprits: Packages) -> LockpointError:
    packages = [(each.name, each.version) for each in sorted(culprits)]
    return LockpointError("mirror_needed", message, packages, remedy=Remedy.FULL_MIRROR)


def _came_back(culprits: Packages) -> LockpointError:
    message = (
        f"The index removed {_listed(culprits)} and later had it again, "
        "so a search of git cannot tell which commit is the earliest. A mirror can."
    )
    return _mirror_needed(message, culprits)


def _doubt(arrived: Packages, oldest: IndexCommit) -> str:
    return (
        f"{_listed(arrived)} arrived in this commit, but the search looked back only to {format_time(oldest.time)}. "
        "If the index had it before that and removed it, the true commit is older. A mirror can tell."
    )


class Search:
    """One search. `published` is a time near which to look first."""

    def __init__(
        self,
        commits: Commits,
        objects: Objects,
        releases: LockedChecksums,
        published: int | None,
        progress: Callable[[str], None],
    ) -> None:
        self._commits = commits
        self._probes = Probes(objects, releases)
        self._releases, self._everything = releases, frozenset(releases)
        self._hinted_time = published
        self._progress = progress

    def run(self, tips: Sequence[IndexCommit]) -> tuple[IndexCommit, Located]:
        """The earliest commit, and the answer that names it. `tips` are oldest first."""
        self._progress(f"Looking for {len(self._everything):,} packages at the index's newest commit")
        # Where there are so few tips that the next round would probe them all, they come along in this one.
        *_, gone = self._probes.lacking(tips if len(tips) <= _TIPS_WITH_THE_NEWEST else tips[-1:], self._everything)
        if gone:
            tips = self._up_to_last_holder(tips, gone)
        commit, arrived, doubt = self._earliest(tips)
        self._probes.keep_files(commit)
        warning = (
            f"The index no longer has {_listed(gone)} as locked. Find out why before you build with it. "
            "A mirror can tell when it was removed or replaced."
        )
        return commit, Located(
            commit=commit.public,
            exact=bool(arrived),
            doubt=doubt,
            arrivals=dict.fromkeys(arrived, commit.public),
            warnings=(warning,) if gone else (),
        )

    def _earliest(self, tips: Sequence[IndexCommit]) -> tuple[IndexCommit, Packages, str | None]:
        """The commit, and the releases that arrived in it if it is exact. Otherwise why not, unless history is lost."""
        holders = set()
        while True:
            border, arrived = self._checked_border(tips)
            if not border.exact:
                return border.commit, frozenset(), None
            self._progress(f"Checking that no commit before {border.commit.id[:10]} had every package")
            stays = EarlierStays(self._probes, self._releases, border.commit, arrived)
            stays.look(border.earlier)
            if stays.gave_up_at:
                return border.commit, frozenset(), _doubt(arrived, stays.gave_up_at)
            if not stays.holder:
                return border.commit, arrived, None
            if stays.holder in holders:  # beyond a lost segment, only clocks say which commits are earlier
                raise _came_back(arrived)
            holders.add(stays.holder)
            tips = [stays.holder]

    def _checked_border(self, tips: Sequence[IndexCommit]) -> tuple[_Border, Packages]:
        """A commit that holds every release, and those that the commit before it lacks."""
        followed = self._likely_last()
        while True:
            border = self._border(tips, followed)
            self._progress(f"Checking every package at {border.commit.id[:10]} and at the commit before")
            checked = [border.commit, border.before] if border.before else [border.commit]
            missing, *missing_before = self._probes.lacking(checked, self._everything)
            if not missing:
                return border, missing_before[0] if missing_before else self._everything
            if missing & followed:
                raise _came_back(missing & followed)
            followed |= missing

    def _up_to_last_holder(self, tips: Sequence[IndexCommit], gone: Packages) -> Sequence[IndexCommit]:
        """The tips up to the last that holds every release, given those that the newest lacks."""
        self._progress(f"Looking for {len(gone):,} missing packages in older segments")
        lacking = self._probes.lacking(tips[:-1], sorted(gone)[:_DELETED_SAMPLE])
        last = max((index for index, each in enumerate(lacking) if not each), default=None)
        if last is not None and not self._probes.lacking([tips[last]], self._everything)[0]:
            return tips[: last + 1]
        newest = f"The index's newest commit, of {format_time(tips[-1].time)},"
        if changed := gone & self._probes.with_other_checksum:
            message = (
                f"{newest} lacks the lockfile's checksum for {_listed(changed)}, and the search met another checksum. "
                "Find out why before you trust this lockfile. A mirror can tell whether it was ever right."
            )
            raise _mirror_needed(message, changed)
        message = (
            f"{newest} lacks {_listed(gone)}, and a search of git found no older commit that holds every package. "
            "A search can miss a deleted release; a mirror can tell."
        )
        raise _mirror_needed(message, gone)

    def _likely_last(self) -> Packages:
        """The releases that may have arrived last, going by `pubtime`. Following only those saves most files."""
        if not (pubtimes := self._probes.pubtimes):
            return self._everything
        self._hinted_time = latest = max(pubtimes.values())
        return frozenset(each for each in self._everything if pubtimes.get(each, latest) >= latest - _USUAL_DELAY)

    def _border(self, tips: Sequence[IndexCommit], undecided: Packages) -> _Border:
        """Narrow down to a segment, then a range, then the first commit that holds `undecided`.

        The tips only say where to start: from a squash root, the search goes on at the tip that it replaced.
        """
        index, undecided = self._narrow(tips, undecided, "segments")
        tip = tips[index]
        while True:
            landmarks = self._commits.landmarks(tip)
            index, undecided = self._narrow(landmarks, undecided, "ranges of commits")
            commits = self._commits.range_up_to(landmarks, index)
            behind = self._commits.ranges_behind(commits[0], landmarks[:index])
            index, undecided = self._narrow(commits, undecided, "commits", is_range=True, first_lacks=index > 0)
            if index > 0:
                return _Border(commits[index], commits[index - 1], chain([commits[:index]], behind))
            root = commits[0]
            replaced = self._commits.replaced_tip(root)
            if replaced is None:
                return _Border(root, None, behind, exact=self._commits.squashed_tip(root) is None)
            if self._probes.lacking([replaced], undecided)[0]:
                return _Border(root, replaced, behind)
            tip = replaced

    def _narrow(
        self,
        commits: Sequence[IndexCommit],
        undecided: Packages,
        what: str,
        is_range: bool = False,
        first_lacks: bool = False,
    ) -> tuple[int, Packages]:
        """The index of the first commit that holds `undecided`, and those of them that the one before lacks.

        The last commit is known to hold them. In a range, each commit is the parent of the next.
        """
        low, high = 0 if first_lacks else -1, len(commits) - 1
        is_first_round = True
        while high - low > 1:
            until = format_time(commits[high].time)
            self._progress(f"Searching {high - low:,} {what} up to {until} for {len(undecided):,} packages")
            named = self._named(commits, low, high, undecided) if is_range else None
            guesses = self._guesses(commits, named, is_first_round)
            count = _MIN_PROBES if guesses else max(_MIN_PROBES, min(_MAX_PROBES, _FILES_PER_ROUND // len(undecided)))
            spread = {low + (high - low) * step // (count + 1) for step in range(1, count + 1)}
            # Beside a guess, the spread can meet an earlier stay. Within a range, looking back meets it anyway.
            indexes = {0, *guesses, *(() if named and is_first_round else spread)}
            probes = sorted(index for index in indexes if low < index < high)
            ahead = self._needed_if_right(commits, *named) if named else {}
            results = self._probes.lacking([commits[index] for index in probes], undecided, ahead)
            is_first_round = False
            for index, lacking in zip(probes, results, strict=True):
                if not lacking:
                    high = index
                    break
                # Tips are ordered by their clocks, so one that merely lacks more than the last proves no removal.
                if not (lacking <= undecided or lacking >= undecided):
                    raise _came_back(lacking - undecided)
                low, undecided = index, lacking & undecided
        return high, undecided

    def _named(
        self, commits: Sequence[IndexCommit], low: int, high: int, packages: Packages
    ) -> tuple[int, PackageId] | None:
        """Going by the messages after `low` and up to `high`: where the last of `packages` arrived, and which it is.

        Of the messages that name a version, the first is its arrival. The others are yanks. Of those that name only
        a crate, the last ones belong to the lines that follow the release's own.
        """
        mentions = defaultdict(list)
        for index in range(low + 1, high + 1):
            mentions[commits[index].subject].append(index)
        arrivals = []
        for each in packages:
            if indexes := mentions.get(f"{each.name}#{each.version}".encode()):
                arrivals.append((indexes[0], each))
            elif indexes := mentions.get(each.name.encode()):
                later = self._probes.lines_after(commits[high], each) or 0
                arrivals.append((indexes[max(len(indexes) - 1 - later, 0)], each))
        return max(arrivals, default=None)

    def _guesses(self, commits: Sequence[IndexCommit], named: tuple[int, PackageId] | None, by_time: bool) -> list[int]:
        """The commit that the best hint points to, and the one before it."""
        if named:
            return [named[0], named[0] - 1]
        if by_time and self._hinted_time is not None:
            index = bisect_left(commits, self._hinted_time, key=lambda commit: commit.time)
            return [index, index - 1]
        return []

    def _needed_if_right(
        self, commits: Sequence[IndexCommit], index: int, package: PackageId
    ) -> dict[IndexCommit, Packages]:
        """What checking the answer and looking back from it will probe, if `package` arrived last, at `index`."""
        arrived = frozenset([package])
        earlier = around_changes(commits[: index + 1], arrived)[-_MAX_PROBES:]
        return dict.fromkeys(earlier, arrived) | {commits[index]: self._everything}
