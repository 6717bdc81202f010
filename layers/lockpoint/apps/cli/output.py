"""Results go to stdout, errors to stderr; with `--json`, both are objects on stdout."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import click
import orjson

from lockpoint.apps.cli.advice import with_advice
from lockpoint.errors import LockpointError
from lockpoint.inputs.local import is_encoded_argument
from lockpoint.queries.answer import Mirror
from lockpoint.text import duration, printable
from lockpoint.times import parse_time


def style(text: str, colour: str) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour, bold=True)


def input_name(argument: str) -> str:
    """What to call an input. An encoded lockfile is cut short."""
    return f"{argument[:24]}..." if is_encoded_argument(argument) else click.format_filename(argument)


def describe_head(mirror: Mirror) -> str:
    age = duration(int(time.time()) - parse_time(mirror["head_at"]))
    return f"The mirror's head is from {mirror['head_at']}, {age} ago. Nothing later is known."


def print_json(value: object) -> None:
    click.echo(orjson.dumps(value))


def note(text: str) -> None:
    click.echo(text, err=True)


def _lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def warn(text: str) -> None:
    note(f"{style('warning', 'yellow')}: {_lines(text)}")


def print_error(error: LockpointError, as_json: bool, file: str | None = None) -> None:
    if error.code == "internal_error" and error.__cause__:
        traceback.print_exception(error.__cause__, file=sys.stderr)
    if as_json:
        print_json({"file": file, **error.to_json()} if file else error.to_json())
    else:
        message = _lines(with_advice(error.message, error.remedy))
        note(f"{style('error', 'red')}[{error.code}]: {f'{file}: ' if file else ''}{message}")


@contextmanager
def reporting(as_json: bool = False) -> Iterator[None]:
    """Turn a `LockpointError` into its message and exit status."""
    try:
        yield
    except LockpointError as error:
        print_error(error, as_json)
        raise click.exceptions.Exit(error.exit_status) from error
