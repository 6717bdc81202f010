"""Source checks, through the real handlers and with only their roles' permissions. Each test has its own crates."""

import shutil
import socket
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import pytest

from lockpoint.sources.checker import Checker
from lockpoint.times import DAY
from tests.stack.crashes import Crash, check_alerts, crashing_at_every_step, intercepted, later
from tests.stack.deployment import deployed
from tests.stack.sources import Forge, SourceChecks
from tests.stack.watching import Watching
from tests.stack.world import sample_index
from tests.support.advisories import ids
from tests.support.git_server import Reply, git_server
from tests.support.indexes import lockfile

TAMPERED = {"src/lib.rs": "fn two() {}"}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    with git_server(folder) as server:
        forge = Forge(folder, server, sample_index(folder))
        more = {"SourceHosts": "listed.example", "SourceTokenSecret": "sources-token"}
        with deployed(IndexUrl=forge.index.path, **forge.parameters, **more) as stack:
            stack.client("secretsmanager").create_secret(Name="sources-token", SecretString="for-github-alone")
            stack.more_environment = forge.environment
            stack.fill({})
            yield forge, SourceChecks(Watching(stack))


@pytest.fixture
def forge(deployment):
    deployment[0].refusal = None
    deployment[0].server.reset()
    return deployment[0]


@pytest.fixture
def checks(deployment, monkeypatch):
    monkeypatch.setattr("lockpoint.sources.remote.RETRY_DELAYS", (0,))
    checks = deployment[1]
    yield checks
    checks.watching.forget_all()
    list(checks.watching.messages(checks.queue))
    checks.stack._handlers.pop("source", None)


def watch(checks, *releases):
    checks.watching.mirror()
    checks.watching.watch({"a": lockfile(*releases)})


def summaries(checks):
    return [summary for _, summary in checks.watching.summaries()]


def test_each_release_is_checked_once_and_a_difference_reaches_each_file_that_locks_it(forge, checks):
    watching, stack = checks.watching, checks.stack
    good, bad, unwatched = forge.publish("good"), forge.publish("bad", TAMPERED), forge.publish("unwatched")
    watching.mirror()
    watching.watch({"a": lockfile(good, bad), "b": lockfile("good 1.0.0 none", "bad 1.0.0 none"), "c": lockfile(good)})
    assert (checks.verdict("good"), watching.alerts()) == (None, [])

    assert checks.deliver() == []
    assert not any("Authorization" in each.headers for each in forge.server.log)
    assert forge.downloads() == ["bad", "good"]
    assert [checks.verdict(each) for each in ("good", "bad", "unwatched", "absent")] == [
        "equivalent",
        "different",
        None,
        None,
    ]
    alerts = watching.alerts()
    assert [(each["file"], ids(each["came"])) for each in alerts] == [
        (f"watched/{each}", ["source_differs:bad@1.0.0"]) for each in "ab"
    ]
    assert alerts[0]["came"] == watching.audit("a")["findings"]
    assert alerts[0]["came"][0]["differences"] == ["src/lib.rs"]

    watching.watch({"d": lockfile(good, bad)})
    assert (checks.receive(), summaries(checks)) == (None, ["New: source_differs bad 1.0.0."])

    everything = lockfile(good, bad, unwatched)
    reply = stack.request("POST", "/v1/sources", everything).json()
    assert reply["unchecked"] == [{"name": "unwatched", "version": "1.0.0"}]
    assert reply["verdicts"] == [stack.request("GET", f"/v1/sources/{each}/1.0.0").json() for each in ("bad", "good")]
    assert reply["verdicts"][0]["revision"] == forge.repos["bad"].git("rev-parse", "HEAD")
    assert ids(stack.request("POST", "/v1/audit?at=head", everything).json()["findings"]) == [
        "source_differs:bad@1.0.0"
    ]
    assert stack.request("GET", "/v1/sources/not.a.name/1.0.0").status == 400


def test_a_repeated_message_waits_for_the_first_and_then_finds_its_verdict(forge, checks):
    watch(checks, forge.publish("twice"))
    first = checks.receive()
    group = first["Attributes"]["MessageGroupId"]
    checks.stack.client("sqs").send_message(
        QueueUrl=checks.queue, MessageBody=first["Body"], MessageGroupId=group, MessageDeduplicationId="later"
    )
    assert checks.receive() is None
    checks.handle(first)
    checks.handle(checks.receive())
    assert forge.downloads() == ["twice"]


