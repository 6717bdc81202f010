"""The message that a file's changed findings send to the SNS topic. docs/watching.md explains its fields."""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from lockpoint.blobs.aws import aws_client, aws_errors
from lockpoint.errors import ErrorDetails, first_few
from lockpoint.queries.kinds import rank, wording
from lockpoint.queries.report import Finding
from lockpoint.watch.incidents import Incident

_MAX_MESSAGE_BYTES = 200_000  # SNS takes 256 KiB
_MAX_SUBJECT_LENGTH = 99


class Alert(Struct, frozen=True, kw_only=True):
    summary: str
    details: list[str] = []  # a line for each kind of finding that came or went
    file: str
    came: list[Finding]
    went: list[Finding]
    omitted: int = 0  # how many more came or went than one message can hold
    error: ErrorDetails | None = None  # why the file cannot be audited
    id: str = msgspec.field(default_factory=lambda: str(uuid.uuid4()))  # the same if the message is sent again

    def to_text(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self).decode())


def _only_in(findings: Iterable[Finding], others: Sequence[Finding]) -> list[Finding]:
    known = {each["id"] for each in others}
    return [each for each in findings if each["id"] not in known]


def _by_kind(findings: Sequence[Finding]) -> dict[str, list[str]]:
    """The releases that have each kind of finding, the gravest kind first."""
    releases = defaultdict(list)
    for each in sorted(findings, key=lambda each: rank(each["kind"])):
        releases[each["kind"]].append(f"{each['name']} {each['version']}")
    return releases


def _count(findings: Sequence[Finding]) -> str:
    if len(findings) == 1:
        return f"{findings[0]['kind']} {findings[0]['name']} {findings[0]['version']}"
    return ", ".join(f"{len(releases):,} {kind}" for kind, releases in _by_kind(findings).items())


def findings_alert(
    file: str, before: Sequence[Finding], now: Sequence[Finding], incidents: Sequence[Incident], had_error: bool
) -> Alert | None:
    """The alert for the findings that came or went, or None if there is nothing to tell."""
    came, went = _only_in(now, before), _only_in(before, now)
    came += _only_in((each.finding for each in incidents), came)
    went += _only_in((each.finding for each in incidents if each.is_undone), went)
    news = {label: findings for label, findings in (("New", came), ("Gone", went)) if findings}
    if not news and not had_error:
        return None
    summary = " ".join(f"{label}: {_count(findings)}." for label, findings in news.items())
    alert = Alert(
        summary=summary or "It can be audited now, and has no new findings.",
        details=[
            f"{label}: {first_few(releases)}. {wording(kind).title}."
            for label, findings in news.items()
            for kind, releases in _by_kind(findings).items()
        ],
        file=file,
        came=came,
        went=went,
    )
    while len(alert.to_text().encode()) > _MAX_MESSAGE_BYTES:
        keep = max(len(alert.came), len(alert.went)) // 2
        omitted = len(came[keep:]) + len(went[keep:])
        alert = msgspec.structs.replace(alert, came=came[:keep], went=went[:keep], omitted=omitted)
    return alert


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
