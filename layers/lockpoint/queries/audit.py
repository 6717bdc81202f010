"""What is wrong with an input's packages, and what fixes it?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from lockpoint.advisories.sources import NoAdvisories
from lockpoint.cargo.index_entry import pubtime_of
from lockpoint.cargo.index_file import releases_on
from lockpoint.cargo.lockfile import PackageId
from lockpoint.errors import LockpointError, add_warnings
from lockpoint.fixes.manifests import Declared
from lockpoint.fixes.releases import Releases, complete
from lockpoint.fixes.update import version_of
from lockpoint.history.model import LockedChecksums, VersionState, parse_moment
from lockpoint.history.protocol import MirrorSnapshot
from lockpoint.inputs.inventory import Inventory, listing
from lockpoint.queries.ages import Ages, published_at
from lockpoint.queries.answer import describe_skipped
from lockpoint.queries.context import Context
from lockpoint.queries.findings import Judgement, LockedRelease
from lockpoint.queries.fixing import MAX_PACKAGES_TO_FIX, add_fixes
from lockpoint.queries.ignores import Ignore
from lockpoint.queries.kinds import FindingKind
from lockpoint.queries.moment import HEAD, Moment, describe_database, open_moment
from lockpoint.queries.policy import Policy
from lockpoint.queries.question import Backend, Question
from lockpoint.queries.reading import add_input_warnings, check_input, read_inventory
from lockpoint.queries.report import (
    Audit,
    Dependents,
    Finding,
    advisory_finding,
    describe_finding,
    new_finding,
    sort_by_policy,
)
from lockpoint.queries.verdicts import DIFFERENT, verdicts_of
from lockpoint.times import format_time, parse_duration
from lockpoint.urls import redact

_MAX_IGNORES = 2_000
_MAX_PATTERNS = 200

Judged = list[tuple[LockedRelease, list[Judgement]]]


class AuditRequest(Struct, frozen=True, kw_only=True):
    body: bytes
    at: Annotated[str | None, Meta(description="The time, date or commit to judge at, or `head`. Default: now.")] = None
    min_age: Annotated[str | None, Meta(description="Report releases younger than this, such as `7 days`.")] = None
    ignore: Annotated[
        str | None,
        Meta(description="Findings to accept, separated by commas: an advisory's id, or `[KIND:]NAME[@VERSION]`."),
    ] = None


class Project(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the files beside an input add to it."""

    policy: Policy = Policy()
    requirements: tuple[Declared, ...] = ()
    without_advisories: bool = False


def policy_with_options(policy: Policy, request: AuditRequest) -> Policy:
    """Check the request's options. Its minimum age takes the place of the policy's, and its ignores are added."""
    if any(text is not None and not text.strip() for text in (request.at, request.min_age)):
        # This usually comes from an unset shell variable, and would quietly pass what should have been reported.
        raise LockpointError("invalid_request", "The time or the minimum age is empty. Give one, or leave it out.")
    if request.at and request.at.lower() != HEAD:
        parse_moment(request.at)
    listed = dict.fromkeys(filter(None, (each.strip() for each in (request.ignore or "").split(","))))
    if len(listed) + len(policy.ignores) > _MAX_IGNORES or len(policy.allowed_sources or ()) > _MAX_PATTERNS:
        message = f"A policy may have at most {_MAX_IGNORES:,} ignores and {_MAX_PATTERNS} allowed sources."
        raise LockpointError("too_large", message)
    min_age = parse_duration("The minimum age", request.min_age) if request.min_age else policy.min_age
    return replace(policy, min_age=min_age, ignores=(*map(Ignore.parse, listed), *policy.ignores))


def _judge_by_mirror(moment: Moment, mirror: MirrorSnapshot, locked: LockedChecksums, min_age: int | None) -> Judged:
    timelines = mirror.timelines({each.name for each in locked})
    releases = [LockedRelease(each, checksum, timelines[each.name], moment.commit) for each, checksum in locked.items()]
    return [(each, list(each.judge(mirror, None if min_age is None else moment.now - min_age))) for each in releases]


def _lines_of(moment: Moment, packages: Iterable[PackageId]) -> Iterator[tuple[PackageId, list[bytes]]]:
    """The index lines that mention each package's version."""
    by_crate = defaultdict(list)
    for each in packages:
        by_crate[each.name.lower()].append(each)
    for crate, content in zip(by_crate, moment.snapshot.each_index_file(list(by_crate), moment.commit), strict=True):
        lines = (content or b"").split(b"\n")
        for each in by_crate[crate]:
            quoted = f'"{each.version}"'.encode()
            yield each, [line for line in lines if quoted in line]


