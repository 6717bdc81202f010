"""`lockpoint find`."""

import sys
from collections.abc import Iterable

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.advice import with_advice
from lockpoint.apps.cli.output import input_name, print_error, print_json, style, warn
from lockpoint.client import Client
from lockpoint.errors import LockpointError, PackageName, Remedy, warnings_without
from lockpoint.queries.answer import Answer
from lockpoint.recipes.predict import Pin

_SHOWN = 8
_REASONS = {
    "superseded": "superseded by {}",
    "yanked": "yanked",
    "edge": "a wide requirement would pick {}",
    "duplicate": "has duplicate index lines",
    "verified": "Cargo picked otherwise",
}


def _rows(label: str, values: list[str]) -> list[str]:
    more = [f"and {len(values) - _SHOWN} more (--json lists all)"] if len(values) > _SHOWN else []
    return [f"  {'' if index else label:<11} {value}" for index, value in enumerate(values[:_SHOWN] + more)]


def _names(packages: Iterable[PackageName | Pin]) -> list[str]:
    return [f"{each['name']} {each['version']}" for each in packages]


def describe_pins(pins: list[Pin]) -> list[str]:
    reasons = (_REASONS.get(pin["reason"], pin["reason"]).format(pin["by"]) for pin in pins)
    return _rows("pins", [f"{name}: {reason}" for name, reason in zip(_names(pins), reasons, strict=True)])


def _searched(answer: Answer) -> str:
    if answer.get("method") == "direct":
        return "the index's git history, with no mirror"
    return "the mirror" if answer["mirror"]["complete"] else "the mirrored history, which is not all of it"


def _timeline(answer: Answer) -> list[str]:
    arrivals = sorted(answer.get("timeline", ()), key=lambda each: each["at"] or "")
    lines = (f"{each['at'] or 'earlier':<20}  {each['name']} {each['version']}" for each in arrivals)
    return [f"  {'' if index else 'arrived':<11} {line}" for index, line in enumerate(lines)]


def _closing(answer: Answer) -> list[str]:
    """When to keep the recipe, and when an encoded lockfile."""
    if answer.get("input") == "crate":
        return ["This is when the crate itself arrived. `lockpoint rebuild` packages it again as of that commit."]
    if not answer["recipe"]:
        return ["Only a Cargo.lock has a recipe. The commit names the index that this input could have come from."]
    if answer["pins"] or any(each["source"] for each in answer["skipped"]):
        resolve = "To have Cargo resolve it again, keep the recipe: the commit alone will not do."
    elif "withdrawn" in answer:
        resolve = "To have Cargo resolve it again, keep the recipe, but a withdrawn release may not download."
    else:
        resolve = "To have Cargo resolve it again, keep the recipe, though the commit alone should do."
    return [
        f"{resolve} `lockpoint verify` proves it.",
        "To get this exact file back, with no project and no Cargo, keep what `lockpoint encode` prints.",
    ]


def describe_answer(file: str, answer: Answer) -> str:
    if answer["commit"] is None:
        return f"{file}\n  No crates.io package, so no index commit matters."
    bound = "" if answer["exact"] else "  (or earlier)"
    lines = [
        file,
        *_rows("commit", [f"{style(answer['commit'], 'green')}  {answer['committed_at']}{bound}"]),
        *_rows("packages", [f"{answer['packages']} from crates.io, {len(answer['skipped'])} from elsewhere"]),
        *_rows("searched", [_searched(answer)]),
        *_rows("decided by", _names(answer["decided_by"])),
        *_rows("yanked", _names(answer["yanked"])),
        *describe_pins(answer["pins"]),
        *_timeline(answer),
        *_rows("recipe", [answer["recipe"]] if answer["recipe"] else []),
    ]
    return "\n".join([*lines, *(f"  {line}" for line in _closing(answer))])


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True))
@options.with_history
@options.option("--published", metavar="TIME", help="When the crate was published: a hint, never a filter.")
@options.option("--timeline", is_flag=True, help="Also list when each package arrived in the index.")
@options.as_json
def find(files: tuple[str, ...], client: Client, published: str | None, timeline: bool, as_json: bool) -> None:
    """Name a lockfile's index commit, and give its recipe.

    That is the earliest commit that holds every locked version. FILE is a Cargo.lock, a folder that holds one,
    a .crate, an encoded lockfile, a CycloneDX or SPDX document in JSON, a binary built with cargo-auditable
    or its JSON, or - for standard input.
    """
    worst = 0
    for file in files:
        name = input_name(file)
        try:
            answer = client.find(sys.stdin.buffer if file == "-" else file, published, timeline=timeline)
        except LockpointError as error:
            print_error(error, as_json, name)
            worst = max(worst, error.exit_status)
            continue
        if as_json:
            print_json({"file": name, **answer})
        else:
            click.echo(describe_answer(name, answer))
            other = warnings_without(answer, "inexact")
            for text in answer["warnings"]:
                warn(text if text in other else with_advice(text, Remedy.OLDER_HISTORY))
    raise click.exceptions.Exit(worst)
