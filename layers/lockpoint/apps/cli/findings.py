"""The words for a finding and its fix, which every format of output shares. They are plain text, not yet escaped."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from urllib.parse import quote

from lockpoint.fixes.search import Blocker
from lockpoint.queries.kinds import wording
from lockpoint.queries.report import AdvisorySummary, Audit, Finding, describe_avoid
from lockpoint.text import counted

NO_ADVISORIES = "No advisories were checked, so a vulnerable or malicious release would pass."


def advisory_link(advisory: AdvisorySummary) -> str | None:
    """Its own address, which some licences require to be shown, or else RustSec's page. Only ever an http(s) URL."""
    if (url := advisory["url"] or "").startswith(("https://", "http://")):
        return quote(url, safe="%/:?#=&@+,;~!$*")
    is_rustsecs = advisory["id"].startswith("RUSTSEC-")
    return f"https://rustsec.org/advisories/{quote(advisory['id'], safe='')}.html" if is_rustsecs else None


def describe_when(finding: Finding) -> str:
    """When it happened, or else what its kind means."""
    words = wording(finding["kind"])
    if finding["at"]:
        return f"{words.when} {finding['at']}{' or earlier' if 'exact' in finding else ''}"
    if "published_at" in finding:
        return f"not published until {finding['published_at']}"
    return "" if "advisory" in finding or finding["kind"] == "yanked" else words.title[:1].lower() + words.title[1:]


def describe_problem(finding: Finding) -> str:
    """One line that can stand alone."""
    if advisory := finding.get("advisory"):
        return advisory["title"] or wording(finding["kind"]).title
    title = wording(finding["kind"]).title
    if "reasons" in finding:
        return " ".join([f"{title}.", *finding["reasons"]])
    if "source" in finding:
        return f"{title}: {finding['source']}"
    return f"{title}, {describe_when(finding)}" if finding["at"] or "published_at" in finding else title


def command_line(command: Sequence[str]) -> str:
    return shlex.join(command)


def _describe_blocker(blocker: Blocker, file: str) -> str:
    package = f"{blocker['name']} {blocker['version']}"
    required = " ".join(filter(None, (blocker.get("dependency"), blocker["requires"])))
    if "manifest" in blocker:
        return f"{PurePath(file).parent / blocker['manifest']}:{blocker.get('line')}, which requires {required}"
    if blocker["requires"] is None:
        return f"{package}, unless its manifest allows that"
    way_out = f"its {blocker['first_allowing']} would not" if blocker["first_allowing"] else "so do its later releases"
    return f"{package}, which requires {required} ({way_out}{' block' if blocker['first_allowing'] else ''})"


def describe_fix(finding: Finding, file: str) -> Iterator[str]:
    """Lines about the fix for a finding in the input `file`. The first can stand alone."""
    if "fix" not in finding or not wording(finding["kind"]).has_fix:
        return
    if (fix := finding["fix"]) is None:
        patched = finding["advisory"]["patched"] if "advisory" in finding else None
        if patched:
            yield f"patched in {' or '.join(patched)}, but no such release is three days old and free of findings"
        elif not wording(finding["kind"]).is_notice:
            yield "no release fixes it" if patched == [] else "no other release is three days old and free of findings"
    elif fix["command"]:
        yield f"fix: {command_line(fix['command'])}"
    else:
        yield f"fixed in {fix['version']}, which `cargo update` cannot reach"
        yield from (f"blocked by {_describe_blocker(each, file)}" for each in fix["blocked_by"])
    if "avoid" in finding:
        yield describe_avoid(finding)


def describe_counts(report: Audit) -> tuple[str, str]:
    """How many findings an audit has, and the rest of the sentence."""
    found = counted(len(report["findings"]), "finding") if report["findings"] else "no findings"
    notices = f" and {counted(len(report['notices']), 'notice')}" if report.get("notices") else ""
    ignored = f" ({len(report['ignored']):,} ignored)" if report["ignored"] else ""
    skipped = f", {len(report['skipped']):,} from elsewhere not judged" if report["skipped"] else ""
    packages = counted(report["packages"], "crates.io package")
    return found, f"{notices}{ignored} in {packages} as of {report['at']}{skipped}"


def describe_plan(report: Audit, file: str) -> tuple[str, list[str]] | None:
    """The sentence before an audit's list of commands, and the commands."""
    plan = report.get("plan")
    if not plan or not plan["commands"]:
        return None
    fixed, found, folder = len(plan["fixes"]), len(report["findings"]), str(PurePath(file).parent)
    which = "it" if found == 1 else "them all" if fixed == found else f"{fixed:,} of the {found:,} findings"
    where = "" if folder == "." else f" in {folder}"
    return f"To fix {which}, run{where}:", [command_line(each) for each in plan["commands"]]


def describe_advisories(report: Audit) -> str:
    database = report.get("advisories")
    return f"The advisories are from {database['at']}." if database else NO_ADVISORIES
