"""A crate's index file, and which index each of its dependencies comes from.

To Cargo each index URL is a registry of its own, with its own token and its own copy of every crate. So a dependency
that this index serves must say "this registry", however its publisher spelled that. In a group's index, "this registry"
does not name a project. It is therefore said only if the group serves that name, to this caller, from the project
that the dependency names. Otherwise the dependency points at that project's own index.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from lockpoint.cargo.index_entry import Dependency, IndexEntry
from lockpoint.errors import LockpointError
from lockpoint.gitlab import addresses
from lockpoint.gitlab.errors import or_refusal
from lockpoint.gitlab.index.groups import Publisher, claimants, served_packages, supplied
from lockpoint.gitlab.model import GenericPackage, LoadedRelease, without_build
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.scope import Scope
from lockpoint.times import format_time

# No project has this id, so a dependency that points here fails, and only for those who need it.
LOST_PROJECT = Scope("0")


@dataclass(frozen=True)
class _Named:
    """The project or group that a dependency names, and what the publish recorded to identify the project."""

    scope: Scope
    project_id: Scope | None = None
    crate: str = ""
    package_ids: frozenset[int] = frozenset()  # some packages that the project had of that crate
    is_own: bool = False  # whether it is the project of the release itself


def _own(package: GenericPackage) -> Scope:
    return Scope(package.project_path)


class Dependencies:
    def __init__(self, session: Session, scope: Scope, base_url: str) -> None:
        self._session = session
        self._scope = scope
        self._base_url = base_url
        self._claimants: dict[str, list[Publisher]] = {}
        self._listed = cache(session.catalog.named)

    def look_up(self, releases: Iterable[LoadedRelease]) -> None:
        """Make, in parallel, the listings that `registry` would otherwise make one after another."""
        self._look_up(
            dependency.crate
            for release in releases
            if release.metadata.entry
            for dependency in release.metadata.entry.deps
            if (named := self._named(str(dependency.registry), release, dependency.crate))
            and self._needs_look_up(dependency, named)
        )

    def registry(self, dependency: Dependency, release: LoadedRelease) -> str | None:
        """The dependency's `registry` field in the index file. None means this registry."""
        index = self.index(dependency, release)
        if index is None:
            return str(dependency.registry)
        return None if index == self._scope else index.index_url(self._base_url)

    def index(self, dependency: Dependency, release: LoadedRelease) -> Scope | None:
        """The index that Cargo will ask for the dependency. None if it is not one of this registry's."""
        named = self._named(str(dependency.registry), release, dependency.crate)
        if named is None:
            return None
        if self._scope.is_group and self._group_serves(dependency, named):
            return self._scope
        index = named.scope if dependency.kind == "dev" else self._follow(named)
        is_here = not self._scope.is_group and (self._scope.covers(index) or _own(release.package).covers(index))
        return self._scope if is_here else index

    def named_index(self, url: str, release: LoadedRelease) -> Scope | None:
        """The index that a marker or URL in the release stands for today, whichever index is being served."""
        named = self._named(url, release)
        return self._follow(named) if named else None

    def _named(self, url: str, release: LoadedRelease, crate: str = "") -> _Named | None:
        settings = self._session.settings
        own = _own(release.package)
        published = own if url == addresses.OWN_PROJECT else addresses.named_scope(url, self._base_url, settings)
        if published is None:
            return None
        moved = None if published is own else settings.after_move(published)
        in_gitlab = f"{settings.gitlab_url}/{published}"
        if not moved and (project_id := release.metadata.project_ids.get(in_gitlab)):
            return _Named(published, Scope(str(project_id)))
        if not moved and (package_ids := release.metadata.package_ids.get(f"{in_gitlab}#{crate}")):
            return _Named(published, crate=crate, package_ids=frozenset(package_ids))
        scope = moved or published
        return _Named(own, is_own=True) if own.covers(scope) or release.package.project == scope else _Named(scope)

    def _follow(self, named: _Named) -> Scope:
        """The published path for as long as it leads to the same project, since lockfiles hold it. Else the new one."""
        if named.package_ids and self._is_replaced(named):
            return LOST_PROJECT
        if not named.project_id:
            return named.scope
        actual = self._session.catalog.current_path(named.project_id)
        if actual and named.scope.covers(Scope(actual)):
            return named.scope
        at_path = self._session.catalog.current_path(named.scope)
        if at_path == actual or (at_path is None and not actual):
            return named.scope
        return Scope(actual) if actual else named.project_id

    def _is_replaced(self, named: _Named) -> bool:
        """Whether the project at the published path has none of the packages that were there at the publish."""
        listed = or_refusal(lambda: self._listed(named.scope, named.crate))  # Cargo would get the same refusal
        return isinstance(listed, list) and named.package_ids.isdisjoint(each.id for each in listed)

    def _needs_look_up(self, dependency: Dependency, named: _Named) -> bool:
        """Whether only the group's listing can tell that the group serves the dependency from the right place."""
        if not self._scope.is_group or dependency.kind == "dev":  # Cargo never resolves a release's dev-dependencies
            return False
        if named.project_id or named.package_ids:  # it may have moved into the group
            return True
        if named.scope.covers(self._scope) or not self._is_inside(named):
            return False
        settings = self._session.settings
        owner = settings.owner(dependency.crate, named.scope)
        return not owner or not named.scope.covers(owner) or bool(settings.why_not_in_groups(dependency.crate, owner))

    def _is_inside(self, named: _Named) -> bool:
        return named.is_own or self._scope.covers(named.scope)

    def _group_serves(self, dependency: Dependency, named: _Named) -> bool:
        if not self._needs_look_up(dependency, named):
            return self._is_inside(named)
        self._look_up([dependency.crate])
        # Among several claimants one match is enough: Cargo's request for that crate then fails with the conflict.
        return any(self._is_named(each, named) for each in self._claimants[dependency.crate.lower()])

    def _is_named(self, publisher: Publisher, named: _Named) -> bool:
        if named.package_ids:
            return any(each.id in named.package_ids for each in publisher.packages)
        if named.project_id and publisher.project.is_id:
            return publisher.project == named.project_id
        if not named.project_id and named.scope.covers(publisher.path):
            return True
        project = named.project_id or named.scope
        return not project.is_group and self._session.catalog.current_path(project) == publisher.path.path

    def _supplied(self, name: str) -> list[GenericPackage]:
        """The group's packages of that name. There are none if it refuses the name to this caller."""
        packages = or_refusal(lambda: supplied(self._session, self._scope, name))
        return packages if isinstance(packages, list) else []

    def _look_up(self, names: Iterable[str]) -> None:
        session, unknown = self._session, {name.lower() for name in names} - self._claimants.keys()
        listings = dict(session.budget.in_parallel(self._supplied, unknown))
        self._claimants |= {name: claimants(session, packages) for name, packages in listings.items()}


