"""What does a recipe or an encoded lockfile hold?"""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct

from lockpoint.cargo.lockfile import PackageId, parse_lockfile
from lockpoint.errors import LockpointError, PackageName
from lockpoint.history.model import CommitId
from lockpoint.history.protocol import History
from lockpoint.queries.encoding import TextInBody, decode
from lockpoint.queries.question import Question
from lockpoint.recipes.encoded.codec import commit_of, is_encoded, is_recipe, parse_encoded
from lockpoint.recipes.recipe import EdgePin, LockedEdge, parse_recipe
from lockpoint.urls import redact


class ShowRequest(Struct, frozen=True):
    word: Annotated[str, Meta(description="A recipe, or an encoded lockfile.")]


class ShownPackage(PackageName):
    source: Annotated[str | None, Meta(description="Null for a path package.")]
    checksum: str | None


class ShownEdge(PackageName):
    parent: PackageName


class RecipePins(TypedDict):
    versions: Annotated[list[PackageName], Meta(description="Releases that Cargo is made to choose.")]
    edges: Annotated[list[ShownEdge], Meta(description="Releases that one package is made to depend on.")]
    sole: Annotated[list[str], Meta(description="Crates of which Cargo is offered only the pinned releases.")]


class Shown(TypedDict):
    kind: Literal["recipe", "encoded"]
    commit: Annotated[CommitId | None, Meta(description="Null for an encoded file without crates.io packages.")]
    format: Annotated[int, Meta(description="The lockfile's format, from 1 to 4.")]
    packages: Annotated[int, Meta(description="How many packages the lockfile has, from any source.")]
    locked: Annotated[
        list[ShownPackage],
        Meta(description="Every package of an encoded file. A recipe names only those from git or other registries."),
    ]
    unused_patches: list[ShownPackage]
    pins: NotRequired[Annotated[RecipePins, Meta(description="Only for a recipe.")]]
    bytes: NotRequired[Annotated[int, Meta(description="The size of an encoded file.")]]
    sha256: NotRequired[Annotated[str, Meta(description="The digest of an encoded file.")]]


def _package(package: PackageId, checksum: str | None = None) -> ShownPackage:
    source = redact(package.source) or None
    return {"name": package.name, "version": package.version, "source": source, "checksum": checksum or None}


def _edges(pins: Iterable[EdgePin | LockedEdge]) -> list[ShownEdge]:
    rows = sorted({(pin.parent, pin.parent_version, pin.name, pin.version) for pin in pins})
    return [
        {"parent": {"name": parent, "version": parent_version}, "name": name, "version": version}
        for parent, parent_version, name, version in rows
    ]


def _show_recipe(text: str) -> Shown:
    recipe = parse_recipe(text)
    return {
        "kind": "recipe",
        "commit": recipe.commit,
        "format": recipe.format,
        "packages": recipe.expected.packages,
        "locked": [_package(each.id, each.checksum) for each in sorted(recipe.external_packages)],
        "unused_patches": [_package(each) for each in sorted(recipe.unused_patches)],
        "pins": {
            "versions": [{"name": pin.name, "version": pin.version} for pin in sorted(recipe.versions)],
            "edges": _edges([*recipe.edges, *recipe.locked_edges]),
            "sole": sorted(pin.name for pin in recipe.sole),
        },
    }


def _show_encoded(history: History, text: str) -> Shown:
    data = decode(history, text)
    lockfile = parse_lockfile(data)
    return {
        "kind": "encoded",
        "commit": commit_of(text),
        "format": lockfile.format,
        "packages": len(lockfile.packages),
        "locked": [_package(each, package.checksum) for each, package in lockfile.packages.items()],
        "unused_patches": [_package(each) for each in lockfile.unused_patches],
        "bytes": len(data),
        "sha256": hashlib.sha256(data).hexdigest(),
    }


def _check(text: str) -> object:
    if not is_recipe(text) and not is_encoded(text):
        raise LockpointError("invalid_recipe", "This is neither a recipe (lp1_...) nor an encoded lockfile (lk1_...).")
    return parse_recipe(text) if is_recipe(text) else parse_encoded(text)


def show(history: History, text: str) -> Shown:
    """What a recipe or an encoded lockfile holds. A recipe needs no history."""
    _check(text)
    return _show_recipe(text) if is_recipe(text) else _show_encoded(history, text)


SHOW = Question(
    method="GET",
    path="/v1/show/{word}",
    summary="List what a recipe or an encoded lockfile holds.",
    request=ShowRequest,
    reply=Shown,
    answer=lambda context, request: show(context, request.word),
)

SHOW_BODY = Question(
    method="POST",
    path="/v1/show",
    summary="List what the recipe or encoded lockfile in the body holds, if it is too long for a URL.",
    request=TextInBody,
    reply=Shown,
    answer=lambda context, request: show(context, request.text),
    check=lambda request: _check(request.text),
)
