"""What `cargo update -p NAME@VERSION --precise VERSION` does to a lockfile.

Cargo frees the named packages and all that they depend on, though it keeps each where it can. Every other package is
held at its version. So an update fails if the new release needs a later version of a package that is held.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from lockpoint.cargo.features import enabled_by
from lockpoint.cargo.index_entry import Dependency
from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import Version, parse_version
from lockpoint.fixes.manifests import Declared
from lockpoint.fixes.releases import IndexRelease, Releases, allows

_MAX_TRIES = 500  # releases tried in one update, before it counts as impossible
_MAX_FREED = 12
_MAX_DEPTH = 30  # of a chain of dependents or dependencies. Each new level may cost requests

Edges = Mapping[PackageId, Sequence[PackageId]]


def version_of(package: PackageId) -> Version:
    version = parse_version(package.version)
    assert version  # every reader of inputs checks the versions of crates.io's packages
    return version


def reached(edges: Edges, starts: Iterable[PackageId]) -> set[PackageId]:
    found = set(starts)
    level = found
    while level:
        level = {child for parent in level for child in edges.get(parent, ())} - found
        found |= level
    return found


class Graph:
    """A lockfile's packages, and what each depends on."""

    def __init__(self, edges: Edges, roots: Sequence[PackageId]) -> None:
        self.edges, self.roots = edges, roots

    @classmethod
    def of(cls, packages: Iterable[PackageId], edges: Edges, workspace: Iterable[PackageId]) -> "Graph":
        whole = {each: edges.get(each, ()) for each in packages}
        needed = {child for children in whole.values() for child in children}
        return cls(whole, [*workspace, *(each for each in whole if each not in needed)])

    @cached_property
    def dependents(self) -> dict[PackageId, list[PackageId]]:
        found: dict[PackageId, list[PackageId]] = {each: [] for each in self.edges}
        for parent, children in self.edges.items():
            for child in children:
                found.setdefault(child, []).append(parent)
        return found

    @cached_property
    def by_name(self) -> dict[str, tuple[PackageId, ...]]:
        found: dict[str, tuple[PackageId, ...]] = {}
        for each in self.edges:
            found[each.name] = (*found.get(each.name, ()), each)
        return found


class Need(NamedTuple):
    """What one package asks of a locked one."""

    dependent: PackageId | None  # None if the input does not say what depends on it
    package: PackageId
    requirement: str | None  # None if it is not known, and then any compatible version is taken to do
    features: Sequence[str] = ()
    declared: Declared | None = None
    key: str = ""  # what the dependent's features call it

    def allows(self, release: IndexRelease) -> bool:
        if self.requirement is None:
            return release.version.compatible_range == version_of(self.package).compatible_range
        return allows(self.requirement, release.version) and all(map(release.has_feature, self.features))


def _features(dependency: Dependency | Declared) -> list[str]:
    return [*(dependency.features or ()), *([] if dependency.default_features is False else ["default"])]


class Requirements:
    """Looks up what dependents ask for: in the index, or in the project's own manifests."""

    def __init__(self, releases: Releases, declared: Iterable[Declared]) -> None:
        self.releases = releases
        self._known: dict[tuple[PackageId, PackageId], list[Need]] = {}
        self._declared: dict[tuple[str, str], list[Declared]] = {}
        for each in declared:
            self._declared.setdefault((each.dependent, each.crate), []).append(each)

    def of(self, dependent: PackageId, package: PackageId) -> list[Need]:
        """A dependent may name a crate several times. Those entries count that the locked version meets."""
        if known := self._known.get((dependent, package)):
            return known
        if release := self.releases.get(dependent):
            listed = release.dependencies.get(package.name, ())
            needs = [Need(dependent, package, each.req, _features(each), key=each.name) for each in listed]
        else:
            declared = () if dependent.source else self._declared.get((dependent.name, package.name), ())
            needs = [Need(dependent, package, each.requirement, _features(each), each) for each in declared]
        version = version_of(package)
        if needs := [each for each in needs if allows(each.requirement or "", version)]:
            self._known[dependent, package] = needs
        return needs or [Need(dependent, package, None)]

    def on(self, graph: Graph, package: PackageId) -> list[Need]:
        needs = [need for dependent in graph.dependents[package] for need in self.of(dependent, package)]
        return needs or [Need(None, package, None)]


class Update(NamedTuple):
    package: PackageId
    to: PackageId
    freed: tuple[PackageId, ...]  # the other packages that the command must name, so that they can move
    graph: Graph  # the lockfile afterwards


