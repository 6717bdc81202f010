"""`lockpoint restore` and `lockpoint verify`."""

import os
from typing import TYPE_CHECKING

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.advice import with_advice
from lockpoint.apps.cli.encoding import read_argument
from lockpoint.apps.cli.find import describe_pins
from lockpoint.apps.cli.output import print_json, reporting, style, warn
from lockpoint.errors import LockpointError, Remedy
from lockpoint.history.model import looks_like_commit
from lockpoint.times import looks_like_time

if TYPE_CHECKING:
    from lockpoint.client import Client


def read_target(argument: str) -> str:
    """The recipe or encoded lockfile in the file that `argument` names, or else the argument itself."""
    is_file = argument == "-" or os.path.exists(argument)  # noqa: PTH110 (Path's raises for a long recipe)
    return (
        read_argument(argument)
        if is_file and not (looks_like_time(argument) or looks_like_commit(argument))
        else argument
    )


@click.command()
@click.argument("recipe")
@options.with_history
@options.manifest_path
@options.cargo
@options.as_json
def restore(recipe: str, client: "Client", manifest_path: str | None, cargo: str | None, as_json: bool) -> None:
    """Write Cargo.lock again from a recipe or an encoded lockfile.

    From a recipe (lp1_...), Cargo resolves the project. An encoded lockfile (lk1_...) needs no Cargo.
    RECIPE may also be a file that holds either, or an index commit, a time or a date, to resolve as of
    then. On any failure an existing Cargo.lock stays as it is.
    """
    with reporting(as_json):
        result = client.restore(read_target(recipe), manifest_path, cargo or "cargo")
        path = click.format_filename(result.path)
        if as_json:
            print_json({**vars(result), "path": path})
            return
        done = f"Wrote {path}" if result.changed else f"Kept {path}, which is right already"
        moment = f" as of {result.commit}" if result.commit else ""
        proof = "It matches the recipe's digest." if result.checked else "There is no digest to check it against."
        click.echo(f"{done}: {result.packages} packages{moment}. {proof}")


@click.command()
@click.argument("file", metavar="[FILE.crate]", required=False, type=click.Path())
@options.with_history
@options.manifest_path
@options.cargo
@options.as_json
def verify(file: str | None, client: "Client", manifest_path: str | None, cargo: str | None, as_json: bool) -> None:
    """Prove with Cargo that a recipe gives the lockfile back.

    Works in a scratch copy, adds pins where Cargo strays, and prints the proven recipe. For a .crate
    it proves only the lockfile inside, and fails unless the index lists that very file.
    """
    with reporting():
        try:
            verdict = client.verify(file or manifest_path, cargo or "cargo")
        except LockpointError as error:
            if not as_json:
                raise
            print_json({"recipe": None, "reproduced": False, "identical": False, **error.to_json()})
            raise click.exceptions.Exit(error.exit_status) from error
    if as_json:
        print_json({"reproduced": True, **vars(verdict)})
        return
    how = "byte for byte" if verdict.identical else "with the same packages, checksums and edges, in other bytes"
    is_crate = verdict.listed is not None
    subject = " the lockfile of this .crate" if is_crate else ""
    click.echo(f"{style('Reproduced', 'green')}{subject} {how}.")
    if is_crate:
        click.echo(with_advice("The crate's other files were not compared with their source.", Remedy.REBUILD))
    if not verdict.identical:
        click.echo(with_advice("A recipe keeps no comments, line endings or unusual layout.", Remedy.ENCODE))
    rows = [f"  commit      {verdict.commit}", *describe_pins(verdict.pins), f"  recipe      {verdict.recipe}"]
    click.echo("\n".join(rows))
    for text in verdict.warnings:
        warn(text)
