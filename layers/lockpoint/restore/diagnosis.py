"""Saying how a lockfile differs from the expected one, and why no recipe gives it back."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from lockpoint.cargo.lockfile import Lockfile, PackageId, parse_lockfile
from lockpoint.cargo.lockfile_checks import clashing, unneeded
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo_runner.cargo import CargoFailed
from lockpoint.cargo_runner.lockfiles import as_in_recipe
from lockpoint.cargo_runner.resolver import Resolver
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


def _from_recipe(recipe: Recipe, got: Lockfile) -> list[Difference]:
    """What can be said without the original lockfile, since a recipe holds digests and not every package."""
    present = {each._replace(source=redact(each.source)) for each in got.packages}
    named = {PackageId(pin.name, pin.version, CRATES_IO) for pin in recipe.versions}
    named |= {each.id._replace(source=redact(each.source)) for each in recipe.external_packages}
    found = [Difference(each, f"- {each}") for each in sorted(named - present)]
    if len(got.packages) != recipe.expected.packages:
        counts = f"Cargo locked {len(got.packages)} packages, and the recipe expects {recipe.expected.packages}."
        found.append(Difference(None, counts))
    return found


def not_reproduced(summary: str, differences: Sequence[Difference], remedy: Remedy | None = None) -> LockpointError:
    message = "\n  ".join([summary, *(each.text for each in differences)])
    culprits = dict.fromkeys((each.package.name, each.package.version) for each in differences if each.package)
    return LockpointError("not_reproduced", message, culprits, remedy=remedy)


def mismatch(recipe: Recipe, got: Lockfile, existing: Lockfile | None) -> LockpointError:
    """The error for a result that is not the recipe's, with the likely cause as far as the digests tell."""
    differences = between(existing, got) if existing and recipe.describes(existing) else _from_recipe(recipe, got)
    actual, remedy = recipe.fingerprint_of(got), None
    if actual.workspace != recipe.expected.workspace:
        cause = "The workspace's packages, versions or dependencies are not the recipe's. Check out the same revision."
    elif actual.releases != recipe.expected.releases:
        cause, remedy = "Cargo picked other packages or versions.", Remedy.VERIFY
    else:
        cause, remedy = "The packages match, but their edges do not.", Remedy.VERIFY
    summary = "Cargo's result is not the recipe's lockfile, so nothing was written."
    return not_reproduced(summary, [*differences, Difference(None, cause)], remedy)


class Unproven(LockpointError):
    """Cargo finds nothing wrong with a lockfile, but lockpoint cannot make it write that one."""


def no_recipe(
    why: str, differences: Sequence[Difference] = (), kind: type[LockpointError] = LockpointError
) -> LockpointError:
    error = not_reproduced(f"No recipe can work: {why}", differences)
    separator = "\n" if "\n" in error.message else " "
    message = f"{error.message}{separator}The file can still be encoded as it is."
    return kind(error.code, message, error.packages, remedy=Remedy.ENCODE)


def merge_damage(lockfile: Lockfile) -> LockpointError | None:
    """An error for the packages that no Cargo would write, whatever the manifests and the index say."""
    mend = "A merge may have left them behind, and `cargo update --workspace` mends the file:"
    if packages := unneeded(lockfile):
        why = f"nothing in the workspace depends on these packages, so Cargo drops them. {mend}"
    elif packages := clashing(lockfile.as_written().packages):
        why = f"Cargo never locks two compatible versions of one crate, as these are. {mend}"
    else:
        return None
    return no_recipe(why, [Difference(each, str(each)) for each in packages])


def _explain_failure(error: CargoFailed, expected: Lockfile) -> LockpointError:
    if not error.is_unresolvable:
        return error
    named = [each for each in expected.packages if each.name in error.missing_crates]
    if named and all(each.source.startswith(("registry+", "sparse+")) and each.source != CRATES_IO for each in named):
        message = (
            f"Cargo finds no fitting version of {', '.join(map(str, named))}. A private registry may hide a crate "
            f"from a missing or limited token, so check Cargo's access to it first. Cargo said:\n{error.said}"
        )
        return LockpointError("not_reproduced", message, [(each.name, each.version) for each in named])
    why = "Cargo fails even when it is given this lockfile, so that disagrees with its manifests or with the index."
    return no_recipe(f"{why} Cargo said:\n{error.said}")


def explain(resolver: Resolver, recipe: Recipe, expected: Lockfile, got: Lockfile | CargoFailed) -> LockpointError:
    """Give Cargo the lockfile itself, and report what it does with it. `got` came of the strictest recipe."""
    # Other pins would hide the versions that Cargo changes to, and make it fail.
    duplicates = frozenset(pin for pin in recipe.versions if pin.checksum)
    plain = replace(recipe, versions=duplicates, edges=frozenset(), sole=frozenset())
    try:
        kept = parse_lockfile(as_in_recipe(resolver.complete(plain, expected), recipe))
    except CargoFailed as error:
        return _explain_failure(error, expected)
    if changes := between(expected, kept):
        in_workspace = any(each.package and not each.package.source for each in changes)
        culprit = "its manifests" if in_workspace else "its manifests or with the index"
        return no_recipe(f"this lockfile disagrees with {culprit}. Given it, Cargo changes it:", changes)
    why = "Cargo keeps this lockfile, but no pin makes it write the file afresh."
    if isinstance(got, CargoFailed):
        return no_recipe(f"{why} Cargo said:\n{got.said}", kind=Unproven)
    return no_recipe(f"{why} Its result differs:", between(expected, got), Unproven)