class Refusal(NamedTuple):
    """Why Cargo would refuse an update."""

    held: PackageId | None = None  # a package that would have to move, and that the command does not free
    unmet: Sequence[tuple[Need, IndexRelease]] = ()  # requirements that a release which it needs would break


class _Changes(NamedTuple):
    added: dict[PackageId, tuple[PackageId, ...]]  # the dependencies of each package that is new or has gained some
    moved: dict[PackageId, IndexRelease]
    features: dict[PackageId, set[str]]  # of those packages


def _wanted(
    release: IndexRelease, features: Iterable[str], also: Container[str] = ()
) -> Iterator[tuple[str, str, list[str]]]:
    """The crate, requirement and features of each dependency that is on. `also` are further crates that are."""
    enabled = enabled_by(release.features, features)
    for crate, dependencies in release.dependencies.items():
        for each in dependencies:
            if not each.optional or each.name in enabled or crate in also:
                yield crate, each.req, [*_features(each), *enabled.get(each.name, ())]


class _Resolution:
    """One run of Cargo's resolver. It takes the first choice that works for each dependency, and never goes back."""

    def __init__(self, graph: Graph, requirements: Requirements, named: Sequence[PackageId]) -> None:
        self._graph, self._requirements, self._releases = graph, requirements, requirements.releases
        self._named = named
        self._tries = self._depth = 0
        self._known_features: dict[PackageId, set[str]] = {}

    @cached_property
    def _free(self) -> set[PackageId]:
        return reached(self._graph.edges, self._named)

    def _present(self, crate: str, changes: _Changes) -> list[PackageId]:
        locked = (each for each in self._graph.by_name.get(crate, ()) if each not in changes.moved)
        return [*locked, *(each for each in changes.added if each.name == crate and each not in self._graph.edges)]

    def _features_of(self, package: PackageId, depth: int = 0) -> set[str]:
        """The features that a locked package has on, as far as its dependents are known."""
        if package not in self._known_features:
            found = self._known_features[package] = set()
            for need in self._requirements.on(self._graph, package) if package.source else ():
                found.update(need.features)
                if need.dependent and depth < _MAX_DEPTH:
                    theirs, release = self._features_of(need.dependent, depth + 1), self._releases.get(need.dependent)
                    found.update(enabled_by(release.features, theirs).get(need.key, ()) if release else ())
        return self._known_features[package]

    def _unexplained(self, package: PackageId) -> set[str]:
        """The crates that a locked package depends on because of features that are not known."""
        release, features = self._releases.get(package), self._features_of(package)
        explained = {crate for crate, _, _ in _wanted(release, features)} if release else set()
        return {each.name for each in self._graph.edges[package]} - explained

    def _rival(self, release: IndexRelease, changes: _Changes) -> PackageId | None:
        """The package that cannot be locked beside `release`: a compatible version, or one with the same `links`."""
        for each in self._present(release.id.name, changes):
            if each.source == CRATES_IO:
                if version_of(each).compatible_range == release.version.compatible_range:
                    return each
                if release.links and (other := self._releases.get(each)) and other.links == release.links:
                    return each
        return None

    def place(
        self, release: IndexRelease, features: Iterable[str], changes: _Changes, before: PackageId | None = None
    ) -> _Changes | Refusal:
        """Add a release and its dependencies. It takes the place of `before`, and of its rival."""
        self._tries += 1
        moved = {before: release} if before else {}
        if release.id in self._graph.edges:
            return changes._replace(moved=changes.moved | moved)
        if rival := self._rival(release, changes._replace(moved=changes.moved | moved)):
            if rival not in self._graph.edges:
                return Refusal()
            if rival not in self._free:
                return Refusal(held=rival)
            moved[rival], before = release, before or rival
        features = set(features).union(*map(self._features_of, moved))
        changes = _Changes(
            changes.added | {release.id: ()}, changes.moved | moved, changes.features | {release.id: features}
        )
        return self._add_edges(
            release.id, _wanted(release, features, self._unexplained(before) if before else ()), changes
        )

    def _add_edges(
        self, package: PackageId, wanted: Iterable[tuple[str, str, list[str]]], changes: _Changes
    ) -> _Changes | Refusal:
        children = []
        for crate, requirement, asked in wanted:
            self._depth += 1
            outcome = self._choose(crate, requirement, asked, changes) if self._depth <= _MAX_DEPTH else Refusal()
            self._depth -= 1
            if isinstance(outcome, Refusal):
                return outcome
            changes, child = outcome
            children += [child] if child else []
        edges = tuple(dict.fromkeys([*changes.added.get(package, self._graph.edges.get(package, ())), *children]))
        return changes._replace(added=changes.added | {package: edges})

    def _keep(self, package: PackageId, features: list[str], changes: _Changes) -> _Changes | Refusal:
        """Use a package that is there already. Further features may give it further dependencies."""
        on = changes.features.get(package) or (self._features_of(package) if package in self._graph.edges else set())
        if on.issuperset(features) or (release := self._releases.get(package)) is None:
            return changes
        self._tries += 1
        if self._tries > _MAX_TRIES or not all(map(release.has_feature, features)):
            return Refusal()
        before, more = list(_wanted(release, on)), on.union(features)
        wanted = [each for each in _wanted(release, more) if each not in before]
        return self._add_edges(package, wanted, changes._replace(features=changes.features | {package: more}))

    def _breaks_a_held_dependent(self, release: IndexRelease, changes: _Changes) -> Refusal | None:
        rival = self._rival(release, changes)
        needs = self._requirements.on(self._graph, rival) if rival in self._graph.edges and rival else ()
        unmet = [(each, release) for each in needs if each.dependent not in self._free and not each.allows(release)]
        return Refusal(unmet=unmet) if unmet else None

    def _choose(
        self, crate: str, requirement: str, features: list[str], changes: _Changes
    ) -> tuple[_Changes, PackageId | None] | Refusal:
        """A package that is there already, or else the newest release that fits."""
        present = [(v, each) for each in self._present(crate, changes) if (v := parse_version(each.version))]
        refusal = Refusal()
        if fitting := [(version, each) for version, each in present if allows(requirement, version)]:
            if not isinstance(outcome := self._keep(max(fitting)[1], features, changes), Refusal):
                return outcome, max(fitting)[1]
            if outcome.held:
                return outcome
        if (releases := self._releases.of(crate)) is None:
            return changes, None
        for release in reversed(releases.values()):
            if self._tries > _MAX_TRIES:
                break
            is_offered = not release.yanked and allows(requirement, release.version)
            if is_offered and (release.version, release.id) not in fitting and all(map(release.has_feature, features)):
                outcome = self._breaks_a_held_dependent(release, changes) or self.place(release, features, changes)
                if not isinstance(outcome, Refusal):
                    return outcome, release.id
                refusal = refusal if refusal.held and not outcome.held else outcome
        return refusal

    def finish(self, changes: _Changes) -> Graph | Refusal:
        """The new lockfile, unless a package that stays refuses one that moved."""
        moved, edges, unmet = changes.moved, {**self._graph.edges, **changes.added}, []
        redirected = [(parent, children) for parent, children in edges.items() if not moved.keys().isdisjoint(children)]
        for parent, children in redirected:
            edges[parent] = tuple(moved[each].id if each in moved else each for each in children)
        roots = [moved[each].id if each in moved else each for each in self._graph.roots]
        kept = reached(edges, roots)
        for parent, children in redirected:
            for child in moved.keys() & children if parent in kept else ():
                needs = self._requirements.of(parent, child)
                unmet += [(each, moved[child]) for each in needs if not each.allows(moved[child])]
        if unmet:
            return Refusal(unmet=unmet)
        return Graph({each: children for each, children in edges.items() if each in kept}, roots)


def try_update(graph: Graph, requirements: Requirements, package: PackageId, to: IndexRelease) -> Update | Refusal:
    """The update of `package`, freeing as few other packages as it can."""
    needs = requirements.on(graph, package)
    # Cargo would rather give a dependent another version that is held, and that its requirement allows.
    others = (each for each in graph.by_name[package.name] if each not in (package, to.id) and each.source == CRATES_IO)
    freed = tuple(each for each in others if any(allows(need.requirement or "", version_of(each)) for need in needs))
    while True:
        resolution = _Resolution(graph, requirements, [package, *freed])
        changes = resolution.place(to, (), _Changes({}, {}, {}), before=package)
        outcome = changes if isinstance(changes, Refusal) else resolution.finish(changes)
        if isinstance(outcome, Graph):
            return Update(package, to.id, freed, outcome)
        if outcome.held is None or len(freed) >= _MAX_FREED:
            return outcome
        freed += (outcome.held,)
