"""Removals and new checksums since a file's last audit. The findings at the mirror's head do not show them all."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from lockpoint.errors import LockpointError
from lockpoint.history.model import Commit, VersionState
from lockpoint.history.protocol import MirrorSnapshot
from lockpoint.inputs.inventory import Inventory
from lockpoint.queries.answer import Mirror
from lockpoint.queries.findings import Judgement, LockedRelease
from lockpoint.queries.kinds import FindingKind
from lockpoint.queries.report import Finding, describe_finding
from lockpoint.times import parse_time
from lockpoint.watch.table import version_subject


class LastAudit(Struct, frozen=True):
    mirror: Mirror
    subjects: frozenset[str]  # what happened to other versions was before the file locked them


class Incident(Struct, frozen=True):
    finding: Finding
    is_undone: bool


def _changes(release: LockedRelease, states: Sequence[VersionState]) -> Iterator[tuple[FindingKind, Commit]]:
    """Each time that the version left the index, or got a checksum other than its last one and the locked one."""
    was_there, last = False, set[str]()
    for state in states:
        now = {each.checksum for each in state.releases if each.name == release.package.name}
        if state.since and was_there and not now:
            yield FindingKind.removed, state.since
        elif state.since and last and now - last - {release.checksum}:
            yield FindingKind.replaced, state.since
        was_there, last = bool(now), now or last


def _is_undone(kind: FindingKind, release: LockedRelease, state: VersionState) -> bool:
    checksums = {each.checksum for each in state.releases if each.name == release.package.name}
    return bool(checksums) if kind is FindingKind.removed else checksums == {release.checksum}


class Incidents:
    def __init__(self, snapshot: MirrorSnapshot, last: LastAudit) -> None:
        self._snapshot, self._last = snapshot, last

    @cached_property
    def _last_head(self) -> Commit | None:
        """None if the store has been made again without it."""
        try:
            return self._snapshot.resolve(self._last.mirror["head"])
        except LockpointError as error:
            if error.code != "unknown_commit":
                raise
            return None

    def _is_new(self, commit: Commit) -> bool:
        if self._last_head:
            return commit.position > self._last_head.position
        return commit.time > parse_time(self._last.mirror["head_at"])

    def of(self, inventory: Inventory) -> Iterator[Incident]:
        """For each release, the latest incident of each kind."""
        watched = [
            each for each in inventory.releases if version_subject(each.name, each.version) in self._last.subjects
        ]
        timelines, dependents = self._snapshot.timelines({each.name for each in watched}), inventory.dependents()
        for package in watched:
            timeline = timelines[package.name]
            release = LockedRelease(package, inventory.releases[package], timeline, self._snapshot.newest)
            states = timeline.get(package.version, [])
            for kind, commit in dict(_changes(release, states)).items():
                if self._is_new(commit):
                    finding = describe_finding(release, Judgement(kind, commit), dependents)
                    yield Incident(finding, _is_undone(kind, release, states[-1]))
