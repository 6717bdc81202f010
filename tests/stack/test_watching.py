"""Watched lockfiles, through the real handlers and with only their roles' permissions."""

import json
import shutil
from types import SimpleNamespace

import pytest
from botocore.exceptions import EndpointConnectionError

from lockpoint import LockpointError
from lockpoint.apps.demo.made_up_index import dependency, release_line
from lockpoint.times import DAY
from tests.stack.crashes import check_alerts, crashing_at_every_step, intercepted
from tests.stack.deployment import deployed, sample
from tests.stack.watching import Watching
from tests.stack.world import sample_index
from tests.support.indexes import lockfile
from tests.support.stores import fails

GOOD = lockfile("widget 1.0.0")


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """One stack for all tests, and what its store holds once the index's live segment is mirrored and announced."""
    folder = tmp_path_factory.mktemp("watching")
    with deployed(IndexUrl=sample_index(folder).path) as stack:
        watching, s3, store = Watching(stack), stack.client("s3"), stack.attributes("StoreBucket")["Ref"]
        stack.fill({})
        watching.mirror()
        mirrored = {key: s3.get_object(Bucket=store, Key=key)["Body"].read() for key in keys_in(stack, store)}
        yield SimpleNamespace(folder=folder, watching=watching, store=store, mirrored=mirrored)


def keys_in(stack, bucket):
    return [each["Key"] for each in stack.client("s3").list_objects_v2(Bucket=bucket).get("Contents", [])]


def table_items(stack):
    return stack.client("dynamodb").scan(TableName=stack.attributes("WatchTable")["Ref"])["Items"]


@pytest.fixture
def index(deployment):
    """Made again where the stack reads it. Its commits are the same each time."""
    shutil.rmtree(deployment.folder / "index.git")
    return sample_index(deployment.folder)


@pytest.fixture
def unsynced(deployment, index):
    """The stack as it was deployed: nothing stored, nothing queued, and no function warm."""
    watching, stack = deployment.watching, deployment.watching.stack
    for bucket in (deployment.store, watching.bucket):
        for key in keys_in(stack, bucket):
            stack.client("s3").delete_object(Bucket=bucket, Key=key)
    deletions = [{"DeleteRequest": {"Key": {"pk": each["pk"], "sk": each["sk"]}}} for each in table_items(stack)]
    for start in range(0, len(deletions), 25):
        batch = {stack.attributes("WatchTable")["Ref"]: deletions[start : start + 25]}
        stack.client("dynamodb").batch_write_item(RequestItems=batch)
    for queue in stack.client("sqs").list_queues()["QueueUrls"]:
        list(watching.messages(queue))
    stack._handlers.clear()
    return watching


@pytest.fixture
def watching(deployment, unsynced):
    """The mirror has only the live segment, whose head is widget 1.1.0, and has announced that."""
    for key, body in deployment.mirrored.items():
        unsynced.stack.client("s3").put_object(Bucket=deployment.store, Key=key, Body=body)
    return unsynced


def brief(findings):
    return [(each["kind"], f"{each['name']} {each['version']}", each["commit"]) for each in findings]


def news(watching):
    return {each["file"]: (brief(each["came"]), brief(each["went"])) for each in watching.alerts()}


def leftovers(watching):
    return table_items(watching.stack) + keys_in(watching.stack, watching.bucket)


def test_a_bad_release_from_its_publishing_to_the_clean_up(watching, index):
    watching.watch({"careful.lock": lockfile("widget 1.0.0", "widget 1.1.0")})
    audit = watching.audit("careful.lock")
    assert (audit["file"], audit["packages"], audit["findings"], news(watching)) == ("watched/careful.lock", 2, [], {})

    index.publish("widget", "1.2.0")
    assert (watching.mirror(), news(watching)) == ([], {})

    yanks = [("yanked", f"widget {each}", index.yank("widget", each)) for each in ("1.0.0", "1.1.0")]
    assert (watching.mirror(), news(watching)) == (["careful.lock"], {"watched/careful.lock": (yanks, [])})
    assert brief(watching.audit("careful.lock")["findings"]) == yanks

    watching.watch({"updated.lock": lockfile("widget 1.2.0")})
    assert (watching.audit("updated.lock")["findings"], news(watching)) == ([], {})

    removal = [("removed", "widget 1.2.0", index.delete("widget", "1.2.0"))]
    assert (watching.mirror(), news(watching)) == (["updated.lock"], {"watched/updated.lock": (removal, [])})
    assert brief(watching.audit("updated.lock")["findings"]) == removal

    for version in ("1.0.0", "1.1.0"):
        index.yank("widget", version, False)
    assert (watching.mirror(), news(watching)) == (["careful.lock"], {"watched/careful.lock": ([], yanks)})
    audit = watching.audit("careful.lock")
    assert (audit["findings"], audit["mirror"]["head"]) == ([], index.tip)


