"""Writing Cargo's result as the recipe's lockfile was written, whichever Cargo made either."""

from collections.abc import Iterator

from lockpoint.cargo.lockfile import Lockfile, PackageId, parse_lockfile
from lockpoint.cargo.lockfile_text import in_format, render_lockfile, source_order_of
from lockpoint.cargo.source import Source, parse_source
from lockpoint.recipes.recipe import Recipe
from lockpoint.urls import redact, with_credentials_of

_Identity = tuple[str, str, Source, str]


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