def _judge_by_one_commit(moment: Moment, locked: LockedChecksums, min_age: int | None) -> Judged:
    """With no mirror. A version that the commit lacks is unknown, whether or not the index once had it."""
    judged: dict[PackageId, tuple[LockedRelease, list[Judgement]]] = {}
    pubtimes: dict[PackageId, str | None] = {}
    for package, lines in _lines_of(moment, locked):
        own = {line: r for line in lines for r in releases_on([line], package.name) if r.version == package.version}
        timeline = {package.version: [VersionState(since=None, releases=list(own.values()))]} if own else {}
        release = LockedRelease(package, locked[package], timeline, moment.commit)
        judged[package] = release, list(release.judge(None))
        pubtimes[package] = next((pubtime_of(line) for line in own if own[line] is release.current_line), None)
    if min_age is not None:
        sources: list[Releases] = []
        ages = Ages(moment, min_age, sources)
        work = {
            package: partial(ages.is_old_enough, package, line.checksum, pubtimes[package])
            for package, (release, _) in judged.items()
            if (line := release.current_line)
        }
        for package, is_old_enough in complete(work, sources).items():
            if not is_old_enough:
                judged[package][1].append(Judgement(FindingKind.young, time=published_at(pubtimes[package])))
    return [judged[each] for each in locked]


def source_findings(packages: Iterable[PackageId], policy: Policy, dependents: Dependents) -> Iterator[Finding]:
    for each in packages:
        if not policy.allows_source(each.source):
            finding = new_finding(FindingKind.source_not_allowed.name, each, dependents)
            yield {**finding, "source": redact(each.source)}


def judge(moment: Moment, inventory: Inventory, policy: Policy) -> tuple[list[Finding], list[LockedRelease]]:
    """Every finding and notice, in the order of the packages, with no fixes and no ignores applied."""
    locked = inventory.releases
    if moment.mirror:
        judged = _judge_by_mirror(moment, moment.mirror, locked, policy.min_age)
    else:
        judged = _judge_by_one_commit(moment, locked, policy.min_age)
    advisories, dependents = moment.standing_advisories({each.name for each in locked}), inventory.dependents()
    verdicts = verdicts_of(moment.verdicts, (release for release, _ in judged)) if moment.verdicts else {}
    found: list[Finding] = []
    for release, judgements in judged:
        package = release.package
        found += [describe_finding(release, each, dependents) for each in judgements]
        affecting = (each for each in advisories.get(package.name, ()) if each.affects(version_of(package)))
        found += [advisory_finding(package, each, moment.advisories_at, dependents) for each in affecting]
        if (verdict := verdicts.get(package)) and verdict["verdict"] == DIFFERENT:
            finding = new_finding(FindingKind.source_differs.name, package, dependents)
            found.append({**finding, "differences": verdict["differences"], "reasons": verdict["explanations"][:10]})
    return [*found, *source_findings(inventory.others, policy, dependents)], [release for release, _ in judged]


def _checksum_warnings(releases: Sequence[LockedRelease]) -> Iterator[str]:
    yield from (each.remark() for each in releases)
    if unsure := [each.package for each in releases if not each.checksum and len(each.index_checksums) > 1]:
        yield f"The index has had several checksums for {listing(unsure)}, and this input does not say which it means."


def is_unexplained(finding: Finding) -> bool:
    """Whether older history might give the finding another kind."""
    return finding["kind"] in ("unknown", "checksum_mismatch") and "published_at" not in finding


def _history_warnings(mirror: MirrorSnapshot, findings: Sequence[Finding]) -> Iterator[str]:
    start = format_time(mirror.oldest.time)
    for resumed in sorted({each["at"] or start for each in findings if each["kind"] == "young" and "exact" in each}):
        edge = f"The mirror {'starts' if resumed == start else 'has a gap that ends'} at {resumed}"
        yield f"{edge}, which is too late to prove the minimum age of what was already there."
    if not mirror.complete and any(map(is_unexplained, findings)):
        yield (
            f"The mirror starts at {start}. A release that left the index before then, or in a gap of the mirror, "
            "looks as if it never was there."
        )


def _apply_policy(report: Audit, found: Iterable[Finding], policy: Policy) -> None:
    report["findings"], report["notices"], report["ignored"], _ = sort_by_policy(found, policy)
    add_warnings(report, "expired_ignore", policy.expired)


