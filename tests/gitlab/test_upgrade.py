"""What earlier releases cached, published and locked keeps working."""

import json
import shutil
import socket
from contextlib import contextmanager

import pytest
import urllib3

from lockpoint.cargo.names import index_path
from tests.gitlab import crates
from tests.gitlab.harness import index_url, locked, lockpoint, lockpoint_serve, needing
from tests.support.released import FIRST_RELEASE, SECOND_RELEASE, released

pytestmark = pytest.mark.slow


@pytest.fixture(params=["sqlite", "dynamodb"])
def serve(request, gitlab, tmp_path, monkeypatch):
    """Runs an earlier release's `serve`, or today's, at one address and on one cache."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["--store", tmp_path / "store", "--gitlab-url", gitlab.url, "--port", port, "--shim-host", "shim.test"]
    flags += ["--cache-releases-older-than", "0s"]
    monkeypatch.setenv("LOCKPOINT_GROUP_PROJECTS", "groups/acme")
    if request.param == "dynamodb":
        monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue("aws_url"))
        flags += ["--cache-table", request.getfixturevalue("dynamodb")[0]]

    @contextmanager
    def run(commit=None):
        program = {"program": released(commit).command} if commit else {}
        with lockpoint_serve(tmp_path / "log", *flags, **program) as url:
            yield url

    return run


@pytest.mark.parametrize("commit", [FIRST_RELEASE, SECOND_RELEASE])
def test_cache_items_and_lockfiles_of_an_earlier_release_keep_working(serve, gitlab, acme, release, cargo, commit):
    def files(url):
        found = {}
        for scope, name in [("acme/core", "util"), ("acme/apps", "service"), ("groups/acme", "service")]:
            address = f"{url}/gitlab/{scope}/-/index/{index_path(name)}"
            lines = urllib3.request("GET", address, headers={"Authorization": acme.everyone}).data.splitlines()
            found[scope, name] = list(map(json.loads, lines))
        return found

    release("0.8.0", "util", acme.core, files={"metadata.json": b"{"})
    release("0.9.0", "util", acme.core, files={"metadata.json": None}), release(name="base", to=acme.apps)
    renamed = crates.dependency("util", rename="old", registry="ssh://shim.test/acme/core")
    release("0.9.0", "service", acme.apps, dependencies=[renamed], rust_version="1.74", links="z")
    with serve(commit) as url:
        indexes = {name: index_url(url, f"acme/{name}") for name in ("core", "apps")}
        cargo.configure(acme.everyone, all=index_url(url, "groups/acme"), **indexes)
        cargo(cargo.new("util"), "publish", "--no-verify", "--registry=core")
        service = cargo.new("service", manifest=needing(util="core", base="apps"))
        cargo(service, "publish", "--no-verify", "--registry=apps")
        cargo(service, "yank", "--registry=core", "util@0.9.0")
        apps = [cargo.new(f"via-{name}", manifest=needing(service=name)) for name in ("all", "apps")]
        for app in apps:
            cargo(app, "generate-lockfile")
        before = files(url)
    assert [locked(app)["util"]["source"] for app in apps] == [index_url(url, "groups/acme"), indexes["core"]]

    gitlab.requests.clear()
    with serve():
        assert files(url) == before
        assert set(gitlab.calls) == {"packages"}
        shutil.rmtree(cargo.home / "registry")
        for app in apps:
            cargo(app, "fetch", "--locked")
        checked = lockpoint("gitlab", "check", "acme/apps", "--url", url, LOCKPOINT_GITLAB_TOKEN=acme.everyone)
        assert checked.returncode == 0, checked.stdout + checked.stderr
        cargo(cargo.new("service", "1.1.0", needing(util="core")), "publish", "--no-verify", "--registry=apps")
        assert len(files(url)["groups/acme", "service"]) == len(before["groups/acme", "service"]) + 1
