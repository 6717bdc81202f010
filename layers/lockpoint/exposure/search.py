"""Did we ever have that release? Searching each repository, and Cargo's cache."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from lockpoint.cargo.lockfile import MAX_BYTES
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError, Remedy, first_few
from lockpoint.exposure.builds import would_take
from lockpoint.exposure.commits import ProjectHistory
from lockpoint.exposure.lockfiles import Entry, LockfileReader
from lockpoint.exposure.periods import FOREVER, Periods, joined, without
from lockpoint.exposure.places import CachedCrate, Checkout, cached_crates, find_checkouts, unreadable
from lockpoint.exposure.ranges import ranges_of
from lockpoint.exposure.releases import KnownReleases
from lockpoint.exposure.report import Exposure, ExposureReport, Live, Unchecked, WouldResolve, shown
from lockpoint.exposure.resolving import Taken
from lockpoint.exposure.scope import Scope
from lockpoint.exposure.workspaces import Via
from lockpoint.git.project import ProjectCommit, ProjectRepository
from lockpoint.times import format_time


def _would_resolve(path: str, taken: Iterable[Taken], until: int) -> Iterator[WouldResolve]:
    """Each moment is listed once, with the shortest path by which the release came in."""
    covered: Periods = ()
    by_via = defaultdict[Via, list[tuple[int, int]]](list)
    for _, periods, via in sorted(taken, key=lambda each: (len(each.via), each.via)):
        by_via[via] += without(periods, covered)
        covered = joined((*covered, *periods))
    for (start, end), via in sorted((period, via) for via, periods in by_via.items() for period in joined(periods)):
        ended = None if end > until else format_time(end)
        yield {"path": shown(path), "from": format_time(start), "until": ended, "via": list(via)}


class _Place:
    """What was found in one repository, or with no name in Cargo's cache."""

    def __init__(self, scope: Scope, name: str | None) -> None:
        self.name, self._wanted = name, scope.wanted
        self._found: dict[tuple[str, str], Exposure] = {}
        self._errors: dict[str, LockpointError] = {}

    def report(self, error: LockpointError, about: str | None = None) -> None:
        """Only the first error about one thing is kept, since a partial clone lacks thousands of objects."""
        error.message = shown(error.message)
        self._errors.setdefault(about or (error.code if error.code == "history_incomplete" else error.message), error)

    def report_unknown(self, releases: Iterable[str]) -> None:
        if names := sorted(set(releases)):
            message = f"The mirror never had {first_few(names)}, which may have been removed in history that it lacks."
            self.report(LockpointError("not_judged", message, remedy=Remedy.OTHER_HISTORY))

    def _live(self, name: str, version: str, checksum: str | None) -> Iterator[Live]:
        releases = self._wanted.releases(name, version)
        for release in [each for each in releases if each.checksum == checksum] or releases:
            for number, (start, end) in enumerate(release.stays):
                live: Live = {"from": format_time(start), "until": None if end == FOREVER else format_time(end)}
                yield live if release.exact or number else {**live, "exact": False}

    def exposure(self, name: str, version: str, checksum: str | None) -> Exposure:
        has_mirror = self._wanted.known is not None
        if (name, version) not in self._found:
            self._found[name, version] = {
                "repository": self.name,
                "name": name,
                "version": version,
                "reasons": self._wanted.reasons(name, version, checksum),
                "live": list(self._live(name, version, checksum)) if has_mirror else None,
                "locked": [],
                "ranges": [],
                "uncommitted": [],
                "would_resolve": [] if has_mirror else None,
            }
        return self._found[name, version]

    @property
    def exposures(self) -> list[Exposure]:
        return sorted(self._found.values(), key=lambda each: (each["name"], parse_version(each["version"])))

    @property
    def unchecked(self) -> list[Unchecked]:
        return [Unchecked(self.name, each) for each in self._errors.values()]


