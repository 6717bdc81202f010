"""A repository's address is a stranger's input. The guard is given made-up answers of a resolver, or loopback."""

import base64
from contextlib import nullcontext

import pytest

from lockpoint.git.access import GitAccess
from lockpoint.network import Network
from lockpoint.sources.addresses import Route, public_addresses, repository_url, route_to
from lockpoint.sources.hosts import Hosts
from lockpoint.sources.remote import Remote
from lockpoint.sources.verdict import Unverified
from tests.sources.world import FILES, HOST, crate, manifest
from tests.support.certificates import private_ca
from tests.support.git_server import GitServer, Reply, git_server, running
from tests.support.stores import fails


@pytest.mark.parametrize(
    ("written", "url"),
    [
        (" https://github.com/a/b.git/ ", "https://github.com/a/b"),
        ("http://www.GitHub.com/a/b/tree/main/sub%20folder", "https://github.com/a/b"),
        ("https://user:secret@github.com/a/b#readme", "https://github.com/a/b"),
        ("git@github.com:a/b.git", "https://github.com/a/b"),
        ("ssh://git@forge.example:2222/a/b", "https://forge.example/a/b"),
        ("https://gitlab.com/a/b/c/-/tree/main/sub?token=secret", "https://gitlab.com/a/b/c"),
        ("https://codeberg.org/a/b/src/branch/main", "https://codeberg.org/a/b"),
        ("https://forge.example:8443/~a/b.git", "https://forge.example:8443/~a/b.git"),
    ],
)
def test_the_usual_spellings_name_the_repository(written, url):
    assert repository_url(written) == url


@pytest.mark.parametrize(
    "written",
    [
        *("", "/srv/git/a", "file:///srv/git/a", "ext::sh -c id", "https://forge.example"),
        *("https://forge.example/a/../../b", "https://forge.example/a/%2e%2e/b", "https://forge.example/a\r\nX: y"),
    ],
)
def test_anything_else_names_none(written):
    with pytest.raises(Unverified):
        repository_url(written)


