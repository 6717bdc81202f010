"""The message that a file's changed findings send to the SNS topic. docs/watching.md explains its fields."""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from lockpoint.blobs.aws import aws_client, aws_errors
from lockpoint.errors import ErrorDetails, first_few
from lockpoint.queries.fix_text import describe_fix
from lockpoint.queries.kinds import rank, wording
from lockpoint.queries.report import Finding, describe_avoid
from lockpoint.watch.incidents import Incident

_MAX_MESSAGE_BYTES = 200_000  # SNS takes 256 KiB
_MAX_SUBJECT_LENGTH = 99
_MAX_FIXES, _MAX_LINE_LENGTH = 20, 1_000


class Alert(Struct, frozen=True, kw_only=True):
    summary: str
    details: list[str] = []  # a line for each kind of finding that came or went
    fixes: list[str] = []  # a line for each new finding that there is advice for
    file: str
    came: list[Finding]
    went: list[Finding]
    notices_came: list[Finding] = []
    notices_went: list[Finding] = []
    omitted: int = 0  # how many more came or went than one message can hold
    error: ErrorDetails | None = None  # why the file cannot be audited
    id: str = msgspec.field(default_factory=lambda: str(uuid.uuid4()))  # the same if the message is sent again

    def to_text(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self).decode())


class News(NamedTuple):
    came: list[Finding]
    went: list[Finding]


def _only_in(findings: Iterable[Finding], others: Sequence[Finding]) -> list[Finding]:
    known = {each["id"] for each in others}
    return [each for each in findings if each["id"] not in known]


def news_between(before: Sequence[Finding], now: Sequence[Finding], incidents: Sequence[Incident] = ()) -> News:
    came, went = _only_in(now, before), [each.copy() for each in _only_in(before, now)]
    for each in went:
        each.pop("fix", None)  # it is from an earlier audit, and may lead to a release that has gone bad since
    came += _only_in((each.finding for each in incidents), came)
    went += _only_in((each.finding for each in incidents if each.is_undone), went)
    return News(came, went)


def _name(finding: Finding) -> str:
    advisory = f" ({finding['advisory']['id']})" if "advisory" in finding else ""
    return f"{finding['name']} {finding['version']}{advisory}"


def _gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: rank(each["kind"]))


def _by_kind(findings: Sequence[Finding]) -> dict[str, list[str]]:
    """The releases that have each kind of finding."""
    releases = defaultdict(list)
    for each in _gravest_first(findings):
        releases[each["kind"]].append(_name(each))
    return releases


def _count(findings: Sequence[Finding]) -> str:
    if len(findings) == 1:
        return f"{findings[0]['kind']} {_name(findings[0])}"
    return ", ".join(f"{len(releases):,} {kind}" for kind, releases in _by_kind(findings).items())


def _fixes(findings: Sequence[Finding], file: str) -> Iterator[str]:
    for each in _gravest_first(findings):
        if advice := ", ".join(describe_fix(each, file)):
            yield f"{_name(each)}: {advice}"[:_MAX_LINE_LENGTH]


def findings_alert(file: str, findings: News, notices: News, *, had_error: bool) -> Alert | None:
    """The alert for the findings and notices that came or went, or None if there is nothing to tell."""
    both = {"New": findings.came + notices.came, "Gone": findings.went + notices.went}
    news = {label: listed for label, listed in both.items() if listed}
    if not news and not had_error:
        return None
    summary = " ".join(f"{label}: {_count(listed)}." for label, listed in news.items())
    # Told only of a yank, people would run `cargo update`, which is what an attacker who yanked it wants.
    cautions = dict.fromkeys(describe_avoid(each)[:_MAX_LINE_LENGTH] for each in findings.came if "avoid" in each)
    if cautions:
        summary = f"Do not run a plain `cargo update`. {summary}"
    details = list(cautions)[:_MAX_FIXES] + [
        f"{label}: {first_few(releases)}. {wording(kind).title}."
        for label, listed in news.items()
        for kind, releases in _by_kind(listed).items()
    ]
    fixes, keep = list(_fixes(both["New"], file))[:_MAX_FIXES], max(map(len, (*findings, *notices)))
    while True:
        alert = Alert(
            summary=summary or "It can be audited now, and has no new findings.",
            details=details,
            fixes=fixes,
            file=file,
            came=findings.came[:keep],
            went=findings.went[:keep],
            notices_came=notices.came[:keep],
            notices_went=notices.went[:keep],
            omitted=sum(len(each[keep:]) for each in (*findings, *notices)),
        )
        if not keep or len(alert.to_text().encode()) <= _MAX_MESSAGE_BYTES:
            return alert
        keep //= 2


def error_alert(file: str, error: ErrorDetails) -> Alert:
    """The alert for a file that cannot be audited. The whole error, which may be long, is in the audit object."""
    brief = ErrorDetails(code=error["code"], message=error["message"][:2_000], packages=error["packages"][:20])
    return Alert(summary=f"It cannot be audited: {error['code']}.", file=file, came=[], went=[], error=brief)


class FindingsTopic:
    def __init__(self, arn: str) -> None:
        self._arn = arn
        self._client = aws_client("sns")

    def publish(self, alert: Alert) -> None:
        subject = re.sub(r"[^ -~]", "?", f"lockpoint: {alert.file}: {alert.summary}")  # one line of ASCII, for e-mail
        with aws_errors("the findings topic"):
            self._client.publish(TopicArn=self._arn, Subject=subject[:_MAX_SUBJECT_LENGTH], Message=alert.to_text())
