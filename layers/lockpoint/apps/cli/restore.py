"""`lockpoint restore`, `verify`, `exec` and `export`."""

import os

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.advice import with_advice
from lockpoint.apps.cli.encoding import read_argument
from lockpoint.apps.cli.find import describe_pins
from lockpoint.apps.cli.output import note, print_json, reporting, style, warn
from lockpoint.client import Client, moment_text
from lockpoint.errors import LockpointError, Remedy
from lockpoint.history.model import looks_like_commit
from lockpoint.times import looks_like_time


def read_target(argument: str) -> str:
    """The recipe or encoded lockfile in the file that `argument` names, or else the argument itself."""
    is_file = argument == "-" or os.path.exists(argument)  # noqa: PTH110 (Path's raises for a long recipe)
    is_moment = looks_like_time(argument) or looks_like_commit(argument)
    return read_argument(argument) if is_file and not is_moment else argument


@click.command()
@click.argument("recipe")
@options.with_history
@options.manifest_path
@options.cargo
@options.as_json
def restore(recipe: str, client: Client, manifest_path: str | None, cargo: str | None, as_json: bool) -> None:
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
def verify(file: str | None, client: Client, manifest_path: str | None, cargo: str | None, as_json: bool) -> None:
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


@click.command("exec")
@click.argument("recipe")
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@options.with_history
@options.option("--cargo", metavar="EXE", help="The Cargo that COMMAND runs, where that is a script and Cargo is old.")
@options.option("--strict", is_flag=True, help="Exit with 1, instead of a warning, if Cargo never asked the index.")
def execute(recipe: str, command: tuple[str, ...], client: Client, cargo: str | None, strict: bool) -> None:
    """Run a command with Cargo seeing a recipe's index.

    RECIPE may also be an encoded lockfile, a file that holds either, an index commit, a time or a date.
    The exit status is the command's, or 1 if the lockfile is not the recipe's.
    """
    from lockpoint.restore.execute import execute

    with reporting():
        status = execute(client.host(), moment_text(read_target(recipe)), command, cargo, warn, strict)
    raise click.exceptions.Exit(status)


@click.command()
@click.argument("recipe")
@click.argument("folder", metavar="DIR", type=click.Path())
@options.with_history
@options.manifest_path
@options.cargo
@options.as_json
def export(
    recipe: str, folder: str, client: Client, manifest_path: str | None, cargo: str | None, as_json: bool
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
