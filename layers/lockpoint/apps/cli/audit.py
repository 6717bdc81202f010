"""`lockpoint audit`."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.output import describe_head, input_name, print_error, print_json, reporting, style, warn
from lockpoint.client import Client
from lockpoint.errors import LockpointError
from lockpoint.inputs.files import lockfiles_under
from lockpoint.queries.answer import Mirror
from lockpoint.queries.audit import Audit, AuditRequest, Finding, parse_options
from lockpoint.queries.kinds import rank, wording
from lockpoint.text import counted

_FILES_FOR_A_CAUTION = 5  # for a grave finding, the summary names every file
# The next input would fail in the same way.
_ENDS_THE_RUN = {"unauthorized", "forbidden", "mirror_empty", "mirror_stale", "mirror_needed", "upstream_unavailable"}


def _describe_finding(finding: Finding) -> Iterator[str]:
    words = wording(finding["kind"])
    kind = style(f"{finding['kind']:<9}", "red" if words.grave else "yellow")
    parts = [f"  {kind} {finding['name']} {finding['version']}"]
    if finding["at"]:
        parts.append(f"{words.when} {finding['at']}{' or earlier' if 'exact' in finding else ''}")
    elif "published_at" in finding:
        parts.append(f"not published until {finding['published_at']}")
    else:
        parts.append(words.title[:1].lower() + words.title[1:])
    if finding["via"]:
        parts.append("via " + " > ".join(finding["via"]))
    yield ", ".join(parts)
    if checksums := finding.get("checksums"):
        yield f"    locked {checksums['locked']}"
        yield from (f"    index  {each}" for each in checksums["index"] if each != checksums["locked"])


def describe_audit(file: str, report: Audit) -> str:
    found = counted(len(report["findings"]), "finding") if report["findings"] else style("no findings", "green")
    ignored = f" ({len(report['ignored']):,} ignored)" if report["ignored"] else ""
    skipped = f", {len(report['skipped']):,} from elsewhere not judged" if report["skipped"] else ""
    packages = counted(report["packages"], "crates.io package")
    heading = f"{file}: {found}{ignored} in {packages} as of {report['at']}{skipped}"
    return "\n".join([heading, *(line for each in report["findings"] for line in _describe_finding(each))])


class _Summary:
    """Which files have each finding."""

    def __init__(self) -> None:
        self.inputs = self.with_findings = self.failed = 0
        self.mirror: Mirror | None = None
        self._unused: Counter[str] = Counter()
        self._files: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, file: str, report: Audit | LockpointError) -> None:
        self.inputs += 1
        if isinstance(report, LockpointError):
            self.failed += 1
            return
        self.with_findings += bool(report["findings"])
        self.mirror = report["mirror"]
        self._unused.update(report.get("unused_ignores", ()))
        for each in report["findings"]:
            self._files[each["kind"], f"{each['name']} {each['version']}"].append(file)

    @property
    def unused_ignores(self) -> list[str]:
        """Those that matched nothing in any input."""
        return [each for each, count in self._unused.items() if count == self.inputs - self.failed]

    def lines(self) -> Iterator[str]:
        if self.inputs > 1:
            failed = f", and {self.failed:,} could not be audited" if self.failed else ""
            yield f"\nSummary: findings in {self.with_findings:,} of {self.inputs:,} inputs{failed}."
            for kind, package in sorted(self._files, key=lambda key: (rank(key[0]), key)):
                files = self._files[kind, package]
                shown = files if wording(kind).grave else files[:_FILES_FOR_A_CAUTION]
                yield f"  {kind:<9} {package}: {counted(len(files), 'input')}"
                yield from (f"    {each}" for each in shown)
                if len(shown) < len(files):
                    yield f"    and {len(files) - len(shown):,} more, listed above"
        if self.mirror:
            yield describe_head(self.mirror)


def _expand(inputs: Iterable[str]) -> Iterator[tuple[str, LockpointError | None]]:
    """Each input, with folders replaced by the lockfiles in them, or by the error that searching them gave."""
    for given in inputs:
        if given == "-" or not os.path.isdir(given):  # noqa: PTH112 (an encoded lockfile is too long for `Path.is_dir`)
            yield given, None
            continue
        for found in lockfiles_under(Path(given)):
            yield (given, found) if isinstance(found, LockpointError) else (str(found), None)


@click.command()
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True))
@options.with_mirror
@options.option("--at", metavar="TIME", help="Judge as of this time, date or commit, or the mirror's `head`.")
@options.option("--min-age", metavar="DURATION", help="Report releases younger than this, such as 7d.")
@options.option("--ignore", metavar="[KIND:]NAME[@VERSION]", multiple=True, help="Accept a finding. May be repeated.")
@options.as_json
def audit(
    inputs: tuple[str, ...],
    client: Client,
    at: str | None,
    min_age: str | None,
    ignore: tuple[str, ...],
    as_json: bool,
) -> None:
    """Report locked versions that were yanked, removed or replaced.

    INPUT is anything that `find` takes, or a folder to search for Cargo.lock files. Exits with 1 if there is a finding.
    """
    with reporting(as_json):  # once, and not for each of a thousand files
        parse_options(AuditRequest(body=b"", at=at, min_age=min_age, ignore=",".join(ignore)))

    def judge(file: str) -> Audit | LockpointError:
        try:
            return client.audit(sys.stdin.buffer if file == "-" else file, at=at, min_age=min_age, ignore=ignore)
        except LockpointError as error:
            return error

    summary, worst = _Summary(), 0
    for file, failure in _expand(inputs):
        name, report = input_name(file), failure or judge(file)
        summary.add(name, report)
        if isinstance(report, LockpointError):
            print_error(report, as_json, name)
            worst = max(worst, report.exit_status, 2)  # 1 means a finding
            if report.code in _ENDS_THE_RUN:
                raise click.exceptions.Exit(worst)
            continue
        worst = max(worst, int(bool(report["findings"])))
        if as_json:
            print_json({"file": name, **report})
        else:
            click.echo(describe_audit(name, report))
            for text in report["warnings"]:
                warn(text)
    for line in () if as_json else summary.lines():
        click.echo(line)
    for each in summary.unused_ignores:
        hint = "" if ":" in each else f" A removal or another checksum is accepted only by kind, as in removed:{each}."
        warn(f"The ignore {each} matched nothing.{hint}")
    raise click.exceptions.Exit(worst)
