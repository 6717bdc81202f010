"""The review of a change, as text for a terminal and as Markdown for a pull request."""

from collections import Counter
from collections.abc import Iterator, Sequence

from lockpoint.apps.cli.audit_text import describe_sources, finding_lines, plan_lines
from lockpoint.apps.cli.findings import describe_counts
from lockpoint.apps.cli.markdown import audit_paragraphs, escaped, folded
from lockpoint.apps.cli.output import style
from lockpoint.errors import LockpointError
from lockpoint.queries.diff import Diff
from lockpoint.queries.moves import Change
from lockpoint.queries.report import Finding
from lockpoint.text import duration, printable
from lockpoint.times import parse_time

_ORDER = ("added", "upgraded", "downgraded", "changed", "dropped")
_UNFOLDED_ROWS = 30
_MAX_WIDTH = 40  # one long name must not push every other line aside


def _in_order(report: Diff) -> list[Change]:
    return sorted(report["changes"], key=lambda each: _ORDER.index(each["kind"]) if each["kind"] in _ORDER else -1)


def _summary(report: Diff) -> str:
    counts = Counter(each["kind"] for each in _in_order(report))
    moved = ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) or "No package changed"
    formats = report["formats"]
    return f"{moved}." + (f" The format went from {formats[0]} to {formats[1]}." if formats else "")


def _versions(change: Change, arrow: str) -> str:
    return f" {arrow} ".join(dict.fromkeys(filter(None, (change["old"], change["new"]))))


def _age(change: Change, report: Diff) -> str:
    published = change["published_at"]
    return f"{duration(parse_time(report['at']) - parse_time(published))} old" if published else ""


def _cause(change: Change) -> str:
    """The direct dependency that brings the package."""
    via = change["via"]
    return f"via {via[1]}" if len(via) > 1 else f"direct in {via[0]}" if via else ""


def _remarks(change: Change) -> Iterator[str]:
    if change["new"] and change.get("new_source") != change.get("old_source"):
        yield f"from {change.get('new_source', 'crates.io')}"
    elif change["kind"] == "changed" and change.get("new_checksum") != change.get("old_checksum"):
        yield "another checksum"
    if change.get("verdict") == "equivalent":
        yield f"matches {change.get('repository', '').removeprefix('https://')}"
    elif "verdict" in change:
        yield f"source {change['verdict']}"


def _fixed(finding: Finding) -> str:
    advisory = finding.get("advisory")
    what = f", {advisory['id']}: {advisory['title']}" if advisory else ""
    return f"{finding['kind']} {finding['name']} {finding['version']}{what}"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [min(max(map(len, column)), _MAX_WIDTH) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield printable(f"  {'  '.join(cells)}".rstrip())


def describe_diff(file: str, report: Diff) -> str:
    """The findings come last, where a terminal still shows them after a long list."""
    rows = [
        (
            *(each["kind"], each["name"], _versions(each, "->"), _age(each, report), _cause(each)),
            ", ".join(filter(None, [*_remarks(each), each.get("compare_url")])),
        )
        for each in _in_order(report)
    ]
    lines = [printable(f"{file}: {_summary(report)}"), *_aligned(rows)]
    if report["fixed"]:
        lines += ["It fixes:", *(f"  {printable(_fixed(each))}" for each in report["fixed"])]
    if notices := report.get("notices"):
        lines += ["Notices, which do not fail the review:", *finding_lines(notices, file)]
    found, rest = describe_counts(report)
    lines.append(f"It brings {found if report['findings'] else style(found, 'green')}{printable(rest)}")
    return "\n".join(
        [*lines, *finding_lines(report["findings"], file), describe_sources(report), *plan_lines(file, report)]
    )


def _row(change: Change, report: Diff) -> str:
    versions = escaped(_versions(change, "→"))
    if url := change.get("compare_url"):
        versions = f"[{versions}]({url})"
    name, *rest = map(escaped, (change["name"], _age(change, report), _cause(change), ", ".join(_remarks(change))))
    return f"| {' | '.join([name, escaped(change['kind']), versions, *rest])} |"


def diff_in_markdown(file: str, report: Diff | LockpointError) -> str:
    title = f"### Review of {escaped(file)}"
    if isinstance(report, LockpointError):
        return f"{title}\n\n**Not reviewed:** {escaped(report.message)}\n"
    paragraphs = [title, *audit_paragraphs(file, report)]
    if report["fixed"]:
        paragraphs += ["It fixes:", "\n".join(f"- {escaped(_fixed(each))}" for each in report["fixed"])]
    rows = [_row(each, report) for each in _in_order(report)]
    table = "\n".join(["| Package | Change | Version | Age | Why | Source |", "|---|---|---|---|---|---|", *rows])
    summary = escaped(_summary(report))
    paragraphs += [folded(summary, table)] if len(rows) > _UNFOLDED_ROWS else [summary, table] if rows else [summary]
    return "\n\n".join(paragraphs) + "\n"
