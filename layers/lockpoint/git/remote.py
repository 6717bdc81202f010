"""A git repository behind smart HTTP, and what each kind of failure means. `Upstream` waits and tries again."""

import base64
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import unquote, urljoin, urlsplit

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from lockpoint.errors import Remedy
from lockpoint.git import protocol
from lockpoint.git.access import GitSession
from lockpoint.git.failures import Absent, DamagedPack, GitFailure, Temporary, Unreachable
from lockpoint.git.fetched import FetchedObjects
from lockpoint.git.packs import contents_of
from lockpoint.git.protocol import BrokenReply, Fetch, Read, ServerError
from lockpoint.network import retry_after
from lockpoint.text import printable
from lockpoint.urls import redact

_DISCOVERY = "/info/refs?service=git-upload-pack"
_COMMANDS = "/git-upload-pack"
# Some hosts speak the smart protocol only to an agent whose name starts with `git/`.
_HEADERS = {"Git-Protocol": "version=2", "User-Agent": "git/2.0 (lockpoint)"}
_MAX_REDIRECTS = 5
_QUOTED_CHARACTERS = 400
_NOT_OUR_REF = re.compile(r"\bnot our ref [0-9a-f]{40}")
_FILTER_REFUSED = re.compile(r"filter '\S+' not supported")
_THROTTLED = re.compile(r"rate.?limit|too many|(try|retry) (again )?later", re.IGNORECASE)


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


