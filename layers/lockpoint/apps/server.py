"""A local stand-in for API Gateway: turns HTTP requests into its events and feeds them to a handler."""

import base64
import logging
import resource
import socket
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress.server import create_server

from lockpoint.apps.web.app import App

Handler = Callable[[dict[str, Any], Any], dict[str, Any]]

MAX_BODY_BYTES = 64 << 20
MAX_CONNECTIONS = 10_000
THREADS = 32
IDLE_SECONDS = 60
_STOP_SECONDS = 10
# Larger bodies wait on disk, and are handled one at a time, so that together they cannot use up the memory.
_SMALL_BODY_BYTES = 1 << 20
_FILES_FOR_EACH_CONNECTION = 3  # its socket, and the files that hold a large request and a large reply


def _event(environ: WSGIEnvironment, body: bytes | str) -> dict[str, Any]:
    headers = {key[5:].lower().replace("_", "-"): v for key, v in environ.items() if key.startswith("HTTP_")}
    headers["content-type"] = environ.get("CONTENT_TYPE", "")
    # A proxy's word is taken unchecked: it only chooses the scheme of the URLs in this caller's own reply.
    forwarded = headers.get("x-forwarded-proto", "").partition(",")[0].strip().lower()
    headers["x-forwarded-proto"] = "https" if forwarded == "https" else "http"
    path, query = environ["PATH_INFO"], environ.get("QUERY_STRING", "")
    return {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": query,
        "queryStringParameters": dict(parse_qsl(query, keep_blank_values=True)),
        "headers": headers,
        "requestContext": {
            "stage": "$default",
            "domainName": headers.get("host", f"{environ['SERVER_NAME']}:{environ['SERVER_PORT']}"),
            "http": {"method": environ["REQUEST_METHOD"], "path": path},
        },
        "body": body,
        "isBase64Encoded": isinstance(body, str),
    }


def _wsgi(handler: Handler) -> WSGIApplication:
    large_bodies = ThreadPoolExecutor(1)  # always the same thread, since malloc keeps freed memory for each

    def handle(environ: WSGIEnvironment) -> dict[str, Any]:
        body = environ["wsgi.input"].read()
        # An `App` also takes the bytes themselves, which spares two copies of them.
        return handler(_event(environ, body if isinstance(handler, App) else base64.b64encode(body).decode()), None)

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        is_large = int(environ.get("CONTENT_LENGTH") or 0) > _SMALL_BODY_BYTES
        reply = large_bodies.submit(handle, environ).result() if is_large else handle(environ)
        text = reply.get("body") or ""
        status = HTTPStatus(reply["statusCode"])
        start_response(f"{status.value} {status.phrase}", list(reply["headers"].items()))
        return [base64.b64decode(text) if reply.get("isBase64Encoded") else text.encode()]

    return application


class _Listener(socket.socket):
    """waitress has no call that stops it from another thread, but it stops in good order when its loop gets an exit."""

    is_stopping = False

    def accept(self) -> tuple[socket.socket, Any]:
        if self.is_stopping:
            raise SystemExit
        return super().accept()


def _connection_limit() -> int:
    """As many as the process may open files for, after raising that limit as far as needed and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS * _FILES_FOR_EACH_CONNECTION
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed // _FILES_FOR_EACH_CONNECTION


@contextmanager
def serving(handler: Handler, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve `handler`, an `App` or a Lambda handler, in the background. Yields its URL."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "send_bytes", DeprecationWarning)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = _Listener(fileno=socket.create_server((host, port), family=family).detach())
    connections: dict[int, Any] = {}
    server = create_server(
        _wsgi(handler),
        map=connections,
        sockets=[listener],
        threads=THREADS,
        connection_limit=_connection_limit(),
        channel_timeout=IDLE_SECONDS,
        max_request_body_size=MAX_BODY_BYTES,
        inbuf_overflow=128 << 10,
        recv_bytes=256 << 10,
        send_bytes=8 << 20,  # leaves the sending to waitress's loop, which would spin while a thread sends
        clear_untrusted_proxy_headers=False,
        asyncore_use_poll=True,
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    finally:
        listener.is_stopping = True
        with suppress(OSError), socket.create_connection(listener.getsockname()[:2], _STOP_SECONDS):
            thread.join(_STOP_SECONDS)
        for connection in list(connections.values()):
            connection.close()
