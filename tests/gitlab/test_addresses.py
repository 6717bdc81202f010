"""Releases outlive a new address and a moved project, and lockpoint works behind and through proxies."""

import base64
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3

from lockpoint.apps.server import serving
from tests.gitlab import crates
from tests.gitlab.double import DEVELOPER, REPORTER, GitLab
from tests.gitlab.harness import BASE_URL, PROJECT, Site, index_url, locked, lockpoint, lockpoint_serve, needing
from tests.support.git_server import running

OLD_URL = "http://127.0.0.1:8642"


def registry_of_util(site, scope="acme/apps", **who):
    return site.lines("service", scope=scope, **who)["1.0.0"]["deps"][0]["registry"]


@pytest.fixture
def publish_service(group, acme, release):
    """Publishes `service` to acme/apps through `OLD_URL`. It depends on the `util` of acme/core."""

    def publish(**who):
        release(name="util", to=acme.core)
        on_util = [crates.published_dependency("util", index_url(OLD_URL, "acme/core"))]
        reply = group(public_url=OLD_URL).publish("service", "1.0.0", {"scope": "acme/apps", **who}, deps=on_util)
        assert reply.json() == {}

    return publish


@pytest.mark.slow
def test_cargo_resolves_after_a_new_address_and_after_a_move(cargo, group, acme):
    def configure(url, core="acme/core"):
        cargo.configure(acme.everyone, core=index_url(url, core), apps=index_url(url, "acme/apps"))

    with serving(group().app) as url:
        with serving(group().app) as first:
            configure(first)
            cargo(cargo.new("util"), "publish", "--no-verify", "--registry=core")
            cargo(cargo.new("service", manifest=needing(util="core")), "publish", "--no-verify", "--registry=apps")
        configure(url)
        app = cargo.new("app", manifest=needing(service="apps"))
        cargo(app, "fetch")
        assert locked(app)["util"]["source"] == index_url(url, "acme/core")

        acme.core.move_to("platform/core")
        lockfile = (app / "Cargo.lock").read_bytes()
        cargo(app, "generate-lockfile")
        assert (app / "Cargo.lock").read_bytes() == lockfile

        acme.core.former_paths.clear()
        configure(url, core="platform/core")
        cargo(app, "generate-lockfile")
        assert locked(app)["util"]["source"] == index_url(url, "platform/core")


def test_a_project_that_takes_over_the_old_path_gets_no_dependent(group, acme, gitlab, release, publish_service):
    publish_service()
    acme.core.move_to("acme/platform/core")
    release("1.9.0", "util", gitlab.add_project("acme/core", public=True))
    site = group()
    assert registry_of_util(site) == index_url(BASE_URL, "acme/platform/core")
    for scope in ("acme/apps", "groups/acme"):
        assert registry_of_util(site, scope, token=acme.outsider) == index_url(BASE_URL, acme.core.id)


def test_a_takeover_gets_no_dependent_that_a_ci_job_published(group, acme, gitlab, release, publish_service):
    release("1.9.0", "util", acme.sandbox)
    publish_service(token=gitlab.add_token({acme.core: DEVELOPER, acme.apps: DEVELOPER}, "job"))
    acme.core.move_to("platform/core"), acme.sandbox.move_to("acme/core")
    for scope in ("acme/apps", "groups/acme"):
        assert registry_of_util(group(), scope) == index_url(BASE_URL, 0)
    assert "Say in moved-projects where" in group().ask("GET", "check", scope="acme/apps").text
    assert registry_of_util(group(moved_projects="acme/core=platform/core")) == index_url(BASE_URL, "platform/core")


@pytest.mark.parametrize("kind", ["personal", "job"])
def test_a_group_follows_a_project_that_moves_within_it_and_out_of_it(group, acme, gitlab, publish_service, kind):
    publish_service(token=gitlab.add_token({acme.core: DEVELOPER, acme.apps: DEVELOPER}, kind))
    assert registry_of_util(group()) == index_url(BASE_URL, "acme/core")
    acme.core.move_to("acme/platform/core")
    assert registry_of_util(group(), "groups/acme") is None
    acme.core.move_to("platform/core")
    assert registry_of_util(group(), "groups/acme") == index_url(BASE_URL, "acme/core")
    assert list(group().lines("util", scope="acme/core")) == ["1.0.0"]


def test_a_renamed_group_still_serves_its_own_dependencies(group, acme, publish_service):
    publish_service()
    acme.core.move_to("corp/core"), acme.apps.move_to("corp/apps")
    assert registry_of_util(group(group_projects="groups/corp"), "groups/corp") is None
    moved = group(moved_projects="groups/acme=groups/corp")
    assert registry_of_util(moved, "corp/apps") == index_url(BASE_URL, "corp/core")


def test_an_alias_has_the_last_word_on_a_project_that_was_made_anew(group, acme, gitlab, release, publish_service):
    publish_service()
    gitlab.projects.remove(acme.core)
    release(name="util", to=gitlab.add_project("acme/core", public=True))
    assert registry_of_util(group()) == index_url(BASE_URL, acme.core.id)
    assert registry_of_util(group(moved_projects="acme/core=acme/core")) == index_url(BASE_URL, "acme/core")