def test_a_verdict_is_only_about_the_file_that_was_checked(forge, checks):
    first = forge.publish("swapped")
    watch(checks, "swapped 1.0.0 none", "absent 1.0.0", f"widget 1.0.0 {'0' * 64}")
    assert (checks.deliver(), checks.verdict("swapped"), forge.downloads()) == ([], "equivalent", ["swapped"])
    forge.index.delete("swapped")
    forge.publish("swapped", TAMPERED)
    checks.watching.mirror()
    assert checks.verdict("swapped") is None
    assert (checks.deliver(), checks.verdict("swapped")) == ([], "different")
    assert checks.stack.request("POST", "/v1/sources", lockfile(first)).json()["verdicts"][0]["verdict"] == "equivalent"


def test_only_the_listed_hosts_are_looked_up_and_a_private_address_is_not_contacted(forge, checks):
    watch(checks, *(forge.publish(each, repository=f"https://{each}.example/a/b") for each in ("listed", "unlisted")))
    looked_up, look_up = [], socket.getaddrinfo

    def as_loopback(host, *rest, **options):
        looked_up.append(host)
        return look_up("127.0.0.1", *rest, **options)

    with patch("socket.getaddrinfo", as_loopback):
        assert checks.deliver() == []
    assert set(looked_up) == {"127.0.0.1", "listed.example"}
    assert {checks.verdict("listed"), checks.verdict("unlisted")} == {"unverified no_repository"}
    assert checks.watching.alerts() == []


def delays(stack, start):
    return [
        each.parameters["VisibilityTimeout"] for each in stack.calls[start:] if "VisibilityTimeout" in each.parameters
    ]


def test_a_throttling_host_is_left_alone_for_as_long_as_it_asks(forge, checks):
    watch(checks, forge.publish("first"), forge.publish("second"))
    forge.refusal, start = Reply(429, headers={"Retry-After": "900"}), len(checks.stack.calls)
    assert [each.code for each in checks.deliver()] == ["upstream_unavailable"] * 2
    assert [each.path.split("/")[1] for each in forge.server.log] == ["crates", "first", "crates"]
    assert [890 < each <= 901 for each in delays(checks.stack, start)] == [True, True]
    assert (checks.verdict("first"), checks.verdict("second")) == (None, None)
    forge.refusal = None
    with later(901):
        assert checks.deliver() == []
    assert (checks.verdict("first"), checks.verdict("second")) == ("equivalent", "equivalent")


def test_a_check_that_keeps_failing_is_a_dead_letter_with_no_verdict_and_is_queued_the_next_day(forge, checks):
    watching, stack = checks.watching, checks.stack
    watch(checks, forge.publish("down"))
    forge.refusal, start = Reply(503), len(stack.calls)
    assert [len(checks.deliver()) for _ in range(9)] == [1] * 8 + [0]
    assert delays(stack, start) == [60, 120, 240, 480, 960, 1920, 3840, 7200]
    assert (checks.verdict("down"), watching.alerts()) == (None, [])
    assert len(list(watching.messages(stack.attributes("SourceDeadLetters")["Ref"]))) == 1
    forge.refusal = None
    with later(DAY):
        watching.mirror()
    assert (checks.deliver(), checks.verdict("down")) == ([], "equivalent")


@pytest.mark.parametrize(("name", "worked", "verdict"), [("slow", 0, None), ("hard", 1000, "unverified too_large")])
def test_running_out_of_time_is_a_verdict_only_if_the_time_went_on_work(forge, checks, name, worked, verdict):
    watch(checks, forge.publish(name))
    with patch("time.process_time", side_effect=[0, worked]):
        errors = checks.deliver(seconds_left=0)
    assert (len(errors), checks.verdict(name)) == (verdict is None, verdict)


def test_a_crate_that_is_too_large_gets_a_verdict(forge, checks):
    watch(checks, forge.publish("large"))
    with patch("lockpoint.sources.downloads.MAX_CRATE_BYTES", 10):
        assert checks.deliver() == []
    assert (checks.verdict("large"), checks.receive()) == ("unverified too_large", None)


def test_a_crate_that_keeps_ending_its_run_gets_a_verdict(forge, checks):
    watch(checks, forge.publish("deadly"))
    with patch.object(Checker, "check", side_effect=Crash):
        for _ in range(3):
            assert checks.verdict("deadly") is None
            with pytest.raises(Crash):
                checks.deliver()
        assert checks.deliver() == []
    assert (checks.verdict("deadly"), checks.receive()) == ("unverified too_large", None)


def test_a_verdict_with_very_many_differences_fits_the_table(forge, checks):
    watch(checks, forge.publish("noisy", {f"src/{number}/{'é' * 900}.rs": "" for number in range(300)}))
    assert (checks.deliver(), checks.verdict("noisy")) == ([], "different")
    assert summaries(checks) == ["New: source_differs noisy 1.0.0."]