def test_a_changed_checksum_is_reported_and_another_change_to_the_line_is_not(watching, index):
    watching.watch({"a.lock": GOOD})
    index.files["wi/dg/widget"] = release_line("widget", "1.0.0", pubtime="2024-01-01T00:00:00Z")
    index.commit()
    assert watching.mirror() == []
    index.files["wi/dg/widget"] = release_line("widget", "1.0.0", cksum="f" * 64)
    commit = index.commit()
    assert (watching.mirror(), news(watching)) == (
        ["a.lock"],
        {"watched/a.lock": ([("replaced", "widget 1.0.0", commit)], [])},
    )


def replace(index, digit=None):
    """Give widget 1.0.0 another checksum, or its first one."""
    index.files["wi/dg/widget"] = release_line("widget", "1.0.0", **({"cksum": digit * 64} if digit else {}))
    return index.commit()


def test_what_happens_to_a_release_between_two_runs_is_reported_once(watching, index):
    watching.watch({"a.lock": GOOD, "bare.lock": lockfile("widget 1.0.0 none")})

    def run():
        watching.mirror()
        told = news(watching)
        watching.notify({"type": "anything_changed"})
        watching.deliver()
        assert watching.alerts() == []
        return told.get("watched/a.lock"), told.get("watched/bare.lock")

    removal = [("removed", "widget 1.0.0", index.delete("widget", "1.0.0"))]
    index.publish("widget", "1.0.0")
    assert run() == ((removal, removal), (removal, removal))

    for digit in "ef":
        replacement = [("replaced", "widget 1.0.0", replace(index, digit))]
        assert run() == ((replacement, []), (replacement, []))

    back = [("replaced", "widget 1.0.0", replace(index))]
    locked, bare = run()
    assert (locked[0], len(locked[1]), bare) == ([], 1, (back, []))

    replacement = [("replaced", "widget 1.0.0", replace(index, "d"))]
    back = [("replaced", "widget 1.0.0", replace(index))]
    assert run() == ((replacement, replacement), (back, []))


def test_what_happened_before_a_file_locked_the_release_is_not_reported(watching, index):
    index.publish("gadget", "1.0.0")
    watching.mirror()
    watching.watch({"a.lock": lockfile("gadget 1.0.0"), "broken.lock": GOOD})
    watching.watch({"broken.lock": b"<<<<<<< HEAD\n"})
    watching.alerts()
    removal = [("removed", "widget 1.0.0", index.delete("widget", "1.0.0"))]
    index.publish("widget", "1.0.0")
    watching.mirror()
    watching.watch(dict.fromkeys(["a.lock", "broken.lock", "new.lock"], GOOD))
    assert news(watching) == {"watched/broken.lock": (removal, removal)}


def test_a_message_has_the_audits_ids_and_wording_with_the_gravest_first(watching, index):
    watching.watch({"a.lock": lockfile("widget 1.0.0", "widget 1.1.0")})
    index.yank("widget", "1.0.0")
    index.delete("widget", "1.1.0")
    watching.mirror()
    [alert] = watching.alerts()
    assert alert["summary"] == "New: 1 removed, 1 yanked."
    assert alert["details"] == ["New: widget 1.1.0. Deleted from the index.", "New: widget 1.0.0. Yanked."]
    assert [each["id"] for each in alert["came"]] == ["yanked:widget@1.0.0", "removed:widget@1.1.0"]


def test_a_yank_that_pushes_towards_a_takeover_warns_of_the_update(watching, index):
    watching.watch({"a.lock": lockfile("widget 1.1.0")})
    index.time += 200 * DAY
    index.publish("payload", "1.0.0")
    index.publish("widget", "1.1.1", [dependency("payload", "^1")])
    index.time += 4 * DAY
    index.yank("widget", "1.1.0")
    watching.mirror()
    [alert] = watching.alerts()
    assert alert["summary"] == "Do not run a plain `cargo update`. New: yanked widget 1.1.0."
    assert "widget 1.1.1 looks like a takeover" in alert["details"][0]
    assert alert["came"][0]["fix"]["version"] == "1.0.0"