def test_project_ids_are_ignored_on_another_gitlab(acme, table, publish_service):
    publish_service()
    with GitLab() as other:
        projects = [other.add_project(f"acme/project-{number}") for number in range(10)]
        for project in projects:
            other.add_release(project, "util", "1.0.0")
        copied = {"metadata.json": acme.apps.packages[0].latest("metadata.json").content}
        other.add_release(projects[0], "service", "1.0.0", files=copied)
        site = Site(other, table, other.add_token(dict.fromkeys(projects, REPORTER)))
        assert registry_of_util(site, "acme/project-0") == index_url(BASE_URL, "acme/core")


@pytest.mark.parametrize(
    ("named", "served"),
    [
        (index_url(OLD_URL, "acme/other"), index_url(BASE_URL, "acme/other")),
        (index_url(OLD_URL, "old/apps"), None),
        (index_url(OLD_URL, "old/libs/core"), index_url(BASE_URL, "platform/core")),
        (index_url(OLD_URL, "groups/old/libs"), index_url(BASE_URL, "groups/acme/libs")),
        ("ssh://shim.test/old/core", index_url(BASE_URL, "acme/core")),
        (index_url(OLD_URL, "older/core"), index_url(BASE_URL, "older/core")),
        (index_url(f"{OLD_URL}0", "old/core"), index_url(f"{OLD_URL}0", "old/core")),
    ],
)
def test_aliases_mend_releases_that_are_already_published(group, acme, release, named, served):
    release(name="service", to=acme.apps, dependencies=[crates.dependency("util", registry=named)])
    assert registry_of_util(group()) == named
    moves = "groups/old=groups/acme, old/libs/core=platform/core"
    assert registry_of_util(group(former_urls=OLD_URL, moved_projects=moves, shim_host="shim.test")) == served


def test_a_publish_warns_of_a_dependency_at_an_unknown_address(site):
    on_util = [crates.published_dependency("util", index_url(OLD_URL, "acme/core"))]
    (warning,) = site.publish("service", "1.0.0", deps=on_util).json()["warnings"]["other"]
    assert OLD_URL in warning
    assert "add it to former-urls" in warning


@pytest.mark.parametrize("root", ["/gitlab", "/acme"])
def test_a_gitlab_under_a_relative_root_works_and_a_missing_root_is_named(table, root):
    with GitLab(root=root) as gitlab:
        project = gitlab.add_project(PROJECT)
        gitlab.add_release(project, "widget", "1.0.0")
        token = gitlab.add_token({project: REPORTER})
        site = Site(gitlab, table, token, group_projects=PROJECT)
        assert list(site.lines()) == list(site.lines(scope="groups/acme")) == ["1.0.0"]
        for scope in (PROJECT, "groups/acme"):
            failed = Site(gitlab, table, token, scope, gitlab_url=gitlab.url.removesuffix(root)).index()
            assert (failed.status, "does not exist" in failed.text) == (503, False)
            assert "must include the path that GitLab is served under" in failed.text


class Forwarder(BaseHTTPRequestHandler):
    """An HTTP proxy to the one server in `server.target`."""

    def forward(self):
        assert self.path.startswith(f"{self.server.target}/")
        self.server.seen.append(self.headers["Proxy-Authorization"])
        reply = urllib3.request(self.command, self.path, headers={"Authorization": self.headers["Authorization"]})
        self.send_response(reply.status)
        self.end_headers()
        self.wfile.write(reply.data)

    do_GET = do_POST = forward

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--gitlab-url", "--url"])
def test_calls_go_through_the_proxy_unless_no_proxy_names_the_host(site, gitlab, token, release, tmp_path, flag):
    release()
    with serving(site.app) as url, running(ThreadingHTTPServer(("127.0.0.1", 0), Forwarder)) as proxy:
        proxy.target, proxy.seen = url if flag == "--url" else gitlab.url, []
        environment = {"LOCKPOINT_GITLAB_TOKEN": token, "http_proxy": proxy.url.replace("//", "//me:hush@")}
        for no_proxy, expected in (("127.0.0.1", set()), ("", {f"Basic {base64.b64encode(b'me:hush').decode()}"})):
            arguments = ["cache", "warm", PROJECT, "--json", "--store", tmp_path / "other", flag, proxy.target]
            warmed = lockpoint(*arguments, no_proxy=no_proxy, **environment)
            assert (json.loads(warmed.stdout)["releases"], set(proxy.seen)) == (1, expected)


@pytest.mark.slow
def test_serve_advertises_https_behind_a_proxy_that_says_so(gitlab, token, tmp_path):
    with lockpoint_serve(tmp_path / "log", "--store", tmp_path / "store", "--gitlab-url", gitlab.url) as url:
        headers = {"Authorization": token, "Host": "crates.example.test", "X-Forwarded-Proto": "https"}
        config = urllib3.request("GET", f"{url}/gitlab/{PROJECT}/-/index/config.json", headers=headers).json()
    assert config["api"] == f"{BASE_URL}/gitlab/{PROJECT}/-"
