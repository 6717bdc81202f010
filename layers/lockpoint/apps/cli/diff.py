"""`lockpoint diff`."""

from pathlib import Path

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.diff_text import describe_diff, diff_in_markdown
from lockpoint.apps.cli.findings import NO_ADVISORIES
from lockpoint.apps.cli.output import print_error, print_json, reporting, warn
from lockpoint.apps.cli.sarif import SarifLog
from lockpoint.client import Client
from lockpoint.errors import KINDS, LockpointError
from lockpoint.inputs.project import shown
from lockpoint.queries.diff import Diff
from lockpoint.review.sides import Proposal, lockfiles_to_review, read_proposal


def _print(proposal: Proposal, report: Diff, output_format: str, sarif: SarifLog) -> None:
    if output_format == "json":
        print_json({"file": click.format_filename(proposal.file), **report})
        return
    warnings = report["warnings"]
    if output_format == "sarif":
        sarif.add(proposal.file, report["findings"], report.get("notices", ()), proposal.new or b"")
        warnings = [*warnings, *([] if report.get("advisories") else [NO_ADVISORIES])]
    else:
        click.echo((describe_diff if output_format == "text" else diff_in_markdown)(proposal.file, report))
    for text in warnings:
        warn(text)
        sarif.notify("warning", text)


def _exit_status(report: Diff) -> int:
    """A release that could not be checked is among the findings, with its error."""
    failures = (each["error"]["code"] for each in report["findings"] if "error" in each)
    statuses = (kind.exit_status for failure in failures for code, kind in KINDS.items() if code == failure)
    return max([int(bool(report["findings"])), *statuses])


@click.command()
@click.argument("old", type=click.Path(readable=False))
@click.argument("new", type=click.Path(readable=False), required=False)
@options.with_advisories
@options.option("--sources", is_flag=True, help="Also compare each new release with its repository.")
@options.at
@options.min_age
@options.ignore
@options.policy
@options.with_format
def diff(
    old: str,
    new: str | None,
    client: Client,
    sources: bool,
    at: str | None,
    min_age: str | None,
    ignore: tuple[str, ...],
    policy: Path | None,
    output_format: str,
) -> None:
    """Review a change to a lockfile: what moved, what it fixes, and what it brings.

    OLD and NEW are each a file, or REV or REV:PATH in the current git repository. NEW is by default the lockfile of the
    project that you are in. After a revision, a folder stands for every lockfile in it. The policy is then that
    revision's. Exits with 1 if the change brings a finding.
    """
    with reporting(output_format == "json"):
        sides = lockfiles_to_review(old, new)
    sarif, worst = SarifLog(), 0
    for side in sides:
        try:
            proposal = read_proposal(old, side, policy)
            report = client.review(proposal, sources=sources, at=at, min_age=min_age, ignore=ignore)
        except LockpointError as error:
            name = click.format_filename(shown(side)) if isinstance(side, Path) else None
            print_error(error, output_format == "json", name)
            sarif.notify("error", f"{name}: {error.message}" if name else error.message)
            if output_format == "markdown":
                click.echo(diff_in_markdown(name or "the lockfile", error))
            worst = max(worst, error.exit_status, 2)  # 1 means a finding
        else:
            _print(proposal, report, output_format, sarif)
            worst = max(worst, _exit_status(report))
    if output_format == "sarif":
        print_json(sarif.to_json())
    raise click.exceptions.Exit(worst)
