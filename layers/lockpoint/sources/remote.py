"""A stranger's repository behind git's smart HTTP: what it is asked, how much it may send, and what a refusal means."""

import base64
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar
from urllib.parse import unquote, urljoin, urlsplit

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from lockpoint.git import protocol
from lockpoint.git.failures import Absent, GitFailure, Temporary
from lockpoint.git.protocol import BrokenReply, Fetch, Read, ServerError
from lockpoint.network import retry, retry_after
from lockpoint.sources.addresses import Route
from lockpoint.sources.hosts import Hosts
from lockpoint.sources.verdict import Unverified
from lockpoint.text import printable
from lockpoint.urls import redact

T = TypeVar("T")

MAX_REPLY_BYTES = 64 << 20
RETRY_DELAYS = (1, 4)
_MAX_REPLY_SECONDS = 300
_MAX_REDIRECTS = 5
_FAILURES_OF_A_HOST_THAT_IS_DOWN = 5
_DISCOVERY, _COMMANDS = "/info/refs?service=git-upload-pack", "/git-upload-pack"
_GONE = (401, 404, 410, 451)  # GitHub asks for a password where there is no repository
_NO_SUCH_OBJECT = re.compile(r"not our ref|want [0-9a-f]{40} not valid")  # git's words, and JGit's


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(url)[:2]


class Remote:
    """`name` is the repository's own address, for messages. `route` is where its requests go."""

    def __init__(self, name: str, route: Route, hosts: Hosts) -> None:
        self._name, self._hosts, self._is_trusted = name, hosts, route.is_trusted
        self._url = self._first_url = redact(route.location).rstrip("/")
        parts = urlsplit(route.location)
        token = replace(hosts.access, token="").token_for(self._url)  # the index's token is for the index alone
        self._login = unquote(parts.netloc.rpartition("@")[0]) or (token and f"x-access-token:{token}")
        self._features = hosts.features.get(urlsplit(self._url).netloc)

    @property
    def _is_at_first_host(self) -> bool:
        return _origin(self._url) == _origin(self._first_url)

    def _headers(self, body: bytes | None) -> Iterator[tuple[str, str]]:
        yield "Git-Protocol", "version=2"
        yield "User-Agent", "git/2.0 (lockpoint)"
        if body:
            yield "Content-Type", "application/x-git-upload-pack-request"
        if self._login and self._is_at_first_host:
            login = self._login if ":" in self._login else f"{self._login}:"
            yield "Authorization", f"Basic {base64.b64encode(login.encode()).decode()}"

    def _gone(self, why: str) -> Unverified:
        return Unverified("repository_gone", f"{self._name} is gone, private or not a git repository ({why}).")

    def _send(self, body: bytes | None) -> BaseHTTPResponse:
        """Like git, this follows a redirect only for the first request, which has no body."""
        for _ in range(_MAX_REDIRECTS):
            path, is_trusted = _COMMANDS if body else _DISCOVERY, self._is_trusted and self._is_at_first_host
            response = self._hosts.request(self._url, path, dict(self._headers(body)), body, is_trusted=is_trusted)
            if body or not (location := response.get_redirect_location()):
                return response
            response.close()
            response.release_conn()
            if not (target := urljoin(self._url + path, location)).endswith(path):
                break
            self._url = redact(target.removesuffix(path))
        raise self._gone("it redirects elsewhere")

    def _refusal(self, response: BaseHTTPResponse, is_command: bool) -> Exception:
        status, wait = response.status, retry_after(response.headers)
        if status == 401 and self._login and self._is_at_first_host:
            return GitFailure(f"{self._name} did not accept the token (HTTP 401). It may have expired.")
        if status in _GONE and not is_command and not wait:
            return self._gone(f"HTTP {status}")
        # GitHub has throttled anonymous users by letting them in and then answering their fetches with 401.
        advice = " For github.com, GITHUB_TOKEN raises the limit." if status in (401, 403, 429) else ""
        return Temporary(f"{self._name} refused the request (HTTP {status}).{advice}", retry_after=wait)

    def _reader(self, response: BaseHTTPResponse) -> Read:
        deadline, received, buffer = time.monotonic() + _MAX_REPLY_SECONDS, 0, bytearray()

        def read(count: int) -> bytes:
            nonlocal received
            while len(buffer) < count and (piece := response.read1(1 << 16, decode_content=False)):
                buffer.extend(piece)
                if (received := received + len(piece)) > MAX_REPLY_BYTES:
                    raise Unverified("too_large", f"{self._name} sends over {MAX_REPLY_BYTES >> 20} MiB in one reply.")
                if time.monotonic() > deadline:
                    raise GitFailure(f"{self._name} takes over {_MAX_REPLY_SECONDS} seconds for one reply.")
            data = bytes(buffer[:count])
            del buffer[:count]
            return data

        return read

    def _try(self, body: bytes | None, parse: Callable[[Read], T]) -> T:
        response = None
        try:
            response = self._send(body)
            if response.status != 200:
                raise self._refusal(response, bool(body))
            if not response.headers.get("Content-Type", "").startswith("application/x-git-"):
                raise BrokenReply("the reply is not git's") if body else self._gone("it answers with a web page")
            result = parse(read := self._reader(response))
            read(1)  # reaching the end frees the connection for the next request
            return result
        except ServerError as error:
            if _NO_SUCH_OBJECT.search(str(error)):
                raise Absent(f"{self._name} lacks an object of its own history.") from None
            words = str(error).replace(self._login.rpartition(":")[2], "***") if self._login else str(error)
            raise Temporary(f'{self._name} refused the request ("{printable(words.strip()[:300])}").') from None
        except (HTTPError, BrokenReply, OSError, ValueError) as error:
            raise Temporary(f"Cannot fetch from {self._name} ({printable(str(error)[:300])}).") from error
        finally:
            if response is not None:
                response.close()
                response.release_conn()

    def _ask(self, body: bytes | None, parse: Callable[[Read], T]) -> T:
        """Try a few times, unless the host seems to be down: hundreds of crates may be waiting for it."""
        host, failures = urlsplit(self._url).netloc, self._hosts.failures

        def wait(delay: float, error: Temporary) -> None:
            if (seconds := max(delay, error.retry_after)) > self._hosts.access.patience_seconds / len(RETRY_DELAYS):
                raise error
            time.sleep(seconds)

        delays = RETRY_DELAYS if failures[host] < _FAILURES_OF_A_HOST_THAT_IS_DOWN else ()
        try:
            result = retry(lambda: self._try(body, parse), Temporary, delays, wait)
        except Temporary:
            failures[host] += 1
            raise
        failures[host] = 0
        return result

    def refs(self) -> dict[str, str]:
        """The commit of HEAD and of each branch and tag, by the ref's full name."""
        request = protocol.refs_request()
        if self._features is not None:  # a host's repositories all speak alike, which saves a request for each
            with suppress(GitFailure):
                return self._try(request, protocol.read_refs)
        self._features = self._ask(None, protocol.read_fetch_features)
        if self._features is None:
            raise GitFailure(f"{self._name} speaks only an old version of git's protocol. Give a clone as the source.")
        self._hosts.features[urlsplit(self._url).netloc] = self._features
        return self._ask(request, protocol.read_refs)

    def pack(self, fetch: Fetch) -> bytes:
        """Call `refs` first. A server that cannot filter sends the files too."""
        request = protocol.fetch_request(fetch if "filter" in (self._features or ()) else replace(fetch, filter=None))
        return self._ask(request, lambda read: b"".join(protocol.read_pack(read)))
