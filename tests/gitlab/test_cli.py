"""`lockpoint cache` and `lockpoint serve`."""

import itertools
import json
import signal
import threading
import time

import boto3
import pytest
import urllib3
from click.testing import CliRunner

from lockpoint.apps.cli.gitlab import cache
from lockpoint.apps.server import serving
from lockpoint.cargo.names import index_path
from lockpoint.gitlab.cache.sqlite import FILE_NAME
from tests.gitlab.double import DEVELOPER, GitLab, Reply, rate_limited
from tests.gitlab.harness import PROJECT, add_history, lockpoint, lockpoint_serve
from tests.support.stores import interruptible

pytestmark = pytest.mark.slow


@pytest.fixture
def flags(gitlab, tmp_path):
    store = str(tmp_path / "store")
    return ["--store", store, "--gitlab-url", gitlab.url, "--cache-releases-older-than", "7 days"]


@pytest.fixture(params=["--store", "--url"])
def where(request, site, flags):
    with serving(site.app) as url:
        yield flags if request.param == "--store" else ["--url", url]


def run(*arguments, token=None, **environment):
    environment["LOCKPOINT_GITLAB_TOKEN"] = token
    return CliRunner().invoke(cache, arguments, env=environment, catch_exceptions=False)


def test_with_2000_releases_a_new_process_asks_only_for_one_crates_listing(
    gitlab, project, token, flags, tmp_path, dynamodb, aws_url, monkeypatch
):
    """Shim: a cold cache at every start."""
    names = add_history(gitlab, project)
    flags += ["--cache-table", dynamodb[0]]
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws_url)
    warmed = lockpoint("cache", "warm", PROJECT, *flags, LOCKPOINT_GITLAB_TOKEN=token)
    assert warmed.stdout == "acme/crates: releases 2000, checksums cached 2000, skipped 0, GitLab calls 4020\n"
    gitlab.requests.clear()
    with lockpoint_serve(tmp_path / "log", *flags) as url:
        for name in names:
            address = f"{url}/gitlab/{PROJECT}/-/index/{index_path(name)}"
            lines = urllib3.request("GET", address, headers={"Authorization": token}).data.splitlines()
            assert [json.loads(line)["cksum"] for line in lines] == [
                package.checksum for package in project.packages if package.name == name
            ]
    assert [(call.kind, call.query["package_name"]) for call in gitlab.requests] == [
        ("packages", name) for name in names
    ]


def test_warm_then_bust(where, site, gitlab, project, token, release):
    release(), release("1.1.0")
    warmed = run("warm", "acme/absent", PROJECT, "--json", *where, token=token)
    failure, report = map(json.loads, warmed.stdout.splitlines())
    assert (warmed.exit_code, failure["error"]["code"]) == (2, "forbidden")
    assert report == {"project": PROJECT, "releases": 2, "cached": 2, "skipped": 0, "gitlab_calls": 5}

    refused = run("bust", PROJECT, *where, token=gitlab.add_token({project: DEVELOPER}))
    assert (refused.exit_code, "Only a maintainer" in refused.stderr) == (2, True)
    assert run("bust", PROJECT, "", *where, token=token).exit_code == 2
    assert site.calls_for() == ["packages"]

    assert run("bust", PROJECT, "widget", "1.1.0", *where, token=token).stdout == "acme/crates: releases busted 1\n"
    assert site.calls_for() == ["package_files", "packages"]


def test_warm_shows_its_progress_apart_from_its_result(where, token, release, monkeypatch):
    monkeypatch.setattr("lockpoint.apps.cli.gitlab._QUIET_SECONDS", 0)
    release(), release("1.1.0"), release("nightly")
    warmed = run("warm", PROJECT, "--json", *where, token=token)
    assert "acme/crates: 3 releases" in warmed.stderr
    assert json.loads(warmed.stdout)["releases"] == 2


