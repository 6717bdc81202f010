"""Asking a deployed stack, or a `lockpoint serve`, over HTTP."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict, cast
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from lockpoint.cargo.names import index_path
from lockpoint.errors import KINDS, Code, ErrorReply, LockpointError
from lockpoint.network import Network, retry, retry_after
from lockpoint.queries.commit import STATUS, StatusRequest
from lockpoint.queries.question import BODY, Question, Reply, Request
from lockpoint.times import format_time, looks_like_time, parse_time
from lockpoint.urls import redact

# The pauses between tries, in seconds, when the gateway itself fails or throttles.
RETRY_DELAYS = (0.25, 1.0, 2.0, 4.0)
_CONNECTIONS = 16
_TIMEOUT_SECONDS = 35  # API Gateway gives up at 30
_GATEWAY_FAULTS = (500, 502, 503, 504)


class _IndexConfig(TypedDict):
    commit: str


class _Lost(LockpointError):
    """The network or the gateway failed, and lockpoint itself did not answer."""


class Answered(LockpointError):
    """An error that lockpoint itself answered with."""

    retry_after: float


def _own_error(reply: urllib3.BaseHTTPResponse) -> Answered | None:
    try:
        details = msgspec.json.decode(reply.data, type=ErrorReply)["error"]
    except (msgspec.DecodeError, UnicodeError):
        return None
    code: Code = next((each for each in KINDS if each == details["code"]), "upstream_unavailable")
    error = Answered(code, details["message"], [(each["name"], each["version"]) for each in details["packages"]])
    error.http_status, error.retry_after = reply.status, retry_after(reply.headers)
    return error


class RemoteBackend:
    def __init__(self, url: str, token: str | None, network: Network) -> None:
        if not url.startswith(("http://", "https://")) or redact(url) != url:
            message = "A lockpoint's URL must be an http(s) URL without credentials. Its token is given separately."
            raise LockpointError("invalid_request", message)
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise LockpointError("invalid_request", "The token holds characters that no token has.")
        self._url = url.rstrip("/")
        self._headers = {"Accept-Encoding": "gzip", **({"Authorization": token} if token else {})}
        self._http = network.client(maxsize=_CONNECTIONS, timeout=_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._http.close()

    def _unexpected(self, what: str) -> LockpointError:
        return LockpointError("upstream_unavailable", f"{self._url} answered with {what}. Is it a lockpoint's URL?")

    def _send_once(self, method: str, path: str, body: bytes | None) -> bytes:
        headers = self._headers if body is None else {**self._headers, "Content-Type": "application/octet-stream"}
        try:
            reply = self._http.request(method, self._url + path, body=body, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise _Lost("upstream_unavailable", f"Cannot reach {self._url}: {error}") from None
        if reply.status == 200:
            return reply.data
        if own := _own_error(reply):
            raise own
        if reply.status == 413:
            raise LockpointError("too_large", f"{self._url} does not take a request this large (HTTP 413).")
        if reply.status == 429:
            message = f"{self._url} keeps throttling requests (HTTP 429). Try again later, or raise its ThrottleRate."
        elif reply.status in _GATEWAY_FAULTS:
            message = f"The gateway at {self._url} keeps failing (HTTP {reply.status}). Try again later."
        else:
            raise self._unexpected(f"HTTP {reply.status}")
        raise _Lost("upstream_unavailable", message)

    def _send(self, path: str, body: bytes | None = None, method: str = "") -> bytes:
        """Every request is safe to repeat, so one that the network or the gateway lost is sent again."""
        method = method or ("GET" if body is None else "POST")
        return retry(lambda: self._send_once(method, path, body), _Lost, RETRY_DELAYS)

    def call(self, method: str, path: str, expected: type[Reply]) -> Reply:
        """The reply of a route that is not a question's."""
        return msgspec.convert(self._decode(self._send(path, method=method), expected), expected)

    def _decode(self, data: bytes, expected: type[Reply]) -> Reply:
        """Checks the reply's shape, but keeps the fields that a newer lockpoint has added."""
        try:
            value = msgspec.json.decode(data)
            msgspec.convert(value, expected)
        except (msgspec.DecodeError, UnicodeError):
            raise self._unexpected("something other than lockpoint's JSON") from None
        return cast(Reply, value)

    def ask(self, question: Question[Request, Reply], request: Request) -> Reply:
        if question.check:
            question.check(request)
        fields = msgspec.structs.asdict(request)
        path = question.path.format_map({name: quote(fields[name], safe="") for name in question.path_fields})
        given = {name: fields[name] for name in question.query_fields}
        query = urlencode({k: "true" if v is True else v for k, v in given.items() if v is not None and v is not False})
        data = self._send(f"{path}?{query}" if query else path, fields.get(BODY))
        return cast(Reply, data) if question.reply is bytes else self._decode(data, question.reply)

    def head(self) -> str:
        if head := self.ask(STATUS, StatusRequest())["head"]:
            return head
        raise LockpointError("mirror_empty", "That lockpoint has not mirrored the index yet.")

    def commit_at(self, moment: str) -> str:
        at = format_time(parse_time(moment)) if looks_like_time(moment) else quote(moment, safe="")
        return self._decode(self._send(f"/index/{at}/config.json"), _IndexConfig)["commit"]

    def index_files(self, commit: str, crates: Sequence[str]) -> list[bytes | None]:
        def get(crate: str) -> bytes | None:
            try:
                return self._send(f"/index/{commit}/{index_path(crate)}")
            except LockpointError as error:
                if error.code == "unknown_crate":
                    return None
                raise

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(get, crates))
