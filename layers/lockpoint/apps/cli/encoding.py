"""`lockpoint encode`, `decode` and `show`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.output import print_error, print_json, reporting, warn
from lockpoint.cargo.names import CRATES_IO
from lockpoint.client import Client
from lockpoint.errors import LockpointError, PackageName
from lockpoint.queries.show import Shown, ShownPackage
from lockpoint.recipes.encoded.codec import is_encoded, is_recipe, read_wrapped
from lockpoint.recipes.encoded.limits import MAX_ENCODED_LENGTH
from lockpoint.restore.saving import save_file
from lockpoint.text import counted, printable

_STANDARD_STREAM = "-"


def read_argument(argument: str) -> str:
    """The recipe or encoded lockfile itself, or the one in the file that `argument` names."""
    if is_encoded(text := argument.strip()) or is_recipe(text):
        return text
    try:
        with click.open_file(argument, "rb") as file:
            return read_wrapped(file.read(2 * MAX_ENCODED_LENGTH))  # with room for line breaks
    except OSError as error:
        message = f"{argument[:60]!r} is no recipe, encoded lockfile or readable file: {error.strerror}."
        raise LockpointError("invalid_recipe", message) from error


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True))
@options.with_history
@options.as_json
def encode(files: tuple[str, ...], client: Client, as_json: bool) -> None:
    """Print an encoded lockfile, which stands for a lockfile byte for byte.

    `decode` gives the file back from that and the index alone, with no project and no Cargo. FILE is a
    Cargo.lock, a folder or a .crate that holds one, or - for standard input. With several files, each one
    is followed by its file's name.
    """
    worst = 0
    for file in files:
        name = click.format_filename(file)
        try:
            reply = client.encode(sys.stdin.buffer if file == _STANDARD_STREAM else file)
        except LockpointError as error:
            print_error(error, as_json, name)
            worst = max(worst, error.exit_status)
            continue
        if as_json:
            print_json({"file": name, **reply})
            continue
        click.echo(f"{reply['encoded']}  {name}" if len(files) > 1 else reply["encoded"])
        for text in reply["warnings"]:
            warn(f"{name}: {text}")
    raise click.exceptions.Exit(worst)


@click.command()
@click.argument("encoded")
@options.with_history
@click.option(
    "--output",
    "-o",
    metavar="FILE",
    default=_STANDARD_STREAM,
    help="Write this file instead of standard output. If decoding fails, the file stays as it was.",
)
def decode(encoded: str, client: Client, output: str) -> None:
    """Give back the exact bytes of an encoded lockfile.

    ENCODED comes from `encode`, and starts with lk1_. It may also be a file that holds one, or - for
    standard input.
    """
    with reporting():
        data = client.decode(read_argument(encoded))
        if output == _STANDARD_STREAM:
            click.echo(data, nl=False)
        else:
            save_file(Path(output), data)


def _release(package: PackageName) -> str:
    return f"{package['name']} {package['version']}"


def _with_source(package: ShownPackage) -> str:
    source = package["source"] or "path"
    return _release(package) if source == CRATES_IO else f"{_release(package)} ({source})"


def _sections(shown: Shown) -> Iterator[tuple[str, list[str]]]:
    yield "commit", [shown["commit"] or "none, since no package is from crates.io"]
    yield "lockfile", [f"format {shown['format']}, {counted(shown['packages'], 'package')}"]
    if shown["kind"] == "encoded":
        yield "file", [f"{counted(shown['bytes'], 'byte')}, SHA-256 {shown['sha256']}"]
        yield "packages", list(map(_with_source, shown["locked"]))
    else:
        pins = shown["pins"]
        yield "pins", list(map(_release, pins["versions"]))
        yield "edges", [f"{_release(edge['parent'])} -> {_release(edge)}" for edge in pins["edges"]]
        yield "only pinned", pins["sole"]
        yield "elsewhere", list(map(_with_source, shown["locked"]))
    yield "unused", list(map(_with_source, shown["unused_patches"]))


def _describe(shown: Shown) -> str:
    lines = ["An encoded lockfile" if shown["kind"] == "encoded" else "A recipe"]
    for label, values in _sections(shown):
        lines += (f"  {'' if index else label:<11} {value}" for index, value in enumerate(map(printable, values)))
    if shown["kind"] == "recipe":
        lines.append("  Cargo chooses the other versions, so a recipe cannot list them. An encoded lockfile can.")
    return "\n".join(lines)


@click.command()
@click.argument("text")
@options.with_history
@options.as_json
def show(text: str, client: Client, as_json: bool) -> None:
    """List what a recipe or an encoded lockfile holds.

    TEXT is a recipe from `find` or `verify`, an encoded lockfile, a file that holds either, or - for
    standard input.
    """
    with reporting(as_json):
        shown = client.show(read_argument(text))
    if as_json:
        print_json(shown)
    else:
        click.echo(_describe(shown))