class _Search:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._wanted = scope, scope.wanted
        self._reader = LockfileReader()
        self.lockfiles: dict[str, tuple[Entry, ...]] = {}  # by git's id, so clones of one project share them
        self._salvaged: dict[str, tuple[Entry, ...]] = {}
        self._judged: set[Entry] = set()
        self._suspects: set[Entry] = set()
        self._unknown: set[Entry] = set()
        self._crates: set[str] = set()  # the locked crates that have a wanted release
        self.commits = 0

    def _judge(self, lockfiles: Iterable[tuple[Entry, ...]]) -> None:
        fresh = set[Entry]().union(*lockfiles) - self._judged
        self._judged |= fresh
        wanted = self._wanted
        entries = [each for each in fresh if each.id.source == CRATES_IO and wanted.concerns(each.id.name)]
        if known := wanted.known:
            known.load(names := {each.id.name for each in entries})
            self._crates |= {name for name in names if any(map(wanted.has, known.of(name)))}
        self._suspects |= {each for each in entries if wanted.reasons(each.id.name, each.id.version, each.checksum)}
        if wanted.removed and self._scope.lacking:
            self._unknown |= {each for each in entries if not wanted.releases(*each.id[:2])} - self._suspects

    def _read_lockfiles(self, history: ProjectHistory, place: _Place) -> None:
        history.repository.reopen_packs()
        for (path, blob), holders in history.holders.items():
            data = b""
            try:
                if blob not in self.lockfiles:
                    self.lockfiles[blob] = self._reader.read(data := history.repository.blob(blob))
            except LockpointError as error:
                self._salvaged[blob] = self._reader.salvage(data)
                message = f"{shown(path)} in commit {holders[-1].id[:10]} cannot be read in full. {error.message}"
                place.report(LockpointError(error.code, message))
        history.repository.reopen_packs()
        self._judge(self._entries(blob) for _, blob in history.holders)

    def _entries(self, blob: str) -> tuple[Entry, ...]:
        return self.lockfiles.get(blob) or self._salvaged.get(blob, ())

    def _search_commits(self, history: ProjectHistory, place: _Place) -> None:
        holding = defaultdict[tuple[str, str, str], list[ProjectCommit]](list)
        checksums, unknown = {}, set[Entry]()
        for (path, blob), holders in history.holders.items():
            entries = self._entries(blob)
            for each in self._suspects.intersection(entries) if self._suspects else ():
                holding[each.id.name, each.id.version, path] += holders
                checksums[each.id.name, each.id.version] = each.checksum
            if self._unknown:
                unknown |= self._unknown.intersection(entries)
        for (name, version, path), holders in sorted(holding.items(), key=lambda item: item[0]):
            exposure = place.exposure(name, version, checksums[name, version])
            changing = sorted((each for each in holders if history.changes(each, path)), key=history.age_order)
            exposure["locked"] += [{"commit": c.id, "path": shown(path), "at": format_time(c.time)} for c in changing]
            exposure["ranges"] += sorted(ranges_of(history, path, holders), key=lambda each: each["first"]["at"])
        place.report_unknown(str(each.id) for each in unknown)

    def _search_builds(self, history: ProjectHistory, known: KnownReleases, place: _Place) -> None:
        taken = defaultdict[tuple[str, str, str], list[Taken]](list)
        for path, each in would_take(history, self.lockfiles, known, self._crates, self._scope.during, place.report):
            if self._wanted.has(each.release):
                taken[each.release.name, each.release.version, path].append(each)
        for (name, version, path), found in sorted(taken.items(), key=lambda item: item[0]):
            exposure = place.exposure(name, version, found[0].release.checksum)
            times = _would_resolve(path, found, self._scope.until)
            exposure["would_resolve"] = [*(exposure["would_resolve"] or ()), *times]
        states = history.default_branch_states(self._scope.lacking)
        if missed := joined(period for periods, files in states if files for period in periods):
            (start, _), (_, end) = missed[0], missed[-1]
            message = (
                f"The mirror lacks history between {format_time(start)} and {format_time(end)}, so it cannot tell "
                "what a build of that time would have taken."
            )
            remedy = Remedy.OLDER_HISTORY if start < self._scope.since else None  # a gap cannot be filled
            place.report(LockpointError("not_judged", message, remedy=remedy))

    def search_history(self, repository: ProjectRepository, place: _Place) -> set[str]:
        """Returns the blobs of its lockfiles. A failure of the mirror is raised, and one of the clone is reported."""
        if repository.shallow:
            message = "This clone is shallow, so its older commits were not searched. Run `git fetch --unshallow`."
            place.report(LockpointError("history_incomplete", message), "shallow")
        try:
            history = ProjectHistory(repository, place.report)
        except LockpointError as error:
            place.report(error)
            return set()
        self.commits += len(history.commits)
        self._read_lockfiles(history, place)
        self._search_commits(history, place)
        if self._wanted.known:
            self._search_builds(history, self._wanted.known, place)
        return {blob for _, blob in history.holders}

    def search_disk(self, checkout: Checkout, committed: set[str], place: _Place) -> None:
        """A library's lockfile is often ignored by git, and still shows what was built."""
        for file in sorted(checkout.lockfiles):
            try:
                if not file.is_file():
                    continue
                with file.open("rb") as opened:
                    data = opened.read(MAX_BYTES + 1)
                forms = (data, data.replace(b"\r\n", b"\n"))
                if any(hashlib.sha1(b"blob %d\0%s" % (len(each), each)).hexdigest() in committed for each in forms):
                    continue
                entries = self._reader.read(data)
            except OSError as error:
                place.report(unreadable(error))
            except LockpointError as error:
                place.report(LockpointError(error.code, f"{shown(file)} was not searched. {error.message}"))
            else:
                self._judge([entries])
                for each in self._suspects.intersection(entries):
                    place.exposure(each.id.name, each.id.version, each.checksum)["uncommitted"].append(shown(file))
                place.report_unknown(str(each.id) for each in self._unknown.intersection(entries))

    def _may_have_been_removed(self, crate: CachedCrate) -> bool:
        """In history that the mirror lacks. What Cargo downloaded after the mirror's head was still there then."""
        wanted = self._wanted
        is_unknown = wanted.removed and bool(self._scope.lacking) and not wanted.releases(crate.name, crate.version)
        return is_unknown and crate.is_from_crates_io and crate.path.stat().st_mtime <= self._scope.until

    def search_cache(self, cargo_home: Path, place: _Place) -> None:
        wanted, unknown = self._wanted, []
        try:
            crates = [each for each in cached_crates(cargo_home) if wanted.concerns(each.name)]
            if wanted.known:
                wanted.known.load(each.name for each in crates)
            for each in crates:
                if wanted.reasons(each.name, each.version, None):
                    checksum, listed = each.checksum(), [r.checksum for r in wanted.releases(each.name, each.version)]
                    is_namesake = not each.is_from_crates_io and checksum and listed and checksum not in listed
                    if not is_namesake and wanted.reasons(each.name, each.version, checksum):
                        place.exposure(each.name, each.version, checksum).setdefault("cached", shown(each.path))
                elif self._may_have_been_removed(each):
                    unknown.append(f"{each.name} {each.version} (in Cargo's cache)")
            place.report_unknown(unknown)
        except OSError as error:
            place.report(unreadable(error))


