"""How git servers are reached: the settings, and what the requests to the index and the archive share."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlsplit

from lockpoint.network import HttpClient, Network

DEFAULT_PATIENCE_SECONDS = 300
DEFAULT_REQUESTS_PER_SECOND = 12  # GitHub recommends at most 15 for one repository

STALL_SECONDS = 60.0  # git sends a keep-alive packet every five seconds while it prepares a pack
_REPORTING_SECONDS = 5.0


@dataclass(frozen=True)
class GitAccess:
    network: Network = field(default_factory=Network)
    token: str = field(default="", repr=False)  # for the hosts of the index and the archive
    github_token: str = field(default="", repr=False)  # for github.com alone
    allow_unfiltered: bool = False
    patience_seconds: float = DEFAULT_PATIENCE_SECONDS  # the longest total wait between the tries of one request
    requests_per_second: int = DEFAULT_REQUESTS_PER_SECOND  # for all the workers of a job together
    request_gap_seconds: float = 0.0  # the shortest time between two requests of this process

    def token_for(self, url: str) -> str:
        """The token for the index or the archive at `url`, or an empty string."""
        return self.token or (self.github_token if _is_github(url) else "")

    def shared_among(self, workers: int) -> "GitAccess":
        """The access for each of `workers` that run at once and cannot talk to each other.

        Each gets a whole number of requests a second where it can, so that the limit holds in every second.
        With more workers than that allows, it holds on average.
        """
        share = self.requests_per_second // workers or self.requests_per_second / workers
        return replace(self, request_gap_seconds=1 / share)


def _is_github(url: str) -> bool:
    parts = urlsplit(url)
    return (parts.scheme, parts.hostname) == ("https", "github.com")


def _ignore(*_: object) -> None:
    """The default for a callback. Unlike a lambda, it can be sent to a worker process."""


@dataclass
class GitSession:
    """Connections, a rate limit, a deadline and counts."""

    access: GitAccess
    on_bytes: Callable[[int], object] = _ignore  # called with the size of each piece as it arrives
    on_wait: Callable[[float, str], object] = _ignore  # called before waiting to try again
    seconds_left: Callable[[], float] = lambda: math.inf  # until the process is killed, as a Lambda function is
    requests: int = 0
    bytes_received: int = 0

    def __post_init__(self) -> None:
        # The first request waits too, since another process may have just made the one before it.
        self._last_request = time.monotonic()

    @cached_property
    def http(self) -> HttpClient:
        return self.access.network.client(maxsize=2)  # a search asks from two threads

    @property
    def usable_seconds(self) -> float:
        """How long waits and downloads may still go on, leaving time to report a failure."""
        return self.seconds_left() - _REPORTING_SECONDS

    @property
    def timeout(self) -> float:
        return max(min(STALL_SECONDS, self.usable_seconds), 0.1)

    def start_request(self) -> None:
        """Wait for this request's turn, and count it."""
        if (wait := self._last_request + self.access.request_gap_seconds - time.monotonic()) > 0:
            time.sleep(wait)
        self._last_request = time.monotonic()
        self.requests += 1

    def count_bytes(self, count: int) -> None:
        self.bytes_received += count
        self.on_bytes(count)
