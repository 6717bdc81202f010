"""Adding to a review what each new release's own files and repository say."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.errors import LockpointError, add_warnings
from lockpoint.queries.diff import Diff
from lockpoint.queries.kinds import FindingKind
from lockpoint.queries.moves import Change, compare_url
from lockpoint.queries.policy import Policy
from lockpoint.queries.report import Finding, new_finding, sort_by_policy
from lockpoint.sources.addresses import repository_url
from lockpoint.sources.checker import Checker, read_release
from lockpoint.sources.downloads import Release
from lockpoint.sources.published import table
from lockpoint.sources.targets import build_scripts, is_proc_macro
from lockpoint.sources.verdict import Rebuilt, Unverified

_MAX_REASONS = 10
# The registry does not serve what is locked, and the review has said so.
_NOT_SERVED = {"unknown", "removed", "replaced", "checksum_mismatch"}


class _Before(NamedTuple):
    """What the release that the change replaces says of itself."""

    build_script: bool = False
    proc_macro: bool = False
    repository: str | None = None
    revision: str | None = None


def _read_before(checker: Checker, release: Release) -> _Before | None:
    """None if it cannot be had. Its repository is asked only if the crate records no revision."""
    try:
        published = read_release(release, checker.downloads.get(release))
    except LockpointError:
        return None
    repository, revision = None, published.revision
    with suppress(Unverified, LockpointError):
        repository = repository_url(str(table(published.manifest, "package").get("repository")))
        revision = revision or checker.check(release).revision
    has_script = bool(build_scripts(published.manifest, published.contents))
    return _Before(has_script, is_proc_macro(published.manifest), repository, revision)


def _finding(kind: FindingKind, change: Change, *reasons: str) -> Finding:
    finding = new_finding(kind.name, PackageId(change["name"], change["new"] or "", CRATES_IO), {})
    return {**finding, "via": change["via"], "reasons": list(reasons[:_MAX_REASONS])}


def _is_same_repository(one: str | None, other: str | None) -> bool:
    return len({(each or "").lower().removesuffix(".git") for each in (one, other)}) == 1


def _notices(change: Change, result: Rebuilt, before: _Before | None) -> Iterator[Finding]:
    """Without the release before it, all that a release runs at build time is told of."""
    unlike = f", which {change['old']} did not" if before else ""
    if result.build_script and not (before and before.build_script):
        yield _finding(FindingKind.build_script, change, f"Its build script runs on the machine that builds{unlike}.")
    if result.proc_macro and not (before and before.proc_macro):
        yield _finding(FindingKind.proc_macro, change, f"Its code runs inside the compiler{unlike}.")
    if before and not _is_same_repository(before.repository, result.repository):
        reason = f"It names {result.repository or 'none'}, and {change['old']} named {before.repository or 'none'}."
        yield _finding(FindingKind.repository_changed, change, reason)


def _findings(change: Change, result: Rebuilt, before: _Before | None) -> Iterator[Finding]:
    where = [f"It was compared with {result.repository} at {result.revision}."] if result.revision else []
    if result.verdict == "different":
        finding = _finding(FindingKind.source_differs, change, *where, *result.explanations)
        yield {**finding, "differences": result.differences}
    elif not result.passed:
        yield _finding(FindingKind.source_unverified, change, *result.explanations)
    if result.reason != "too_large":
        yield from _notices(change, result, before)


def _describe(change: Change, result: Rebuilt, before: _Before | None) -> None:
    change["verdict"] = result.verdict
    if result.repository:
        change["repository"] = result.repository
        is_comparable = before and _is_same_repository(before.repository, result.repository)
        if before and is_comparable and (url := compare_url(result.repository, before.revision, result.revision)):
            change["compare_url"] = url


def _old_release(change: Change) -> Release | None:
    if change["old"] and "old_source" not in change and "old_checksum" in change:
        return Release(change["name"], change["old"], change["old_checksum"])
    return None


def check_sources(report: Diff, checker: Checker, policy: Policy) -> None:
    """A release that could not be checked is a finding with an `error`, which no ignore accepts."""
    known = [*report["findings"], *report["ignored"]]
    not_served = {(each["name"], each["version"]) for each in known if each["kind"] in _NOT_SERVED}
    changes = {
        Release(each["name"], each["new"], each["new_checksum"]): each
        for each in report["changes"]
        if each["new"] and "new_source" not in each and "new_checksum" in each
        if (each["name"], each["new"]) not in not_served
    }
    replaced = {release: old for release, change in changes.items() if (old := _old_release(change))}
    with ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda release: _read_before(checker, release), replaced.values())
        outcomes, befores = dict(checker.check_all(changes)), dict(zip(replaced, read, strict=True))

    found, failures = list[Finding](), list[Finding]()
    for release, change in changes.items():
        outcome, before = outcomes[release], befores.get(release)
        if isinstance(outcome, LockpointError):
            finding = _finding(FindingKind.source_unverified, change, outcome.message)
            failures.append({**finding, "error": outcome.to_json()["error"]})
            continue
        _describe(change, outcome, before)
        found += _findings(change, outcome, before)
        if release in replaced and before is None:
            warning = f"Cannot get {replaced[release]}, so nothing shows whether {release} names another repository."
            add_warnings(report, "change", [warning])
    ids = {each.get("id") for each in known}  # a stack may know a verdict already
    findings, notices, ignored, _ = sort_by_policy((each for each in found if each["id"] not in ids), policy)
    report["findings"] += findings + failures
    report["notices"] = [*report.get("notices", ()), *notices]
    report["ignored"] += ignored
