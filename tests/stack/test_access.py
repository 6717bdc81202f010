"""The stack's token."""

import base64
import hashlib
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from lockpoint.apps.server import serving
from lockpoint.apps.telemetry import logger
from lockpoint.apps.web import access
from lockpoint.apps.web.app import App
from lockpoint.apps.web.messages import json_reply
from lockpoint.errors import LockpointError
from tests.gitlab.crates import crate_bytes
from tests.stack.deployment import deployed, sample
from tests.stack.world import LOCKFILE, mirror_sample_index
from tests.support.needs import need_program

SAMPLES = {
    "v1": ["query-find", "query-status"],
    "resolve": ["query-resolve"],
    "index": ["index-config", "index-crate"],
}


def statuses(stack, authorization):
    """For each group, how its routes answer."""

    def status(name):
        event = sample(name)
        del event["headers"]["authorization"]
        event["headers"] |= {} if authorization is None else {"authorization": authorization}
        return stack.gateway(event)["statusCode"]

    return {group: {status(name) for name in names} for group, names in SAMPLES.items()}


def all_are(status):
    return {group: {status} for group in SAMPLES}


@pytest.fixture
def stack(index):
    with deployed(IndexUrl=index.path) as stack:
        mirror_sample_index(stack)
        stack.calls.clear()
        yield stack


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(access, "time", clock)
    return clock


def test_a_new_stack_takes_its_generated_token_and_nothing_else(stack):
    token = stack.token
    for wrong in (
        None,
        "",
        "Bearer ",
        "Bearer",
        token[:-1],
        f"{token}x",
        token.swapcase(),
        f"Basic {token}",
        "é",
        "a.b.c",
    ):
        assert statuses(stack, wrong) == all_are(401), wrong
    assert stack.request("GET", "/index/downloads/widget/1.0.0/download", token=None).status == 401
    assert {call.operation for call in stack.calls} == {"GetSecretValue"}, "a stranger made it read the store"
    for right in (token, f"Bearer {token}", f"bearer {token}"):
        assert statuses(stack, right) == all_are(200)
    assert (
        stack.request("GET", "/index/2024-01-01T03:00:00Z/wi/dg/widget").headers["Cache-Control"].startswith("private")
    )


@pytest.mark.parametrize("opened", ["v1", "resolve", "index", "v1,resolve,index"])
def test_a_parameter_opens_just_its_groups(index, opened):
    with deployed(IndexUrl=index.path, OpenRoutes=opened) as stack:
        mirror_sample_index(stack)
        assert statuses(stack, None) == {group: {200 if group in opened else 401} for group in SAMPLES}


def test_a_token_is_replaced_without_downtime_and_then_revoked(stack, clock):
    old, secrets, secret = stack.token, stack.client("secretsmanager"), stack.outputs["TokenSecret"]
    assert statuses(stack, old) == all_are(200)
    stack.replace_token("new\n")
    clock.now += access.ACCEPTED_WITHIN_SECONDS
    assert statuses(stack, "new") == statuses(stack, old) == all_are(200)

    previous = secrets.get_secret_value(SecretId=secret, VersionStage="AWSPREVIOUS")["VersionId"]
    secrets.update_secret_version_stage(SecretId=secret, VersionStage="AWSPREVIOUS", RemoveFromVersionId=previous)
    clock.now += access.REVOKED_WITHIN_SECONDS
    assert (statuses(stack, old), statuses(stack, "new")) == (all_are(401), all_are(200))


def test_the_secret_is_not_read_for_each_request(stack, clock):
    for token in (stack.token, "wrong", "worse", stack.token):
        stack.request("GET", "/v1/status", token=token)
    assert sum(call.operation == "GetSecretValue" for call in stack.calls) == 2  # its two stages


def test_a_blank_secret_lets_nobody_in(stack):
    stack.replace_token(" ")
    assert statuses(stack, " ") == statuses(stack, None) == all_are(401)


def test_an_unreadable_secret_lets_nobody_in(stack, clock):
    assert statuses(stack, stack.token) == all_are(200)
    stack.client("secretsmanager").delete_secret(SecretId=stack.outputs["TokenSecret"], ForceDeleteWithoutRecovery=True)
    clock.now += access.REVOKED_WITHIN_SECONDS
    assert statuses(stack, stack.token) == all_are(503)


