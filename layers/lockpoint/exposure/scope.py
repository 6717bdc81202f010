"""Settling what a search is for, and which part of the index's history can tell of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lockpoint.advisories.advisory import Advisory
from lockpoint.errors import LockpointError, Remedy
from lockpoint.exposure.periods import Periods, common, joined
from lockpoint.exposure.releases import KnownReleases
from lockpoint.exposure.wanted import Named, Wanted
from lockpoint.queries.advisories import ADVISORIES, AdvisoriesRequest, AdvisoryList, ListedAdvisory
from lockpoint.queries.commit import STATUS, StatusRequest
from lockpoint.queries.question import Backend
from lockpoint.times import parse_time


@dataclass(kw_only=True)
class Scope:
    wanted: Wanted
    since: int = 0
    until: int = 0
    lacking: Periods = ()  # the history that the mirror lacks, as far as it could tell of a wanted release
    during: Periods = ()  # when a build could have taken a wanted release
    errors: list[LockpointError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _advisory(listed: ListedAdvisory) -> Advisory:
    is_unreadable = listed["kind"] == "advisory_unreadable"
    return Advisory(
        id=f"{listed['id']} (cannot be read)" if is_unreadable else listed["id"],
        crate=listed["crate"],
        kind="notice",  # only the versions matter here
        title=listed["title"],
        patched=tuple(listed["patched"]),
        unaffected=tuple(listed["unaffected"]),
    )


def _without_mirror(reply: AdvisoryList, wanted: Wanted) -> Scope:
    why = reply["passed_over"]
    if why["code"] == "mirror_needed":  # the user asked to do without
        return Scope(wanted=wanted, warnings=reply["warnings"])
    message = f"Only a mirror can tell whether a build without a lockfile would have taken it. {why['message']}"
    error = LockpointError("mirror_stale" if why["code"] == "mirror_stale" else "mirror_needed", message)
    error.remedy = Remedy.NEWER_HISTORY if error.code == "mirror_stale" else Remedy.FULL_MIRROR
    return Scope(wanted=wanted, errors=[error], warnings=reply["warnings"])


def open_scope(
    backend: Backend, crates: Sequence[str], ids: Sequence[str], at: str | None, without_advisories: bool
) -> Scope:
    """With no crate and no id, every removed or malicious release is wanted."""
    named, everything = [Named.parse(each) for each in crates], not (crates or ids)
    if not all(text.strip(" ,") for text in (*ids, *([] if at is None else [at]))):
        raise LockpointError("invalid_request", "The time or an advisory's id is empty. Give one, or leave it out.")
    request = AdvisoriesRequest(at=at, id=",".join(ids) or None, malicious=everything and not without_advisories)
    reply = backend.ask(ADVISORIES, request)
    advisories = list(map(_advisory, reply["advisories"] or ()))
    if (history := reply["history"]) is None:
        if everything:
            message = "Only a mirror knows which releases were removed. Without one, name a crate or an advisory."
            raise LockpointError("mirror_needed", message, remedy=Remedy.FULL_MIRROR)
        return _without_mirror(reply, Wanted(None, named, advisories, removed=False))

    since, until = parse_time(history["since"]), parse_time(history["at"])
    known = KnownReleases(backend, history["commit"], until)
    wanted = Wanted(known, named, advisories, removed=everything)
    scope = Scope(wanted=wanted, since=since, until=until, warnings=reply["warnings"])
    scope.during = ((since, until + 1),)
    if not (complete := history["complete"]):
        gaps = backend.ask(STATUS, StatusRequest()).get("gaps", ())
        lacking = [(parse_time(each["after_at"]) + 1, parse_time(each["before_at"])) for each in gaps]
        scope.lacking = common(joined([(0, since), *lacking]), ((0, until + 1),))
    if everything and reply["advisories"] is None:
        scope.warnings.append("There are no advisories, so malware that is still in the index was not looked for.")
    if not everything:
        known.load(wanted.crates)
        releases = [each for crate in wanted.crates for each in known.of(crate) if wanted.has(each)]
        scope.during = common(scope.during, joined(period for each in releases for period in each.offered))
        if not advisories and all(each.version for each in named):  # otherwise some version may have come and gone
            lives = ((each.stays[0][0] if each.exact else 0, each.stays[-1][1]) for each in releases if each.stays)
            scope.lacking = common(scope.lacking, joined(lives))
        unknown = [str(each) for each in named if not any(each.has(found.version) for found in known.of(each.name))]
        unknown += [each.crate for each in advisories if not known.of(each.crate) and not complete]
        for each in unknown:
            message = f"The mirror never had {each}, so only lockfiles and Cargo's cache were searched for it."
            remedy = Remedy.NEWER_HISTORY if complete else Remedy.OTHER_HISTORY
            scope.errors.append(LockpointError("not_judged", f"{message} Check its spelling.", remedy=remedy))
    return scope
