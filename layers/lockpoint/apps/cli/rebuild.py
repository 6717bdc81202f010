"""`lockpoint rebuild`."""

from typing import TYPE_CHECKING

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.output import print_json, reporting, style, warn
from lockpoint.client import Client
from lockpoint.text import counted

if TYPE_CHECKING:
    from lockpoint.rebuild.rebuild import Rebuilt

_DIFF_COLOURS = {"+": "green", "-": "red"}


def describe_rebuild(result: "Rebuilt") -> str:
    crate, files = f"{result.name} {result.version}", counted(len(result.differences), "file")
    headline = {
        "identical": f"{style('Identical', 'green')}: the source gives {crate} byte for byte.",
        "same_contents": f"{style('Same contents', 'green')}: the source gives every file of {crate}.",
        "different": f"{style('Different', 'red')}: {crate} differs from the source in {files}.",
    }[result.verdict]
    rows = [("package", result.package), ("cargo", result.cargo), ("commit", result.commit), ("recipe", result.recipe)]
    rows += [("differs", path) for path in result.differences]
    lines = [headline, *(f"  {label:<12}{value}" for label, value in rows if value)]
    for line in f"\n{result.diff}".splitlines() if result.diff else ():
        lines.append(style(line, _DIFF_COLOURS[line[0]]) if line[:1] in _DIFF_COLOURS else line)
    return "\n".join(lines)


@click.command()
@click.argument("file", metavar="FILE.crate", type=click.Path())
@options.option("--source", metavar="DIR", help="A checkout of the crate's repository. Default: this folder.")
@options.with_history
@options.cargo
@options.as_json
def rebuild(file: str, source: str | None, client: Client, cargo: str | None, as_json: bool) -> None:
    """Check that a published crate matches its source.

    Cargo packages a scratch copy of the source against the index of that time, and the two crates are
    compared. Nothing is built. The exit status is 1 if they differ.
    """
    with reporting(as_json):
        result = client.rebuild(file, source, cargo or "cargo")
    if as_json:
        print_json(vars(result))
    else:
        click.echo(describe_rebuild(result))
        for text in result.warnings:
            warn(text)
    raise click.exceptions.Exit(1 if result.verdict == "different" else 0)
