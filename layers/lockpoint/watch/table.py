"""The DynamoDB table that says which watched files each change concerns, and which file is being audited.

A subscription is an item whose partition key is a subject, such as a version, and whose sort key is a file's key.
"""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from lockpoint.blobs.aws import Record, aws_client, aws_errors, unavailable, write_batches
from lockpoint.network import retry

# No crate's name starts with `*`.
EVERY_FILE = "*every file"
UNEXPLAINED = "*unexplained"  # files that lock a release which the mirrored history never had
WAITING = "*waiting"  # files that cannot be read until the mirror has more history
_LEASE = "*lease"

_RETRY_DELAYS = (0.05, 0.2, 0.8, 2.0, 4.0, 8.0)
_TABLE = "the watch table"


def version_subject(name: str, version: str) -> str:
    return f"{name.lower()} {version}"


def advisories_subject(name: str) -> str:
    """For the files that any change to the crate's advisories may concern, whichever versions it names."""
    return f"*advisories {name.lower()}"


def _key(subject: str, file: str) -> Record:
    return {"pk": {"S": subject}, "sk": {"S": file}}


class WatchTable:
    def __init__(self, name: str) -> None:
        self._name = name
        self._client = aws_client("dynamodb")

    def subscribers(self, subject: str) -> Iterator[str]:
        """The files that have subscribed to `subject`.

        The read is consistent, since a file that has only just subscribed may have been audited before the change.
        """
        pages = self._client.get_paginator("query").paginate(
            TableName=self._name,
            KeyConditionExpression="pk = :subject",
            ExpressionAttributeValues={":subject": {"S": subject}},
            ConsistentRead=True,
        )
        with aws_errors(_TABLE):
            yield from (item["sk"]["S"] for page in pages for item in page["Items"])

    def _write(self, requests: Iterable[Record]) -> None:
        with aws_errors(_TABLE):
            write_batches(self._client, self._name, requests, _RETRY_DELAYS)

    def subscribe(self, file: str, subjects: Iterable[str]) -> None:
        self._write({"PutRequest": {"Item": _key(each, file)}} for each in sorted(subjects))

    def unsubscribe(self, file: str, subjects: Iterable[str]) -> None:
        self._write({"DeleteRequest": {"Key": _key(each, file)}} for each in sorted(subjects))

    def _take_lease(self, file: str, holder: str, until: float) -> None:
        self._client.put_item(
            TableName=self._name,
            Item={**_key(_LEASE, file), "holder": {"S": holder}, "expires_at": {"N": f"{until:.0f}"}},
            # The holder may be this run itself, if the reply to its first try was lost.
            ConditionExpression="attribute_not_exists(pk) OR expires_at < :now OR holder = :holder",
            ExpressionAttributeValues={":now": {"N": f"{time.time():.0f}"}, ":holder": {"S": holder}},
        )

    @contextmanager
    def lease(self, file: str, until: float) -> Iterator[None]:
        """Keeps other runs away from `file`. `until` is a time by which this run is certain to have been stopped."""
        holder, is_taken = uuid.uuid4().hex, self._client.exceptions.ConditionalCheckFailedException
        with aws_errors(_TABLE):
            try:
                retry(lambda: self._take_lease(file, holder, until), is_taken, _RETRY_DELAYS)
            except is_taken:
                raise unavailable(_TABLE, "another run is still auditing this file.") from None
        try:
            yield
        finally:
            with aws_errors(_TABLE):
                self._client.delete_item(
                    TableName=self._name,
                    Key=_key(_LEASE, file),
                    ConditionExpression="attribute_not_exists(pk) OR holder = :holder",
                    ExpressionAttributeValues={":holder": {"S": holder}},
                )