@pytest.mark.parametrize(
    "answer",
    [
        *("127.0.0.1", "10.0.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
        *("::1", "fd00::1", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
@pytest.mark.parametrize("by_proxy", [False, True])
def test_a_host_with_any_private_address_is_refused(answer, by_proxy):
    assert public_addresses("forge.example", lambda _: ["140.82.0.1"], by_proxy=by_proxy) == ["140.82.0.1"]
    with pytest.raises(Unverified, match="not a public host"):
        public_addresses("forge.example", lambda _: ["140.82.0.1", answer], by_proxy=by_proxy)


@pytest.mark.parametrize("host", ["localhost", "intranet", "a.internal", "a.localhost.", "127.1", "0x7f.0x1"])
def test_behind_a_proxy_that_alone_can_look_names_up_the_name_is_judged(host):
    def cannot(_):
        raise OSError

    assert public_addresses("forge.example", cannot, by_proxy=True) == []
    with pytest.raises(Unverified):
        public_addresses(host, cannot, by_proxy=True)


def test_the_users_rules_apply_as_in_git_but_cannot_be_led_to_another_host():
    rules = [
        ("https://github.com", "https://token@github.com"),
        ("https://github.com/a/", "/srv/git/"),
        ("https://github.com/a/exact.git", "http://mirror/exact"),
        ("https://gitlab.com/", "git@gitlab.com:"),
        ("https://forge.example/a.git", "http://mirror/a"),
    ]
    assert route_to("https://github.com/b/c", rules) == Route("https://token@github.com/b/c", True)
    assert route_to("https://github.com/a/c", rules) == Route("/srv/git/c", True)
    assert route_to("https://forge.example/a", rules) == Route("http://mirror/a", True)
    for url in ("https://github.com.forge.example/a/b", "https://gitlab.com/a/b"):
        assert route_to(url, rules) == Route(url, False)


def test_a_manifest_cannot_send_lockpoint_to_this_machine(world):
    for address in (f"{world.server.url}/tool", f"https://other.example:{world.server.server_port}/tool"):
        files = FILES | {"Cargo.toml": manifest(repository=address)}
        result = world.check(crate(files, world.repo.commit(files)), resolver=lambda _: ["127.0.0.1"])
        assert (result.verdict, result.reason, world.server.connections) == ("unverified", "no_repository", 0)


def test_neither_can_a_redirect_or_a_submodule(world):
    with git_server(world.folder) as private:
        modules = f'[submodule "src"]\npath = src\nurl = {private.url}/tool\n'
        revision = world.repo.commit({"Cargo.toml": manifest(), ".gitmodules": modules}, {"src": "1" * 40})
        assert world.check(crate(FILES, revision)).reason == "no_repository"
        world.server.inject = lambda request: Reply(302, headers={"Location": private.url + request.path})
        assert world.check(crate(FILES, revision)).reason == "no_repository"
        assert private.connections == 0


def test_a_renamed_repository_is_followed(world):
    revision = world.new_repo("renamed").commit()
    moved = Reply(301, headers={"Location": "/renamed/info/refs?service=git-upload-pack"})
    world.server.inject = lambda request: moved if request.path.startswith("/tool") else None
    assert world.check(crate(FILES, revision)).verdict == "equivalent"


class Recorded(Exception):
    pass


class RecordingClient:
    """Stands where the connection would be made, and makes none."""

    def request(self, method, url, headers, **_):
        raise Recorded(url, headers)


@pytest.mark.parametrize(("host", "login"), [("github.com", b"x-access-token:for-github"), ("forge.example", None)])
def test_a_request_goes_to_the_address_that_was_checked_with_only_that_hosts_token(monkeypatch, host, login):
    hosts = Hosts(GitAccess(token="for-the-index", github_token="for-github"), resolver=lambda _: ["140.82.0.1"])
    monkeypatch.setattr(hosts, "_client", lambda pinned_host: pinned_host == host and RecordingClient())
    with pytest.raises(Recorded) as request:
        Remote("a", Route(f"https://{host}/a/b", False), hosts).refs()
    url, headers = request.value.args
    assert url.startswith("https://140.82.0.1:443/a/b/info/refs") and headers["Host"] == host
    assert headers.get("Authorization") == (login and f"Basic {base64.b64encode(login).decode()}")


@pytest.mark.parametrize("name", ["DNS:forge.example", "IP:127.0.0.1"])
def test_the_certificate_must_be_for_the_host_and_not_for_its_address(world, tmp_path, monkeypatch, name):
    monkeypatch.setattr("lockpoint.sources.addresses._is_public", lambda address: address == "127.0.0.1")
    server, (context, authority) = GitServer(world.folder, True, 0), private_ca(tmp_path, name=name)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    files = FILES | {"Cargo.toml": manifest(repository=f"https://forge.example:{server.server_port}/tool")}
    data, options = crate(files, world.repo.commit(files)), {"network": Network().trusting(str(authority))}
    with running(server), nullcontext() if name.startswith("DNS") else fails("upstream_unavailable", "certificate"):
        assert world.check(data, resolver=lambda _: ["127.0.0.1"], **options).verdict == "equivalent"
        assert server.connections == 1


def test_a_password_in_a_rule_is_sent_and_never_shown(world):
    world.rewrites = [(f"{HOST}/", world.server.url.replace("//", "//me:secret@") + "/")]
    result = world.check(crate(FILES, world.repo.commit()))
    assert result.repository == f"{HOST}/tool" and "secret" not in repr(result)
    assert world.server.log[0].headers["Authorization"] == "Basic bWU6c2VjcmV0"


def test_only_the_allowed_hosts_are_looked_up():
    hosts = Hosts(GitAccess(), allowed=frozenset({"github.com"}), resolver=None)
    with pytest.raises(Unverified, match="not among the hosts"):
        Remote("a", Route("https://forge.example/a/b", False), hosts).refs()
