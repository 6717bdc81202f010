"""Tokens, redirects, proxies and a private CA."""

import base64
import select
import socket
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lockpoint.errors import Remedy
from lockpoint.git.access import GitAccess, GitSession
from lockpoint.git.remote import Endpoint
from lockpoint.git_settings import git_access, open_upstream
from tests.support.git_server import GitServer, Reply, err_packet, git_server, running
from tests.support.indexes import git
from tests.support.stores import fails

TOKEN = "s3cret-token"


def basic(credentials):
    return f"Basic {base64.b64encode(credentials.encode()).decode()}"


def credentials_sent(server):
    return {request.headers["Authorization"] for request in server.log}


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setenv("LOCKPOINT_GIT_TOKEN", f" {TOKEN}\n")
    return basic(f"x-access-token:{TOKEN}")


def test_the_token_goes_with_every_request_to_the_index_and_the_archive(tmp_path, server, token):
    git(tmp_path, "init", "--bare", "archive.git")
    with git_server(tmp_path) as archive:
        open_upstream(server.index, f"{archive.url}/archive.git").is_archived("1" * 40)
    assert credentials_sent(server) == credentials_sent(archive) == {token}


def test_credentials_in_a_url_outrank_the_token(server, token):
    open_upstream(server.index.replace("//", "//me:p%40ss@")).live_tip()
    assert credentials_sent(server) == {basic("me:p@ss")}


@pytest.mark.parametrize("variable", ["GITHUB_TOKEN", "GH_TOKEN"])
def test_githubs_variables_are_for_github_alone(server, monkeypatch, variable):
    monkeypatch.setenv(variable, TOKEN)
    open_upstream(server.index).live_tip()
    assert credentials_sent(server) == {None}
    access = git_access()
    assert access.token_for("https://GitHub.com/rust-lang/crates.io-index") == TOKEN
    for other in ("http://github.com/a", "https://github.com.invalid/a", "https://github.com@x.invalid/github.com"):
        assert access.token_for(other) == ""
    assert TOKEN not in repr(access)


@pytest.mark.parametrize("variable", ["GITHUB_TOKEN", "GH_TOKEN"])
@pytest.mark.parametrize(
    ("name", "server", "sent"),
    [
        ("GITHUB_SERVER_URL", "https://GitHub.com/", TOKEN),
        ("GITHUB_SERVER_URL", "", TOKEN),
        ("GITHUB_SERVER_URL", "https://github.example.invalid", ""),
        ("GITHUB_SERVER_URL", "https://github.com.invalid", ""),
        ("GITHUB_SERVER_URL", "http://gitea.invalid:3000", ""),
        ("GH_HOST", "github.com", TOKEN),
        ("GH_HOST", "acme.ghe.invalid", ""),
    ],
)
def test_the_token_of_another_servers_job_is_not_for_github(monkeypatch, variable, name, server, sent):
    monkeypatch.setenv(variable, TOKEN)
    monkeypatch.setenv(name, server)
    assert git_access().token_for("https://github.com/rust-lang/crates.io-index") == sent


def test_a_redirect_on_the_same_host_keeps_the_token_and_is_followed_once(server, index, token):
    def moved(request):
        if request.path.startswith("/old.git"):
            return Reply(301, headers={"Location": request.path.replace("old.git", "index.git")})
        return None

    server.inject = moved
    assert open_upstream(f"{server.url}/old.git").live_tip() == index.tip
    assert credentials_sent(server) == {token} and server.requests == 3


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_redirect_to_another_host_drops_the_token(tmp_path, server, index, token, method):
    with git_server(tmp_path) as other:
        server.inject = lambda request: (
            Reply(307, headers={"Location": other.url + request.path}) if request.method == method else None
        )
        assert open_upstream(server.index).is_archived(index.tip) is False
    assert credentials_sent(server) == {token} and credentials_sent(other) == {None}


def test_a_redirect_that_another_thread_follows_meanwhile_takes_no_token_along(tmp_path, server, index):
    with git_server(tmp_path) as other:
        server.inject = lambda request: Reply(301, headers={"Location": other.url + request.path})
        session = GitSession(GitAccess(token="secret"))
        endpoint = Endpoint(f"{server.url}/index.git", session)

        def greet():
            with endpoint.request():
                pass

        def overtake():
            del session.start_request
            greet()

        session.start_request = overtake
        greet()
        assert other.log and not any("Authorization" in request.headers for request in other.log)


