"""Which advisories stood at a moment, and which history does the mirror have up to it?"""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta, Struct

from lockpoint.advisories.advisory import Advisory
from lockpoint.advisories.sources import AdvisorySource, NoAdvisories, When
from lockpoint.advisories.store import Advisories
from lockpoint.errors import ErrorDetails, LockpointError
from lockpoint.history.model import CommitId, Time
from lockpoint.queries.context import Context
from lockpoint.queries.moment import HEAD, open_moment
from lockpoint.queries.question import Question
from lockpoint.times import format_time, parse_time


class AdvisoriesRequest(Struct, frozen=True, kw_only=True):
    at: Annotated[str | None, Meta(description="The time, date or commit to judge at, or `head`. Default: now.")] = None
    id: Annotated[str | None, Meta(description="Advisories' ids or aliases, separated by commas.")] = None
    malicious: Annotated[bool, Meta(description="Add those of malware, and any that cannot be read.")] = False


class ListedAdvisory(TypedDict):
    id: str
    crate: str
    kind: str
    title: str
    patched: list[str]
    unaffected: list[str]


class KnownHistory(TypedDict):
    """The mirrored history up to the moment."""

    since: Time
    at: Time
    commit: CommitId
    complete: bool


class AdvisoryList(TypedDict):
    advisories: Annotated[list[ListedAdvisory] | None, Meta(description="Null if there are none to ask.")]
    history: Annotated[KnownHistory | None, Meta(description="Null if no mirror answered.")]
    passed_over: NotRequired[Annotated[ErrorDetails, Meta(description="Why no mirror answered.")]]
    warnings: list[str]


def _listed(each: Advisory) -> ListedAdvisory:
    ranges = list(each.patched), list(each.unaffected)
    return ListedAdvisory(
        id=each.id, crate=each.crate, kind=each.kind, title=each.title, patched=ranges[0], unaffected=ranges[1]
    )


def _chosen(database: Advisories | None, at: int | None, request: AdvisoriesRequest) -> list[ListedAdvisory] | None:
    ids = [each.strip().upper() for each in (request.id or "").split(",") if each.strip()]
    if database is None:
        if ids:
            raise LockpointError("invalid_request", f"There are no advisories in which to look for {ids[0][:80]}.")
        return None
    standing = [each for each in database.all() if each.period_at(at)]
    chosen = {each for each in standing if request.malicious and each.kind in ("malicious", "advisory_unreadable")}
    for wanted in ids:
        if not (named := [each for each in standing if wanted in map(str.upper, (each.id, *each.aliases))]):
            raise LockpointError("not_found", f"There is no advisory {wanted[:80]}, or it did not stand at that time.")
        chosen.update(named)
    return [_listed(each) for each in sorted(chosen, key=lambda each: each.id)]


def _without_mirror(source: AdvisorySource, request: AdvisoriesRequest, why: LockpointError) -> AdvisoryList:
    """No search of git could stand in for the mirror here, so the index is not contacted."""
    when: When = "now" if not request.at else "head" if request.at.lower() == HEAD else parse_time(request.at)
    database = source.advisories(when)
    return {
        "advisories": _chosen(database, when if isinstance(when, int) else None, request),
        "history": None,
        "passed_over": why.to_json()["error"],
        "warnings": list(database.warnings) if database else [],
    }


def _answer(context: Context, request: AdvisoriesRequest) -> AdvisoryList:
    is_wanted = bool(request.id or request.malicious)
    try:
        moment = open_moment(Context(context.mirror), request.at, context.advisories if is_wanted else NoAdvisories())
    except LockpointError as error:
        if (
            context.git is None
            or request.malicious
            or error.code not in ("mirror_empty", "mirror_needed", "mirror_stale")
        ):
            raise
        return _without_mirror((is_wanted and context.git_advisories()) or NoAdvisories(), request, error)
    return {
        "advisories": _chosen(moment.advisories, moment.advisories_at, request),
        "history": {
            "since": format_time(moment.snapshot.oldest.time),
            "at": format_time(moment.time),
            "commit": moment.commit.id,
            "complete": moment.snapshot.complete,
        },
        "warnings": list(moment.advisories.warnings) if moment.advisories else [],
    }


ADVISORIES = Question(
    method="GET",
    path="/v1/advisories",
    summary="List the named advisories, or those of malware, as they stood at a moment.",
    request=AdvisoriesRequest,
    reply=AdvisoryList,
    answer=_answer,
    strict=True,
)
