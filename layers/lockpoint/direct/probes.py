"""Finding out which locked releases some commits lack, and whether any before a search's answer lacks none."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from lockpoint.cargo.index_entry import pubtime_of
from lockpoint.cargo.index_file import lines_by_version, releases_on
from lockpoint.cargo.lockfile import PackageId
from lockpoint.direct.files import BlobIds, earlier_states, locate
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


def _lines_after(content: bytes, line: bytes) -> int:
    lines = content.removesuffix(b"\n").split(b"\n")
    return len(lines) - 1 - lines.index(line)


class Probes:
    """Looks for `releases` in commits' files, and keeps what it learns about them on the way."""

    def __init__(self, objects: Objects, releases: LockedChecksums) -> None:
        self._objects = objects
        self._releases = releases
        self._located: defaultdict[IndexCommit, BlobIds] = defaultdict(dict)  # empty for a crate that is absent
        self._newest: IndexCommit | None = None  # the last commit of the first probe
        self._cut: dict[str, tuple[str, int]] = {}  # for a blob that is the start of a newest file: that, and a length
        # By blob id: how many lines follow the release's own. Negative if the file lacks it.
        self._lines_after: dict[tuple[str, PackageId], int] = {}
        self.with_other_checksum: set[PackageId] = set()
        self.pubtimes: dict[PackageId, int] = {}

    def lacking(
        self,
        commits: Sequence[IndexCommit],
        packages: Collection[PackageId],
        ahead: Mapping[IndexCommit, Collection[PackageId]] | None = None,
    ) -> list[Packages]:
        """Which of `packages` each commit lacks. It takes at most four fetches, however many commits there are.

        Those of `ahead` come along, so that asking about them later needs no request.
        """
        wanted = {commit: set(each) for commit, each in (ahead or {}).items()}
        for commit in commits:
            wanted.setdefault(commit, set()).update(packages)
        self._locate(wanted)
        unread, places = defaultdict(set), {}
        for commit in wanted:
            for package in wanted[commit]:
                for blob in self._blobs(commit, package):
                    if (blob, package) not in self._lines_after:
                        unread[blob].add(package)
                        places[blob] = commit.place
        self._read_from_newest(unread)
        for blob, content in self._objects.read("blobs", {blob: places[blob] for blob in unread if unread[blob]}):
            lines = lines_by_version(content)
            for package in unread[blob]:
                line = self._line_of(package, lines.get(package.version, ()))
                self._lines_after[blob, package] = _lines_after(content, line) if line else -1
        self._newest = self._newest or next(reversed(commits), None)
        return [frozenset(each for each in packages if self.lines_after(at, each) is None) for at in commits]

    def lines_after(self, commit: IndexCommit, package: PackageId) -> int | None:
        """How many lines follow the release's own at a commit. None if it lacks it, or has not been probed for it."""
        counts = (self._lines_after.get((blob, package), -1) for blob in self._blobs(commit, package))
        return next((count for count in counts if count >= 0), None)

    def probed_for(self, commit: IndexCommit) -> Packages:
        """The releases whose files have been found at a commit."""
        return frozenset(each for each in self._releases if each.name.lower() in self._located[commit])

    def keep_files(self, commit: IndexCommit) -> None:
        """Cache a probed commit's files that were never fetched, for whoever reads them next."""
        cuts = dict(self._cut[blob] for blobs in self._located[commit].values() for blob in blobs if blob in self._cut)
        for newest, content in self._objects.read("blobs", dict.fromkeys(cuts, (self._newest or commit).place)):
            self._objects.keep("blobs", content[: cuts[newest]])

    def _blobs(self, commit: IndexCommit, package: PackageId) -> Sequence[str]:
        return self._located[commit].get(package.name.lower(), ())

    def _locate(self, wanted: Mapping[IndexCommit, Collection[PackageId]]) -> None:
        crates = {at: {each.name.lower() for each in wanted[at]} - self._located[at].keys() for at in wanted}
        for commit, blobs in locate(self._objects, crates).items():
            self._located[commit] |= {crate: blobs.get(crate, []) for crate in crates[commit]}

    def _read_from_newest(self, unread: Mapping[str, set[PackageId]]) -> None:
        """Settle what the newest commit's files can, and take that out of `unread`."""
        if not self._newest:
            return
        earlier: defaultdict[str, set[str]] = defaultdict(set)  # by the newest blob of the same crate
        for blob, packages in unread.items():
            for package in packages:
                for newest in self._blobs(self._newest, package):
                    earlier[newest].add(blob)
        for newest, content in self._objects.read("blobs", dict.fromkeys(earlier, self._newest.place)):
            for blob, length in earlier_states(content, earlier[newest]):
                self._cut[blob] = newest, length
                added = content.count(b"\n", length - 1, -1)
                for package in [each for each in unread[blob] if (newest, each) in self._lines_after]:
                    self._lines_after[blob, package] = self._lines_after[newest, package] - added
                    unread[blob].remove(package)

    def _line_of(self, package: PackageId, lines: Sequence[bytes]) -> bytes | None:
        """The first line that is the locked release. Also notes its `pubtime`, or that its checksum differs."""
        for line in lines:
            for release in releases_on([line], package.name):
                if self._releases[package] not in (None, release.checksum):
                    self.with_other_checksum.add(package)
                    continue
                if (time := _pubtime(line)) is not None:
                    self.pubtimes[package] = min(time, self.pubtimes.get(package, time))
                return line
        return None


def _crates(packages: Packages) -> set[bytes]:
    return {each.name.lower().encode() for each in packages}


def around_changes(commits: Sequence[IndexCommit], packages: Packages) -> list[IndexCommit]:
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
            probes = around_changes(commits, self._arrived)
            if len(probes) > probes_left:
                probes = probes[-probes_left:]
                commits = commits[commits.index(probes[0]) :]
            commits_seen, probes_left, oldest = commits_seen + len(commits), probes_left - len(probes), commits[0]
            is_settled = self._is_before_a_pubtime(oldest) or self._lacks_two(oldest, self._probes.probed_for(oldest))
            if not all(self._probes.lacking(probes, self._arrived, {} if is_settled else {oldest: self._everything})):
                self.holder = self._first_holder(commits)
                if self.holder:
                    return
            is_settled = is_settled or self._lacks_two(oldest, self._everything)
            if not probes_left or commits_seen >= (MIN_COMMITS if is_settled else MAX_COMMITS):
                self.gave_up_at = None if is_settled else oldest
                return

    def _first_holder(self, commits: Sequence[IndexCommit]) -> IndexCommit | None:
        """Each commit is probed for the releases that arrived last, and only then for the many others."""
        probes = around_changes(commits, self._everything)
        for packages in (self._arrived, self._everything):
            results = self._probes.lacking(probes, packages)
            probes = [commit for commit, lacking in zip(probes, results, strict=True) if not lacking]
        return probes[0] if probes else None

    def _is_before_a_pubtime(self, commit: IndexCommit) -> bool:
        return commit.time < max(self._pubtimes.values(), default=0) - _CLOCK_ERROR

    def _lacks_two(self, commit: IndexCommit, packages: Packages) -> bool:
        """Whether it lacks `packages` of two crates, leaving out those that had been published by their `pubtime`."""
        [lacking] = self._probes.lacking([commit], packages)
        return len(_crates(lacking.difference(self._pubtimes))) >= 2
