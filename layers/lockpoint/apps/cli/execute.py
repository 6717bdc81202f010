"""`lockpoint exec`."""

from typing import TYPE_CHECKING

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.output import reporting, warn
from lockpoint.apps.cli.restore import read_target

if TYPE_CHECKING:
    from lockpoint.client import Client


@click.command("exec")
@click.argument("recipe")
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@options.with_history
@options.option("--cargo", metavar="EXE", help="The Cargo that COMMAND runs, where that is a script and Cargo is old.")
@options.option("--strict", is_flag=True, help="Exit with 1, instead of a warning, if Cargo never asked the index.")
def execute(recipe: str, command: tuple[str, ...], client: "Client", cargo: str | None, strict: bool) -> None:
    """Run a command with Cargo seeing a recipe's index.

    RECIPE may also be an encoded lockfile, a file that holds either, an index commit, a time or a date.
    The exit status is the command's, or 1 if the lockfile is not the recipe's.
    """
    from lockpoint.restore.execute import execute

    with reporting():
        status = execute(client.host(), read_target(recipe), command, cargo, warn, strict)
    raise click.exceptions.Exit(status)
