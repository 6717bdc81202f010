"""The two Lambda handlers on moto, with the sample events."""

import json
import random
import runpy
from types import SimpleNamespace

import boto3
import pytest
import urllib3

from lockpoint.apps.server import serving
from lockpoint.errors import LockpointError
from tests.gitlab import crates
from tests.gitlab.double import MAINTAINER, GitLab
from tests.gitlab.harness import event, index_url, result
from tests.stack.deployment import deployed
from tests.support.certificates import private_ca
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow

TOKEN = "glpat-sample"
LAMBDA_PAYLOAD_BYTES = 6 << 20
ROUTES = "/gitlab/acme/crates/-"


def context(seconds=29):
    return SimpleNamespace(get_remaining_time_in_millis=lambda: seconds * 1000)


def sample(name):
    return json.loads((ROOT / "events" / f"gitlab-{name}.json").read_text())


@pytest.fixture
def cold_start(monkeypatch, gitlab, project, dynamodb, aws_url):
    """Loads a function as Lambda would, and returns its handler."""
    gitlab.add_token({project: MAINTAINER}, secret=TOKEN)
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws_url)
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "test")
    monkeypatch.setenv("POWERTOOLS_SERVICE_NAME", "test")
    boto3.client("s3").create_bucket(Bucket=dynamodb[0])

    def start(function, **settings):
        usual = {
            "GITLAB_URL": gitlab.url,
            "CACHE_TABLE": dynamodb[0],
            "DOWNLOAD_BUCKET": dynamodb[0],
            "CACHE_RELEASES_OLDER_THAN": "7 days",
            "WARM_PROJECTS": "acme/crates",
        }
        for name, value in {**usual, **settings}.items():
            monkeypatch.setenv(f"LOCKPOINT_{name}", value)
        return runpy.run_path(ROOT / "functions" / function / "app.py")["handler"]

    return start


@pytest.fixture(params=["SECRET", "PARAMETER"])
def stored_token(request, cold_start, dynamodb):
    if request.param == "SECRET":
        boto3.client("secretsmanager").create_secret(Name=dynamodb[0], SecretString=f"{TOKEN}\n")
    else:
        boto3.client("ssm").put_parameter(Name=dynamodb[0], Value=TOKEN, Type="SecureString")
    return {f"GITLAB_TOKEN_{request.param}": dynamodb[0]}


def test_after_the_schedule_the_first_request_is_a_hit(cold_start, stored_token, gitlab, release, capsys):
    package = release()
    (report,) = cold_start("warm", **stored_token)(sample("warm"), context(900))["projects"]
    assert (report["releases"], report["cached"], report["gitlab_calls"]) == (1, 1, 3)

    handler = cold_start("registry")
    assert result(handler(sample("index"), context())).json()["cksum"] == package.checksum
    assert result(handler(sample("config"), context())).json()["api"] == f"https://crates.example.com{ROUTES}"
    printed = capsys.readouterr().out
    warmed, served, _ = map(json.loads, printed.splitlines())
    assert (warmed["CacheMisses"], warmed["GitLabCalls"]) == ([1], [3])
    assert (served["CacheHits"], served["GitLabCalls"]) == ([1], [1])
    assert TOKEN not in printed


def test_one_failing_project_fails_the_run_after_the_others(cold_start, stored_token, gitlab, release):
    release()
    handler = cold_start("warm", WARM_PROJECTS="acme/absent, groups/acme", **stored_token)
    with pytest.raises(LockpointError, match="acme/absent"):
        handler(sample("warm"), context(900))
    assert "download" in gitlab.calls


@pytest.mark.parametrize(
    ("settings", "cause"), [({}, "one of the two"), ({"GITLAB_TOKEN_SECRET": "absent"}, "Cannot read the")]
)
def test_a_missing_token_is_named(cold_start, settings, cause):
    with pytest.raises(LockpointError, match=cause):
        cold_start("warm", **settings)(sample("warm"), context(900))


def test_the_request_ends_within_the_functions_time(cold_start, gitlab, release):
    release()
    gitlab.latency = 2
    assert cold_start("registry")(sample("index"), context(0.3))["statusCode"] == 503


