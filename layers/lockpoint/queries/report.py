"""The reply to an audit, and the findings in it. docs/auditing.md explains the kinds."""

from collections.abc import Iterable, Mapping
from typing import Annotated, NamedTuple, NotRequired, TypedDict

from msgspec import Meta

from lockpoint.advisories.advisory import Advisory
from lockpoint.cargo.lockfile import PackageId
from lockpoint.errors import ErrorDetails, PackageName, Warned
from lockpoint.fixes.search import Avoid, Fix
from lockpoint.history.model import CommitId, Time
from lockpoint.inputs.inventory import path_to
from lockpoint.queries.answer import Inexact, Method, Mirror, Skipped
from lockpoint.queries.findings import Judgement, LockedRelease
from lockpoint.queries.ignores import Ignore
from lockpoint.queries.kinds import WORDINGS, FindingKind
from lockpoint.queries.moment import AdvisoryDatabase
from lockpoint.queries.policy import VERDICTS, Policy
from lockpoint.times import format_time

Dependents = Mapping[PackageId, PackageId | None]  # as from `Inventory.dependents`


class Checksums(TypedDict):
    locked: str
    index: Annotated[list[str], Meta(description="Every checksum that the version has had, oldest first.")]


class AdvisorySummary(TypedDict):
    id: str
    title: str
    url: str | None
    aliases: list[str]
    cvss: str | None
    patched: list[str]


class Finding(PackageName):
    id: NotRequired[Annotated[str, Meta(description="The same in every run. Audits stored by 0.2 have none.")]]
    kind: Annotated[str, Meta(description="Later releases may add kinds.", examples=list(WORDINGS))]
    commit: CommitId | None
    at: Time | None
    via: Annotated[list[str], Meta(description="A shortest path from the workspace. Empty if the input shows none.")]
    exact: NotRequired[Inexact]
    checksums: NotRequired[Annotated[Checksums, Meta(description="For `replaced` and `checksum_mismatch`.")]]
    published_at: NotRequired[Annotated[Time, Meta(description="If the release came after the audit's moment.")]]
    advisory: NotRequired[AdvisorySummary]
    source: NotRequired[Annotated[str, Meta(description="For a package that is not from crates.io.")]]
    reasons: NotRequired[Annotated[list[str], Meta(description="Sentences that say what was seen.")]]
    differences: NotRequired[Annotated[list[str], Meta(description="For `source_differs`: paths in the crate.")]]
    error: NotRequired[Annotated[ErrorDetails, Meta(description="What kept the release from being checked.")]]
    avoid: NotRequired[Avoid]
    fix: NotRequired[Annotated[Fix | None, Meta(description="Null if no release helps. An ignored finding has none.")]]
    ignored_by: NotRequired[list[str]]
    reason: NotRequired[Annotated[str, Meta(description="Why the policy ignores it.")]]


class Plan(TypedDict):
    """The shortest list of commands that fixes the most."""

    commands: Annotated[list[list[str]], Meta(description="To run in order, in the lockfile's folder.")]
    fixes: Annotated[list[str], Meta(description="The ids of the findings that they end.")]


class Audit(Warned):
    at: Annotated[Time, Meta(description="The moment as of which the packages were judged.")]
    packages: Annotated[int, Meta(description="How many crates.io packages were judged.")]
    mirror: Mirror
    method: Method
    advisories: NotRequired[Annotated[AdvisoryDatabase | None, Meta(description="Null if none were checked.")]]
    findings: list[Finding]
    notices: NotRequired[Annotated[list[Finding], Meta(description="What does not fail a run.")]]
    ignored: Annotated[list[Finding], Meta(description="The findings and notices that the request accepts.")]
    unused_ignores: NotRequired[Annotated[list[str], Meta(description="The ignores that matched no finding.")]]
    plan: NotRequired[Plan]
    skipped: Annotated[list[Skipped], Meta(description="Path, git and other registries' packages.")]


def new_finding(
    kind: str, package: PackageId, dependents: Dependents, time: int | None = None, advisory: str = ""
) -> Finding:
    return Finding(
        id=str(Ignore(kind, package.name, package.version, advisory)),
        name=package.name,
        version=package.version,
        kind=kind,
        commit=None,
        at=None if time is None else format_time(time),
        via=path_to(package, dependents),
    )


def describe_finding(release: LockedRelease, judgement: Judgement, dependents: Dependents) -> Finding:
    kind, commit = judgement.kind, judgement.commit
    finding = new_finding(kind.name, release.package, dependents, commit.time if commit else judgement.time)
    finding["commit"] = commit.id if commit else None
    if not judgement.exact:
        finding["exact"] = False
    if release.checksum and kind in (FindingKind.replaced, FindingKind.checksum_mismatch):
        finding["checksums"] = {"locked": release.checksum, "index": release.index_checksums}
    if commit is None and (arrival := release.first_arrival):
        finding["published_at"] = format_time(arrival.time)
    return finding


def describe_avoid(finding: Finding) -> str:
    avoid = finding["avoid"]
    warning = f"Do not run a plain `cargo update`: {finding['name']} {avoid['version']} looks like a takeover."
    return " ".join([warning, *avoid["reasons"]])


def summarize_advisory(advisory: Advisory) -> AdvisorySummary:
    return AdvisorySummary(
        id=advisory.id,
        title=advisory.title,
        url=advisory.url,
        aliases=list(advisory.aliases),
        cvss=advisory.cvss,
        patched=list(advisory.patched),
    )


def advisory_finding(package: PackageId, advisory: Advisory, at: int | None, dependents: Dependents) -> Finding:
    period = advisory.period_at(at)
    finding = new_finding(advisory.kind, package, dependents, period.since if period else None, advisory.id)
    finding["advisory"] = summarize_advisory(advisory)
    return finding


class Sorted(NamedTuple):
    findings: list[Finding]
    notices: list[Finding]
    ignored: list[Finding]
    unused: list[Ignore]


def sort_by_policy(found: Iterable[Finding], policy: Policy) -> Sorted:
    """Which findings fail a run, which are only notices, and which the policy accepts."""
    result, used = Sorted([], [], [], []), set[Ignore]()
    for each in found:
        advisory = each.get("advisory")
        ids = [advisory["id"], *advisory["aliases"]] if advisory else []
        if ignores := policy.accepting(each["kind"], each["name"], each["version"], ids):
            used.update(ignores)
            result.ignored.append({**each, "ignored_by": [str(ignore) for ignore in ignores]})
            if reason := next((ignore.reason for ignore in ignores if ignore.reason), None):
                result.ignored[-1]["reason"] = reason
        else:
            (result.findings if policy.fails_for(each["kind"]) else result.notices).append(each)
    result.unused.extend(each for each in policy.ignores if each not in used and each.kind not in VERDICTS)
    return result
