"""`lockpoint audit`."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.audit_text import Summary, describe_audit, describe_sources, plan_lines
from lockpoint.apps.cli.findings import NO_ADVISORIES
from lockpoint.apps.cli.markdown import audit_in_markdown
from lockpoint.apps.cli.output import input_name, print_error, print_json, reporting, warn
from lockpoint.apps.cli.sarif import SarifLog
from lockpoint.client import Client
from lockpoint.errors import LockpointError, warnings_without
from lockpoint.inputs.files import lockfiles_under
from lockpoint.inputs.project import project_lockfile, shown
from lockpoint.queries.audit import AuditRequest, policy_with_options
from lockpoint.queries.policy import policy_for
from lockpoint.queries.report import Audit

FILES_FOR_WORKERS = 100  # fewer do not repay starting them
# The next input would fail in the same way.
_ENDS_THE_RUN = {"unauthorized", "forbidden", "mirror_empty", "mirror_stale", "mirror_needed", "upstream_unavailable"}


def expand_folders(inputs: Iterable[str]) -> Iterator[tuple[str, LockpointError | None]]:
    """Each input, with folders replaced by the lockfiles in them, or by the error that searching them gave."""
    for given in inputs:
        if given == "-" or not os.path.isdir(given):  # noqa: PTH112 (an encoded lockfile is too long for `Path.is_dir`)
            yield given, None
            continue
        for found in lockfiles_under(Path(given)):
            yield (given, found) if isinstance(found, LockpointError) else (str(found), None)


def _judge(client: Client, file: str, **settings: Any) -> Audit | LockpointError:
    try:
        return client.audit(sys.stdin.buffer, folder=".", **settings) if file == "-" else client.audit(file, **settings)
    except LockpointError as error:
        return error


def _audits(client: Client, files: Sequence[str], **settings: Any) -> Generator[Audit | LockpointError, None, None]:
    """Each file's audit, in order. Many go to worker processes, once the first has shown that a store answers."""
    judge: Callable[[Client, str], Audit | LockpointError] = partial(_judge, **settings)
    for done, file in enumerate(files, 1):
        yield (report := judge(client, file))
        is_from_a_store = not isinstance(report, LockpointError) and report["method"] == "mirror"
        if is_from_a_store and not client.source.url and len(files) - done >= FILES_FOR_WORKERS and "-" not in files:
            from lockpoint.apps.cli.audit_workers import audit_on_workers

            yield from audit_on_workers(client.source, judge, files[done:])
            return


class _Output:
    """Prints audits in one format as they come, and then what concerns them all."""

    def __init__(self, output_format: str, is_alone: bool) -> None:
        self._format, self._is_alone = output_format, is_alone
        self._summary, self._sarif = Summary(), SarifLog()
        self._last: tuple[str, Audit] | None = None
        self._unused: dict[str, None] = {}
        self._used: set[str] = set()

    def add(self, file: str, report: Audit | LockpointError) -> None:
        name = input_name(file)
        self._summary.add(name, report)
        if self._format == "markdown":
            click.echo(audit_in_markdown(name, report))
        if isinstance(report, LockpointError):
            print_error(report, self._format == "json", name)
            self._sarif.notify("error", f"{name}: {report.message}")
            return
        self._last = name, report
        self._unused |= dict.fromkeys(report.get("unused_ignores", ()))
        self._used.update(ignore for each in report["ignored"] for ignore in each.get("ignored_by", ()))
        if self._format == "json":
            print_json({"file": name, **report})
            return
        if self._format == "text":
            click.echo("\n".join([describe_audit(name, report), *([] if self._is_alone else plan_lines(name, report))]))
        elif self._format == "sarif":
            self._sarif.add("Cargo.lock" if file == "-" else name, report["findings"], report.get("notices", ()))
        for text in warnings_without(report, "unused_ignore"):
            self._warn(text)

    def _warn(self, text: str) -> None:
        warn(text)
        self._sarif.notify("warning", text)

    def finish(self, is_complete: bool) -> None:
        for each in self._unused if is_complete else ():
            if each not in self._used:
                hint = " Malware, a removal or another checksum is accepted only by an ignore that names that kind."
                self._warn(f"The ignore {each} matched nothing.{'' if ':' in each else hint}")
        if self._format == "sarif":
            if self._last and not self._last[1].get("advisories"):
                self._warn(NO_ADVISORIES)
            print_json(self._sarif.to_json())
        elif self._format == "text" and is_complete:
            lines = [] if self._is_alone else list(self._summary.lines())
            if self._last:
                lines += [describe_sources(self._last[1]), *(plan_lines(*self._last) if self._is_alone else ())]
            for line in lines:
                click.echo(line)


@click.command()
@click.argument("inputs", metavar="[INPUT]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@options.with_advisories
@options.at
@options.min_age
@options.ignore
@options.policy
@options.with_format
def audit(
    inputs: tuple[str, ...],
    client: Client,
    at: str | None,
    min_age: str | None,
    ignore: tuple[str, ...],
    policy: Path | None,
    output_format: str,
) -> None:
    """Report vulnerable, malicious, yanked and removed versions, and how to fix them.

    INPUT is anything that `find` takes, or a folder to search for Cargo.lock files. The default is the lockfile of the
    project that you are in. Exits with 1 if there is a finding.
    """
    with reporting(output_format == "json"):  # once, and not for each of a thousand files
        request = AuditRequest(body=b"", at=at, min_age=min_age, ignore=",".join(ignore))
        policy_with_options(policy_for(None, policy), request)
        files = list(expand_folders(inputs or [shown(project_lockfile(Path.cwd()))]))

    readable = [file for file, failure in files if not failure]
    audits = _audits(client, readable, at=at, min_age=min_age, ignore=ignore, policy=policy)
    click.get_current_context().call_on_close(audits.close)
    output, worst, is_complete = _Output(output_format, is_alone=len(files) == 1), 0, True
    for file, failure in files:
        report = failure or next(audits)
        output.add(file, report)
        if not isinstance(report, LockpointError):
            worst = max(worst, int(bool(report["findings"])))
            continue
        worst = max(worst, report.exit_status, 2)  # 1 means a finding
        if report.code in _ENDS_THE_RUN:
            is_complete = False
            break
    output.finish(is_complete)
    raise click.exceptions.Exit(worst)
