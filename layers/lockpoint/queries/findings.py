"""Judging one locked release by the states of its version."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from lockpoint.cargo.index_entry import Release
from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.lockfile_checks import build_twin_note
from lockpoint.history.model import Commit, Timeline, VersionState
from lockpoint.history.protocol import Snapshot
from lockpoint.queries.kinds import FindingKind


class Judgement(Struct, frozen=True):
    kind: FindingKind
    commit: Commit | None = None
    exact: bool = True  # False if it happened at some time before the known history starts
    time: int | None = None  # when it happened, if that is known and the commit is not


class LockedRelease:
    """A release that an input locks, with what the index said of its version up to the commit `until`."""

    def __init__(self, package: PackageId, checksum: str | None, timeline: Timeline, until: Commit) -> None:
        self.package, self.checksum = package, checksum
        self._timeline = timeline
        states = timeline.get(package.version, ())
        self._states = [each for each in states if each.since is None or each.since.position <= until.position]

    def _namesakes(self, state: VersionState) -> Sequence[Release]:
        """The version's lines under the locked name, which Cargo matches exactly."""
        return [each for each in state.releases if each.name == self.package.name]

    def _line(self, state: VersionState) -> Release | None:
        """The last line with the locked checksum. Of duplicate lines, Cargo takes the last."""
        return next((each for each in reversed(self._namesakes(state)) if self.checksum in (None, each.checksum)), None)

    def _is_yanked(self, state: VersionState) -> bool:
        line = self._line(state)
        return line is not None and line.yanked

    def _has_other_checksum(self, state: VersionState) -> bool:
        return bool(self._namesakes(state)) and not self._line(state)

    def _since(self, holds: Callable[[VersionState], object]) -> VersionState:
        """The state since which `holds` has been true without a break. It must be true of the last state."""
        first = len(self._states) - 1
        while first and holds(self._states[first - 1]):
            first -= 1
        return self._states[first]

    @property
    def index_checksums(self) -> list[str]:
        """Every checksum that the version has had, oldest first."""
        return list(dict.fromkeys(each.checksum for state in self._states for each in self._namesakes(state)))

    @property
    def first_arrival(self) -> Commit | None:
        """The commit that first brought the release, even if that is after `until`."""
        return next((each.since for each in self._timeline.get(self.package.version, ()) if self._line(each)), None)

    def remark(self) -> str:
        """A sentence about a checksum that the findings alone would leave unclear, or else nothing."""
        if not self.checksum:
            return ""
        lines = self._namesakes(self._states[-1]) if self._states else ()
        if lines and lines[-1].checksum != self.checksum and self._line(self._states[-1]):
            return (
                f"The index has duplicate lines for {self.package}. Cargo takes the last, which has another checksum."
            )
        if lines and self.checksum not in self.index_checksums:
            ever = (line for states in self._timeline.values() for state in states for line in state.releases)
            return build_twin_note(self.package, self.checksum, ever)
        return ""

    @property
    def current_line(self) -> Release | None:
        """The index's line for the release, if it has one."""
        return self._line(self._states[-1]) if self._states else None

    @property
    def arrival(self) -> VersionState | None:
        """The state since which the index has had the release without a break, if it has it."""
        if (line := self.current_line) is None:
            return None
        return self._since(lambda state: any(each.checksum == line.checksum for each in self._namesakes(state)))

    def judge(self, snapshot: Snapshot | None, young_after: int | None = None) -> Iterator[Judgement]:
        """What is wrong with the release. It is young if it arrived after the time `young_after`, or may have.

        Without a mirror's `snapshot` nothing is dated, and nothing is young.
        """

        def dated(kind: FindingKind, state: VersionState) -> Judgement:
            if snapshot is None:
                return Judgement(kind)
            return Judgement(kind, state.since or snapshot.oldest, state.exact)

        if line := self.current_line:
            if line.yanked:
                yield dated(FindingKind.yanked, self._since(self._is_yanked))
            arrival = None if young_after is None else self.arrival
            if snapshot and arrival and (arrival.since or snapshot.oldest).time > (young_after or 0):
                yield dated(FindingKind.young, arrival)
        elif not any(map(self._line, self._states)):
            yield Judgement(FindingKind.checksum_mismatch if self.index_checksums else FindingKind.unknown)
        elif self._namesakes(self._states[-1]):
            yield dated(FindingKind.replaced, self._since(self._has_other_checksum))
        else:
            yield dated(FindingKind.removed, self._since(lambda state: not self._namesakes(state)))
