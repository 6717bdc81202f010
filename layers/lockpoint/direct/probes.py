"""Finding out which locked releases some commits lack, and whether any before a search's answer lacks none."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from lockpoint.cargo.index_entry import pubtime_of
from lockpoint.cargo.index_file import lines_by_version, releases_on
from lockpoint.cargo.lockfile import PackageId
from lockpoint.direct.files import BlobIds, locate
from lockpoint.direct.objects import IndexCommit, Objects
from lockpoint.errors import LockpointError
from lockpoint.history.model import LockedChecksums
from lockpoint.times import parse_time

Packages = frozenset[PackageId]

MIN_COMMITS = 1_000  # looked through in any case, since one mistake can remove several crates for a while
MAX_COMMITS = 96_000  # about 16 MB
MAX_PROBES = 400
_CLOCK_ERROR = 3600  # how much earlier than its `pubtime` a release's commit may be dated


def _pubtime(line: bytes) -> int | None:
    try:
        return parse_time(text) if (text := pubtime_of(line)) else None
    except LockpointError:
        return None


class Probes:
    """Looks for `releases` in commits' files, and keeps what it learns about them on the way."""

    def __init__(self, objects: Objects, releases: LockedChecksums) -> None:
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


def _crates(packages: Packages) -> set[bytes]:
    return {each.name.lower().encode() for each in packages}


def _around_changes(commits: Sequence[IndexCommit], packages: Packages) -> list[IndexCommit]:
    """Each commit that may have changed the files of `packages`, the one before it, and both ends. Oldest first."""
    names = {b"", *_crates(packages)}
    changes = [index for index, each in enumerate(commits) if each.subject.partition(b"#")[0].lower() in names]
    return [
        commits[index] for index in sorted({0, len(commits) - 1, *changes, *(each - 1 for each in changes if each)})
    ]


class EarlierStays:
    """One look back from `answer` for an earlier commit that held `releases`, in case one went and came back.

    Such a commit holds those that `arrived` in the answer, so only commits that may have changed their files are
    probed. Those are all commits but the ones whose message says that they changed one other crate.
    """

    def __init__(self, probes: Probes, releases: LockedChecksums, answer: IndexCommit, arrived: Packages) -> None:
        self._probes, self._everything, self._arrived = probes, frozenset(releases), arrived
        # A version that is published again has a new `pubtime`, so it counts only along with a checksum.
        self._pubtimes = {
            each: time
            for each, time in probes.pubtimes.items()
            if releases[each] and time <= answer.time + _CLOCK_ERROR
        }
        self.holder: IndexCommit | None = None  # an earlier commit that holds every release
        self.gave_up_at: IndexCommit | None = None  # where the look ended, if there may be one before that

    def look(self, ranges: Iterable[Sequence[IndexCommit]]) -> None:
        """`ranges` lead to the answer, and are newest first."""
        commits_seen, probes_left = 0, MAX_PROBES
        for commits in ranges:
            probes = _around_changes(commits, self._arrived)
            if len(probes) > probes_left:
                probes = probes[-probes_left:]
                commits = commits[commits.index(probes[0]) :]
            commits_seen, probes_left, oldest = commits_seen + len(commits), probes_left - len(probes), commits[0]
            is_too_early = oldest.time < max(self._pubtimes.values(), default=0) - _CLOCK_ERROR
            if not all(self._probes.lacking(probes, self._arrived, None if is_too_early else oldest)):
                self.holder = self._first_holder(commits)
                if self.holder:
                    return
            is_settled = is_too_early or self._is_before_the_last_two_arrivals(oldest)
            if not probes_left or commits_seen >= (MIN_COMMITS if is_settled else MAX_COMMITS):
                self.gave_up_at = None if is_settled else oldest
                return

    def _first_holder(self, commits: Sequence[IndexCommit]) -> IndexCommit | None:
        """Each commit is probed for the releases that arrived last, and only then for the many others."""
        probes = _around_changes(commits, self._everything)
        for packages in (self._arrived, self._everything):
            results = self._probes.lacking(probes, packages)
            probes = [commit for commit, lacking in zip(probes, results, strict=True) if not lacking]
        return probes[0] if probes else None

    def _is_before_the_last_two_arrivals(self, commit: IndexCommit) -> bool:
        """Whether it lacks releases of two crates, leaving out those that had been published by their `pubtime`."""
        [lacking] = self._probes.lacking([commit], self._everything)
        return len(_crates(lacking.difference(self._pubtimes))) >= 2
