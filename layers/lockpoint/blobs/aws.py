"""Clients for AWS's services, their failures as lockpoint's, and DynamoDB's batches."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from lockpoint.errors import LockpointError
from lockpoint.network import retry

CONCURRENCY = 32
CONNECT_SECONDS, READ_SECONDS = 2, 5

Record = dict[str, Any]  # in DynamoDB's wire format


class Throttled(Exception):
    """DynamoDB processed nothing of a batch."""


def aws_client(service: str, session: Any = None, attempts: int = 4, **options: object) -> Any:
    """`options` are those of botocore's `Config`."""
    usual = {"connect_timeout": CONNECT_SECONDS, "read_timeout": READ_SECONDS, "max_pool_connections": CONCURRENCY}
    config = Config(retries={"mode": "standard", "total_max_attempts": attempts}, **usual | options)
    try:
        return (session or Session()).create_client(service, config=config)
    except ValueError as error:  # botocore has no class of its own for a malformed endpoint
        message = f"Cannot set up AWS: {error}. AWS_ENDPOINT_URL, if it is set, must start with http:// or https://."
        raise LockpointError("invalid_request", message) from error


def unavailable(what: str, cause: object) -> LockpointError:
    return LockpointError("store_unavailable", f"Cannot use {what}: {cause}")


@contextmanager
def aws_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, Throttled) as error:
        raise unavailable(what, error) from error


def in_batches(
    send: Callable[[list[Record]], list[Record]], records: Iterable[Record], size: int, delays: Sequence[float]
) -> None:
    """Send batches until DynamoDB has left nothing unprocessed. `send` returns what it left of one batch."""
    pending = list(records)

    def send_next() -> None:
        batch = pending[:size]
        if len(left := send(batch)) == len(batch):
            raise Throttled("It is throttled")
        pending[:size] = left
        time.sleep(delays[0] if left else 0)

    while pending:
        retry(send_next, Throttled, delays)


def write_batches(client: Any, table: str, requests: Iterable[Record], delays: Sequence[float]) -> None:
    def write(batch: list[Record]) -> list[Record]:
        return list(client.batch_write_item(RequestItems={table: batch})["UnprocessedItems"].get(table, []))

    in_batches(write, requests, 25, delays)