def test_a_yank_reads_only_the_files_that_lock_the_version(watching, index):
    index.publish("Gadget", "1.0.0")
    watching.mirror()
    concerned = {f"a b+é/%41/{number}": lockfile("Gadget 1.0.0", "widget 1.0.0") for number in range(3)}
    watching.watch({**concerned, **{f"other{number}": GOOD for number in range(5)}})
    index.yank("Gadget", "1.0.0")
    index.yank("widget", "1.1.0")
    assert watching.mirror() == sorted(concerned)
    assert watching.summaries() == [(f"watched/{each}", "New: yanked Gadget 1.0.0.") for each in concerned]


def test_a_publish_clears_an_unknown_and_audits_nothing_else(watching, index):
    watching.watch({"early.lock": lockfile("widget 2.0.0"), "wrong.lock": lockfile("absent 1.0.0"), "good.lock": GOOD})
    assert sorted(news(watching)) == ["watched/early.lock", "watched/wrong.lock"]
    index.publish("widget", "2.0.0")
    assert watching.mirror() == ["early.lock"]
    assert watching.summaries() == [("watched/early.lock", "Gone: unknown widget 2.0.0.")]


def test_a_backfill_audits_only_the_files_with_an_unknown(unsynced, index):
    watching, stack = unsynced, unsynced.stack
    index.publish("gone", "1.0.0")
    removal = index.delete("gone")
    index.yank("widget", "1.0.0")
    index.squash()
    stack.fill({})
    watching.mirror()
    watching.watch({"old.lock": lockfile("gone 1.0.0"), "yanked.lock": GOOD})
    watching.alerts()
    stack.fill({"all": True})
    assert watching.mirror() == ["old.lock"]
    came, went = [("removed", "gone 1.0.0", removal)], [("unknown", "gone 1.0.0", None)]
    assert news(watching) == {"watched/old.lock": (came, went)}


def test_a_file_put_before_the_first_sync_is_audited_after_it(unsynced, index):
    watching, stack = unsynced, unsynced.stack
    watching.watch({"a.lock": GOOD})
    assert watching.audit("a.lock")["error"]["code"] == "mirror_empty"
    stack.fill({})
    assert (watching.mirror(), watching.audit("a.lock")["findings"]) == (["a.lock"], [])
    index.publish("gadget", "1.0.0")
    assert watching.mirror() == []


def test_an_encoded_lockfile_waits_for_the_mirror_to_reach_its_commit(watching, index, store):
    index.publish("widget", "2.0.0")
    store.sync()
    watching.watch({"word": store.client.encode(lockfile("widget 2.0.0"))["encoded"]})
    assert watching.audit("word")["error"]["code"] == "unknown_commit"
    assert (watching.mirror(), watching.audit("word")["findings"]) == (["word"], [])


def test_replacing_and_deleting_a_file_take_effect(watching, index):
    yank = index.yank("widget", "1.0.0")
    watching.mirror()
    watching.watch({"a.lock": GOOD})
    assert news(watching) == {"watched/a.lock": ([("yanked", "widget 1.0.0", yank)], [])}
    watching.watch({"a.lock": lockfile("widget 1.1.0")})
    assert news(watching) == {"watched/a.lock": ([], [("yanked", "widget 1.0.0", yank)])}
    index.yank("widget", "1.0.0", False)
    assert watching.mirror() == []

    watching.delete("a.lock")
    watching.deliver()
    index.yank("widget", "1.1.0")
    assert (watching.mirror(), news(watching), leftovers(watching)) == ([], {}, [])


def test_a_file_that_cannot_be_audited_says_so_once_and_keeps_its_findings(watching, index):
    index.yank("widget", "1.0.0")
    watching.mirror()
    for body in (GOOD, b"<<<<<<< HEAD\n", b"", GOOD):
        watching.watch({"a.lock": body, "folder/": b""})
        assert ("error" in watching.audit("a.lock")) == (body != GOOD)
    assert [summary for _, summary in watching.summaries()] == [
        "New: yanked widget 1.0.0.",
        "It cannot be audited: invalid_lockfile.",
        "It can be audited now, and has no new findings.",
    ]


def test_repeated_and_late_events_send_no_second_message(watching, index):
    watching.put("a.lock", GOOD)
    bodies = watching.deliver()
    index.yank("widget", "1.0.0")
    watching.stack.invoke("mirror", sample("mirror"))
    bodies += watching.deliver()
    assert len(watching.alerts()) == 1
    for body in (*bodies, *reversed(bodies)):
        watching.handle(body)
    watching.deliver()
    assert (watching.alerts(), len(watching.audit("a.lock")["findings"])) == ([], 1)


