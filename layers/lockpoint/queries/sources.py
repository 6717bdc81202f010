"""What did the stack find when it compared a release with its source?"""

from typing import Annotated, TypedDict

from msgspec import Meta, Struct

from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO, is_crate_name
from lockpoint.errors import LockpointError, PackageName
from lockpoint.history.model import LockedChecksums
from lockpoint.history.protocol import MirrorSnapshot
from lockpoint.queries.context import Context
from lockpoint.queries.findings import LockedRelease
from lockpoint.queries.question import Question
from lockpoint.queries.reading import check_input, read_inventory
from lockpoint.queries.verdicts import SourceVerdict, SourceVerdicts, verdicts_of


class SourceRequest(Struct, frozen=True, kw_only=True):
    name: Annotated[str, Meta(description="The crate, spelled as in a lockfile.")]
    version: Annotated[str, Meta(description="A whole version, such as 1.2.3.")]


class SourcesRequest(Struct, frozen=True, kw_only=True):
    body: bytes


class Sources(TypedDict):
    verdicts: list[SourceVerdict]
    unchecked: Annotated[list[PackageName], Meta(description="The crates.io packages that have no verdict.")]


def releases_at_head(mirror: MirrorSnapshot, locked: LockedChecksums) -> list[LockedRelease]:
    timelines = mirror.timelines({each.name for each in locked})
    return [LockedRelease(each, checksum, timelines[each.name], mirror.newest) for each, checksum in locked.items()]


def _stored(context: Context) -> SourceVerdicts:
    if context.verdicts is None:
        message = "This lockpoint checks no sources. That takes a stack with the parameter CheckSources=true."
        raise LockpointError("not_found", message)
    return context.verdicts


def _answer_for_release(context: Context, request: SourceRequest) -> SourceVerdict:
    stored, package = _stored(context), PackageId(request.name, request.version, CRATES_IO)
    if not is_crate_name(package.name):
        raise LockpointError("invalid_request", f"{package.name[:80]!r} is not a crate's name.")
    if verdict := verdicts_of(stored, releases_at_head(context.mirror.snapshot(), {package: None})).get(package):
        return verdict
    message = f"{package.name} {package.version[:80]} has no verdict. Only the releases in watched files are checked."
    raise LockpointError("not_found", message)


def _answer_for_input(context: Context, request: SourcesRequest) -> Sources:
    stored, locked = _stored(context), read_inventory(context, request.body).releases
    found = verdicts_of(stored, releases_at_head(context.mirror.snapshot(), locked))
    unchecked = [PackageName(name=each.name, version=each.version) for each in locked if each not in found]
    return Sources(verdicts=list(found.values()), unchecked=unchecked)


SOURCE = Question(
    method="GET",
    path="/v1/sources/{name}/{version}",
    summary="The stored verdict on whether a release matches its source.",
    request=SourceRequest,
    reply=SourceVerdict,
    answer=_answer_for_release,
)
SOURCES = Question(
    method="POST",
    path="/v1/sources",
    summary="The stored verdicts for all of an input's crates.io packages.",
    request=SourcesRequest,
    reply=Sources,
    answer=_answer_for_input,
    check=lambda request: check_input(request.body),
)
