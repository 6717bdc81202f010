"""HTTP to GitLab as one caller: the token, redirects, rate limits, retries and error bodies."""

import io
import itertools
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, TypeVar
from urllib.parse import urlencode, urljoin

import msgspec
import urllib3

from lockpoint.errors import LockpointError
from lockpoint.gitlab.budget import RequestBudget
from lockpoint.gitlab.errors import RateLimited, Refused, Unavailable
from lockpoint.network import HttpClient, retry, retry_after

MAX_FILE_BYTES = 400 << 20  # fits Lambda's default /tmp
_CALL_SECONDS = 60
_READ_DELAYS = (0.1, 0.2)
_RATE_LIMIT_ATTEMPTS = 10
_PROJECT = re.compile(r"projects/[^/?]+")
_READS = ("GET", "HEAD")
_READ_REFUSALS = (401, 403, 404)
# Only a write holds something of the caller's that could be malformed or too large.
_WRITE_REFUSALS = (*_READ_REFUSALS, 400, 413)

Record = TypeVar("Record")


def missing_token() -> LockpointError:
    return LockpointError("unauthorized", "Send a GitLab token in the Authorization header.")


def checked_token(token: str) -> str:
    """The token, if it is text that may go into a header. Any prefix passes, since administrators can change them."""
    token = token.strip()
    if not token:
        raise missing_token()
    if not re.fullmatch(r"[A-Za-z0-9_.~+/=:@-]{1,8192}", token):
        message = "This is not a GitLab token. Give the token alone, with no quotes, spaces or JSON around it."
        raise LockpointError("unauthorized", message)
    return token


class _Fault(Unavailable):
    """The connection broke, or GitLab answered with a 5xx."""


class _ErrorBody(msgspec.Struct):
    message: object = None  # text or an object
    error: str = ""
    error_description: str = ""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes  # empty if it was written to a sink
    location: str | None

    def decode(self, kind: type[Record]) -> Record:
        try:
            return msgspec.json.decode(self.body, type=kind)
        except msgspec.ValidationError as error:
            raise Unavailable(f"GitLab's answer has an unexpected shape ({str(error)[:100]}).") from None
        except (msgspec.DecodeError, UnicodeError):
            raise Unavailable(f"GitLab answered {self.status} without JSON. Check gitlab-url.") from None

    @property
    def error(self) -> _ErrorBody:
        try:
            return self.decode(_ErrorBody)
        except Unavailable:
            return _ErrorBody()


