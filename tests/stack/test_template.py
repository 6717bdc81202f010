"""What the template promises, under each way of deploying it."""

import json
import re
from unittest.mock import Mock

import pytest

from lockpoint.git.access import DEFAULT_REQUESTS_PER_SECOND
from tests.gitlab.double import rate_limited
from tests.stack.deployment import deployed, sample
from tests.stack.template import Template, written
from tests.stack.world import whole_stack
from tests.support.needs import ROOT

GITLAB = {"GitLabUrl": "https://gitlab.example.com"}
WARMER = {**GITLAB, "WarmProjects": "acme/crates", "WarmTokenSecret": "gitlab"}
VPC = {"SubnetIds": "subnet-1,subnet-2", "SecurityGroupIds": "sg-1"}
SOURCES = {"CheckSources": "true"}
MIRROR_FUNCTIONS = {"mirror", "backfill", "query", "index", "upload", "watch"}


@pytest.fixture(scope="module")
def stack():
    with deployed(
        **WARMER, **VPC, **SOURCES, PublicUrl="https://crates.example.com", AlarmEmail="ops@example.com"
    ) as stack:
        yield stack


@pytest.mark.parametrize(
    ("parameters", "functions", "buckets"),
    [
        ({}, MIRROR_FUNCTIONS, 2),
        (SOURCES, {*MIRROR_FUNCTIONS, "source"}, 2),
        (GITLAB, {*MIRROR_FUNCTIONS, "registry"}, 3),
        ({**GITLAB, "Mirror": "false"}, {"registry"}, 1),
        ({**WARMER, "Mirror": "false"}, {"registry", "warm"}, 1),
    ],
)
def test_only_the_parts_asked_for_are_deployed(parameters, functions, buckets):
    with deployed(**parameters) as stack:
        template = stack.template
        everything = json.dumps([template.properties(each) for each in template.resources])  # no reference dangles
        assert (stack.functions.keys(), len(template.all("S3::Bucket")), template.objections()) == (
            functions,
            buckets,
            [],
        )
        assert ("CacheTable" in template.resources) == ("registry" in functions)
        assert ("WatchTable" in template.resources) == ("watch" in functions)
        assert ("SourceTable" in template.resources) == ("source" in functions)
        assert stack.route("PUT", "/gitlab/a/-/api/v1/crates/new") == ("registry" if "registry" in functions else None)
        assert stack.route("POST", "/v1/find") == ("query" if "query" in functions else None)
        assert stack.route("GET", "/page/find.js") == stack.route("GET", "/")
        assert "Vpc" not in everything and "VPC" not in everything


def test_the_source_checks_together_keep_to_the_usual_rate_of_requests(stack):
    runs = stack.template.properties("SourceFunctionReleases")["ScalingConfig"]["MaximumConcurrency"]
    assert runs * int(stack.environment("source")["LOCKPOINT_GIT_RATE"]) <= DEFAULT_REQUESTS_PER_SECOND


def test_every_folder_is_a_function(stack):
    assert stack.functions.keys() == {each.parent.name for each in ROOT.glob("functions/*/app.py")}


@pytest.mark.parametrize(
    ("parameters", "objection"),
    [
        ({"Mirror": "false"}, "set GitLabUrl"),
        ({**GITLAB, **SOURCES, "Mirror": "false"}, "set Mirror"),
        ({"OidcIssuer": "https://accounts.google.com"}, "set OidcSubjects"),
        ({**WARMER, "GitLabUrl": ""}, "set GitLabUrl"),
        ({**WARMER, "WarmTokenSecret": ""}, "or WarmTokenParameter"),
        ({**WARMER, "WarmTokenParameter": "/gitlab"}, "only one"),
        *(({name: value}, "together") for name, value in VPC.items()),
    ],
)
def test_parameters_that_do_not_go_together_are_refused(parameters, objection):
    [text] = Template("test", parameters, None).objections()
    assert objection in text


