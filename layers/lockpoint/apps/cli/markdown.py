"""Findings as Markdown, for a pull request or a job's summary."""

import html
import re
from collections.abc import Iterator, Sequence

from lockpoint.apps.cli.findings import (
    advisory_link,
    describe_advisories,
    describe_counts,
    describe_plan,
    describe_problem,
)
from lockpoint.errors import LockpointError
from lockpoint.queries.fix_text import command_line, describe_fix
from lockpoint.queries.kinds import rank
from lockpoint.queries.report import Audit, Finding
from lockpoint.text import printable

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub and GitLab turn these into links and mentions even where they are escaped. A word joiner prevents that.
_LINKED = re.compile(r"@(?=\w)|[#!](?=\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)


def escaped(text: str) -> str:
    """Text that stays text inside a line or a table's cell."""
    plain = _MARKUP.sub(r"\\\g<0>", html.escape(printable(text), quote=False))
    return _LINKED.sub(r"\g<0>&#8288;", plain)


def _code(text: str) -> str:
    return f"`{text}`" if re.fullmatch(r"[\w @#:/.+'-]+", text) else escaped(text)


def _row(finding: Finding, file: str) -> str:
    problem = escaped(describe_problem(finding))
    if advisory := finding.get("advisory"):
        link = advisory_link(advisory)
        problem = f"[{escaped(advisory['id'])}]({link}): {problem}" if link else f"{escaped(advisory['id'])}: {problem}"
    fix = finding.get("fix")
    if "ignored_by" in finding:
        action = escaped(finding.get("reason") or ", ".join(finding["ignored_by"]))
    elif fix and fix["command"]:
        action = _code(command_line(fix["command"]))
    else:
        action = "<br>".join(escaped(line.replace("`", "")) for line in describe_fix(finding, file))
    package = escaped(f"{finding['name']} {finding['version']}")
    via = f"<br>via {escaped(' → '.join(finding['via']))}" if finding["via"] else ""
    return f"| {package}{via} | {escaped(finding['kind'])} | {problem} | {action} |"


def findings_table(findings: Sequence[Finding], file: str, last_column: str = "Fix") -> str:
    """The gravest first."""
    rows = [_row(each, file) for each in sorted(findings, key=lambda each: rank(each["kind"]))]
    return "\n".join([f"| Package | Kind | Problem | {last_column} |", "|---|---|---|---|", *rows])


def folded(summary: str, content: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{content}\n\n</details>"


def audit_paragraphs(file: str, report: Audit) -> Iterator[str]:
    found, rest = describe_counts(report)
    yield f"**{found.capitalize()}**{escaped(rest)}. {escaped(describe_advisories(report))}"
    yield from (f"> Warning: {escaped(each)}" for each in report["warnings"])
    if report["findings"]:
        yield findings_table(report["findings"], file)
    if notices := report.get("notices"):
        yield folded("Notices", findings_table(notices, file))
    if report["ignored"]:
        yield folded("Ignored", findings_table(report["ignored"], file, "Why it is ignored"))
    if plan := describe_plan(report, file):
        yield escaped(plan[0])
        yield "\n".join(f"    {printable(each)}" for each in plan[1])


def audit_in_markdown(file: str, report: Audit | LockpointError) -> str:
    if isinstance(report, LockpointError):
        return f"### Audit of {escaped(file)}\n\n**Not audited:** {escaped(report.message)}\n"
    return "\n\n".join([f"### Audit of {escaped(file)}", *audit_paragraphs(file, report)]) + "\n"
