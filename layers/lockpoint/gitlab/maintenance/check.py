"""Finding the releases that Cargo could not use, and the configuration that Cargo needs to use the others."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from lockpoint.cargo.index_entry import Dependency
from lockpoint.cargo.semver import parse_requirement
from lockpoint.errors import LockpointError
from lockpoint.gitlab import addresses
from lockpoint.gitlab.errors import or_refusal
from lockpoint.gitlab.index.files import LOST_PROJECT, Dependencies, duplicates
from lockpoint.gitlab.index.groups import (
    claimants,
    describe_conflict,
    require_all_suppliers,
    served_packages,
    why_excluded,
)
from lockpoint.gitlab.index.search import version_of
from lockpoint.gitlab.model import (
    COMPRESSED_METADATA,
    METADATA,
    YANK_MARKER,
    YANKED,
    File,
    GenericPackage,
    LoadedRelease,
)
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.releases.loader import listed_problem
from lockpoint.gitlab.scope import Scope, parse_scope

_STEP = 128

Kind = Literal["invalid", "shim_address", "former_address", "dependency", "conflict", "old_yank", "excluded"]
_Problem = tuple[Kind, str]

_OLD_YANK = (
    "it has a `yanked` file that this lockpoint did not write, and is served as yanked. "
    "Unyank it, or yank it once more to confirm"
)


class CheckFinding(Struct, frozen=True):
    project: str
    name: str
    version: str
    kind: Kind
    reason: str


class Checked(Struct, frozen=True):
    project: str
    base_url: str
    releases: int = 0
    findings: list[CheckFinding] = []
    excluded: list[CheckFinding] = []  # what the operator's settings leave out of a group on purpose
    unreadable: list[str] = []  # the group's projects that could not be checked
    indexes: list[str] = []  # each project and group that Cargo needs a registry entry for
    replacements: dict[str, str] = {}  # the index for each outdated URL in the crates' own manifests
    next: str | None = None  # the `after` to go on from, or None when all is done

    @property
    def packages(self) -> int:
        return self.releases

    def followed_by(self, later: "Checked") -> "Checked":
        return replace(
            later,
            releases=self.releases + later.releases,
            findings=self.findings + later.findings,
            excluded=list(dict.fromkeys(self.excluded + later.excluded)),
            unreadable=sorted({*self.unreadable, *later.unreadable}),
            indexes=sorted({*self.indexes, *later.indexes}),
            replacements=self.replacements | later.replacements,
        )


def _finding(package: GenericPackage, kind: Kind, reason: str) -> CheckFinding:
    return CheckFinding(package.project_path, package.name, package.version, kind, reason)


def _foreign_problem(dependency: Dependency) -> _Problem | None:
    """What is wrong with a dependency's registry, if it looks like an earlier home of these crates."""
    url = str(dependency.registry)
    names = f"its dependency {dependency.crate} is in {url}"
    if host := addresses.ssh_host(url):
        return "shim_address", f"{names}. If gitlab-cargo-shim ran there, add {host} to shim-host"
    if address := addresses.lockpoint_address(url):
        return "former_address", f"{names}. If this registry was there, add {address} to former-urls"
    return None


def _is_meant_as_crate(package: GenericPackage, files: list[File]) -> bool:
    """Whether a package without a usable `.crate` is a broken release, and not some other generic package."""
    has_metadata = any(file.name in (METADATA, COMPRESSED_METADATA) for file in files)
    return any(file.name.endswith(".crate") for file in files) or (has_metadata and not listed_problem(package))


