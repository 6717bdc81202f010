"""HTTP itself, whatever the route."""

import gzip
import socket
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import urlsplit

import orjson
import pytest
import urllib3

from lockpoint import Client
from lockpoint.apps.server import MAX_BODY_BYTES, serving
from lockpoint.apps.web.app import App
from lockpoint.apps.web.messages import MAX_INFLATED_BYTES
from lockpoint.errors import LockpointError
from tests.support.indexes import lockfile
from tests.support.stores import api_event, fails


@pytest.fixture
def commit(index, store):
    commit = index.publish("a", "1.0.0")
    store.sync()
    return commit


def test_head_gives_the_headers_of_get_and_no_body(ask, commit):
    connection = HTTPConnection(urlsplit(ask.url).netloc)
    for path, status in {f"/index/{commit}/1/a": 200, f"/index/{commit}/1/b": 404, "/nowhere": 404}.items():
        connection.request("HEAD", path)  # on one connection, a stray body would break the next reply
        head, got = connection.getresponse(), ask(path)
        assert (head.status, head.read(), int(head.headers["Content-Length"])) == (status, b"", len(got.data))
        assert head.headers["ETag"] == got.headers.get("ETag")


@pytest.mark.parametrize(
    ("accepted", "gzipped"),
    [
        ("gzip", True),
        ("br, GZIP; q=0.5", True),
        ("*", True),
        ("gzip;q=0", False),
        ("*, gzip; q=0.000", False),
        ("*;q=0", False),
        ("identity", False),
    ],
)
def test_gzip_is_sent_only_where_it_is_accepted(ask, commit, accepted, gzipped):
    assert ("Content-Encoding" in ask(f"/index/{commit}/1/a", Accept_Encoding=accepted).headers) == gzipped


def test_each_state_of_a_file_has_its_own_gzipped_reply(ask, commit, index, store):
    files = {commit: index.files["1/a"], index.yank("a", "1.0.0"): index.files["1/a"]}
    store.sync()
    assert len(set(files.values())) == 2
    for at, content in [*files.items()] * 2:
        reply = ask(f"/index/{at}/1/a", Accept_Encoding="gzip")
        assert (reply.headers["Content-Encoding"], reply.data) == ("gzip", content)


def test_a_body_may_be_sent_gzipped(ask, commit):
    packed = gzip.compress(lockfile("a 1.0.0"))
    assert ask("/v1/find", packed, Content_Encoding="gzip").json()["commit"] == commit
    for body, encoding, code in [
        (packed[:-5], "gzip", "invalid_request"),
        (lockfile("a 1.0.0"), "gzip", "invalid_request"),
        (packed, "br", "invalid_request"),
        (gzip.compress(bytes(MAX_INFLATED_BYTES + 1)), "gzip", "too_large"),
    ]:
        assert ask("/v1/find", body, Content_Encoding=encoding).json()["error"]["code"] == code


def test_a_proxy_can_say_that_clients_use_https(ask, commit):
    for said, scheme in {"https": "https", "HTTPS, http": "https", "http": "http", "javascript": "http"}.items():
        url = ask("/v1/find", lockfile("a 1.0.0"), X_Forwarded_Proto=said).json()["index_url"]
        assert url.startswith(f"sparse+{scheme}://127.0.0.1")


def test_it_answers_beside_a_thousand_idle_and_trickling_clients(ask, commit):
    address = urlsplit(ask.url)
    with ExitStack() as clients:
        for number in range(1_000):
            client = clients.enter_context(socket.create_connection((address.hostname, address.port)))
            client.sendall([b"", b"GET /v1/sta", b"POST /v1/find HTTP/1.1\r\nContent-Length: 99\r\n\r\nv"][number % 3])
        assert urllib3.request("GET", f"{ask.url}/v1/status", timeout=30, retries=False).json()["head"] == commit


def test_a_body_past_the_servers_limit_is_refused_unread(ask):
    connection = HTTPConnection(urlsplit(ask.url).netloc)
    connection.request("POST", "/v1/find", headers={"Content-Length": str(MAX_BODY_BYTES + 1)})
    assert connection.getresponse().status == 413


def test_a_503s_log_record_has_its_cause(monkeypatch):
    records, app = [], App()
    monkeypatch.setattr("lockpoint.apps.telemetry.logger.info", lambda message, **fields: records.append(fields))

    @app.get("/")
    def fail():
        raise LockpointError("store_unavailable", "S3 said SlowDown.")

    assert app(api_event("GET", "/"), None)["statusCode"] == 503
    assert records[0]["extra"] == {"error": "store_unavailable", "cause": "S3 said SlowDown."}


def gateway(store, *faults):
    """A gateway that fails with each status in turn, and then passes on the store's status."""
    statuses = list(faults)

    def handler(event, context):
        status = statuses.pop(0) if statuses else 200
        body = orjson.dumps(store.client.status()).decode() if status == 200 else '{"message":"The gateway says no"}'
        return {"statusCode": status, "headers": {}, "body": body}

    return serving(handler)


@pytest.mark.parametrize("status", [429, 500, 502, 503, 504])
def test_a_client_retries_the_gateways_own_faults_and_names_one_that_lasts(store, commit, status):
    with gateway(store, status, status) as url:
        assert Client(url=url).status()["head"] == commit
    with gateway(store, *[status] * 9) as url, fails("upstream_unavailable", rf"keeps \w+.*\(HTTP {status}\)"):
        Client(url=url).status()