def _note_unused_ignores(report: Audit, policy: Policy) -> Audit:
    unused = sort_by_policy(report["ignored"], policy).unused
    report["unused_ignores"] = [str(each) for each in unused]
    add_warnings(report, "unused_ignore", (f"The ignore {each} matched nothing." for each in unused if each.file))
    return report


def audit(moment: Moment, inventory: Inventory, policy: Policy, declared: Iterable[Declared] = ()) -> Audit:
    found, releases = judge(moment, inventory, policy)
    return _note_unused_ignores(compile_report(moment, inventory, found, releases, policy, declared), policy)


def compile_report(
    moment: Moment,
    inventory: Inventory,
    found: Iterable[Finding],
    releases: Sequence[LockedRelease],
    policy: Policy,
    declared: Iterable[Declared],
) -> Audit:
    """Apply the policy to what was `found` in some of an input's `releases`, and add the fixes."""
    report: Audit = {
        "at": format_time(moment.time),
        "packages": len(releases),
        "mirror": moment.describe_history(),
        "method": moment.snapshot.method,
        "advisories": describe_database(moment.advisories.head if moment.advisories else None),
        "warnings": [],
        "findings": [],
        "ignored": [],
        "skipped": describe_skipped(inventory.others),
    }
    add_input_warnings(report, inventory)
    add_warnings(report, "checksum", _checksum_warnings(releases))
    add_warnings(report, "advisories", moment.advisories.warnings if moment.advisories else ())
    _apply_policy(report, found, policy)
    findings = report["findings"]
    add_warnings(report, "short_history", _history_warnings(moment.mirror, findings) if moment.mirror else ())
    report["plan"] = add_fixes(moment, inventory, findings, report["notices"], policy, declared)
    if any("fix" not in each for each in findings):
        add_warnings(report, "no_fixes", [f"Over {MAX_PACKAGES_TO_FIX} packages have findings, so no fix was sought."])
    return report


def _answer(context: Context, request: AuditRequest, project: Project | None = None) -> Audit:
    project = project or Project()
    policy, inventory = policy_with_options(project.policy, request), read_inventory(context, request.body)
    moment = open_moment(context, request.at, NoAdvisories() if project.without_advisories else None)
    return audit(moment, inventory, policy, project.requirements)


def _answer_for_project(context: Context, request: AuditRequest) -> Audit:
    line, _, body = request.body.partition(b"\n")
    try:
        project = msgspec.json.decode(line, type=Project)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        message = f"The body's first line must describe the project in JSON: {str(error)[:200]}."
        raise LockpointError("invalid_request", message) from error
    return _answer(context, replace(request, body=body), project)


AUDIT = Question(
    method="POST",
    path="/v1/audit",
    summary="Report the locked versions that are vulnerable, malicious, yanked, removed or replaced, with fixes.",
    request=AuditRequest,
    reply=Audit,
    answer=_answer,
    strict=True,  # a misspelled `min_age` would let a young release pass
    check=lambda request: check_input(request.body),
)
AUDIT_PROJECT = replace(
    AUDIT,
    path="/v1/audit/project",
    summary="As `/v1/audit`, for a body whose first line has the project's policy and requirements in JSON.",
    answer=_answer_for_project,
    check=lambda request: check_input(request.body.partition(b"\n")[2]),
)


def _audit_by_release_0_2(backend: Backend, request: AuditRequest, project: Project) -> Audit:
    """Such a server knows neither policies nor advisories, so the policy is applied to its reply."""
    policy = policy_with_options(project.policy, request)
    min_age = None if policy.min_age is None else f"{policy.min_age}s"
    report = backend.ask(AUDIT, replace(request, min_age=min_age, ignore=None))
    others = (PackageId(each["name"], each["version"], each["source"] or "") for each in report["skipped"])
    _apply_policy(report, [*report["findings"], *source_findings(others, policy, {})], policy)
    return _note_unused_ignores(report, policy)


def audit_with(backend: Backend, request: AuditRequest, project: Project) -> Audit:
    """Ask for an audit, with the project's files if it has any."""
    if project == Project():
        report = backend.ask(AUDIT, request)
    else:
        try:
            report = backend.ask(
                AUDIT_PROJECT, replace(request, body=msgspec.json.encode(project) + b"\n" + request.body)
            )
        except LockpointError as error:
            if error.code != "not_found":
                raise
            report = _audit_by_release_0_2(backend, request, project)
    report.setdefault("advisories", None)
    return report
