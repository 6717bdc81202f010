"""Whether a release was in the index by some time, with or without a mirror."""

from contextlib import suppress
from functools import cached_property

from lockpoint.cargo.lockfile import PackageId
from lockpoint.errors import LockpointError
from lockpoint.fixes.releases import IndexRelease, Releases
from lockpoint.history.model import Commit, Timeline, VersionState
from lockpoint.history.protocol import MirrorSnapshot
from lockpoint.queries.findings import LockedRelease
from lockpoint.queries.moment import Moment
from lockpoint.times import format_time, parse_time


def published_at(pubtime: str | None) -> int | None:
    """The time in an index line's `pubtime`. Older lines have none."""
    with suppress(LockpointError):
        return parse_time(pubtime) if pubtime else None
    return None


class Ages:
    """Tells which releases are at least `age` seconds old. One that may be younger is not.

    With no mirror, a line's `pubtime` says, or else a look at the index of that time. That look is added to `sources`,
    so ask through `releases.complete`.
    """

    def __init__(self, moment: Moment, age: int, sources: list[Releases]) -> None:
        self._moment, self._sources = moment, sources
        self._by = max(moment.now - age, 0)
        self._known: dict[PackageId, bool] = {}
        self._timelines: dict[str, Timeline] = {}
        self._arrivals: dict[IndexRelease, VersionState | None] = {}
        self.is_unsure = False  # whether `is_younger` has met a release whose age the history is too short to tell

    @cached_property
    def commit(self) -> Commit | None:
        """The index's last commit that is old enough. None if the history does not reach back to it."""
        try:
            return self._moment.snapshot.resolve(format_time(self._by))
        except LockpointError as error:
            if error.code != "unknown_commit":
                raise
            return None

    @cached_property
    def _then(self) -> Releases | None:
        if self.commit is None:
            return None
        self._sources.append(self._moment.releases(self.commit))
        return self._sources[-1]

    @cached_property
    def _earliest(self) -> Releases:
        self._sources.append(self._moment.releases(self._moment.snapshot.oldest))
        return self._sources[-1]

    def _mirrored_arrival(self, release: IndexRelease) -> VersionState | None:
        name, mirror = release.id.name, self._moment.mirror
        if mirror is None:
            return None
        if name not in self._timelines:
            self._timelines.update(mirror.timelines([name]))
        if release not in self._arrivals:
            locked = LockedRelease(release.id, release.checksum, self._timelines[name], self._moment.commit)
            self._arrivals[release] = locked.arrival
        return self._arrivals[release]

    def arrival(self, release: IndexRelease) -> int | None:
        """When the release was published, if the mirror saw that or its line says."""
        state = self._mirrored_arrival(release)
        return state.since.time if state and state.since and state.exact else published_at(release.pubtime)

    def is_younger(self, release: IndexRelease) -> bool:
        """Whether the release is known to be younger. One that may be old enough is not."""
        if (arrival := self.arrival(release)) is not None:
            return arrival > self._by
        snapshot = self._moment.snapshot
        if state := self._mirrored_arrival(release):
            self.is_unsure |= (state.since or snapshot.oldest).time > self._by
            return False
        if self._moment.commit.time <= self._by:
            return False
        releases = (self._then or self._earliest).of(release.id.name)
        if releases is None:
            return False  # for now: it is asked again once the file is read
        was_there = release.id.version in releases and releases[release.id.version].checksum == release.checksum
        self.is_unsure |= was_there and self._then is None
        return not was_there

    def _by_mirror(self, mirror: MirrorSnapshot, package: PackageId, checksum: str, pubtime: str | None) -> bool:
        timeline = mirror.timelines([package.name])[package.name]
        arrival = LockedRelease(package, checksum, timeline, self._moment.commit).arrival
        if arrival is None or (arrival.since or mirror.oldest).time <= self._by:
            return arrival is not None
        published = None if arrival.exact else published_at(pubtime)
        return published is not None and published <= self._by

    def is_old_enough(self, package: PackageId, checksum: str, pubtime: str | None) -> bool:
        moment = self._moment
        if mirror := moment.mirror:
            if package not in self._known:
                self._known[package] = self._by_mirror(mirror, package, checksum, pubtime)
            return self._known[package]
        published = published_at(pubtime)
        if published is not None:
            return published <= self._by
        if moment.commit.time <= self._by:
            return True
        if self._then is None:
            return False
        if (releases := self._then.of(package.name)) is None:
            return True  # for now: it is asked again once the file is read
        return package.version in releases and releases[package.version].checksum == checksum
