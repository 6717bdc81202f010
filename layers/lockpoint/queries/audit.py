"""Which of an input's crates.io packages are yanked, removed, replaced, too young or unknown?"""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta, Struct

from lockpoint.cargo.lockfile import PackageId
from lockpoint.errors import LockpointError, PackageName, Remedy, Warned, add_warnings
from lockpoint.history.model import Commit, CommitId, Time, parse_moment
from lockpoint.history.protocol import MirrorSnapshot, Snapshot
from lockpoint.inputs.inventory import Inventory, listing
from lockpoint.queries.answer import Inexact, Method, Mirror, Skipped, describe_mirror, describe_skipped
from lockpoint.queries.context import Context
from lockpoint.queries.findings import Judgement, LockedRelease
from lockpoint.queries.ignores import Ignore
from lockpoint.queries.kinds import WORDINGS, FindingKind
from lockpoint.queries.question import Question
from lockpoint.queries.reading import add_input_warnings, check_input, read_inventory
from lockpoint.times import DAY, format_time, parse_duration

HEAD = "head"  # as a moment: the newest commit that the history has, however old
_MAX_VIA = 50  # a chain of n packages would otherwise make a reply of n * n names


class AuditRequest(Struct, frozen=True, kw_only=True):
    body: bytes
    at: Annotated[str | None, Meta(description="The time, date or commit to judge at, or `head`. Default: now.")] = None
    min_age: Annotated[str | None, Meta(description="Report releases younger than this, such as `7 days`.")] = None
    ignore: Annotated[
        str | None, Meta(description="Findings to accept: `[KIND:]NAME[@VERSION]`, separated by commas.")
    ] = None


class Checksums(TypedDict):
    locked: str
    index: Annotated[list[str], Meta(description="Every checksum that the version has had, oldest first.")]


class Finding(PackageName):
    id: NotRequired[Annotated[str, Meta(description="The same in every run. Audits stored by 0.2 have none.")]]
    kind: Annotated[str, Meta(description="Later releases may add kinds.", examples=list(WORDINGS))]
    commit: CommitId | None
    at: Time | None
    via: Annotated[list[str], Meta(description="A shortest path from the workspace. Empty if the input shows none.")]
    exact: NotRequired[Inexact]
    checksums: NotRequired[Annotated[Checksums, Meta(description="For `replaced` and `checksum_mismatch`.")]]
    published_at: NotRequired[Annotated[Time, Meta(description="If the release came after the audit's moment.")]]


class Audit(Warned):
    at: Annotated[Time, Meta(description="The moment as of which the packages were judged.")]
    packages: Annotated[int, Meta(description="How many crates.io packages were judged.")]
    mirror: Mirror
    method: Method
    findings: list[Finding]
    ignored: Annotated[list[Finding], Meta(description="The findings that the request accepts.")]
    unused_ignores: NotRequired[Annotated[list[str], Meta(description="The ignores that matched no finding.")]]
    skipped: Annotated[list[Skipped], Meta(description="Path, git and other registries' packages.")]


class AuditOptions(Struct, frozen=True, kw_only=True):
    at: str | None = None
    min_age: int | None = None  # in seconds
    ignores: tuple[Ignore, ...] = ()


def parse_options(request: AuditRequest) -> AuditOptions:
    if any(text is not None and not text.strip() for text in (request.at, request.min_age)):
        # This usually comes from an unset shell variable, and would quietly pass what should have been reported.
        raise LockpointError("invalid_request", "The time or the minimum age is empty. Give one, or leave it out.")
    if request.at and request.at.lower() != HEAD:
        parse_moment(request.at)
    listed = dict.fromkeys(filter(None, (each.strip() for each in (request.ignore or "").split(","))))
    return AuditOptions(
        at=request.at,
        min_age=parse_duration("The minimum age", request.min_age),
        ignores=tuple(map(Ignore.parse, listed)),
    )


def moment_to_judge(snapshot: Snapshot, at: str | None) -> tuple[Commit, int]:
    """The commit and the time that `at` names. The head stands in for a later time, or for now, but only for a day."""
    head = snapshot.newest
    if at and at.lower() == HEAD:
        return head, head.time
    named = parse_moment(at) if at else max(int(time.time()), head.time)
    if isinstance(named, str):
        commit = snapshot.resolve(named)
        return commit, commit.time
    if named > head.time + DAY:
        message = (
            f"The known history ends at {format_time(head.time)}, over 24 hours before {format_time(named)}, "
            "so a later yank or removal would be missed. To judge as of that end all the same, give the time `head`."
        )
        raise LockpointError("mirror_stale", message, remedy=Remedy.NEWER_HISTORY)
    return (snapshot.resolve(at), named) if at and named < head.time else (head, head.time)


