"""Finding out which locked releases some commits lack."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from lockpoint.cargo.index_entry import pubtime_of
from lockpoint.cargo.index_file import lines_by_version, releases_on
from lockpoint.cargo.lockfile import PackageId
from lockpoint.direct.files import BlobIds, locate
from lockpoint.direct.objects import Objects
from lockpoint.direct.ranges import IndexCommit
from lockpoint.errors import LockpointError
from lockpoint.history.model import LockedReleases
from lockpoint.times import parse_time

Packages = frozenset[PackageId]


def _pubtime(line: bytes) -> int | None:
    try:
        return parse_time(text) if (text := pubtime_of(line)) else None
    except LockpointError:
        return None


class Probes:
    """Looks for `releases` in commits' files, and keeps what it learns about them on the way."""

    def __init__(self, objects: Objects, releases: LockedReleases) -> None:
        self._objects = objects
        self._releases = releases
        self._holds: dict[tuple[str, PackageId], bool] = {}  # by blob id
        self.with_other_checksum: set[PackageId] = set()
        self.pubtimes: dict[PackageId, int] = {}

    def lacking(
        self, commits: Sequence[IndexCommit], packages: Collection[PackageId], in_full: IndexCommit | None = None
    ) -> list[Packages]:
        """Which of `packages` each commit lacks. It takes four fetches, however many commits there are.

        Every release's file at `in_full` comes along, so that checking that commit later needs no request.
        """
        wanted = dict.fromkeys(commits, packages)
        if in_full:
            wanted[in_full] = self._releases
        located = locate(self._objects, {at: {each.name.lower() for each in wanted[at]} for at in wanted})
        unread, places = defaultdict(set), {}
        for commit, blobs in located.items():
            for package in wanted[commit]:
                for blob in blobs.get(package.name.lower(), ()):
                    if (blob, package) not in self._holds:
                        unread[blob].add(package)
                        places[blob] = commit.place
        for blob, content in self._objects.read("blobs", places):
            lines = lines_by_version(content)
            for package in unread[blob]:
                self._holds[blob, package] = self._is_among(package, lines.get(package.version, ()))
        return [frozenset(each for each in packages if not self._is_in(located[at], each)) for at in commits]

    def _is_in(self, blobs: BlobIds, package: PackageId) -> bool:
        return any(self._holds[blob, package] for blob in blobs.get(package.name.lower(), ()))

    def _is_among(self, package: PackageId, lines: Sequence[bytes]) -> bool:
        """Whether a line is the locked release. Also notes its `pubtime`, or that its checksum differs."""
        for line in lines:
            for release in releases_on([line], package.name):
                if self._releases[package] not in (None, release.checksum):
                    self.with_other_checksum.add(package)
                    continue
                if (time := _pubtime(line)) is not None:
                    self.pubtimes[package] = min(time, self.pubtimes.get(package, time))
                return True
        return False
