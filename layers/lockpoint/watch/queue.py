"""The queue that feeds the watch function, and the notices on it. S3 puts its own notifications there too."""

from collections.abc import Iterable
from itertools import islice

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


class AuditFile(Struct, frozen=True, tag="audit_file"):
    key: str


Notice = VersionsChanged | OlderHistory | AnythingChanged | AuditFile


class WatchQueue:
    def __init__(self, url: str) -> None:
        self._url = url
        self._client = aws_client("sqs")

    def send(self, notices: Iterable[Notice]) -> int:
        """Send the notices and return their number. If this raises, some of them may have been sent."""
        bodies, sent = (msgspec.json.encode(each).decode() for each in notices), 0
        while batch := list(islice(bodies, _SQS_BATCH)):
            entries = [{"Id": str(number), "MessageBody": body} for number, body in enumerate(batch)]
            with aws_errors("the watch queue"):
                failed = self._client.send_message_batch(QueueUrl=self._url, Entries=entries).get("Failed")
            if failed:  # SQS answers 200 for a batch of which a part failed
                raise unavailable("the watch queue", failed[0]["Code"])
            sent += len(batch)
        return sent
