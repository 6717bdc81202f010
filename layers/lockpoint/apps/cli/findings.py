"""The words for a finding and an audit, which every format of output shares. They are plain text, not yet escaped."""

from pathlib import PurePath
from urllib.parse import quote

from lockpoint.queries.fix_text import command_line
from lockpoint.queries.kinds import wording
from lockpoint.queries.report import AdvisorySummary, Audit, Finding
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
