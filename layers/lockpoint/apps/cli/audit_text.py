"""Audits as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from lockpoint.apps.cli.findings import (
    advisory_link,
    describe_advisories,
    describe_counts,
    describe_plan,
    describe_when,
)
from lockpoint.apps.cli.output import describe_head, style
from lockpoint.errors import LockpointError
from lockpoint.queries.fix_text import describe_fix
from lockpoint.queries.kinds import rank, wording
from lockpoint.queries.report import Audit, Finding
from lockpoint.text import counted, printable

_FILES_FOR_A_CAUTION = 5  # for a grave finding, the summary names every file


def _details(finding: Finding) -> Iterator[str]:
    if advisory := finding.get("advisory"):
        yield from filter(None, (advisory["title"], advisory_link(advisory)))
    if "reasons" in finding:
        yield from finding["reasons"]
    elif source := finding.get("source"):
        yield source
    if checksums := finding.get("checksums"):
        yield f"locked {checksums['locked']}"
        yield from (f"index  {each}" for each in checksums["index"] if each != checksums["locked"])


def finding_lines(findings: Sequence[Finding], file: str) -> Iterator[str]:
    """A fix that several findings in a row share is given once, after the last of them."""
    fixes = [(each["name"], each["version"], list(describe_fix(each, file))) for each in findings]
    for finding, fix, next_fix in zip(findings, fixes, [*fixes[1:], None], strict=False):
        kind = style(f"{printable(finding['kind']):<9}", "red" if wording(finding["kind"]).grave else "yellow")
        advisory = finding.get("advisory")
        parts = [f"{finding['name']} {finding['version']}", advisory["id"] if advisory else "", describe_when(finding)]
        parts.append("via " + " > ".join(finding["via"]) if finding["via"] else "")
        yield f"  {kind} {printable(', '.join(filter(None, parts)))}"
        yield from (f"    {printable(line)}" for line in (*_details(finding), *(fix[2] if fix != next_fix else ())))


def describe_audit(file: str, report: Audit) -> str:
    found, rest = describe_counts(report)
    lines = [f"{printable(file)}: {found if report['findings'] else style(found, 'green')}{printable(rest)}"]
    lines += finding_lines(report["findings"], file)
    if notices := report.get("notices"):
        lines += ["Notices, which do not fail the audit:", *finding_lines(notices, file)]
    return "\n".join(lines)


def plan_lines(file: str, report: Audit) -> list[str]:
    plan = describe_plan(report, file)
    return [printable(plan[0]), *(f"  {printable(each)}" for each in plan[1])] if plan else []


def describe_sources(report: Audit) -> str:
    """How far the audit's knowledge reaches."""
    if report["method"] == "mirror":
        return f"{describe_advisories(report)}\n{describe_head(report['mirror'])}"
    return f"{describe_advisories(report)}\nThe index's newest commit is from {report['mirror']['head_at']}."


class Summary:
    """Which of several inputs have each finding."""

    def __init__(self) -> None:
        self._inputs = self._with_findings = self._failed = 0
        self._files: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, file: str, report: Audit | LockpointError) -> None:
        self._inputs += 1
        if isinstance(report, LockpointError):
            self._failed += 1
            return
        self._with_findings += bool(report["findings"])
        for key in {(each["kind"], f"{each['name']} {each['version']}") for each in report["findings"]}:
            self._files[key].append(file)

    def lines(self) -> Iterator[str]:
        failed = f", and {self._failed:,} could not be audited" if self._failed else ""
        yield f"\nSummary: findings in {self._with_findings:,} of {self._inputs:,} inputs{failed}."
        for kind, package in sorted(self._files, key=lambda key: (rank(key[0]), key)):
            files = self._files[kind, package]
            shown = files if wording(kind).grave else files[:_FILES_FOR_A_CAUTION]
            yield printable(f"  {kind:<9} {package}: {counted(len(files), 'input')}")
            yield from (f"    {printable(each)}" for each in shown)
            if len(shown) < len(files):
                yield f"    and {len(files) - len(shown):,} more, listed above"