def test_what_did_not_pass_is_checked_again_after_a_week_and_a_deleted_repository_clears_nobody(forge, checks):
    watch(checks, forge.publish("fine"), forge.publish("hiding", TAMPERED), forge.publish("private"))
    (forge.folder / "private").rename(forge.folder / "elsewhere")
    checks.deliver()
    assert (checks.verdict("private"), len(summaries(checks))) == ("unverified repository_gone", 1)
    (forge.folder / "elsewhere").rename(forge.folder / "private")
    shutil.rmtree(forge.folder / "hiding")
    forge.downloads()
    for days, checked in [(6, []), (8, ["hiding", "private"]), (9, [])]:
        with later(days * DAY):
            checks.watching.mirror()
            assert (checks.deliver(), forge.downloads()) == ([], checked)
    assert (checks.verdict("private"), checks.verdict("hiding"), summaries(checks)) == ("equivalent", "different", [])


@contextmanager
def another_comparison(stack, verdicts):
    """As after deploying a release whose comparison gives these verdicts, by name."""
    check = Checker.check

    def changed(checker, release):
        result = check(checker, release)
        return replace(result, verdict=verdicts.get(release.name, result.verdict))

    with (
        patch("lockpoint.watch.source_table.method_id", lambda: "another"),
        patch.object(Checker, "check", changed),
        patch.object(stack, "_handlers", {}),
    ):
        yield


def test_no_verdict_outlives_a_change_to_the_comparison_and_only_new_results_are_told(forge, checks):
    watching, names = checks.watching, ("missed", "still", "wronged")
    watch(checks, forge.publish("missed"), forge.publish("still", TAMPERED), forge.publish("wronged", TAMPERED))
    checks.deliver()
    watching.alerts()
    with another_comparison(checks.stack, {"missed": "different", "wronged": "equivalent"}):
        assert [checks.verdict(each) for each in names] == [None] * 3
        assert (watching.mirror(), watching.audit("a")["findings"], watching.alerts()) == (["a"], [], [])
        assert checks.deliver() == []
        assert [checks.verdict(each) for each in names] == ["different", "different", "equivalent"]
    assert summaries(checks) == ["New: source_differs missed 1.0.0. Gone: source_differs wronged 1.0.0."]
    assert [each["name"] for each in watching.audit("a")["findings"]] == ["missed", "still"]


def drop_verdicts(stack):
    table, dynamodb = stack.attributes("SourceTable")["Ref"], stack.client("dynamodb")
    for each in dynamodb.scan(TableName=table)["Items"]:
        dynamodb.delete_item(TableName=table, Key={"pk": each["pk"]})


def test_turning_the_checks_off_and_on_repeats_no_message(forge, checks):
    watch(checks, forge.publish("again", TAMPERED, version := "1.0.0+build.1"))
    checks.deliver()
    assert len(summaries(checks)) == 1
    drop_verdicts(checks.stack)
    checks.watching.notify({"type": "checks_changed"})
    checks.watching.deliver()
    assert (checks.deliver(), checks.verdict("again", version), summaries(checks)) == ([], "different", [])


def test_a_fix_passes_over_a_release_that_differs_from_its_source(forge, checks):
    watching = checks.watching
    locked, tampered = forge.publish("lure"), forge.publish("lure", TAMPERED, "1.0.1")
    forge.publish("lure", version="1.0.2")
    forge.index.time += 4 * DAY
    forge.index.yank("lure", "1.0.0")
    watch(checks, locked)
    assert watching.audit("a")["findings"][0]["fix"]["version"] == "1.0.1"
    watching.watch({"b": lockfile(tampered)})
    checks.deliver()
    assert watching.audit("a")["findings"][0]["fix"]["version"] == "1.0.2"


def test_no_crash_between_an_upload_and_its_message_loses_the_verdict(forge, checks):
    """The crashes of the audits themselves are in test_watching.py."""
    watching, stack = checks.watching, checks.stack
    locked = lockfile(forge.publish("crashing", TAMPERED))
    watching.mirror()

    def crash_when_queueing(operation, parameters, send):
        if parameters.get("QueueUrl") == checks.queue:
            raise Crash
        return send()

    def prepare(number):
        watching.forget_all()
        drop_verdicts(stack)
        watching.put("a", locked)
        if number == 0:
            with intercepted(stack, crash_when_queueing), pytest.raises(Crash):
                watching.deliver()
        watching.deliver()

    def run():
        with patch.object(watching, "deliver"):
            checks.deliver()

    for _, crashed_in in crashing_at_every_step(stack, prepare, run, at_least=7):
        watching.deliver()
        check_alerts(watching.alerts(), "New: source_differs crashing 1.0.0.", crashed_in)
        assert (checks.verdict("crashing"), checks.receive()) == ("different", None)
