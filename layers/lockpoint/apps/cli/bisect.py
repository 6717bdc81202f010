"""`lockpoint bisect`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.output import note, print_json, reporting, style
from lockpoint.apps.cli.restore import read_target
from lockpoint.client import Client
from lockpoint.text import counted, printable

if TYPE_CHECKING:
    from lockpoint.bisect.cause import Bisected


def describe_bisection(result: "Bisected") -> Iterator[str]:
    yield f"The first bad commit of the index is {result['commit']}, of {result['at']}."
    yield f"The command ran {counted(result['runs'], 'time')}."
    if result["unresolvable"]:
        yield "\nFrom then on Cargo cannot resolve the project, which counts as bad:"
        yield from (f"  {printable(line)}" for line in result["unresolvable"].splitlines())
    if result["changes"]:
        yield "\nIt changes the lockfile:"
        for each in result["changes"]:
            yield f"  {each['name']} {each['old'] or '(added)'} -> {each['new'] or '(dropped)'}"
    yield ""
    for cause in result["cause"]:
        release = " ".join(filter(None, [cause["name"], cause["version"]]))
        yield f"{style('Cause', 'red')}: {release} was {cause['event']}."
        if cause["via"]:
            yield f"  via {' -> '.join([*cause['via'], cause['name']])}"
    yield "To hold it back:"
    yield from (f"  {shlex.join(command)}" for command in result["hold"])


@click.command()
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--good", metavar="WHEN", required=True, help="A moment at which the command succeeds.")
@click.option(
    "--bad", metavar="WHEN", default="head", help="A later one at which it fails. Default: the mirror's head."
)
@options.with_mirror
@options.option("--cargo", metavar="EXE", help="The Cargo that COMMAND runs, where that is a script.")
@options.as_json
def bisect(command: tuple[str, ...], good: str, bad: str, client: Client, cargo: str | None, as_json: bool) -> None:
    """Find the release or yank that broke a build.

    Cargo resolves the project afresh as of moments between the two, and COMMAND runs on each lockfile:
    status 0 is good, 125 skips it, and any other is bad. WHEN is a date, a time, an index commit, a recipe
    or git:REV. Your own Cargo.lock is left as it was.
    """
    with reporting(as_json):
        good, bad = read_target(good), read_target(bad)
        result = client.bisect(command, good=good, bad=bad, cargo=cargo, progress=lambda step: note(f"bisect: {step}"))
    if as_json:
        print_json(result)
    else:
        click.echo("\n".join(describe_bisection(result)))
