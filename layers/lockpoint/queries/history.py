"""What has happened to a crate's versions?"""

from typing import Annotated, NotRequired, TypedDict, get_args

from msgspec import Meta, Struct

from lockpoint.advisories.advisory import Advisory
from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import Code, LockpointError, Remedy
from lockpoint.history.model import CommitId, Time
from lockpoint.history.protocol import Snapshot
from lockpoint.queries.answer import Inexact, Mirror, describe_mirror
from lockpoint.queries.context import Context
from lockpoint.queries.events import EventKind, VersionChange, changes
from lockpoint.queries.question import Question
from lockpoint.queries.report import AdvisorySummary, summarize_advisory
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


class CrateAdvisory(AdvisorySummary):
    kind: str
    at: Annotated[Time | None, Meta(description="When it became known.")]
    withdrawn_at: Time | None
    affects: Annotated[list[str], Meta(description="The listed versions that it affects.")]


class CrateHistory(TypedDict):
    name: Annotated[str, Meta(description="The crate's name as the index last spelled it.")]
    mirror: Mirror
    events: Annotated[list[Event], Meta(description="Oldest first.")]
    advisories: NotRequired[Annotated[list[CrateAdvisory] | None, Meta(description="Null if the mirror has none.")]]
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


def _advisory(advisory: Advisory, versions: list[str]) -> CrateAdvisory:
    since, until = advisory.periods[0].since, advisory.periods[-1].until
    return {
        **summarize_advisory(advisory),
        "kind": advisory.kind,
        "at": None if since is None else format_time(since),
        "withdrawn_at": None if until is None else format_time(until),
        "affects": [each for each in versions if (version := parse_version(each)) and advisory.affects(version)],
    }


def _advisories(context: Context, name: str, versions: list[str]) -> tuple[list[CrateAdvisory] | None, list[str]]:
    """A crate's advisories, and any warnings. Its events are worth having even if the advisories cannot be read."""
    try:
        database = context.advisories.advisories("head")
    except LockpointError as error:
        return None, [error.message]
    if database is None:
        return None, []
    found = database.of_crates([name]).get(name, ())
    return [_advisory(each, versions) for each in found if each.periods], list(database.warnings)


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
    advisories, warnings = _advisories(context, name, versions)
    if advisories and request.version:
        advisories = [each for each in advisories if each["affects"]]
    warnings += [f"The index has also had a crate named {latest_spelling(each, snapshot)}." for each in namesakes]
    return {
        "name": name,
        "mirror": describe_mirror(snapshot),
        "events": [_event(version, change) for version, change in happened],
        "advisories": advisories,
        "warnings": warnings,
    }


HISTORY = Question(
    method="GET",
    path="/v1/crates/{name}",
    summary="List when a crate's versions were published, yanked, unyanked, removed or replaced, and its advisories.",
    request=HistoryRequest,
    reply=CrateHistory,
    answer=_answer,
    check=_check,
)
