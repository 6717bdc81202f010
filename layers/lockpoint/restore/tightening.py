"""Adding pins to a recipe where Cargo's result left the expected graph."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from lockpoint.cargo.lockfile import Lockfile, Package, PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.source import is_crates_io
from lockpoint.cargo_runner.lockfiles import locked_edge
from lockpoint.recipes.recipe import Recipe, SolePin, VersionPin


class _Divergence(Struct):
    """A package of both lockfiles that depends on one crate in both, but on other versions or sources of it."""

    parent: PackageId
    wanted: set[PackageId]
    taken: set[PackageId]


def _by_name(package: Package) -> dict[str, set[PackageId]]:
    children = defaultdict(set)
    for child in package.dependencies:
        children[child.name].add(child)
    return children


def _divergences(expected: Lockfile, got: Lockfile) -> Iterator[_Divergence]:
    for parent in expected.packages.keys() & got.packages.keys():
        wanted, taken = _by_name(expected.packages[parent]), _by_name(got.packages[parent])
        for name in wanted.keys() & taken.keys():
            if wanted[name] != taken[name]:
                yield _Divergence(parent, wanted[name], taken[name])


def showing_only_locked(recipe: Recipe, expected: Lockfile, names: Collection[str]) -> Recipe:
    """The recipe with every version of these crates hidden, but for the locked ones."""
    pinned = {(pin.name, pin.version) for pin in recipe.versions}
    locked = [each for each in expected.from_crates_io if each.name in names]
    versions = {VersionPin(each.name, each.version) for each in locked if (each.name, each.version) not in pinned}
    return replace(recipe, versions=recipe.versions | versions, sole=recipe.sole | {SolePin(p.name) for p in locked})


def _with_edges(recipe: Recipe, divergences: list[_Divergence], packages: Collection[PackageId]) -> Recipe:
    namesakes = Counter((each.name, each.version) for each in packages)
    edges = set(recipe.locked_edges)
    for divergence in divergences:
        parent, children = divergence.parent, divergence.wanted | divergence.taken
        # Where sources are not needed, leaving them out keeps the recipe in format 1.
        is_plain = namesakes[parent.name, parent.version] == 1 and all(each.source == CRATES_IO for each in children)
        for child in divergence.wanted:
            edge = locked_edge(parent, child)
            edges.add(replace(edge, parent_source="", source="") if is_plain else edge)
    # A requirement that was narrowed to the wrong version would overrule the locked edge.
    locked = {(edge.parent, edge.parent_version, edge.name) for edge in edges}
    narrowed = frozenset(pin for pin in recipe.edges if (pin.parent, pin.parent_version, pin.name) not in locked)
    return replace(recipe, edges=narrowed, locked_edges=frozenset(edges))


def tightened(recipe: Recipe, expected: Lockfile, got: Lockfile) -> Recipe:
    """A stricter recipe, or the same one if no pin would help.

    It first hides the crates.io versions that Cargo preferred. What cannot be hidden gets a locked edge.
    """
    # If Cargo's result names crates.io by its sparse URL, that counts as a source of its own, as it does in Cargo.
    actual = got.as_written()
    is_respelled = any(each.source != CRATES_IO and is_crates_io(each.source) for each in actual.packages)
    wanted = expected.as_written() if is_respelled else expected
    divergences = list(_divergences(wanted, actual))
    unlocked = {child for each in divergences for child in each.taken if child not in wanted.packages}
    strayed = {child.name for child in unlocked if is_crates_io(child.source)}
    if (stricter := showing_only_locked(recipe, expected, strayed)) != recipe:
        return stricter
    return _with_edges(recipe, divergences, wanted.packages.keys() | actual.packages.keys())