def test_cargo_builds_a_crate_larger_than_a_lambda_reply(cold_start, release, cargo):
    large = crates.crate_bytes("widget", "1.0.0", files={"noise": random.Random(1).randbytes(7 << 20)})
    release(files={"widget-1.0.0.crate": large, "metadata.json": None})
    handler, sizes = cold_start("registry"), []

    def measured(event, context):
        reply = handler(event, context)
        sizes.append(len(json.dumps(reply)))
        return reply

    with serving(measured) as url:
        cargo.configure(TOKEN, acme=index_url(url))
        app = cargo.new("app", manifest='[dependencies]\nwidget = { version = "1", registry = "acme" }\n')
        cargo(app, "build")
    assert max(sizes) < 10_000


@pytest.mark.parametrize("size", [4 << 20, (4 << 20) + 1])
def test_downloads_on_either_side_of_the_limit_arrive(cold_start, release, size):
    release(files={"widget-1.0.0.crate": bytes(size)})
    reply = cold_start("registry")(event("GET", f"{ROUTES}/api/v1/crates/widget/1.0.0/download", TOKEN), None)
    assert len(json.dumps(reply)) < LAMBDA_PAYLOAD_BYTES
    link = reply["headers"].get("Location")
    assert (urllib3.request("GET", link).data if link else result(reply).body) == bytes(size)


def test_an_index_file_larger_than_a_lambda_reply_goes_through_s3(cold_start, release):
    release(links="z" * LAMBDA_PAYLOAD_BYTES)
    link = cold_start("registry")(sample("index"), context())["headers"]["Location"]
    assert len(urllib3.request("GET", link).json()["links"]) == LAMBDA_PAYLOAD_BYTES


def test_a_publish_past_the_limit_says_what_to_do(cold_start, gitlab):
    body = crates.publish_body("widget", "1.0.0", bytes(4 << 20))
    reply = result(cold_start("registry")(event("PUT", f"{ROUTES}/api/v1/crates/new", TOKEN, body), context()))
    assert (reply.status, gitlab.calls) == (413, [])
    assert "up to 4 MiB. Run `cargo package` and upload" in reply.text


def test_the_stack_passes_its_settings_on_and_may_read_the_listing_token(gitlab, acme, release):
    acme.core.public = True
    release(name="util", to=acme.core), release("1.9.0", "util", acme.sandbox), release(name="toy", to=acme.sandbox)
    on_util = [crates.dependency("util", registry=index_url("http://old.test", "old/core"))]
    release(name="service", to=acme.apps, dependencies=on_util)
    settings = {
        "FormerUrls": "http://old.test",
        "MovedProjects": "old/core=acme/core",
        "GroupProjects": "acme/core,acme/apps",
        "CrateOwners": "util=acme/core",
        "AnonymousIndexes": "acme/core",
        "ListingTokenSecret": "listing",
    }
    with deployed(Mirror="false", GitLabUrl=gitlab.url, **settings) as stack:
        stack.client("secretsmanager").create_secret(Name="listing", SecretString=acme.everyone)
        deploy = gitlab.add_token(dict.fromkeys(gitlab.projects, MAINTAINER), "deploy")
        service = stack.request("GET", "/gitlab/groups/acme/-/index/se/rv/service", None, deploy)
        assert service.json()["deps"][0]["registry"] is None
        assert stack.request("GET", "/gitlab/groups/acme/-/index/3/t/toy", None, acme.everyone).status == 404
        assert stack.request("GET", "/gitlab/acme/core/-/index/ut/il/util", None, None).status == 200
        body = crates.publish_body("util", "2.0.0")
        assert stack.request("PUT", "/gitlab/acme/sandbox/-/api/v1/crates/new", body, acme.everyone).status == 403


def test_a_long_ca_leaves_lambdas_variables_to_the_other_settings(tmp_path):
    context, ca = private_ca(tmp_path)
    bundle = ca.read_text() * (3000 // len(ca.read_text()))
    owners = ",".join(f"crate-{number}=acme/crates" for number in range(100))
    warmer = {"WarmProjects": "acme/crates", "WarmTokenSecret": "warmer"}
    with GitLab(context) as gitlab:
        project = gitlab.add_project("acme/crates")
        gitlab.add_release(project, "widget", "1.0.0", age_days=100)
        gitlab.add_token({project: MAINTAINER}, secret=TOKEN)
        with deployed(GitLabUrl=gitlab.url, GitLabCa=bundle, CrateOwners=owners, **warmer) as stack:
            assert max(len(json.dumps(stack.environment(each))) for each in stack.functions) < 4096
            stack.client("secretsmanager").create_secret(Name="warmer", SecretString=TOKEN)
            assert stack.invoke("warm", sample("warm"))["projects"][0]["cached"] == 1
            assert stack.gateway(sample("index"))["statusCode"] == 200
