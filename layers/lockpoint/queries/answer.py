"""The reply to `find`, and the parts that other replies share with it."""

from collections.abc import Iterable
from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from lockpoint.cargo.lockfile import PackageId
from lockpoint.errors import PackageName, Warned
from lockpoint.history.model import CommitId, Time
from lockpoint.history.protocol import Snapshot
from lockpoint.recipes.predict import Pin
from lockpoint.times import format_time
from lockpoint.urls import redact

Inexact = Annotated[bool, Meta(description="Only given as false: it happened at or before the mirror's first commit.")]
Method = Annotated[str, Meta(description="`mirror` if a mirror answered, and `direct` for a search of git.")]


class Skipped(PackageName):
    source: str | None


class Arrival(PackageName):
    at: Annotated[Time | None, Meta(description="Null if it was there when the known history starts.")]


class Withdrawn(PackageName):
    kind: Annotated[str, Meta(description="`removed` or `replaced`.")]
    commit: CommitId
    at: Time


class Mirror(TypedDict):
    """The history that was searched."""

    head: CommitId
    head_at: Time
    complete: bool


class Answer(Warned):
    commit: Annotated[CommitId | None, Meta(description="The earliest commit that holds every crates.io package.")]
    committed_at: Time | None
    exact: Annotated[bool, Meta(description="False if the true commit may be older. A warning says why.")]
    packages: Annotated[int, Meta(description="How many crates.io packages were matched.")]
    decided_by: Annotated[list[PackageName], Meta(description="The packages that arrived in that commit.")]
    yanked: Annotated[list[PackageName], Meta(description="The packages that were yanked at that commit.")]
    skipped: Annotated[list[Skipped], Meta(description="Path, git and other registries' packages.")]
    mirror: Mirror
    recipe: Annotated[str | None, Meta(description="The commit and pins from which Cargo writes the lockfile again.")]
    pins: list[Pin]
    method: NotRequired[Method]
    input: NotRequired[Annotated[str, Meta(description="The kind of input, such as `crate`, unless it is a lockfile.")]]
    withdrawn: NotRequired[
        Annotated[list[Withdrawn], Meta(description="The packages, if any, that the mirror's head no longer has.")]
    ]
    timeline: NotRequired[Annotated[list[Arrival], Meta(description="When each package arrived.")]]
    index_url: NotRequired[Annotated[str | None, Meta(description="The recipe's sparse index, if it fits a URL.")]]


def named(packages: Iterable[PackageId]) -> list[PackageName]:
    return [{"name": each.name, "version": each.version} for each in packages]


def describe_skipped(packages: Iterable[PackageId]) -> list[Skipped]:
    return [{"name": each.name, "version": each.version, "source": redact(each.source) or None} for each in packages]


def describe_mirror(snapshot: Snapshot) -> Mirror:
    return {"head": snapshot.newest.id, "head_at": format_time(snapshot.newest.time), "complete": snapshot.complete}
