"""The connections to the hosts of crates' repositories: guarded, and at a polite rate. Safe across threads."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from urllib3 import BaseHTTPResponse, Timeout
from urllib3.exceptions import ConnectTimeoutError

from lockpoint.git.access import GitAccess
from lockpoint.git.failures import GitFailure
from lockpoint.network import HttpClient
from lockpoint.sources.addresses import Resolver, Rewrites, public_addresses, resolve
from lockpoint.sources.verdict import Unverified

CONNECTIONS = 16
_TIMEOUT = Timeout(connect=10, read=60)
_ADDRESSES_TRIED = 3
_HOST_RATE_FACTOR = 2  # the user's rate is for one repository, and a host serves many


class Hosts:
    """With `allowed`, a stranger's address must also be on one of those hosts."""

    def __init__(
        self,
        access: GitAccess,
        rewrites: Rewrites = (),
        allowed: frozenset[str] | None = None,
        resolver: Resolver = resolve,
    ) -> None:
        self.access, self.rewrites, self.allowed, self._resolver = access, rewrites, allowed, resolver
        self.features: dict[str, frozenset[str]] = {}  # of each host's `fetch`, once one of its repositories has said
        self.failures = Counter[str]()  # how many requests in a row each host has failed, after all their tries
        self._lock, self._is_closed = threading.Lock(), False
        self._clients: dict[str | None, HttpClient] = {}
        self._addresses: dict[str, list[str]] = {}
        self._next_turn: dict[str, float] = {}

    def close(self) -> None:
        """Threads that are still at work, as after Ctrl-C, fail at their next request."""
        self._is_closed = True
        for client in list(self._clients.values()):
            client.close()

    def _client(self, pinned_host: str | None) -> HttpClient:
        """With `pinned_host`, for URLs that have one of its addresses in place of its name."""
        with self._lock:
            if pinned_host not in self._clients:
                network = replace(self.access.network, proxies={}) if pinned_host else self.access.network
                options = {"server_hostname": pinned_host} if pinned_host else {}
                self._clients[pinned_host] = network.client(maxsize=CONNECTIONS, timeout=_TIMEOUT, **options)
            return self._clients[pinned_host]

    def _wait_for_turn(self, key: str, per_second: int) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_turn.get(key, 0))
            self._next_turn[key] = turn + 1 / per_second
        time.sleep(turn - now)

    def _checked_addresses(self, url: str) -> list[str]:
        """The addresses to connect to, or none if a proxy makes the connection."""
        parts = urlsplit(url)
        host, by_proxy = parts.hostname or "", bool(self.access.network.proxy_for(url))
        if parts.scheme != "https":
            raise Unverified("no_repository", f"The address on {host} is not HTTPS, so it was not contacted.")
        if self.allowed is not None and host not in self.allowed:
            raise Unverified("no_repository", f"{host} is not among the hosts that sources may come from.")
        if host not in self._addresses:
            self._addresses[host] = public_addresses(host, self._resolver, by_proxy=by_proxy)
        return [] if by_proxy else self._addresses[host][:_ADDRESSES_TRIED]

    def request(
        self, repository: str, path: str, headers: Mapping[str, str], body: bytes | None, *, is_trusted: bool
    ) -> BaseHTTPResponse:
        """One request, whose reply is not read yet. Raises urllib3's errors and `OSError`."""
        url, parts, rate = repository + path, urlsplit(repository), self.access.requests_per_second
        addresses = [] if is_trusted else self._checked_addresses(url)
        self._wait_for_turn(repository, rate)
        self._wait_for_turn(parts.netloc, rate * _HOST_RATE_FACTOR)
        if self._is_closed:
            raise GitFailure("The run was stopped.")
        method = "POST" if body else "GET"
        if not addresses:
            return self._client(None).request(method, url, body=body, headers=headers, preload_content=False)
        # The connection goes to the very address that was checked, since a second look-up could give another.
        client, headers = self._client(parts.hostname), {**headers, "Host": parts.netloc}
        while True:
            address = f"[{addresses[0]}]" if ":" in addresses[0] else addresses[0]
            pinned = f"https://{address}:{parts.port or 443}{parts.path}{path}"
            try:
                return client.request(method, pinned, body=body, headers=headers, preload_content=False)
            except ConnectTimeoutError:  # a refused connection is one too
                if not (addresses := addresses[1:]):
                    raise