@pytest.mark.parametrize(
    ("parameter", "good", "bad"),
    [
        ("OpenRoutes", "v1,index", "v1,all"),
        ("OidcIssuer", "https://accounts.google.com", "http://accounts.google.com"),
        ("PublicUrl", "https://example.com/crates", "https://example.com/"),
        ("GitLabUrl", "https://gitlab.example.com", "https://user:token@gitlab.example.com"),
        ("IndexUrl", "https://example.com/index.git", "https://user:token@example.com/index.git"),
        ("SourceHosts", "github.com,git.example.com", "https://github.com"),
        ("SourceHosts", "github.com", ""),
        ("StorePrefix", "store-2", "*"),
        ("CacheReleasesOlderThan", "1d 12h", "7"),
    ],
)
def test_a_malformed_parameter_is_refused(parameter, good, bad):
    declared = written()["Parameters"][parameter]
    fits = [bool(re.fullmatch(declared["AllowedPattern"], each)) for each in (declared["Default"], good, bad)]
    assert fits == [True, True, False]


def test_every_bucket_is_private_encrypted_and_tls_only(stack):
    policies = {each["Bucket"]: each["PolicyDocument"] for each in stack.template.all("S3::BucketPolicy").values()}
    for resource, bucket in stack.template.all("S3::Bucket").items():
        name, arn = stack.attributes(resource).values()
        assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
        assert "AES256" in json.dumps(bucket["BucketEncryption"])
        assert policies[name]["Statement"] == [
            {
                "Effect": "Deny",
                "Principal": "*",
                "Action": "s3:*",
                "Resource": [arn, f"{arn}/*"],
                "Condition": {"Bool": {"aws:SecureTransport": "false"}},
            }
        ]


def days_kept(stack, bucket, key):
    """After how many days S3 would delete the object, or None."""
    rules = stack.template.properties(bucket).get("LifecycleConfiguration", {}).get("Rules", [])
    applying = [each for each in rules if "ExpirationInDays" in each and key.startswith(each.get("Prefix", ""))]
    return min((int(each["ExpirationInDays"]) for each in applying), default=None)


def test_the_store_and_watched_lockfiles_are_kept_and_all_else_expires(stack):
    template = stack.template
    kept = {key for key, each in template.resources.items() if each.get("DeletionPolicy", "").startswith("Retain")}
    assert kept == {"StoreBucket", "StoreBucketPolicy"}
    folders = ("uploads", "results", "watched", "audits", "watch-state")
    assert [days_kept(stack, "UploadBucket", f"{each}/a") for each in folders] == [14, 14, None, None, None]
    assert (days_kept(stack, "StoreBucket", "store/head"), days_kept(stack, "DownloadBucket", "downloads/a")) == (
        None,
        1,
    )
    assert {each["LoggingConfig"]["LogGroup"] for each in stack.functions.values()} == {"Logs"}


def test_only_the_gitlab_functions_join_the_vpc(stack):
    inside = {name: each["VpcConfig"] for name, each in stack.functions.items() if "VpcConfig" in each}
    config = {"SubnetIds": ["subnet-1", "subnet-2"], "SecurityGroupIds": ["sg-1"]}
    assert inside == {"registry": config, "warm": config}
    for function in inside:
        [policy] = stack.template.properties(stack.functions[function]["Role"])["ManagedPolicyArns"]
        assert policy.endswith("/AWSLambdaVPCAccessExecutionRole")


def test_the_public_url_reaches_outputs_and_functions(stack):
    assert all(
        "https://crates.example.com" in stack.outputs[each] for each in ("Url", "CargoConfig", "GitLabCargoConfig")
    )
    for function in ("query", "index", "registry"):
        assert stack.environment(function)["LOCKPOINT_PUBLIC_URL"] == "https://crates.example.com"


