"""`lockpoint history`."""

from collections.abc import Iterator

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.findings import advisory_link
from lockpoint.apps.cli.output import describe_head, print_json, reporting, style, warn
from lockpoint.client import Client
from lockpoint.errors import first_few
from lockpoint.queries.history import CrateAdvisory, CrateHistory, Event
from lockpoint.text import duration, printable
from lockpoint.times import parse_time

_COLOURS = {"yanked": "yellow", "removed": "red", "replaced": "red"}


def _lasted(start: Event, end: Event) -> str:
    return ("" if "exact" not in start else "at least ") + duration(parse_time(end["at"]) - parse_time(start["at"]))


def _remarks(events: list[Event]) -> Iterator[str]:
    """What there is to say about each event, given the earlier events of its version."""
    arrivals: dict[str, Event] = {}
    yanks: dict[str, Event] = {}
    removals: dict[str, Event] = {}
    for event in events:
        version, kind, remark = event["version"], event["event"], ""
        if kind == "unyanked":
            remark = f"after {_lasted(yanks[version], event)}"
        elif kind == "removed":
            remark = f"after {_lasted(arrivals[version], event)} in the index"
            removals[version] = event
        elif kind == "yanked":
            yanks[version] = event
        elif kind == "replaced":
            old, new = arrivals[version]["checksum"][:12], event["checksum"][:12]
            remark = "a duplicate line came or went" if old == new else f"checksum {old} became {new}"
        elif kind == "published" and version in removals:
            checksum = "the same" if event["checksum"] == arrivals[version]["checksum"] else "another"
            remark = f"again after {_lasted(removals[version], event)}, with {checksum} checksum"
        if "checksum" in event:
            arrivals[version] = event
        yield "when the mirrored history starts" if "exact" in event else remark


def _describe_advisory(advisory: CrateAdvisory) -> Iterator[str]:
    since = f", since {advisory['at']}" if advisory["at"] else ""
    withdrawn = f", withdrawn at {advisory['withdrawn_at']}" if advisory["withdrawn_at"] else ""
    yield f"{advisory['id']}: {advisory['kind']}{since}{withdrawn}"
    yield from (f"  {line}" for line in (advisory["title"], advisory_link(advisory)) if line)
    patched = f"; patched: {' or '.join(advisory['patched'])}" if advisory["patched"] else ""
    yield f"  affects {first_few(advisory['affects']) or 'none of these versions'}{patched}"


def describe_history(asked: str, history: CrateHistory) -> str:
    events = history["events"]
    width = max(len(each["version"]) for each in events)
    lines = [history["name"] + ("" if asked == history["name"] else f" (the index's spelling of {asked})")]
    for event, remark in zip(events, _remarks(events), strict=True):
        kind = f"{event['event']:<9}" if remark else event["event"]
        kind = style(kind, _COLOURS[event["event"]]) if event["event"] in _COLOURS else kind
        lines.append(f"  {event['at']}  {event['commit'][:10]}  {event['version']:<{width}}  {kind}  {remark}".rstrip())
    for advisory in history.get("advisories") or ():
        lines += map(printable, _describe_advisory(advisory))
    return "\n".join([*lines, describe_head(history["mirror"])])


@click.command()
@click.argument("crate", metavar="CRATE[@VERSION]")
@options.with_mirror
@options.as_json
def history(crate: str, client: Client, as_json: bool) -> None:
    """Show when a crate's versions were published, yanked or removed, and its advisories.

    The name may be in any case, and have - for _ or the reverse.
    """
    with reporting(as_json):
        reply = client.history(crate)
    if as_json:
        print_json(reply)
        return
    click.echo(describe_history(crate.partition("@")[0], reply))
    for text in reply["warnings"]:
        warn(text)
