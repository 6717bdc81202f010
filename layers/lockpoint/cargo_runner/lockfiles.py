"""What a recipe's index cannot force: the lockfile that Cargo starts from, and the way its result is written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lockpoint.cargo.lockfile import Lockfile, Package, PackageId, parse_lockfile
from lockpoint.cargo.lockfile_text import in_format, render_lockfile, source_order_of
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.source import Source, parse_source
from lockpoint.cargo_runner.cargo import Workspace
from lockpoint.cargo_runner.manifests import with_path_dependencies
from lockpoint.recipes.recipe import PATH, LockedEdge, Recipe
from lockpoint.urls import redact, with_credentials_of

_Identity = tuple[str, str, Source, str]


def _public(source: Source) -> Source:
    """A source's identity without its credentials."""
    return Source(source.kind, redact(source.url), source.reference_kind, source.reference).identity


class Seeds:
    """Makes the starting lockfile for a workspace, with the credentials that its manifests have in their URLs."""

    def __init__(self, workspace: Workspace) -> None:
        manifests = list(with_path_dependencies(workspace.manifests))
        sources = [each.source for member in workspace.members.values() for each in member.dependencies if each.source]
        named = [each.table.git_source for manifest in manifests for each in manifest.references()]
        named += (parse_source(each, has_revision=False) for each in sources)
        self._urls = {_public(source).without_master(): source.url for source in named if source}
        self._replacements = {
            (each.crate, _public(source).without_master())
            for manifest in manifests
            for each in manifest.replacements()
            if (source := each.table.git_source)
        }

    def _with_credentials(self, package: PackageId) -> PackageId:
        """A recipe has none in its URLs, but Cargo compares them with the manifest's."""
        url = self._urls.get(parse_source(package.source).identity.without_master(), "")
        return package._replace(source=with_credentials_of(package.source, url))

    def first(self, recipe: Recipe) -> Lockfile:
        """The recipe's packages from git and other registries, with no edges."""
        packages = {}
        for each in sorted(recipe.external_packages):
            package = self._with_credentials(each.id)
            packages[package] = Package(each.checksum or None)
            # Cargo keeps the revision of a `[replace]` entry only if the lockfile says what it replaces.
            if (each.name, parse_source(each.source).identity.without_master()) in self._replacements:
                packages[package._replace(source=CRATES_IO)] = Package(None, replace=package)
        return Lockfile(recipe.format, packages, tuple(map(self._with_credentials, sorted(recipe.unused_patches))))


def locked_edge(parent: PackageId, child: PackageId) -> LockedEdge:
    """The edge with both of its sources."""
    parent_source, source = (redact(each.source) or PATH for each in (parent, child))
    return LockedEdge(parent.name, parent.version, child.name, child.version, parent_source, source)


def with_locked_edges(lockfile: Lockfile, edges: Iterable[LockedEdge]) -> Lockfile:
    """The lockfile with these edges in place of their parents' other edges to the same crates.

    An edge whose parent is not in the lockfile is left out. A child that is not there is added.
    """
    by_parent = defaultdict(list)
    for edge in sorted(edges):
        by_parent[edge.parent, edge.parent_version, edge.parent_source].append(edge)
    present = {each._replace(source=redact(each.source) or PATH): each for each in lockfile.packages}
    packages = dict(lockfile.packages)
    for label, parent in present.items():
        exact = by_parent[label.name, label.version, label.source]
        exact_names = {edge.name for edge in exact}
        loose = [edge for edge in by_parent[label.name, label.version, ""] if edge.name not in exact_names]
        loose_names = {edge.name for edge in loose}
        dependencies = [
            each
            for each in packages[parent].dependencies
            if each.name not in exact_names and (each.name not in loose_names or each.source != CRATES_IO)
        ]
        for edge in (*exact, *loose):
            child = PackageId(edge.name, edge.version, edge.source or CRATES_IO)
            child = present.get(child) or child._replace(source="" if child.source == PATH else child.source)
            packages.setdefault(child, Package(None))
            dependencies.append(child)
        packages[parent] = packages[parent]._replace(dependencies=tuple(dependencies))
    return lockfile._replace(packages=packages)


def _identity(package: PackageId, *, master_is_default: bool = False) -> _Identity:
    source = parse_source(redact(package.source))
    identity = source.identity.without_master() if master_is_default else source.identity
    return package.name, package.version, identity, source.revision


def _respellings(lockfile: Lockfile, recipe: Recipe, is_old: bool) -> Iterator[tuple[PackageId, PackageId]]:
    """Each package that the recipe names too, and its id there. Old Cargo does not write `?branch=master`."""
    named = sorted({*(each.id for each in recipe.external_packages), *recipe.unused_patches})
    exact = {_identity(each): each for each in named}
    loose = {_identity(each, master_is_default=True): each for each in named if is_old}
    for package in (*lockfile.packages, *lockfile.unused_patches):
        match = exact.get(_identity(package)) or loose.get(_identity(package, master_is_default=True))
        if match and (source := with_credentials_of(match.source, package.source)) != package.source:
            yield package, package._replace(source=source)


def as_in_recipe(text: bytes, recipe: Recipe) -> bytes:
    """A lockfile that Cargo wrote, with the same graph in the recipe's format, spelling and order."""
    written = parse_lockfile(text)
    wanted = written if written.format == recipe.format else in_format(written, recipe.format)
    wanted = wanted.renamed(dict(_respellings(wanted, recipe, is_old=min(written.format, recipe.format) <= 2)))
    if len(recipe.layout.patch_order) == len(wanted.unused_patches):
        patches = sorted(wanted.unused_patches)
        wanted = wanted._replace(unused_patches=tuple(patches[place] for place in recipe.layout.patch_order))
    order = recipe.layout.source_order
    if wanted == written and order in (None, source_order_of(written)):
        return text
    return render_lockfile(wanted, order)