class _Checker:
    def __init__(self, session: Session, scope: Scope, base_url: str) -> None:
        self._session = session
        self._scope = scope
        self._base_url = base_url
        self._indexes = {scope}
        self._replacements: dict[str, str] = {}
        self._dependencies: dict[Scope, Dependencies] = {}
        self._history = cache(lambda index, name: or_refusal(lambda: self._served(index, name)))
        self._problems: dict[tuple[Scope, GenericPackage], list[_Problem]] = {}

    def check(self, crates: list[list[GenericPackage]]) -> Checked:
        """Check some crates, each given as all the packages of its name."""
        session, packages = self._session, [package for crate in crates for package in crate]
        releases = {release.package: release for release in session.releases.load(packages)}
        unclear = [each for each in packages if each not in releases or not releases[each].is_usable]
        files = dict(session.budget.in_parallel(session.catalog.reader.files, unclear))
        count = 0
        findings: list[CheckFinding] = []
        for crate in crates:
            meant = [each for each in crate if each not in files or _is_meant_as_crate(each, files[each])]
            count += len(meant)
            findings += self._check_crate(meant, releases, files)
        return Checked(
            project=str(self._scope),
            base_url=self._base_url,
            releases=count,
            findings=findings,
            indexes=sorted(map(str, self._indexes)),
            replacements=dict(self._replacements),
        )

    def _check_crate(
        self,
        packages: list[GenericPackage],
        releases: dict[GenericPackage, LoadedRelease],
        files: dict[GenericPackage, list[File]],
    ) -> Iterator[CheckFinding]:
        is_group = self._scope.is_group
        rivals = claimants(self._session, packages) if is_group else []
        projects = {package.project for package in packages}
        left_out = {
            package: reason
            for project in projects
            for package, reason in duplicates(releases[p] for p in packages if p.project == project and p in releases)
        }
        for package in packages:
            if reason := listed_problem(package) or releases[package].metadata.problem or left_out.get(package, ""):
                yield _finding(package, "invalid", reason)
                continue
            release = releases[package]
            if len(rivals) > 1 and any(package.project == each.project for each in rivals):
                conflict = describe_conflict(package.name, (each.path.path for each in rivals))
                yield _finding(package, "conflict", conflict.rstrip("."))
            if is_group:
                self._indexes.add(Scope(package.project_path))
            problems = self._dependency_problems(self._scope, release)
            if release.contents.yanked:
                if any(file.name == YANKED and file.holds(YANK_MARKER) for file in files[package]):
                    continue  # somebody has withdrawn it, perhaps for these very problems
                yield _finding(package, "old_yank", _OLD_YANK)
            yield from (_finding(package, *problem) for problem in problems)

    def _dependency_problems(self, index: Scope, release: LoadedRelease) -> list[_Problem]:
        """What keeps Cargo from resolving the release's dependencies when it gets the release from `index`."""
        assert release.metadata.entry
        key = index, release.package
        if key not in self._problems:
            self._problems[key] = []  # ends a cycle
            dependencies = self._dependencies.setdefault(index, Dependencies(self._session, index, self._base_url))
            needed = [each for each in release.metadata.entry.deps if each.kind != "dev"]
            self._note_addresses(dependencies, release, needed)
            problems = (self._problem(each, dependencies.index(each, release)) for each in needed)
            self._problems[key] = list(dict.fromkeys(filter(None, problems)))
        return self._problems[key]

    def _note_addresses(self, dependencies: Dependencies, release: LoadedRelease, needed: Iterable[Dependency]) -> None:
        """Record the URLs in the release's own manifest, which `cargo install` goes by instead of the index."""
        registries = {str(each.registry) for each in needed}
        urls = {url: url for url in registries if not addresses.is_marker(url)}
        if len(urls) < len(registries):
            markers = release.metadata.markers
            if markers is None:
                markers = self._session.releases.read_metadata(release).markers or {}
            urls |= {url: marker for url, marker in markers.items() if marker in registries}
        for url, meaning in urls.items():
            if index := dependencies.named_index(meaning, release):
                self._indexes.add(index)
                if url != index.index_url(self._base_url):
                    self._replacements[url] = str(index)

    def _problem(self, dependency: Dependency, index: Scope | None) -> _Problem | None:
        if index is None:
            return _foreign_problem(dependency)
        if index == LOST_PROJECT:
            lost = f"the releases of {dependency.crate} that it was published with are gone from their project's path"
            return "dependency", f"{lost}. Say in moved-projects where that project is"
        self._indexes.add(index)
        needs = f"it needs {dependency.crate} {dependency.req} from {index}"
        history, requirement = self._history(index, dependency.crate), parse_requirement(dependency.req)
        if isinstance(history, LockpointError):
            return "dependency", f"{needs}. {history.message.rstrip('.')}"
        matches = [each for each in history if requirement and requirement.matches(version_of(each))]
        chosen = self._session.releases.first_of_each({index: matches}, lambda release: release.is_usable).get(index)
        if chosen is None:
            return "dependency", f"{needs}, which has no such release that is valid and not yanked"
        if problems := self._dependency_problems(index, chosen):
            return "dependency", f"{needs}, and {chosen.package} cannot be used: {problems[0][1]}"
        return None

    def _served(self, index: Scope, name: str) -> list[GenericPackage]:
        """The packages that an index serves for a name, highest version first."""
        packages = served_packages(self._session, index, name)
        self._session.catalog.require_readable(packages)
        candidates = [each for each in packages if each.name == name and not listed_problem(each)]
        return sorted(candidates, key=version_of, reverse=True)


