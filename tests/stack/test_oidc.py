"""`/resolve` with an ID token, as oss-rebuild's client sends one: its audience is the service's URL."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from lockpoint.apps.server import serving
from lockpoint.apps.web import oidc
from tests.git.test_access import Tunnel
from tests.stack.deployment import deployed, sample
from tests.stack.world import mirror_sample_index, sample_index
from tests.support.certificates import private_ca
from tests.support.git_server import running
from tests.support.stores import fails

KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))


@pytest.fixture(scope="module")
def issuer():
    issuer = SimpleNamespace(requests=[], broken={})

    def handler(event, _):
        issuer.requests.append(path := event["rawPath"])
        documents = {
            "/.well-known/openid-configuration": {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys"},
            "/keys": {"keys": [RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "one", "alg": "RS256"}]},
        }
        status, body = issuer.broken.get(path, (200, json.dumps(documents[path])))
        return {"statusCode": status, "headers": {}, "body": body}

    with serving(handler) as issuer.url:
        yield issuer


@pytest.fixture(scope="module")
def stack(issuer, tmp_path_factory):
    index = sample_index(tmp_path_factory.mktemp("oidc"))
    with deployed(IndexUrl=index.path, OidcIssuer=issuer.url, OidcSubjects="1001, 1002") as stack:
        mirror_sample_index(stack)
        stack.answer = index.answer
        yield stack


@pytest.fixture(autouse=True)
def cold(issuer):
    oidc._keys.cache_clear()
    issuer.requests.clear()
    issuer.broken.clear()


def id_token(issuer, key=KEY, algorithm="RS256", kid="one", **changes):
    claims = {"iss": issuer.url, "sub": "1002", "aud": "https://api.example.com", "exp": time.time() + 600, **changes}
    return jwt.encode({name: value for name, value in claims.items() if value}, key, algorithm, {"kid": kid})


def send(stack, token, name="query-resolve"):
    event = sample(name)
    event["headers"]["authorization"] = f"Bearer {token}"
    reply = stack.gateway(event)
    assert token not in reply["body"]
    return reply["statusCode"], json.loads(reply["body"])


def test_a_listed_subject_may_resolve_and_the_keys_are_fetched_once(stack, issuer):
    for token in (id_token(issuer), id_token(issuer, sub="1001", aud="https://api.example.com/"), stack.token):
        status, body = send(stack, token)
        assert (status, body["commit_hash"]) == (200, stack.answer)
    assert len(issuer.requests) == 2


@pytest.mark.parametrize("name", ["query-find", "query-status", "index-config"])
def test_an_id_token_opens_nothing_else(stack, issuer, name):
    assert send(stack, id_token(issuer), name)[0] == 401


@pytest.mark.parametrize(
    "fault",
    [
        {"key": OTHER_KEY},
        {"kid": "two"},
        {"key": None, "algorithm": "none"},
        {"key": "a shared secret of sufficient length", "algorithm": "HS256"},
        {"iss": "https://issuer.example.com"},
        {"iss": "http"},
        {"aud": "https://other.example.com"},
        {"exp": 1_000_000_000},
        {"nbf": 9_000_000_000},
        *({claim: None} for claim in ("iss", "aud", "exp", "sub")),
    ],
    ids="-".join,
)
def test_a_faulty_token_is_refused(stack, issuer, fault):
    assert send(stack, id_token(issuer, **fault))[0] == 401


def test_what_is_no_jwt_is_refused_without_asking_the_issuer(stack, issuer):
    assert (send(stack, "x.y.z")[0], issuer.requests) == (401, [])


def test_another_subject_is_named(stack, issuer):
    status, body = send(stack, id_token(issuer, sub="100"))
    assert status == 403
    assert "'100'" in body["error"]["message"]


@pytest.mark.parametrize("path", ["/.well-known/openid-configuration", "/keys"])
@pytest.mark.parametrize("reply", [(500, ""), (200, "<html>"), (200, "{}"), (200, "[]")])
def test_a_failing_issuer_is_a_503(stack, issuer, path, reply):
    issuer.broken[path] = reply
    status, body = send(stack, id_token(issuer))
    assert (status, body["error"]["code"]) == (503, "upstream_unavailable")


@pytest.mark.parametrize("parameter", ["OidcAudience", "PublicUrl"])
def test_the_audience_can_be_set(issuer, index, parameter):
    audience = "https://lockpoint.example.com"
    with deployed(IndexUrl=index.path, OidcIssuer=issuer.url, OidcSubjects="1002", **{parameter: audience}) as stack:
        mirror_sample_index(stack)
        assert (send(stack, id_token(issuer, aud=audience))[0], send(stack, id_token(issuer))[0]) == (200, 401)


class PrivateIssuer(BaseHTTPRequestHandler):
    def do_GET(self):
        keys = [RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": kid} for kid, key in self.server.keys]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"jwks_uri": f"{self.server.url}/keys", "keys": keys}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def private_issuer(tmp_path):
    """An issuer whose certificate is from the CA in the file `ca`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), PrivateIssuer)
    context, server.ca = private_ca(tmp_path)
    server.socket, server.keys = context.wrap_socket(server.socket, server_side=True), [("one", KEY)]
    with running(server):
        server.url = server.url.replace("http:", "https:")
        yield server


def subject(issuer, **token):
    return oidc.subject_of(id_token(issuer, **token), issuer.url, ["https://api.example.com"])


def test_the_issuer_is_reached_with_the_private_ca_and_through_the_proxy(private_issuer, monkeypatch):
    with fails("upstream_unavailable", "certificate verify failed"):
        subject(private_issuer)
    monkeypatch.setenv("LOCKPOINT_CA", str(private_issuer.ca))
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Tunnel)) as proxy:
        proxy.seen, proxy.target = [], private_issuer.server_address
        monkeypatch.setenv("https_proxy", proxy.url.replace("//", "//me:p%40ss@"))
        monkeypatch.setenv("no_proxy", "")
        assert subject(private_issuer) == "1002"
    assert proxy.seen


def test_a_new_key_of_the_issuer_works_at_once(private_issuer, monkeypatch):
    monkeypatch.setenv("LOCKPOINT_CA", str(private_issuer.ca))
    subject(private_issuer)
    private_issuer.keys.append(("two", OTHER_KEY))
    assert subject(private_issuer, key=OTHER_KEY, kid="two") == "1002"


def test_a_stack_trusts_gitlabs_ca_for_the_issuer(private_issuer, index):
    settings = {"OidcIssuer": private_issuer.url, "OidcSubjects": "1", "GitLabCa": private_issuer.ca.read_text()}
    with deployed(IndexUrl=index.path, **settings) as stack:
        status, body = send(stack, id_token(private_issuer))
    assert (status, "'1002' is not among" in body["error"]["message"]) == (403, True)
