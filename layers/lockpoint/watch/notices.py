"""The notices on the queue that feeds the watch function."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from lockpoint.blobs.aws import aws_client, aws_errors, unavailable
from lockpoint.queries.events import EventKind

_SQS_BATCH = 10


class ChangedVersion(Struct, frozen=True):
    name: str  # in lower case
    version: str
    events: list[EventKind]


class VersionsChanged(Struct, frozen=True, tag="versions_changed"):
    """The mirror's head has moved, and these versions changed on the way."""

    head: str
    versions: list[ChangedVersion]


class OlderHistory(Struct, frozen=True, tag="older_history"):
    """A backfill has added history, which may hold a release that was unknown."""


class AnythingChanged(Struct, frozen=True, tag="anything_changed"):
    """The mirror cannot say what changed, as after its first sync or a repair."""


class AdvisoriesChanged(Struct, frozen=True, tag="advisories_changed"):
    """An advisory of the crate has come, gone or been reworded."""

    name: str  # in lower case
    affected: list[str]  # the versions that the crate's advisories affect now


class VerdictChanged(Struct, frozen=True, tag="verdict_changed"):
    """A release differs from its source, or no longer does."""

    name: str
    version: str


class ChecksChanged(Struct, frozen=True, tag="checks_changed"):
    """Advisories or source checks have been turned on, off or changed, or it is time for the day's source checks.

    Release 0.2 fails on this notice. So during an update it waits in the queue for a function that knows the checks.
    """


class AuditFile(Struct, frozen=True, tag="audit_file"):
    key: str


Change = VersionsChanged | OlderHistory | AnythingChanged | AdvisoriesChanged | VerdictChanged | ChecksChanged
Notice = Change | AuditFile


def send_messages(client: Any, url: str, what: str, messages: Iterable[Mapping[str, str]]) -> int:
    """Send SQS's batch entries, and return their number. If this raises, some of them may have been sent."""
    waiting, sent = iter(messages), 0
    while batch := list(islice(waiting, _SQS_BATCH)):
        entries = [{"Id": str(number), **message} for number, message in enumerate(batch)]
        with aws_errors(what):
            failed = client.send_message_batch(QueueUrl=url, Entries=entries).get("Failed")
        if failed:  # SQS answers 200 for a batch of which a part failed
            raise unavailable(what, failed[0]["Code"])
        sent += len(batch)
    return sent


class WatchQueue:
    """S3 puts its own notifications on it too."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._client = aws_client("sqs")

    def send(self, notices: Iterable[Notice]) -> int:
        messages = ({"MessageBody": msgspec.json.encode(each).decode()} for each in notices)
        return send_messages(self._client, self._url, "the watch queue", messages)