def test_neither_token_goes_where_the_other_is_meant_to(gitlab, token, flags):
    with GitLab() as other:
        history = {"LOCKPOINT_URL": other.url, "LOCKPOINT_TOKEN": "the-stacks"}
        assert "Set LOCKPOINT_GITLAB_TOKEN" in run("warm", PROJECT, **history).stderr
        assert run("warm", PROJECT, *flags, token=token, **history).exit_code == 0
        assert run("bust", PROJECT, token=token, LOCKPOINT_GITLAB_URL=gitlab.url, **history).exit_code == 2
        assert run("bust", PROJECT, *flags, "--url", other.url, token=token).exit_code == 2
    assert other.requests == []
    assert {call.headers["authorization"] for call in gitlab.requests} == {f"Bearer {token}"}


def test_warming_by_url_goes_on_where_a_request_stopped(new_site, gitlab, token, release, monkeypatch):
    monkeypatch.setattr("lockpoint.gitlab.maintenance.warm._STEP", 2)
    for minor in range(5):
        release(f"1.{minor}.0")
    downloads = itertools.count()
    listings = itertools.count()

    def before(call):
        if call.kind == "download" and next(downloads) == 3:
            raise rate_limited(60)
        if call.kind == "packages" and next(listings) == 1:
            raise Reply(200, b"garbled")

    gitlab.before = before
    with serving(new_site(cache_releases_older_than="").app) as url:
        assert json.loads(run("warm", PROJECT, "--json", "--url", url, token=token).stdout)["releases"] == 5
    assert gitlab.calls.count("packages") == 3
    assert gitlab.calls.count("package_files") == 5 + 2


def test_warm_takes_its_token_from_aws_and_fills_a_stacks_table(flags, token, release, dynamodb, aws_url, monkeypatch):
    release(), release("1.1.0", files={"metadata.json": b"{}"})
    name, client = dynamodb
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws_url)
    boto3.client("secretsmanager").create_secret(Name=name, SecretString=token)
    warmed = run("warm", PROJECT, *flags, "--gitlab-token-secret", name, "--cache-table", name)
    assert "skipped widget 1.1.0: metadata.json lacks the field 'packages'" in warmed.stderr
    assert client.scan(TableName=name)["Count"] == 4


def test_with_an_s3_store_the_cache_stays_on_this_machine(gitlab, token, release, tmp_path, monkeypatch):
    release()
    monkeypatch.setattr("lockpoint.settings.default_store", lambda: str(tmp_path))
    warmed = run("warm", PROJECT, "--store", "s3://bucket/prefix", "--gitlab-url", gitlab.url, token=token)
    assert "only metadata is cached" in warmed.stderr
    assert (tmp_path / FILE_NAME).exists()


@pytest.mark.parametrize(
    ("arguments", "token", "status", "cause"),
    [
        ([PROJECT], None, 2, "Set LOCKPOINT_GITLAB_TOKEN"),
        ([PROJECT], "t", 2, "or else --gitlab-url"),
        ([PROJECT, "--gitlab-url", "{url}", "--cache-max-ttl", "soon"], "t", 2, "cache-max-ttl is 'soon'"),
        (["acme", "--url", "{url}"], "t", 2, "a group as groups/acme"),
        ([PROJECT, "--url", "{url}"], "t", 3, "Is it a lockpoint's URL?"),
    ],
)
def test_mistakes_are_named(gitlab, arguments, token, status, cause):
    failed = run("bust", *(each.format(url=gitlab.url) for each in arguments), token=token)
    assert (failed.exit_code, cause in failed.stderr) == (status, True)


def test_ctrl_c_ends_a_warm_that_is_waiting_out_a_rate_limit(gitlab, token, release, flags, monkeypatch):
    release()
    limited = threading.Event()

    def before(call):
        if call.kind == "package_files":
            limited.set()
            raise rate_limited(3600)

    gitlab.before = before
    monkeypatch.setenv("LOCKPOINT_GITLAB_TOKEN", token)
    with interruptible("cache", "warm", PROJECT, *flags) as process:
        assert limited.wait(60)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].strip() == "Interrupted."
        assert process.returncode == 130
