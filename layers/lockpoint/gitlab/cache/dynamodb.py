"""The cache's table in DynamoDB: partition key `pk`, TTL on `expires_at`."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError, ConnectTimeoutError, ReadTimeoutError
from msgspec.structs import replace

from lockpoint.blobs.aws import Record, Throttled, aws_client, in_batches, write_batches
from lockpoint.gitlab.cache.items import Item
from lockpoint.gitlab.errors import CacheDown

_PART_BYTES = 350_000  # an item holds 400 KB
_GET_BATCH = 100
_RETRY_DELAYS = (0.05, 0.1, 0.2)
_PAUSE_SECONDS = 30


def _record(key: str, item: Item) -> Record:
    expiry = {} if item.expires_at is None else {"expires_at": {"N": str(item.expires_at)}}
    return {"pk": {"S": key}, "format": {"N": str(item.format)}, "value": {"B": item.value}, **expiry}


def _records(key: str, item: Item) -> Iterator[Record]:
    """Split a long value over several records, whose keys hold its digest so that two writers' parts never mix."""
    first, *rest = (item.value[at : at + _PART_BYTES] for at in range(0, len(item.value) or 1, _PART_BYTES))
    head = _record(key, replace(item, value=first))
    if rest:
        digest = hashlib.sha256(item.value).hexdigest()[:16]
        parts = {f"{key}/{digest}/{number}": part for number, part in enumerate(rest)}
        yield from (_record(name, replace(item, value=part)) for name, part in parts.items())
        head["parts"] = {"L": [{"S": name} for name in parts]}
    yield head


def _parts(record: Record) -> list[str]:
    return [part["S"] for part in record.get("parts", {}).get("L", [])]


class DynamoTable:
    """A `Table` in DynamoDB. After a timeout, reads fail at once for a while, but writes are always tried."""

    def __init__(self, name: str, client: Any = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._name = name
        self._clock = clock
        self._paused_until = clock()
        with self._translate_errors():  # GitLab can answer instead, so a failing table must not take much time
            self._client = client or aws_client("dynamodb", attempts=2, connect_timeout=1, read_timeout=2)

    def get(self, keys: Collection[str]) -> dict[str, Item]:
        if self._clock() < self._paused_until:
            raise CacheDown(f"DynamoDB table {self._name} timed out in the last {_PAUSE_SECONDS} s.")
        heads = self._read(list(keys))
        parts = self._read([name for head in heads.values() for name in _parts(head)])
        with self._translate_errors():
            return {
                key: Item(
                    int(head["format"]["N"]),
                    b"".join(record["value"]["B"] for record in [head, *map(parts.__getitem__, _parts(head))]),
                    int(head["expires_at"]["N"]) if "expires_at" in head else None,
                )
                for key, head in heads.items()
                if parts.keys() >= set(_parts(head))
            }

    def put(self, items: Mapping[str, Item]) -> None:
        requests = ({"PutRequest": {"Item": record}} for key, item in items.items() for record in _records(key, item))
        with self._translate_errors():
            write_batches(self._client, self._name, requests, _RETRY_DELAYS)

    def claim(self, key: str, item: Item, now: float) -> bool:
        with self._translate_errors():
            try:
                self._client.put_item(
                    TableName=self._name,
                    Item=_record(key, item),
                    ConditionExpression="attribute_not_exists(pk) OR expires_at <= :now",
                    ExpressionAttributeValues={":now": {"N": str(int(now))}},
                )
            except self._client.exceptions.ConditionalCheckFailedException:
                return False
        return True

    def _read(self, keys: list[str]) -> dict[str, Record]:
        found: dict[str, Record] = {}

        def read(batch: list[Record]) -> list[Record]:
            # Consistent, or a read just after a yank could miss the invalidation.
            request = {self._name: {"Keys": batch, "ConsistentRead": True}}
            reply = self._client.batch_get_item(RequestItems=request)
            found.update((record["pk"]["S"], record) for record in reply["Responses"].get(self._name, []))
            return list(reply.get("UnprocessedKeys", {}).get(self._name, {}).get("Keys", []))

        with self._translate_errors():
            in_batches(read, ({"pk": {"S": key}} for key in dict.fromkeys(keys)), _GET_BATCH, _RETRY_DELAYS)
        return found

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, Throttled, KeyError, ValueError) as error:
            if isinstance(error, ConnectTimeoutError | ReadTimeoutError):
                self._paused_until = self._clock() + _PAUSE_SECONDS
            raise CacheDown(f"DynamoDB table {self._name} failed: {error}.") from error