def _check_submodules(checkout: Checkout, place: _Place) -> None:
    try:
        if absent := checkout.absent_submodules():
            message = (
                f"A submodule that is not checked out was not searched: {first_few(absent)}. "
                "Run `git submodule update --init --recursive`."
            )
            place.report(LockpointError("history_incomplete", message), message)
    except (OSError, ValueError) as error:
        place.report(LockpointError("invalid_request", f"Cannot tell its submodules from .gitmodules: {error}."))


def search(scope: Scope, folders: Sequence[Path], cargo_home: Path) -> ExposureReport:
    machine, searching = _Place(scope, None), _Search(scope)
    for error in scope.errors:
        machine.report(error)
    places: dict[Path, _Place] = {}  # by the folder in which git keeps it, so that its work trees count as one
    committed: dict[Path, set[str]] = {}
    for checkout in find_checkouts(folders, machine.report):
        place = _Place(scope, shown(checkout.top))
        if not checkout.is_repository:
            searching.search_disk(checkout, set(), places.setdefault(checkout.top, place))
            continue
        try:
            repository = ProjectRepository(checkout.top)
        except LockpointError as error:
            places.setdefault(checkout.top, place).report(error)
            continue
        with closing(repository):
            if (key := repository.git_folder) not in places:
                places[key], committed[key] = place, searching.search_history(repository, place)
        searching.search_disk(checkout, committed[key], places[key])
        _check_submodules(checkout, places[key])
    searching.search_cache(cargo_home, machine)
    everywhere = [*places.values(), machine]
    return ExposureReport(
        exposures=[each for place in everywhere for each in place.exposures],
        unchecked=[each for place in everywhere for each in place.unchecked],
        warnings=scope.warnings,
        repositories=[place.name for place in everywhere if place.name],
        commits=searching.commits,
        lockfiles=len(searching.lockfiles),
        since=format_time(scope.since) if scope.wanted.known else None,
        at=format_time(scope.until) if scope.wanted.known else None,
    )
