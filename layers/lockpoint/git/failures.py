"""The ways in which reading a git repository fails. Users see each as `upstream_unavailable`."""

from lockpoint.errors import LockpointError, Remedy
from lockpoint.urls import redact


class GitFailure(LockpointError):
    """A failure that asking again would not fix."""

    def __init__(self, message: str, remedy: Remedy | None = None) -> None:
        super().__init__("upstream_unavailable", redact(message), remedy=remedy)


class Absent(GitFailure):
    """The repository itself says that it does not have an object. A refusal never counts as this."""


class Temporary(GitFailure):
    """A refusal or a broken transfer, which may pass."""

    def __init__(self, message: str, remedy: Remedy | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message, remedy)
        self.retry_after = retry_after


class Unreachable(Temporary):
    """The server has not answered once. That usually means a wrong address or no network, so retries are few."""


class DamagedPack(Exception):
    """A pack or its index does not hold what it should."""