class Endpoint:
    """Single requests to one repository."""

    def __init__(self, url: str, session: GitSession) -> None:
        self.name = redact(url)
        self._session = session
        self._url = self.name.rstrip("/")
        self._has_answered = False
        parts = urlsplit(url)
        if parts.username or parts.password:
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
        else:
            password = session.access.token_for(url)
            user = "x-access-token" if password else ""
        self._credentials = base64.b64encode(f"{user}:{password}".encode()).decode() if user or password else ""
        self._secrets = [secret for secret in (self._credentials, password or user) if secret]

    def _sends_credentials(self, url: str) -> bool:
        return bool(self._credentials) and _origin(url) == _origin(self.name)

    @property
    def _token_remedy(self) -> Remedy | None:
        return None if self._credentials else Remedy.GIT_TOKEN

    def _quote(self, text: str) -> str:
        """A server's words, made safe for a terminal and a log."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return printable(" ".join(text.split())[:_QUOTED_CHARACTERS])

    def _send(self, path: str, body: bytes | None) -> BaseHTTPResponse:
        for _ in range(_MAX_REDIRECTS):
            url, headers = self._url + path, dict(_HEADERS)  # read once, since another thread may follow a redirect
            if body:
                headers["Content-Type"] = "application/x-git-upload-pack-request"
                headers["Accept"] = "application/x-git-upload-pack-result"
            if self._sends_credentials(url):
                headers["Authorization"] = f"Basic {self._credentials}"
            self._session.start_request()
            response = self._session.http.request(
                "POST" if body else "GET",
                url,
                body=body,
                headers=headers,
                timeout=self._session.timeout,
                preload_content=False,
            )
            self._has_answered = True
            if not (location := response.get_redirect_location()):
                return response
            response.drain_conn()
            self._follow(redact(urljoin(url, location)), path)
        raise GitFailure(f"{self.name} redirects too many times.", Remedy.CHECK_INDEX)

    def _follow(self, target: str, path: str) -> None:
        """Send this request, and all later ones, to where the repository has moved."""
        if not target.endswith(path) or urlsplit(target).scheme not in ("https", urlsplit(self._url).scheme):
            shown = self._quote(target.partition("?")[0])
            raise GitFailure(f"{self.name} redirects to {shown}, which is not a git repository or is not secure.")
        self._url = target.removesuffix(path)

    def _refusal(self, response: BaseHTTPResponse, is_command: bool) -> GitFailure:
        is_page = "html" in response.headers.get("Content-Type", "")
        words = "" if is_page else self._quote(response.read(4096).decode(errors="replace"))
        status, wait = response.status, retry_after(response.headers)
        said = f'HTTP {status}, "{words}"' if words else f"HTTP {status}"
        if status >= 500 or status == 408:
            return Temporary(f"Cannot fetch from {self.name} ({said}).", retry_after=wait)
        # GitHub has throttled anonymous users by letting them in and then answering their fetches with 401.
        is_throttle = status in (401, 403) and (
            wait or _THROTTLED.search(words) or (is_command and not self._credentials)
        )
        if status == 429 or is_throttle:
            advice = "" if self._credentials else " A token usually raises the limit."
            return Temporary(f"{self.name} refused the request ({said}).{advice}", self._token_remedy, wait)
        if status in (401, 403) and self._sends_credentials(self._url):
            return GitFailure(f"{self.name} did not accept the token ({said}). It may have expired.", Remedy.GIT_TOKEN)
        if status in (401, 403) and self._credentials:
            return GitFailure(f"{self.name} moved to {self._url}, which wants a token ({said}).", Remedy.CHECK_INDEX)
        if status in (401, 403):
            return GitFailure(f"{self.name} wants a token, or does not exist ({said}).", Remedy.GIT_TOKEN)
        if status == 404:
            return GitFailure(f"{self.name} is not a git repository, or is private ({said}).", Remedy.CHECK_INDEX)
        return GitFailure(f"Cannot fetch from {self.name} ({said}).")

    def _reader(self, response: BaseHTTPResponse) -> Read:
        def read(count: int) -> bytes:
            data = bytearray()
            while len(data) < count and (piece := response.read1(count - len(data))):
                data += piece
                self._session.count_bytes(len(piece))
                if self._session.usable_seconds <= 0:
                    raise BrokenReply("time ran out during the download")
            return bytes(data)

        return read

    @contextmanager
    def request(self, command: bytes | None = None) -> Iterator[Read]:
        """Send a command, or with none ask what the server supports. Gives a function that reads the reply."""
        response = None
        try:
            response = self._send(_COMMANDS if command else _DISCOVERY, command)
            if response.status != 200:
                raise self._refusal(response, bool(command))
            if not command and not response.headers.get("Content-Type", "").startswith("application/x-git-"):
                raise GitFailure(f"{self.name} is not a git repository that speaks smart HTTP.", Remedy.CHECK_INDEX)
            yield self._reader(response)
            response.drain_conn()
        except ServerError as error:
            words = self._quote(str(error))
            if _NOT_OUR_REF.search(words):
                raise Absent(f'{self.name} lacks part of the history ("{words}").', Remedy.CHECK_INDEX) from None
            if _FILTER_REFUSED.search(words):
                raise GitFailure(f'{self.name} must allow the filters `tree:0` and `blob:none` ("{words}").') from None
            raise Temporary(f'{self.name} refused the request ("{words}").', self._token_remedy) from None
        except (HTTPError, BrokenReply) as error:
            failure = Temporary if self._has_answered else Unreachable
            raise failure(f"Cannot fetch from {self.name} ({self._quote(str(error))}).") from error
        finally:
            if response is not None:
                response.close()  # a reply that was read to its end has given its connection back already
                response.release_conn()


class RemoteRepository:
    """Keeps no clone. Packs go to files that have no name to leave behind."""

    def __init__(self, url: str, session: GitSession) -> None:
        self._endpoint = Endpoint(url, session)
        self._allow_unfiltered = session.access.allow_unfiltered
        self._can_filter: bool | None = None
        self.name = self._endpoint.name

    def _greet(self) -> None:
        """Ask what the server supports, once."""
        if self._can_filter is not None:
            return
        with self._endpoint.request() as read:
            features = protocol.read_fetch_features(read)
        if features is None:
            raise GitFailure(f"{self.name} must speak version 2 of git's protocol, and speaks an older one.")
        if "filter" not in features and not self._allow_unfiltered:
            raise GitFailure(
                f"{self.name} does not support partial fetches (git's `uploadpack.allowFilter`), so it would send "
                "the whole index many times over.",
                Remedy.ALLOW_UNFILTERED,
            )
        self._can_filter = "filter" in features

    def branches(self) -> dict[str, str]:
        self._greet()
        with self._endpoint.request(protocol.branches_request()) as read:
            return protocol.read_branches(read)

    def _command(self, fetch: Fetch) -> bytes:
        self._greet()
        return protocol.fetch_request(fetch if self._can_filter else replace(fetch, filter=None))

    def boundary(self, tip: str, depth: int) -> list[str]:
        """Claiming to have `tip` leaves the pack empty. git counts `tip` itself as a depth of one."""
        with self._endpoint.request(self._command(Fetch([tip], "tree:0", haves=[tip], depth=depth + 1))) as read:
            return protocol.read_boundary(read)

    def fetch(self, fetch: Fetch, into: FetchedObjects) -> None:
        command = self._command(fetch)
        try:
            with tempfile.TemporaryFile() as file:
                with self._endpoint.request(command) as read:
                    file.writelines(protocol.read_pack(read))
                file.flush()
                data = contents_of(file)
            into.add(data)
        except DamagedPack as error:
            raise Temporary(f"Cannot fetch from {self.name} ({error}).") from error
        except OSError as error:
            raise GitFailure(f"Cannot write a fetched pack to the temporary folder: {error.strerror}.") from error
