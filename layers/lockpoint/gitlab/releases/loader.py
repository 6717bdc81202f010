"""From listed packages to releases, asking GitLab only for what the cache does not have."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import TypedDict, TypeVar

from msgspec.structs import replace

from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.gitlab.api.endpoints import sha256_of
from lockpoint.gitlab.api.http import MAX_FILE_BYTES
from lockpoint.gitlab.budget import RequestBudget
from lockpoint.gitlab.cache.items import ReleaseCache, ReleaseSnapshot
from lockpoint.gitlab.errors import CacheDown, FileChanged, InvalidRelease, OutOfTime, RateLimited, Unavailable
from lockpoint.gitlab.model import Contents, File, GenericPackage, LoadedRelease, Metadata
from lockpoint.gitlab.releases.catalog import Catalog
from lockpoint.gitlab.releases.metadata import MAX_METADATA_BYTES, read_crate, read_metadata

_LOGGED_SKIPS = 100
_REQUIRED_SHARE = 0.1  # of the releases taken from an earlier try: the youngest, which must be read again
_REQUIRED_RECENT = 50  # so must this many that changed recently, which is half of GitLab's lowest limit for a minute

Key = TypeVar("Key")
Result = TypeVar("Result")


class SkippedRelease(TypedDict):
    name: str
    version: str
    reason: str


def listed_problem(package: GenericPackage) -> str | None:
    """Why the package cannot be a release, if its listing alone shows that."""
    if package.status not in ("default", "deprecated"):
        return f"its status in GitLab is {package.status}"
    if not is_crate_name(package.name) or parse_version(package.version) is None:
        return "its name or version is not one that Cargo takes"
    return None


def _without_crate(package: GenericPackage, contents: Contents) -> Metadata:
    problem = f"it has no usable {package.crate_file}"
    return Metadata(
        problem=f"{problem}, as after an interrupted publish: publish it again" if contents.metadata else problem
    )


def _address(package: GenericPackage) -> tuple[object, ...]:
    return package.project, package.name, package.version


class Releases:
    """Loads each release once for one request or run. It takes only packages that the caller's catalog listed."""

    def __init__(self, catalog: Catalog, cache: ReleaseCache, budget: RequestBudget) -> None:
        self.skipped: list[SkippedRelease] = []
        self._catalog = catalog
        self._cache = cache
        self._budget = budget
        self._loaded: dict[GenericPackage, LoadedRelease] = {}
        self._task: str | None = None
        self._progress: dict[int, ReleaseSnapshot] | None = None  # of earlier tries, once it has been looked up
        self._young: dict[GenericPackage, ReleaseSnapshot] = {}  # what the cache itself does not keep
        self._resumed: set[GenericPackage] = set()

    def skip(self, package: GenericPackage, reason: str) -> None:
        self._budget.count("ReleasesSkipped")
        if len(self.skipped) < _LOGGED_SKIPS:
            self.skipped.append(SkippedRelease(name=package.name, version=package.version, reason=reason))
            self._budget.log["skipped"] = self.skipped

    def candidates(self, packages: Iterable[GenericPackage]) -> list[GenericPackage]:
        """The packages that the listing alone does not rule out."""
        kept = []
        for package in packages:
            if problem := listed_problem(package):
                self.skip(package, problem)
            else:
                kept.append(package)
        return kept

    def resumable(self, task: str, compute: Callable[[], Result]) -> Result:
        """Run `compute`, which loads releases, so that it gets further with each try if GitLab cuts it short.

        A failed try stores the young releases that it read, and the next reads the others first. Once it has an
        answer, it reads the stored ones again: the youngest without fail, and the rest as far as GitLab allows.
        """
        self._task, self._progress, self._young, self._resumed = task, None, {}, set()
        try:
            result = compute()
            if self._refresh_resumed():
                result = compute()
        except Unavailable:
            if self._young:
                young = {package.id: snapshot for package, snapshot in self._young.items()}
                self._cache.keep_progress(task, (self._progress or {}) | young)
            raise
        finally:
            self._task = None
        if self._progress:
            self._cache.keep_progress(task, {})
        return result

    def load(self, packages: Iterable[GenericPackage], share_of_life: float = 1) -> list[LoadedRelease]:
        """One release, valid or not, for each candidate in the given order. It returns all of them or raises.

        A cached release that has used `share_of_life` of its time to live is read again.
        """
        wanted = self.candidates(packages)
        self._catalog.require_readable(wanted)
        found, changed = self._load([package for package in wanted if package not in self._loaded], share_of_life)
        if changed:  # GitLab has replaced files since their list was read
            with suppress(CacheDown):
                self._cache.invalidate(changed)
            for package in changed:
                self._forget(package)
            again, changed = self._load(list(changed), 0)
            found |= again
        read = {_address(package) for package in found}
        for package, error in changed.items():
            # Racing first uploads can leave two packages of one version, and GitLab serves only one's files.
            if _address(package) not in read:
                raise error
            found[package] = LoadedRelease(package, Contents.of(package, []), Metadata(problem="GitLab holds it twice"))
        for release in found.values():
            if not release.is_valid:
                self.skip(release.package, release.metadata.problem)
        self._loaded |= found
        return [self._loaded[package] for package in wanted]

    def first_of_each(
        self, histories: Mapping[Key, list[GenericPackage]], accept: Callable[[LoadedRelease], bool]
    ) -> dict[Key, LoadedRelease]:
        """The first accepted release in each list of packages that has one, loading little more than that."""
        found: dict[Key, LoadedRelease] = {}
        start = 0
        while histories := {key: each for key, each in histories.items() if key not in found and len(each) > start}:
            window = slice(start, start * 4 + 1)
            loaded = self.load(package for history in histories.values() for package in history[window])
            accepted = {release.package: release for release in loaded if accept(release)}
            for key, history in histories.items():
                if first := next((accepted[each] for each in history[window] if each in accepted), None):
                    found[key] = first
            start = window.stop
        return found

    def read_metadata(self, release: LoadedRelease) -> Metadata:
        """What the release's file says, read from GitLab even if it is cached."""
        assert release.contents.source
        result = self._describe(release.package, release.contents.source)
        if isinstance(result, FileChanged):
            raise result
        return result

    def _load(
        self, packages: Collection[GenericPackage], share_of_life: float
    ) -> tuple[dict[GenericPackage, LoadedRelease], dict[GenericPackage, FileChanged]]:
        hits = self._cache.snapshots(packages, share_of_life)
        misses = self._misses("Cache", packages, hits)
        resumed = self._resume(misses)
        snapshots = hits | resumed
        try:
            unread = [package for package in misses if package not in resumed]
            for package, snapshot in self._budget.in_parallel(self._snapshot, unread):
                snapshots[package] = snapshot
                if not self._cache.is_old(snapshot.contents.changed_at):
                    self._young[package] = snapshot
            changed = self._add_metadata(snapshots)
        finally:
            for package, snapshot in snapshots.items():
                if snapshot is not hits.get(package) and package not in resumed:
                    self._cache.keep_snapshot(package, snapshot)
            self._cache.flush()
        return {
            package: LoadedRelease(package, each.contents, each.metadata or _without_crate(package, each.contents))
            for package, each in snapshots.items()
            if package not in changed
        }, changed

    def _resume(self, packages: list[GenericPackage]) -> dict[GenericPackage, ReleaseSnapshot]:
        """What this or an earlier try of the task has read of these packages."""
        if self._task is None or not packages:
            return {}
        if self._progress is None:
            self._progress = self._cache.progress(self._task)
        for package in packages:
            if package.id in self._progress and package not in self._young:
                self._young[package] = self._progress[package.id]
                self._resumed.add(package)
        return {package: self._young[package] for package in packages if package in self._young}

    def _refresh_resumed(self) -> bool:
        """Read again what was taken from an earlier try, and return whether any of it had changed."""
        before = {package: self._young[package].contents for package in self._resumed}
        newest_first = sorted(before, key=lambda package: -before[package].changed_at)
        recent = sum(self._cache.is_recent(contents.changed_at) for contents in before.values())
        required = max(math.ceil(len(newest_first) * _REQUIRED_SHARE), min(recent, _REQUIRED_RECENT))
        self._young.update(self._budget.in_parallel(self._snapshot, newest_first[:required]))
        with suppress(RateLimited, OutOfTime):
            self._young.update(self._budget.in_parallel(self._snapshot, newest_first[required:]))
        changed = [package for package, contents in before.items() if self._young[package].contents != contents]
        for package in changed:
            self._loaded.pop(package, None)
        return bool(changed)

    def _forget(self, package: GenericPackage) -> None:
        self._young.pop(package, None)
        self._resumed.discard(package)
        if self._progress:
            self._progress.pop(package.id, None)

    def _add_metadata(self, snapshots: dict[GenericPackage, ReleaseSnapshot]) -> dict[GenericPackage, FileChanged]:
        sources = {package: each.contents.source for package, each in snapshots.items() if each.contents.source}
        lacking = {package: file for package, file in sources.items() if not snapshots[package].metadata}
        for package, cached in self._cache.metadata(lacking).items():
            snapshots[package] = replace(snapshots[package], metadata=cached)
        missing = self._misses("Metadata", sources, {each for each in sources if snapshots[each].metadata})
        changed = {}
        for package, result in self._budget.in_parallel(lambda each: self._describe(each, sources[each]), missing):
            if isinstance(result, FileChanged):
                changed[package] = result
            else:
                snapshots[package] = replace(snapshots[package], metadata=result)
                self._cache.keep_metadata(package, sources[package], result)
        return changed

    def _misses(
        self, metric: str, wanted: Collection[GenericPackage], found: Collection[GenericPackage]
    ) -> list[GenericPackage]:
        self._budget.count(f"{metric}Hits", len(found))
        self._budget.count(f"{metric}Misses", len(wanted) - len(found))
        return [package for package in wanted if package not in found]

    def _snapshot(self, package: GenericPackage) -> ReleaseSnapshot:
        started, api = self._cache.now(), self._catalog.reader
        contents = Contents.of(package, api.files(package))
        if contents.crate and not contents.checksum:  # GitLab recorded no digest
            if contents.crate.size > MAX_FILE_BYTES:
                return ReleaseSnapshot(replace(contents, crate=None), started)
            with api.content(package, contents.crate) as crate:
                contents = replace(contents, checksum=sha256_of(crate))
        return ReleaseSnapshot(contents, started)

    def _describe(self, package: GenericPackage, file: File) -> Metadata | FileChanged:
        is_crate = file.name == package.crate_file
        try:
            if file.size > (limit := MAX_FILE_BYTES if is_crate else MAX_METADATA_BYTES):
                raise InvalidRelease(f"{file.name} is over {limit >> 20} MiB")
            with self._catalog.reader.content(package, file) as content:
                if is_crate:
                    return read_crate(content, package.name, package.version)
                return read_metadata(file.name, content, package.name, package.version)
        except InvalidRelease as error:
            remedy = "" if is_crate else ". Upload it again, or delete it so that the .crate's Cargo.toml is read"
            return Metadata(problem=f"{error}{remedy}")
        except FileChanged as error:
            return error