def duplicates(releases: Iterable[LoadedRelease]) -> Iterator[tuple[GenericPackage, str]]:
    """The valid releases that Cargo could not tell from an earlier one, each with that reason."""
    first: dict[tuple[str, str], GenericPackage] = {}
    for package in (release.package for release in releases if release.is_valid):
        earlier = first.setdefault((package.name, without_build(package.version)), package)
        if earlier is not package:
            yield package, f"{earlier.version} was published before it"


def _line(release: LoadedRelease, dependencies: Dependencies) -> bytes:
    contents, entry = release.contents, release.metadata.entry
    assert entry and contents.crate and contents.checksum
    return IndexEntry(
        name=release.package.name,
        vers=release.package.version,
        deps=[replace(each, registry=dependencies.registry(each, release)) for each in entry.deps],
        cksum=contents.checksum,
        features=entry.features,  # `dep:` and `?/` need no `features2`: any Cargo that can log in here knows them
        yanked=contents.yanked,
        links=entry.links,
        rust_version=entry.rust_version,
        pubtime=format_time(int(contents.crate.created_at)),
    ).to_line()


def _index_file(session: Session, scope: Scope, base_url: str, name: str) -> bytes:
    releases = session.releases.load(served_packages(session, scope, name))
    left_out = dict(duplicates(releases))
    for package, reason in left_out.items():
        session.releases.skip(package, reason)
    served = [release for release in releases if release.is_valid and release.package not in left_out]
    if not served:
        reason = f" {releases[-1].package} is left out: {releases[-1].metadata.problem}." if releases else ""
        raise LockpointError("not_found", f"{scope} has no usable release of {name}.{reason}")
    dependencies = Dependencies(session, scope, base_url)
    dependencies.look_up(served)
    return b"".join(_line(release, dependencies) for release in served)


def index_file(session: Session, scope: Scope, base_url: str, name: str) -> bytes:
    return session.releases.resumable(f"index {scope} {name}", lambda: _index_file(session, scope, base_url, name))