class Connection:
    """Makes calls with one token, or anonymously if the token is None."""

    def __init__(self, http: HttpClient, gitlab_url: str, token: str | None, budget: RequestBudget) -> None:
        self.gitlab_url = gitlab_url
        self.budget = budget
        self.token = None if token is None else checked_token(token)
        self._http = http
        self._paused_until = 0.0  # one 429 pauses every thread
        self._moved_projects: dict[str, str] = {}

    def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        body: bytes | None = None,
        sink: IO[bytes] | None = None,
    ) -> Response:
        """Return a success or, with a `sink` for the bytes, a redirect to object storage. Anything else raises."""
        # Bearer is the one header that takes every kind of token. A token in the wrong one of GitLab's
        # special headers would make the call anonymous, with no error.
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if body is not None:
            headers["Content-Type"] = "application/octet-stream"

        def send() -> Response:
            current = _PROJECT.sub(lambda old: self._moved_projects.get(old[0], old[0]), path, count=1)
            url = f"{self.gitlab_url}/api/v4/{current}{f'?{urlencode(query)}' if query else ''}"
            return self._retry(method, url, headers, body, sink)

        response = send()
        # A moved project. Location has the host that GitLab believes it has, so only the project is taken from it.
        old, new = _PROJECT.match(path), _PROJECT.search((response.location or "").partition("/api/v4/")[2])
        if response.status == 301 and old and new:
            self._moved_projects[old[0]] = new[0]
            response = send()
        if response.status < 300 or (sink and response.location and response.status != 301):
            return response
        if response.status in (_READ_REFUSALS if method in _READS else _WRITE_REFUSALS):
            raise Refused(response.status, f"{self._describe(response)}.", str(response.error.message or ""))
        raise Unavailable(f"{self._describe(response)}.")

    def fetch_signed(self, url: str, sink: IO[bytes]) -> None:
        """Download from object storage, without the token. The URL is a secret too, so no message repeats it."""
        for _ in range(3):
            response = self._retry("GET", url, {}, None, sink)
            if response.status == 200:
                return
            if not response.location:
                break
            url = response.location
        raise Unavailable(f"GitLab's object storage answered {response.status}.")

    def _retry(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None, sink: IO[bytes] | None
    ) -> Response:
        """Send a request, waiting out rate limits. After a fault only a read is repeated: a write may have landed."""
        limits = itertools.count(1)

        def attempt() -> Response:
            while (response := self._send(method, url, headers, body, sink)).status == 429:
                self._pause(response, next(limits))
            if response.status >= 500:
                raise _Fault(f"{self._describe(response)}.")
            return response

        delays = _READ_DELAYS if method in _READS else ()
        return retry(attempt, _Fault, delays, lambda seconds, _: self.budget.sleep(seconds))

    def _pause(self, response: Response, times: int) -> None:
        self.budget.count("GitLabRateLimits")
        wait = retry_after(response.headers) or min(2**times / 8, 30)
        if times == _RATE_LIMIT_ATTEMPTS:
            raise RateLimited(f"{self._describe(response)} {times} times. What arrived is kept.", math.ceil(wait))
        self._paused_until = max(self._paused_until, time.monotonic() + wait)

    def _wait_out_rate_limit(self) -> None:
        while (wait := self._paused_until - time.monotonic()) > 0:
            if wait >= self.budget.seconds_left():
                seconds = math.ceil(wait)
                raise RateLimited(f"GitLab's rate limit (429) holds for {seconds} s. What arrived is kept.", seconds)
            self.budget.sleep(wait)

    def _send(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None, sink: IO[bytes] | None
    ) -> Response:
        self._wait_out_rate_limit()
        timeout = urllib3.Timeout(total=min(self.budget.seconds_left(), _CALL_SECONDS))
        self.budget.count("GitLabCalls", int(url.startswith(f"{self.gitlab_url}/api/v4/")))
        options, buffer = {"body": body, "headers": headers, "timeout": timeout}, io.BytesIO()
        try:
            with self._http.request(method, url, preload_content=False, **options) as response:
                self._read(response, sink if sink and response.status == 200 else buffer)
        except urllib3.exceptions.HTTPError as error:
            self.budget.seconds_left()  # a timeout may only mean that the request's time is up
            raise _Fault(f"Cannot reach GitLab: {str(error).replace(url, 'its URL')[:300]}.") from None
        location = response.get_redirect_location()
        return Response(
            response.status, response.headers, buffer.getvalue(), urljoin(url, location) if location else None
        )

    def _read(self, response: urllib3.BaseHTTPResponse, target: IO[bytes]) -> None:
        target.seek(0)
        target.truncate()
        while chunk := response.read1(1 << 18):
            self.budget.seconds_left()
            target.write(chunk)
            if target.tell() > MAX_FILE_BYTES:
                raise LockpointError("too_large", f"This file is over {MAX_FILE_BYTES >> 20} MiB.")

    def _describe(self, response: Response) -> str:
        """The status with GitLab's own words, which come as `message`, as `error`, or as plain text."""
        error = response.error
        said = error.message or error.error_description or error.error or response.body.decode(errors="replace")
        text = said if isinstance(said, str) else msgspec.json.encode(said).decode()
        if response.location:
            text = "a redirect; check gitlab-url"
        if self.token:
            text = text.replace(self.token, "[token]")
        return f"GitLab answered {response.status} ({' '.join(text.split())[:160]})"