def test_a_redirect_to_a_page_or_in_a_circle_is_named(server):
    server.inject = lambda request: Reply(302, headers={"Location": "/login?session=private"})
    with fails("upstream_unavailable", "redirects to .*/login, "):
        open_upstream(server.index).live_tip()
    server.inject = lambda request: Reply(302, headers={"Location": request.path})
    with fails("upstream_unavailable", "too many times"):
        open_upstream(server.index).live_tip()


@pytest.mark.parametrize("reply", [lambda text: Reply(401, text.encode()), err_packet])
def test_a_token_that_the_server_repeats_reaches_no_message(server, token, reply):
    server.inject = lambda request: reply(f"Bad token {TOKEN} in {token}") if request.method == "POST" else None
    with fails("upstream_unavailable", r"Bad token \*\*\* in Basic \*\*\*"):
        open_upstream(server.index).live_tip()


def test_a_rejected_token_is_not_tried_again(server, token):
    server.inject = lambda request: Reply(401)
    with fails("upstream_unavailable", "did not accept the token", remedy=Remedy.GIT_TOKEN):
        open_upstream(server.index).live_tip()
    assert server.requests == 1


@pytest.mark.parametrize(("name", "value"), [("GIT_PATIENCE", "5m"), ("GIT_PATIENCE", "9" * 5_000), ("GIT_RATE", "0")])
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"LOCKPOINT_{name}", value)
    with fails("invalid_request", f"LOCKPOINT_{name} must be a whole number"):
        git_access()


@pytest.fixture
def secure(tmp_path, index):
    """A git server whose certificate, in `server.authority`, is its own."""
    server = GitServer(tmp_path, filters=True, delay=0)
    server.authority, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=git -days 1"
    names = "-addext subjectAltName=IP:127.0.0.1"
    command = [*request.split(), *names.split(), "-keyout", key, "-out", server.authority]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server.authority, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with running(server):
        server.index = f"https://127.0.0.1:{server.server_port}/index.git"
        yield server


class Tunnel(BaseHTTPRequestHandler):
    """A proxy that wants a password, and leads only to `server.target`."""

    def do_CONNECT(self):
        self.server.seen.append(self.headers)
        if self.headers["Proxy-Authorization"] != basic("me:p@ss"):
            self.send_error(407)
            return
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(self.server.target) as target:
            other = {self.connection: target, target: self.connection}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65_536):
                other[ready].sendall(data)

    def log_message(self, *arguments):
        pass


def test_a_private_ca_is_trusted_only_once_it_is_named(secure, index, token, monkeypatch):
    with fails("upstream_unavailable", "certificate verify failed"):
        open_upstream(secure.index).live_tip()
    assert secure.log == []
    monkeypatch.setenv("LOCKPOINT_CA", str(secure.authority))
    assert open_upstream(secure.index).live_tip() == index.tip


def test_a_redirect_from_https_to_http_is_refused(secure, server, monkeypatch):
    monkeypatch.setenv("LOCKPOINT_CA", str(secure.authority))
    secure.inject = lambda request: Reply(302, headers={"Location": server.url + request.path})
    with fails("upstream_unavailable", "not secure"):
        open_upstream(secure.index).live_tip()
    assert server.log == []


def test_a_proxy_gets_its_own_password_and_never_the_token(secure, index, token, monkeypatch):
    monkeypatch.setenv("LOCKPOINT_CA", str(secure.authority))
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Tunnel)) as proxy:
        proxy.seen, proxy.target = [], secure.server_address
        monkeypatch.setenv("https_proxy", proxy.url.replace("//", "//me:wrong-word@"))
        assert open_upstream(secure.index).live_tip() == index.tip and proxy.seen == []  # `no_proxy` names the host
        monkeypatch.setenv("no_proxy", "")
        with fails("upstream_unavailable", "407") as caught:
            open_upstream(secure.index).live_tip()
        assert "wrong-word" not in caught.value.message
        proxy.seen.clear()
        monkeypatch.setenv("https_proxy", proxy.url.replace("//", "//me:p%40ss@"))
        assert open_upstream(secure.index).is_archived(index.tip) is False
    assert [headers["Authorization"] for headers in proxy.seen] == [None]
    assert credentials_sent(secure) == {token}
    assert all("Proxy-Authorization" not in request.headers for request in secure.log)