def test_a_request_logs_one_record_and_no_token(stack, tmp_path, monkeypatch, capsys):
    with (tmp_path / "log").open("w+") as log:
        monkeypatch.setattr(logger.registered_handler, "stream", log)
        replies = [stack.request("POST", "/v1/find", LOCKFILE, token) for token in (stack.token, f"{stack.token}x")]
        log.seek(0)
        logged = log.read()
    records = [json.loads(line) for line in logged.splitlines()]
    assert [(each["path"], each["status"]) for each in records] == [("/v1/find", 200), ("/v1/find", 401)]
    assert stack.token not in logged + capsys.readouterr().out + "".join(each.data.decode() for each in replies)


@pytest.mark.parametrize("opened", ["", "index"])
def test_cargo_fetches_through_the_index_and_its_token_goes_to_no_other_host(index, tmp_path, opened):
    crate, downloads = crate_bytes("gadget", "1.0.0"), []
    commit = index.publish("gadget", "1.0.0", cksum=hashlib.sha256(crate).hexdigest())
    index.publish("gadget", "1.1.0")
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "lib.rs").write_text("")
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "app"\n[dependencies]\ngadget = "1"\n')
    (tmp_path / "home").mkdir()

    def download_host(event, _):
        downloads.append(event)
        return {"statusCode": 200, "headers": {}, "body": base64.b64encode(crate), "isBase64Encoded": True}

    def cargo(*arguments, token=None, input=None):
        environment = {**os.environ, "CARGO_HOME": str(tmp_path / "home")}
        environment |= {"CARGO_REGISTRIES_LOCKPOINT_TOKEN": token} if token else {}
        command = [need_program("cargo"), *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, input=input, capture_output=True, text=True)

    with serving(download_host) as other, deployed(IndexUrl=index.path, DownloadUrl=other, OpenRoutes=opened) as stack:
        stack.fill({})
        config = stack.outputs["CargoConfig"].replace(stack.outputs["Url"], stack.url).replace("/AT/", f"/{commit}/")
        (tmp_path / "home" / "config.toml").write_text(config)
        if not opened:
            assert "no token found" in cargo("fetch").stderr
            assert "token rejected" in cargo("fetch", token="wrong").stderr
            cargo("login", "--registry", "lockpoint", input=stack.token)
        done = cargo("fetch")
        assert done.returncode == 0, done.stderr
        assert [each["rawPath"] for each in downloads] == ["/gadget/1.0.0/download"]
        assert stack.token not in json.dumps(downloads)


def test_with_nothing_set_all_is_open_and_nothing_heavy_is_imported():
    program = (
        "import sys; from lockpoint.apps.web.access import access_from_environment as read;"
        "print(list(read().closed), [name for name in ('botocore.session', 'jwt') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] []\n"


def test_a_server_can_take_its_token_from_the_environment(monkeypatch):
    monkeypatch.setenv("LOCKPOINT_SERVER_TOKEN", "sample-token")
    app, rules, event = App(), access.access_from_environment(), sample("query-status")
    app.get("/v1/status")(lambda: json_reply(rules.require("v1")))
    assert app(event, None)["statusCode"] == 200
    event["headers"]["authorization"] = "another"
    assert app(event, None)["statusCode"] == 401


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"OPEN_ROUTES": "v2"}, "some of v1,resolve,index"),
        ({"TOKEN_SECRET": "a", "SERVER_TOKEN": "b"}, "only one"),
        ({"OIDC_ISSUER": "https://issuer.example.com", "OIDC_AUDIENCE": "a"}, "LOCKPOINT_OIDC_SUBJECTS"),
        ({"OIDC_ISSUER": "https://issuer.example.com", "OIDC_SUBJECTS": "a"}, "LOCKPOINT_OIDC_AUDIENCE"),
    ],
)
def test_bad_settings_stop_the_start(monkeypatch, settings, message):
    for name, value in settings.items():
        monkeypatch.setenv(f"LOCKPOINT_{name}", value)
    with pytest.raises(LockpointError, match=message):
        access.access_from_environment()
