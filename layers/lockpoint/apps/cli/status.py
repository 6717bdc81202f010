"""`lockpoint status`."""

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.advice import with_advice
from lockpoint.apps.cli.output import print_json, reporting
from lockpoint.client import Client
from lockpoint.errors import Remedy
from lockpoint.history.model import Status
from lockpoint.text import counted, duration


def describe_status(report: Status) -> str:
    if report["head"] is None:
        lines = [with_advice("Nothing is mirrored yet.", None if report["jobs"] else Remedy.FIRST_SYNC)]
    else:
        extent = "complete" if report["complete"] else "incomplete: some are not mirrored"
        age = duration(report["age_seconds"] or 0)
        lines = [
            f"head     {report['head']}  {report['head_at']}  ({age} ago)",
            f"oldest   {report['oldest']}  {report['oldest_at']}",
            f"history  {counted(report['commits'], 'commit')} in {counted(report['segments'], 'segment')}, {extent}",
        ]
    for gap in report.get("gaps", []):
        lines.append(f"gap      {gap['after_at']} to {gap['before_at']}: no repository had these commits")
    for job in report["jobs"]:
        progress = f"{job['phase']} phase, {job['done']} of {job['total']} units done"
        lines.append(f"adding   {counted(job['segments'], 'segment')} of {job['kind']} history: {progress}")
    return "\n".join(lines)


@click.command()
@options.with_mirror
@options.as_json
def status(client: Client, as_json: bool) -> None:
    """Show what is mirrored, and any sync under way."""
    with reporting(as_json):
        report = client.status()
        if as_json:
            print_json(report)
        else:
            click.echo(describe_status(report))
