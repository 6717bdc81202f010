"""`lockpoint export`."""

from typing import TYPE_CHECKING

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.output import note, print_json, reporting, warn
from lockpoint.apps.cli.restore import read_target

if TYPE_CHECKING:
    from lockpoint.client import Client


@click.command()
@click.argument("recipe")
@click.argument("folder", metavar="DIR", type=click.Path())
@options.with_history
@options.manifest_path
@options.cargo
@options.as_json
def export(
    recipe: str, folder: str, client: "Client", manifest_path: str | None, cargo: str | None, as_json: bool
) -> None:
    """Write a recipe's index as a folder for offline builds.

    Run it in the project. DIR gets the index files and the crates that the project needs, and any Cargo
    can use it with the configuration that is printed.

    RECIPE may also be an index commit, a time, a date, or an encoded lockfile, which needs no project.
    A recipe or an encoded lockfile may be in a file.
    """
    with reporting(as_json):
        result = client.export(read_target(recipe), folder, manifest_path, cargo or "cargo")
    path = click.format_filename(result.path)
    if as_json:
        print_json({**vars(result), "path": path})
        return
    note(f"Wrote {result.index_files} index files and {result.crates} crates to {path}, as of {result.commit}.")
    note("To use them, put this in the project's .cargo/config.toml (.cargo/config before Cargo 1.39):\n")
    click.echo(result.config, nl=False)
    for text in result.warnings:
        warn(text)