def test_another_buckets_notification_is_ignored(watching):
    watching.stack.calls.clear()
    watching.stack.invoke("watch", sample("watch-upload"))
    assert watching.stack.calls == []


def test_a_message_with_thousands_of_findings_fits_the_topic(watching):
    watching.watch({"a.lock": lockfile(*(f"widget 2.0.{number}" for number in range(1_500)))})
    [alert] = watching.alerts()
    assert (alert["summary"], len(alert["came"]) + alert["omitted"]) == ("New: 1,500 unknown.", 1_500)
    assert alert["omitted"] and len(watching.audit("a.lock")["findings"]) == 1_500


def test_no_crash_after_a_yank_loses_its_message(watching, index):
    """From the mirror's first write to the watch function's last."""
    watching.watch({"a.lock": GOOD})

    def prepare(number):
        index.yank("widget", "1.0.0", yanked := number % 2 == 0)
        return yanked

    for yanked, crashed_in in crashing_at_every_step(watching.stack, prepare, watching.mirror):
        check_alerts(watching.alerts(), f"{'New' if yanked else 'Gone'}: yanked widget 1.0.0.", crashed_in)
        assert len(watching.audit("a.lock")["findings"]) == yanked


def test_no_crash_after_an_upload_loses_its_message_or_leaves_anything_behind(watching):
    def prepare(number):
        watching.watch({"a.lock": GOOD})
        watching.put("a.lock", lockfile("widget 2.0.0"))

    for _, crashed_in in crashing_at_every_step(watching.stack, prepare, watching.deliver):
        check_alerts(watching.alerts(), "New: unknown widget 2.0.0.", crashed_in)
        subjects = {each["pk"]["S"] for each in leftovers(watching) if "pk" in each}
        assert subjects == {"*every file", "*unexplained", "*advisories widget", "widget 2.0.0"}
        watching.delete("a.lock")
        watching.deliver()
        assert leftovers(watching) == []


def test_a_yank_announced_while_a_new_file_subscribes_is_not_missed(watching, index):
    stack, waiting = watching.stack, [True]

    def yank_first(operation, parameters, send):
        if operation == "BatchWriteItem" and waiting and waiting.pop():
            index.yank("widget", "1.0.0")
            stack.invoke("mirror", sample("mirror"))
            for body in watching.messages(watching.queue):  # the notice finds no subscriber
                watching.handle(body)
        return send()

    watching.put("a.lock", GOOD)
    [upload] = watching.messages(watching.queue)
    with intercepted(stack, yank_first):
        watching.handle(upload)
    assert watching.summaries() == [("watched/a.lock", "New: yanked widget 1.0.0.")]


def test_two_runs_never_audit_one_file_at_once(watching, monkeypatch):
    monkeypatch.setattr("lockpoint.watch.table._RETRY_DELAYS", (0,))
    notice = json.dumps({"type": "audit_file", "key": "watched/a.lock"})

    def overtake(operation, parameters, send):
        if operation == "Publish":
            with fails("store_unavailable", "another run"):
                watching.handle(notice)
        return send()

    with intercepted(watching.stack, overtake):
        watching.watch({"a.lock": lockfile("widget 2.0.0")})
    watching.handle(notice)
    assert len(watching.alerts()) == 1


def test_a_failed_read_ends_in_the_dead_letters_and_never_in_an_audit(watching):
    def store_is_down(operation, parameters, send):
        if "/shards/" in parameters.get("Key", ""):
            raise EndpointConnectionError(endpoint_url="the store")
        return send()

    watching.put("a.lock", lockfile("widget 2.0.0"))
    with intercepted(watching.stack, store_is_down):
        for _ in range(5):
            with pytest.raises(LockpointError):
                watching.deliver()
        assert watching.deliver() == []
    assert (watching.audit("a.lock"), watching.alerts()) == (None, [])

    for body in watching.messages(watching.stack.attributes("WatchDeadLetters")["Ref"]):
        watching.handle(body)
    assert watching.summaries() == [("watched/a.lock", "New: unknown widget 2.0.0.")]


def test_a_mirror_that_cannot_say_what_changed_has_every_file_audited(watching, index):
    watching.watch({"a.lock": GOOD, "b.lock": b"not a lockfile"})
    watching.alerts()
    bucket, _, prefix = watching.stack.outputs["Store"].removeprefix("s3://").partition("/")
    watching.stack.client("s3").delete_object(Bucket=bucket, Key=f"{prefix}/announced")
    index.yank("widget", "1.0.0")
    assert (watching.mirror(), list(news(watching))) == (["a.lock", "b.lock"], ["watched/a.lock"])
