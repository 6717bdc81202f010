"""What has happened to a crate's versions?"""

from typing import Annotated, NotRequired, TypedDict, get_args

from msgspec import Meta, Struct

from lockpoint.cargo.names import is_crate_name
from lockpoint.errors import Code, LockpointError, Remedy
from lockpoint.history.model import CommitId, Time
from lockpoint.history.protocol import Snapshot
from lockpoint.queries.answer import Inexact, Mirror, describe_mirror
from lockpoint.queries.context import Context
from lockpoint.queries.events import EventKind, VersionChange, changes
from lockpoint.queries.question import Question
from lockpoint.queries.spelling import latest_spelling, look_up
from lockpoint.times import format_time


class HistoryRequest(Struct, frozen=True, kw_only=True):
    name: Annotated[str, Meta(description="The crate, in any case and with either of `-` and `_`.")]
    version: Annotated[str | None, Meta(description="The only version to list.")] = None


class Event(TypedDict):
    version: str
    event: Annotated[str, Meta(description="Later releases may add kinds.", examples=list(get_args(EventKind)))]
    commit: CommitId
    at: Time
    exact: NotRequired[Inexact]
    checksum: NotRequired[Annotated[str, Meta(description="For `present`, `published` and `replaced`.")]]


class CrateHistory(TypedDict):
    name: Annotated[str, Meta(description="The crate's name as the index last spelled it.")]
    mirror: Mirror
    events: Annotated[list[Event], Meta(description="Oldest first.")]
    warnings: list[str]


def _not_found(code: Code, what: str, snapshot: Snapshot, packages: list[tuple[str, str]]) -> LockpointError:
    extent = f"from {format_time(snapshot.oldest.time)} to {format_time(snapshot.newest.time)}"
    remedy = Remedy.NEWER_HISTORY if snapshot.complete else Remedy.OTHER_HISTORY
    return LockpointError(code, f"The mirrored history, {extent}, never had {what}.", packages, remedy=remedy)


def _event(version: str, change: VersionChange) -> Event:
    event = Event(version=version, event=change.kind, commit=change.commit.id, at=format_time(change.commit.time))
    if not change.exact:
        event["exact"] = False
    if change.checksum:
        event["checksum"] = change.checksum
    return event


def _check(request: HistoryRequest) -> None:
    if not is_crate_name(request.name):
        raise LockpointError("invalid_request", f"{request.name[:80]!r} is not a crate name.")


def _answer(context: Context, request: HistoryRequest) -> CrateHistory:
    _check(request)
    snapshot = context.mirror.snapshot()
    if not (found := look_up(request.name, snapshot)):
        raise _not_found("unknown_crate", f"a crate named {request.name}", snapshot, [])
    timeline, *namesakes = found
    name = latest_spelling(timeline, snapshot)
    versions = [each for each in timeline if request.version in (None, each, each.partition("+")[0])]
    if not versions:
        wanted = (request.version or "")[:80]
        raise _not_found("unknown_version", f"a version {wanted!r} of {name}", snapshot, [(name, wanted)])
    happened = [(version, change) for version in versions for change in changes(timeline[version], snapshot)]
    happened.sort(key=lambda pair: pair[1].commit.position)
    return {
        "name": name,
        "mirror": describe_mirror(snapshot),
        "events": [_event(version, change) for version, change in happened],
        "warnings": [f"The index has also had a crate named {latest_spelling(each, snapshot)}." for each in namesakes],
    }


HISTORY = Question(
    method="GET",
    path="/v1/crates/{name}",
    summary="List when each version of a crate was published, yanked, unyanked, removed or replaced.",
    request=HistoryRequest,
    reply=CrateHistory,
    answer=_answer,
    check=_check,
)
