"""Saying how a lockfile differs from the one that was expected."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from lockpoint.cargo.lockfile import Lockfile, PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.errors import LockpointError, Remedy
from lockpoint.recipes.recipe import Recipe
from lockpoint.urls import redact


class Difference(Struct, frozen=True):
    package: PackageId | None
    text: str


def _listed(packages: Iterable[PackageId]) -> str:
    return ", ".join(sorted(map(str, packages))) or "nothing"


def between(expected: Lockfile, got: Lockfile) -> list[Difference]:
    """Each package that is missing (`-`), added (`+`) or changed (`~`) in `got`."""
    found = []
    for each in sorted(expected.packages.keys() | got.packages.keys()):
        if each not in got.packages:
            found.append(Difference(each, f"- {each}"))
        elif each not in expected.packages:
            found.append(Difference(each, f"+ {each}"))
        else:
            old, new = expected.packages[each], got.packages[each]
            lost, gained = set(old.dependencies) - set(new.dependencies), set(new.dependencies) - set(old.dependencies)
            if lost or gained:
                found.append(Difference(each, f"~ {each} depends on {_listed(gained)} in place of {_listed(lost)}"))
            if old.checksum not in (None, new.checksum) or old.replace != new.replace:
                found.append(Difference(each, f"~ {each} has another checksum or replacement"))
    return found


def from_recipe(recipe: Recipe, got: Lockfile) -> list[Difference]:
    """What can be said without the original lockfile, since a recipe holds digests and not every package."""
    present = {each._replace(source=redact(each.source)) for each in got.packages}
    named = {PackageId(pin.name, pin.version, CRATES_IO) for pin in recipe.versions}
    named |= {each.id._replace(source=redact(each.source)) for each in recipe.external_packages}
    found = [Difference(each, f"- {each}") for each in sorted(named - present)]
    if len(got.packages) != recipe.expected.packages:
        counts = f"Cargo locked {len(got.packages)} packages, and the recipe expects {recipe.expected.packages}."
        found.append(Difference(None, counts))
    return found


def likely_cause(recipe: Recipe, got: Lockfile) -> tuple[Difference, Remedy | None]:
    """Which part of the lockfile is not the recipe's, as far as the digests tell."""
    actual = recipe.fingerprint_of(got)
    if actual.workspace != recipe.expected.workspace:
        text = "The workspace's packages, versions or dependencies are not the recipe's. Check out the same revision."
        return Difference(None, text), None
    if actual.releases != recipe.expected.releases:
        return Difference(None, "Cargo picked other packages or versions."), Remedy.VERIFY
    return Difference(None, "The packages match, but their edges do not."), Remedy.VERIFY


def not_reproduced(summary: str, differences: Sequence[Difference], remedy: Remedy | None = None) -> LockpointError:
    message = "\n  ".join([summary, *(each.text for each in differences)])
    culprits = dict.fromkeys((each.package.name, each.package.version) for each in differences if each.package)
    return LockpointError("not_reproduced", message, culprits, remedy=remedy)


def mismatch(recipe: Recipe, got: Lockfile, existing: Lockfile | None) -> LockpointError:
    differences = between(existing, got) if existing and recipe.describes(existing) else from_recipe(recipe, got)
    cause, remedy = likely_cause(recipe, got)
    summary = "Cargo's result is not the recipe's lockfile, so nothing was written."
    return not_reproduced(summary, [*differences, cause], remedy)
