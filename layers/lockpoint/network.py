"""Reaching other hosts: the HTTP client set-up, with proxies and a private CA, and trying again."""

import base64
import re
import ssl
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from lockpoint.errors import LockpointError

if TYPE_CHECKING:
    import urllib3

Result = TypeVar("Result")
Failure = TypeVar("Failure", bound=Exception)


def retry(
    attempt: Callable[[], Result],
    on: type[Failure],
    delays: Iterable[float],
    wait: Callable[[float, Failure], None] = lambda seconds, _: time.sleep(seconds),
) -> Result:
    """Call `attempt`, and once more after each delay for as long as it raises `on`. `wait` may give up by raising."""
    for delay in delays:
        try:
            return attempt()
        except on as failure:
            wait(delay, failure)
    return attempt()


def retry_after(headers: Mapping[str, str]) -> float:
    """A reply's `Retry-After` in seconds, or 0 if it has none."""
    import urllib3

    try:
        return urllib3.Retry().parse_retry_after(headers.get("Retry-After", ""))
    except urllib3.exceptions.InvalidHeader:
        return 0


@dataclass(frozen=True)
class Network:
    """How this machine reaches other hosts. The default is directly, trusting the system's authorities."""

    # Proxy URLs by scheme, and under "no" the hosts to reach directly. They may hold passwords.
    proxies: Mapping[str, str] = field(default_factory=dict, repr=False)
    # More authorities to trust. Each is PEM text or the path of a PEM file.
    authorities: tuple[str, ...] = ()

    def trusting(self, authority: str | None) -> "Network":
        return Network(self.proxies, (*self.authorities, authority)) if authority else self

    def proxy_for(self, url: str) -> str | None:
        parts = urlsplit(url)
        proxy = self.proxies.get(parts.scheme) or self.proxies.get("all")
        if not proxy or proxy_bypass_environment(parts.netloc.rpartition("@")[2], self.proxies):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def client(self, **options: Any) -> "HttpClient":
        """`options` are those of urllib3's `PoolManager`, such as `maxsize` and `timeout`."""
        return HttpClient(self, options)


def _ssl_context(authorities: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python 3.13 turns this on. It refuses a CA from plain `openssl req -x509`, which curl, git and Cargo accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for authority in authorities:
        try:
            pem = authority if "-----BEGIN" in authority else Path(authority).read_text(errors="replace")
            # Taken apart here because a CloudFormation form turns a parameter's newlines into spaces.
            blocks = re.findall(r"-----BEGIN CERTIFICATE-----(.*?)-----END", pem, re.DOTALL)
            context.load_verify_locations(cadata=b"".join(map(base64.b64decode, blocks)))
        except (OSError, ValueError) as error:
            raise LockpointError("invalid_request", f"The private CA gives no PEM certificate: {error}") from error
    return context


class HttpClient:
    """Keeps connections open, and picks the proxy for each request. Safe across threads.

    It follows no redirect, so that a token never reaches a host that the caller did not choose.
    It retries only if the `retries` option says so.
    """

    def __init__(self, network: Network, options: Mapping[str, Any]) -> None:
        self._network = network
        self._options = {"retries": False, **options}
        self._context = _ssl_context(network.authorities) if network.authorities else options.get("ssl_context")
        self._pools: dict[tuple[str | None, bool], urllib3.PoolManager] = {}

    def _new_pool(self, proxy: str | None, uses_tls: bool) -> "urllib3.PoolManager":
        import urllib3

        options = dict(self._options)
        if uses_tls:  # only then, since loading the system's authorities is slow
            options["ssl_context"] = self._context = self._context or _ssl_context(())
        if proxy is None:
            return urllib3.PoolManager(**options)
        scheme, _, rest = proxy.partition("://")
        credentials, _, address = rest.rpartition("@")
        headers = urllib3.make_headers(proxy_basic_auth=unquote(credentials)) if credentials else None
        context = self._context if scheme == "https" else None
        try:
            return urllib3.ProxyManager(
                f"{scheme}://{address}", proxy_headers=headers, proxy_ssl_context=context, **options
            )
        except ValueError:
            message = f"The proxy {scheme}://{address} must be an http:// or https:// URL."
            raise LockpointError("invalid_request", message) from None

    def request(self, method: str, url: str, **arguments: Any) -> "urllib3.BaseHTTPResponse":
        """Takes the arguments of urllib3's `urlopen`, and raises its errors."""
        proxy = self._network.proxy_for(url) if self._network.proxies else None
        route = proxy, "https:" in (url[:6].lower(), proxy and proxy[:6])
        pool = self._pools.get(route) or self._pools.setdefault(route, self._new_pool(*route))
        return pool.urlopen(method, url, redirect=False, **arguments)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.clear()