def _via(package: PackageId, dependents: Mapping[PackageId, PackageId | None]) -> list[str]:
    path: list[str] = []
    parent = dependents.get(package)
    while parent and len(path) < _MAX_VIA:
        path.append(parent.name)
        parent = dependents[parent]
    return path[::-1]


def describe_finding(
    release: LockedRelease, judgement: Judgement, dependents: Mapping[PackageId, PackageId | None]
) -> Finding:
    package, kind, commit = release.package, judgement.kind, judgement.commit
    finding = Finding(
        id=str(Ignore(kind.name, package.name, package.version)),
        name=package.name,
        version=package.version,
        kind=kind.name,
        commit=commit.id if commit else None,
        at=format_time(commit.time) if commit else None,
        via=_via(package, dependents),
    )
    if not judgement.exact:
        finding["exact"] = False
    if release.checksum and kind in (FindingKind.replaced, FindingKind.checksum_mismatch):
        finding["checksums"] = {"locked": release.checksum, "index": release.index_checksums}
    if commit is None and (arrival := release.first_arrival):
        finding["published_at"] = format_time(arrival.time)
    return finding


def _checksum_warnings(releases: Sequence[LockedRelease]) -> Iterator[str]:
    yield from (each.remark() for each in releases)
    if unsure := [each.package for each in releases if not each.checksum and len(each.index_checksums) > 1]:
        yield f"The index has had several checksums for {listing(unsure)}, and this input does not say which it means."


def _history_warnings(snapshot: Snapshot, findings: Sequence[Finding]) -> Iterator[str]:
    start = format_time(snapshot.oldest.time)
    if any(each["kind"] == "young" and "exact" in each for each in findings):
        yield f"The mirror starts at {start}, which is too late to prove the minimum age of what was already there."
    if not snapshot.complete and any(each["commit"] is None and "published_at" not in each for each in findings):
        yield f"The mirror starts at {start}. A release that left the index before then looks as if it never was there."


def audit(snapshot: MirrorSnapshot, inventory: Inventory, options: AuditOptions) -> Audit:
    timelines = snapshot.timelines({each.name for each in inventory.releases})
    commit, moment = moment_to_judge(snapshot, options.at)
    young_after = None if options.min_age is None else moment - options.min_age

    releases = [
        LockedRelease(each, checksum, timelines[each.name], commit) for each, checksum in inventory.releases.items()
    ]
    judged = [(release, judgement) for release in releases for judgement in release.judge(snapshot, young_after)]
    dependents = inventory.dependents() if judged else {}
    findings = [describe_finding(release, judgement, dependents) for release, judgement in judged]
    accepting = [
        [ignore for ignore in options.ignores if ignore.accepts(each["kind"], each["name"], each["version"])]
        for each in findings
    ]
    standing = [each for each, ignores in zip(findings, accepting, strict=True) if not ignores]
    used = {ignore for ignores in accepting for ignore in ignores}
    report: Audit = {
        "at": format_time(moment),
        "packages": len(releases),
        "mirror": describe_mirror(snapshot),
        "method": snapshot.method,
        "warnings": [],
        "findings": standing,
        "ignored": [each for each, ignores in zip(findings, accepting, strict=True) if ignores],
        "unused_ignores": [str(each) for each in options.ignores if each not in used],
        "skipped": describe_skipped(inventory.others),
    }
    add_input_warnings(report, inventory)
    add_warnings(report, "checksum", _checksum_warnings(releases))
    add_warnings(report, "short_history", _history_warnings(snapshot, standing))
    return report


def _answer(context: Context, request: AuditRequest) -> Audit:
    options, inventory = parse_options(request), read_inventory(context, request.body)
    return audit(context.mirror.snapshot(), inventory, options)


AUDIT = Question(
    method="POST",
    path="/v1/audit",
    summary="Report the locked versions that are yanked, removed, replaced, too young or unknown.",
    request=AuditRequest,
    reply=Audit,
    answer=_answer,
    strict=True,  # a misspelled `min_age` would let a young release pass
    check=lambda request: check_input(request.body),
)
