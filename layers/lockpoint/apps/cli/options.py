"""Options that several commands share. Each has a `LOCKPOINT_*` environment variable."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from lockpoint.apps.cli.advice import SEARCHES_GIT
from lockpoint.apps.cli.output import note, reporting
from lockpoint.client import Client
from lockpoint.settings import default_store, setting

Command = TypeVar("Command", bound=Callable[..., Any])

_FORMATS = ("text", "json", "sarif", "markdown")


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    variable = "LOCKPOINT_" + flag.lstrip("-").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, **settings)


def _is_typed(name: str) -> bool:
    """Whether the option was given on the command line, and not by a variable or a default."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


store = option(
    "--store",
    metavar="DIR|s3://BUCKET/PREFIX",
    default=default_store,
    help="Where lockpoint keeps its data. Default: a folder in your cache.",
)
url = option(
    "--url",
    metavar="URL",
    help="Ask a deployed stack or `lockpoint serve` instead of a store. Token: LOCKPOINT_TOKEN.",
)
direct = option(
    "--direct",
    is_flag=True,
    help="Search the index's git history, with no mirror. The default while the default store is empty.",
)
index = option(
    "--index", metavar="URL|PATH", help="The index's git repository, wherever git is read. Default: crates.io's."
)
archive = option(
    "--archive",
    metavar="URL|PATH",
    help="Where squashed history goes. Default: crates.io's, unless --index is given.",
)
advisories = option(
    "--advisories",
    metavar="URL|PATH|none",
    help="A git repository of advisories. Default: RustSec's, unless --index is given.",
)
at = option("--at", metavar="TIME", help="Judge as of this time, date or commit, or the mirror's `head`.")
min_age = option("--min-age", metavar="DURATION", help="Report releases younger than this, such as 7d.")
ignore = option(
    "--ignore", metavar="ID|[KIND:]NAME[@VERSION]", multiple=True, help="Accept a finding. May be repeated."
)
policy = option(
    "--policy",
    type=click.Path(path_type=Path),
    help="The policy file. Default: lockpoint.toml, in the input's folder or above it in its repository.",
)
cargo = option("--cargo", metavar="EXE", help="The Cargo to use. Default: `cargo`.")
manifest_path = option("--manifest-path", type=click.Path(), help="The project's Cargo.toml. Default: found from here.")
as_json = option("--json", "as_json", is_flag=True, help="Print one JSON object a line, errors too.")


def _mirror_client(store: str | None, url: str | None, **git: Any) -> Client:
    """The client for these options. The token has no flag, since a command line is public on its machine."""
    if _is_typed("store") and _is_typed("url"):
        raise click.UsageError("--store and --url exclude each other.")
    url = None if _is_typed("store") else url  # a flag outranks the other's variable
    if not _is_typed("advisories"):
        git.pop("advisories", None)  # the client reads the variable itself
    return click.get_current_context().with_resource(Client(store, url=url, token=setting("TOKEN"), **git))


def _history_client(
    store: str, url: str | None, direct: bool, index: str | None, archive: str | None, advisories: str | None = None
) -> Client:
    """The client for a command that git can answer too. --direct on the command line overrides any mirror."""
    context = click.get_current_context()
    direct = direct and (_is_typed("direct") or not (_is_typed("store") or _is_typed("url")))
    store_is_named = context.get_parameter_source("store") is not ParameterSource.DEFAULT

    def progress(step: str) -> None:
        if not context.meta.get(SEARCHES_GIT) and not direct:
            mirror = "fresh mirror" if "advisories" in context.params else "mirror"  # a stale one is passed over too
            note(f"There is no {mirror}, so lockpoint searches the index's git history. `lockpoint sync` makes one.")
        context.meta[SEARCHES_GIT] = True
        note(f"  {step}")

    context.meta[SEARCHES_GIT] = direct
    git = {"direct": direct, "index": index, "archive": archive, "advisories": advisories, "progress": progress}
    return _mirror_client(store if store_is_named else None, url, **git)


def with_mirror(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that name a mirror, and pass the command a `client` in their place."""

    @store
    @url
    @wraps(command)
    def run(store: str, url: str | None, **arguments: Any) -> None:
        with reporting(arguments.get("as_json", False)):
            client = _mirror_client(store, url)
        command(client=client, **arguments)

    return run


def with_history(command: Callable[..., None]) -> Callable[..., None]:
    """As `with_mirror`, for a command that a search of git can answer too."""

    @store
    @url
    @direct
    @index
    @archive
    @wraps(command)
    def run(
        store: str, url: str | None, direct: bool, index: str | None, archive: str | None, **arguments: Any
    ) -> None:
        with reporting(arguments.get("as_json") or arguments.get("output_format") == "json"):
            client = _history_client(store, url, direct, index, archive, arguments.pop("advisories", None))
        command(client=client, **arguments)

    return run


def with_advisories(command: Callable[..., None]) -> Callable[..., None]:
    """As `with_history`, for a command that reads advisories too."""
    return with_history(advisories(command))


def with_format(command: Callable[..., None]) -> Callable[..., None]:
    """Add --format and --json, and pass the command an `output_format`."""

    @option("--format", "output_format", type=click.Choice(_FORMATS), default="text", help="Default: text.")
    @as_json
    @wraps(command)
    def run(output_format: str, as_json: bool, **arguments: Any) -> None:
        if as_json and _is_typed("as_json") and _is_typed("output_format") and output_format != "json":
            raise click.UsageError(f"--json and --format {output_format} exclude each other.")
        command(output_format="json" if as_json and not _is_typed("output_format") else output_format, **arguments)

    return run
