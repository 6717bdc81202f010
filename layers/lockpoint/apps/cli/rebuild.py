"""`lockpoint rebuild`."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import click
from tqdm import tqdm

from lockpoint.apps.cli import options
from lockpoint.apps.cli.audit import expand_folders
from lockpoint.apps.cli.output import input_name, print_error, print_json, reporting, style, warn
from lockpoint.client import Client
from lockpoint.errors import LockpointError
from lockpoint.inputs.project import project_lockfile, shown
from lockpoint.queries.policy import Policy, policy_for
from lockpoint.sources.verdict import Rebuilt
from lockpoint.text import counted, printable

if TYPE_CHECKING:
    from lockpoint.rebuild.rebuild import RebuildReport

_DIFF_COLOURS = {"+": "green", "-": "red"}
_COLOURS = {
    "different": "red",
    "unverified": "yellow",
    "error": "yellow",
    "ignored": "blue",
}  # in the table's order
_LINES_IN_TABLE = 3
_QUIET_SECONDS = 1


def _source(result: Rebuilt) -> str:
    return " at ".join(filter(None, (result.repository, result.revision and result.revision[:12])))


def describe_rebuild(result: Rebuilt) -> str:
    crate, files = f"{result.name} {result.version}", counted(len(result.differences), "file")
    headline = {
        "identical": f"the source gives {crate} byte for byte.",
        "same_contents": f"the source gives every file of {crate}.",
        "equivalent": f"the source explains every file of {crate}.",
        "different": f"{crate} differs from the source in {files}.",
        "unverified": f"there is no source to compare {crate} with.",
    }[result.verdict]
    verdict = style(result.verdict.replace("_", " ").capitalize(), _COLOURS.get(result.verdict, "green"))
    labels = ("reason", "repository", "revision", "package", "lockfile", "cargo", "commit", "recipe")
    lines = [
        f"{verdict}: {headline}",
        *(f"  {each:<12}{getattr(result, each)}" for each in labels if getattr(result, each)),
    ]
    lines += ["", *result.explanations] if result.explanations else []
    for line in f"\n{result.diff}".splitlines() if result.diff else ():
        lines.append(style(line, _DIFF_COLOURS[line[0]]) if line[:1] in _DIFF_COLOURS else line)
    return "\n".join(lines)


@dataclass
class _Table:
    """The crates of all lockfiles, each once, with those first that need a person."""

    rows: dict[tuple[str, str], tuple[str, list[str]]] = field(default_factory=dict)  # by verdict and crate

    def add(self, result: Rebuilt, excuse: str | None) -> None:
        details = [] if result.passed else result.explanations[:_LINES_IN_TABLE]
        if not result.passed and (more := len(result.explanations) - _LINES_IN_TABLE) > 0:
            details.append(f"And {counted(more, 'more line')}.")
        verdict, details = ("ignored", [f"{result.verdict}: {excuse}"]) if excuse else (result.verdict, details)
        self.rows[verdict, f"{result.name} {result.version}"] = _source(result), details

    def add_error(self, error: LockpointError) -> None:
        self.rows["error", " ".join(error.packages[0])] = error.code, [printable(error.message)]

    def lines(self) -> Iterator[str]:
        ranks = {verdict: rank for rank, verdict in enumerate(_COLOURS)}
        rows = sorted(self.rows, key=lambda row: (ranks.get(row[0], len(ranks)), row))
        width = max((len(crate) for _, crate in rows), default=0)
        for verdict, crate in rows:
            source, details = self.rows[verdict, crate]
            yield f"{style(f'{verdict:<10}', _COLOURS.get(verdict, 'green'))}  {crate:<{width}}  {source}".rstrip()
            yield from (f"    {line}" for line in details)
        counts = Counter(verdict for verdict, _ in rows)
        listed = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
        yield f"\n{counted(len(rows), 'crate')}: {listed}." if rows else "There is no crates.io package to check."
        if first := next((crate for verdict, crate in rows if verdict == "different"), None):
            yield f"To see a crate's differences: lockpoint rebuild {first.replace(' ', '@')}"


def _policy(file: str, named: Path | None, report: "RebuildReport") -> Policy:
    """A crate that was compared with a folder may lie in that folder, whose own policy must not excuse it."""
    if report.is_one_crate and report.results[0].package and not report.results[0].repository:
        return policy_for(None, named)
    return policy_for(Path(file).parent if os.path.isfile(file) else Path(), named)  # noqa: PTH113 (may be too long)


def _excuse(result: Rebuilt, policy: Policy) -> str | None:
    ignores = policy.accepting(result.verdict, result.name, result.version)
    return next((printable(each.reason) for each in ignores if each.kind == result.verdict), None)


class _Output:
    """Prints what each input gave, and then one table for all lockfiles."""

    def __init__(self, as_json: bool) -> None:
        self.status, self._as_json = 0, as_json
        self._table: _Table | None = None
        self._printed: set[tuple[object, ...]] = set()

    def _print_once(self, key: tuple[object, ...], value: object) -> None:
        if key not in self._printed:
            self._printed.add(key)
            print_json(value)

    def add_failure(self, file: str, error: LockpointError) -> None:
        print_error(error, self._as_json, input_name(file))
        self.status = max(self.status, error.exit_status)

    def add(self, file: str, report: "RebuildReport", policy: Policy) -> None:
        table = None if report.is_one_crate or self._as_json else self._table or _Table()
        self._table = table or self._table
        for result in report.results:
            excuse = _excuse(result, policy)
            self.status = max(self.status, int(not (result.passed or excuse)))
            if table:
                table.add(result, excuse)
            elif self._as_json:
                self._print_once((repr(result), excuse), {**vars(result), "ignored": excuse})
            else:
                click.echo(describe_rebuild(result) + (f"\nThe policy accepts this: {excuse}" if excuse else ""))
                for text in result.warnings:
                    warn(text)
        for error in report.errors:
            self.status, (name, version) = max(self.status, error.exit_status), error.packages[0]
            if table:
                table.add_error(error)
            else:
                self._print_once((name, version), {"name": name, "version": version, **error.to_json()})
        for text in (*report.warnings, *policy.expired):
            warn(f"{input_name(file)}: {text}")

    def finish(self) -> None:
        for line in self._table.lines() if self._table else ():
            click.echo(line)


def _check(client: Client, file: str, source: str | None, cargo: str) -> "RebuildReport":
    with tqdm(desc=input_name(file), unit=" crates", delay=_QUIET_SECONDS, leave=False, disable=None) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        return client.rebuild_all(sys.stdin.buffer if file == "-" else file, source, cargo, progress=progress)


@click.command()
@click.argument("inputs", metavar="[INPUT]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@options.option("--source", metavar="DIR", help="Compare with this folder. Default: each crate's own repository.")
@options.policy
@options.with_history
@options.cargo
@options.as_json
def rebuild(
    inputs: tuple[str, ...], source: str | None, policy: Path | None, client: Client, cargo: str | None, as_json: bool
) -> None:
    """Check that published crates match their sources.

    INPUT is NAME@VERSION, a .crate, or anything that `audit` takes, which stands for all its crates.io packages. The
    default is the lockfile of the project that you are in. A .crate is compared with this folder if that holds its
    package. Nothing is built. Exits with 1 if a crate differs from its source, or has none.
    """
    with reporting(as_json):  # before the work, and not after it
        policy_for(None, policy)
        files = list(expand_folders(inputs or (shown(project_lockfile(Path.cwd())),)))
    output = _Output(as_json)
    for file, failure in files:
        try:
            if failure:
                raise failure
            report = _check(client, file, source, cargo or "cargo")
            output.add(file, report, _policy(file, policy, report))
        except LockpointError as error:
            output.add_failure(file, error)
    output.finish()
    raise click.exceptions.Exit(output.status)
