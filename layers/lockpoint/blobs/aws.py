"""Clients for AWS's services, and their failures as lockpoint's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from lockpoint.errors import LockpointError

CONCURRENCY = 32
CONNECT_SECONDS, READ_SECONDS = 2, 5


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
    except (BotoCoreError, ClientError) as error:
        raise unavailable(what, error) from error