def _batches(crates: Iterable[list[GenericPackage]]) -> list[list[list[GenericPackage]]]:
    batches: list[list[list[GenericPackage]]] = [[]]
    for crate in crates:
        if sum(map(len, batches[-1])) >= _STEP:
            batches.append([])
        batches[-1].append(crate)
    return batches


def check(session: Session, scope: Scope, base_url: str, after: str = "") -> Iterator[Checked]:
    """Check the crates whose names come after `after`, in steps. Each report covers every step so far."""
    crates = defaultdict(list)
    listed = session.catalog.containing(scope)
    require_all_suppliers(session, scope)
    excluded = {package for package in listed if scope.is_group and why_excluded(session, package)}
    for package in session.catalog.readable(each for each in listed if each not in excluded):
        if package.name.lower() > after:
            crates[package.name.lower()].append(package)
    batches = _batches(crates[name] for name in sorted(crates))
    report = Checked(
        project=str(scope),
        base_url=base_url,
        excluded=[_finding(each, "excluded", why_excluded(session, each)) for each in listed if each in excluded],
        unreadable=sorted(session.catalog.unreadable.values()),
    )
    checker = _Checker(session, scope, base_url)
    for batch in batches:
        step = session.releases.resumable(f"check {scope} {after}", partial(checker.check, batch))
        after = batch[-1][0].name.lower() if batch else ""
        yield (report := report.followed_by(replace(step, next=None if batch is batches[-1] else after)))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def _names(scopes: Iterable[Scope]) -> dict[Scope, str]:
    """A different registry name for each index, made from its path."""
    names: dict[Scope, str] = {}
    for scope in scopes:
        name = re.sub(r"[^a-z0-9]+", "-", scope.path.lower()).strip("-") + ("-all" if scope.is_group else "")
        name = name if name[:1].isalpha() and name != "crates-io" else f"gitlab-{name}"
        while name in names.values():
            name += "-2"
        names[scope] = name
    return names


def _source_identity(url: str) -> str:
    """Cargo refuses two `[source]` tables whose URLs differ only in a last slash or `.git`."""
    return url.removesuffix("/").removesuffix(".git")


def cargo_config(report: Checked, token_command: str | None = None) -> str:
    """The text for `.cargo/config.toml`. With a `token_command`, every registry takes the token that it prints."""
    names = _names(map(parse_scope, dict.fromkeys([report.project, *report.indexes])))
    urls = {scope: scope.index_url(report.base_url) for scope in names}
    if token_command:
        # Not a global provider, which would send the GitLab token to any registry that a dependency names.
        provider = f", credential-provider = {_quoted(f'cargo:token-from-stdout {token_command}')}"
        lines = ["[registries]"]
    else:
        provider, lines = "", ["[registry]", 'global-credential-providers = ["cargo:token"]', "", "[registries]"]
    lines += [f"{name} = {{ index = {_quoted(urls[scope])}{provider} }}" for scope, name in names.items()]
    replacements = {_source_identity(url): (url, index) for url, index in sorted(report.replacements.items())}
    for url in urls.values():
        replacements.pop(_source_identity(url), None)
    if replacements:
        lines += ["", "# Published manifests name these addresses, and `cargo install` goes by them.", "[source]"]
    for number, (url, index) in enumerate(replacements.values(), 1):
        name = names[parse_scope(index)]
        source = f"former-{next(iter(names.values()))}-{number}"
        lines.append(f'{source} = {{ registry = {_quoted(url)}, replace-with = "{name}" }}')
    return "\n".join(lines) + "\n"
