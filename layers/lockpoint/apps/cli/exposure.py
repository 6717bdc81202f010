"""`lockpoint exposure`."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.output import print_error, print_json, reporting, warn
from lockpoint.client import Client
from lockpoint.errors import first_few
from lockpoint.text import counted, printable

if TYPE_CHECKING:
    from lockpoint.exposure.report import CommitAt, Exposure, ExposureReport, Live, Range, WouldResolve


def _commit(commit: "CommitAt") -> str:
    return f"{commit['commit'][:10]} ({commit['at']})"


def _period(period: "Live | WouldResolve") -> str:
    start = period["from"] + (" or earlier" if "exact" in period else "")
    return f"from {start} until {period['until']}" if period["until"] else f"since {start}"


def _range(found: "Range") -> Iterator[str]:
    ends = " to ".join(dict.fromkeys([_commit(found["first"]), _commit(found["last"])]))
    yield f"locked in {found['path']} by {counted(found['commits'], 'commit')}: {ends}"
    for label, names in (
        ("branches", found["branches"]),
        ("tags", found["tags"]),
        ("STILL LOCKED on", found["still_on"]),
    ):
        if names:
            yield f"  {label}: {first_few(names, 20)}"
    if found["ended_by"]:
        yield f"  dropped by {_commit(found['ended_by'])}"


def _facts(exposure: "Exposure") -> Iterator[str]:
    if "cached" in exposure:
        yield f"downloaded to {exposure['cached']}"
    for each in exposure["ranges"]:
        yield from _range(each)
    for file in exposure["uncommitted"]:
        yield f"locked in {file}, which is not committed"
    for time in exposure["would_resolve"] or ():
        yield f"a fresh resolution of {time['path']} would have taken it {_period(time)}"
        yield f"  via {' -> '.join([*time['via'], exposure['name']])}"


def _release(exposure: "Exposure") -> tuple[str, str]:
    return exposure["name"], exposure["version"]


def _summary(report: "ExposureReport") -> Iterator[str]:
    count = len(report.repositories)
    yield (
        f"Searched {count:,} {'repository' if count == 1 else 'repositories'} ({counted(report.commits, 'commit')}, "
        f"{counted(report.lockfiles, 'distinct lockfile')}) and Cargo's cache."
    )
    if report.at:
        yield f"The index's history is known from {report.since} to {report.at}."
    else:
        yield "With no mirror, builds without a lockfile were not judged."
    found = counted(len(set(map(_release, report.exposures))), "release")
    gaps = f" Not everything could be checked: see the {counted(len(report.unchecked), 'error')}." * bool(
        report.unchecked
    )
    yield (f"Exposed to {found}." if report.exposures else "No exposure found.") + gaps


def describe_exposure(report: "ExposureReport") -> Iterator[str]:
    """Plain text, by release, to paste into an incident report."""
    order = {release: number for number, release in enumerate(dict.fromkeys(map(_release, report.exposures)))}
    for (name, version), group in groupby(sorted(report.exposures, key=lambda each: order[_release(each)]), _release):
        first, *others = group
        reasons = ", ".join(each for each in first["reasons"] if each != "named")
        yield f"{name} {version}" + (f" ({reasons})" if reasons else "")
        yield from (f"  in the index {_period(each)}" for each in first["live"] or ())
        for each in (first, *others):
            yield "  " + (each["repository"] or "Cargo's cache on this machine")
            yield from (f"    {line}" for line in _facts(each))
        yield ""
    yield from _summary(report)


@click.command()
@click.argument("folders", metavar="[FOLDER]...", nargs=-1, type=click.Path())
@click.option("--crate", "crates", metavar="NAME[@VERSION]", multiple=True, help="Look for this crate or release.")
@click.option("--advisory", "ids", metavar="ID", multiple=True, help="Look for the releases that it affects.")
@click.option("--at", metavar="TIME", help="Judge by what the index and the advisories said then, or at `head`.")
@options.with_advisories
@options.as_json
def exposure(
    folders: tuple[str, ...],
    crates: tuple[str, ...],
    ids: tuple[str, ...],
    at: str | None,
    client: Client,
    as_json: bool,
) -> None:
    """Learn whether any repository ever had a removed or malicious release.

    Searches every branch and tag of the git repositories in or below each FOLDER, by default this one, and
    Cargo's cache. With a mirror it also tells when a build without a lockfile would have taken the release.
    The exit status is 1 if it finds one, and 0 only if everything could be checked.
    """
    with reporting(as_json):
        report = client.exposure(*folders, crates=crates, advisories=ids, at=at)
    if as_json:
        for each in report.exposures:
            print_json(each)
    else:
        click.echo("\n".join(map(printable, describe_exposure(report))))
    for text in report.warnings:
        warn(text)
    for gap in report.unchecked:
        print_error(gap.error, as_json, gap.repository and printable(gap.repository))
    raise click.exceptions.Exit(
        1 if report.exposures else max((max(each.error.exit_status, 2) for each in report.unchecked), default=0)
    )
