"""The failures that the registry tells apart."""

from collections.abc import Callable
from typing import TypeVar

from lockpoint.errors import Code, LockpointError

Result = TypeVar("Result")
_REFUSAL_CODES: dict[int, Code] = {
    400: "invalid_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    413: "too_large",
}


class Refused(LockpointError):
    """GitLab refused a call. `reason` is the `message` in its reply, and empty if the reply had none."""

    def __init__(self, status: int, message: str, reason: str = "") -> None:
        super().__init__(_REFUSAL_CODES[status], message)
        self.reason = reason


class Conflict(LockpointError):
    """The request is valid, but what GitLab holds rules it out."""

    def __init__(self, message: str) -> None:
        super().__init__("conflict", message)


class Unavailable(LockpointError):
    """GitLab gave no usable answer. This must never be reported as an absent crate."""

    def __init__(self, message: str, retry_after: int = 1) -> None:
        super().__init__("upstream_unavailable", message)
        self.retry_after = retry_after


class RateLimited(Unavailable):
    """GitLab answered 429, and its limit lasts longer than the time that is left."""


class OutOfTime(Unavailable):
    def __init__(self) -> None:
        super().__init__("GitLab did not answer everything in time. What arrived is kept, so try again.")


class FileChanged(Unavailable):
    """GitLab no longer serves the file that it listed."""


class CacheDown(LockpointError):
    def __init__(self, message: str) -> None:
        super().__init__("store_unavailable", message)


class InvalidRelease(ValueError):
    """A release's files were read completely, and Cargo could not use what they describe."""


def or_refusal(call: Callable[[], Result]) -> Result | LockpointError:
    """The result, or the error if asking again would not change it. A failure of GitLab still raises."""
    try:
        return call()
    except LockpointError as error:
        if error.retryable:
            raise
        return error