def test_dead_letters_wait_for_an_operator_and_their_uploads_with_them(stack):
    queue = stack.template.properties("DeadLetters")
    assert stack.template.properties("Replay")["Enabled"] is False
    assert queue["VisibilityTimeout"] >= 6 * stack.functions["upload"]["Timeout"]
    assert queue["MessageRetentionPeriod"] <= days_kept(stack, "UploadBucket", "uploads/Cargo.lock") * 86400


@pytest.mark.parametrize("part", ["Watch", "Source"])
def test_a_message_is_not_delivered_again_while_its_run_may_last(stack, part):
    queue, dead_letters = map(stack.template.properties, (f"{part}Queue", f"{part}DeadLetters"))
    assert queue["VisibilityTimeout"] >= 6 * stack.functions[part.lower()]["Timeout"]
    assert queue["MessageRetentionPeriod"] < dead_letters["MessageRetentionPeriod"]


@pytest.mark.parametrize(("parameters", "subscribed"), [({}, True), ({**GITLAB, "Mirror": "false"}, False)])
def test_findings_are_mailed_only_where_there_is_a_mirror(parameters, subscribed):
    template = Template("test", {**parameters, "FindingsEmail": "security@example.com"}, None)
    assert ("FindingsSubscription" in template.resources) == subscribed


def watched_metrics(template):
    """Namespace, name, dimension and its value, for all that the dashboard and the alarms show."""
    widgets = json.loads(template.properties("Dashboard")["DashboardBody"])["widgets"]
    graphed = {tuple(metric[:4]) for widget in widgets for metric in widget["properties"]["metrics"]}
    alarms = template.all("CloudWatch::Alarm").values()
    return graphed | {(each["Namespace"], each["MetricName"], *each["Dimensions"][0].values()) for each in alarms}


def test_the_watched_functions_and_queue_exist(stack):
    metrics = watched_metrics(stack.template)
    functions = {each["FunctionName"] for each in stack.functions.values()}
    assert {value for *_, dimension, value in metrics if dimension == "FunctionName"} == functions
    queues = {value for *_, dimension, value in metrics if dimension == "QueueName"}
    assert queues == {stack.attributes(f"{each}DeadLetters")["QueueName"] for each in ("", "Watch", "Source")}


def test_the_functions_emit_each_of_our_metrics_that_is_watched(tmp_path, capsys):
    with whole_stack(tmp_path) as world:
        stack = world.stack
        assert stack.gateway(sample("query-find"))["statusCode"] == 503
        stack.fill({})
        stack.invoke("mirror", sample("mirror"))
        stack.invoke("warm", sample("gitlab-warm"))
        stack.gateway(sample("gitlab-index"))
        world.gitlab.add_release(world.project, "widget", "1.0.1", files={"metadata.json": b"broken"})
        stack.client("dynamodb").delete_table(TableName=stack.attributes("CacheTable")["Ref"])
        stack.gateway(sample("gitlab-index"))
        world.gitlab.before = Mock(side_effect=rate_limited(600))
        stack.gateway(sample("gitlab-index"))
    emitted = {
        (group["Namespace"], metric["Name"], dimension, record[dimension])
        for record in map(json.loads, capsys.readouterr().out.splitlines())
        for group in record["_aws"]["CloudWatchMetrics"]
        for metric in group["Metrics"]
        for [dimension] in group["Dimensions"]
    }
    assert {each for each in watched_metrics(stack.template) if not each[0].startswith("AWS/")} - emitted == set()


def test_every_alarm_notifies_and_has_a_section_in_the_runbook(stack):
    alarms = stack.template.all("CloudWatch::Alarm")
    assert all(each["AlarmActions"] == [stack.outputs["AlarmTopic"]] for each in alarms.values())
    assert set(re.findall(r"(?m)^### (\w+Alarm)$", (ROOT / "docs" / "operations.md").read_text())) == alarms.keys()


def test_every_parameter_and_output_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "deploying.md").read_text()))
    assert {*written()["Parameters"], *written()["Outputs"]} - documented == set()
