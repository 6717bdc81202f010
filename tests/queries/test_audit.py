"""`audit` and `history` on made-up indexes."""

import random
import time
from datetime import timedelta

import pytest

from lockpoint import Client
from lockpoint.apps.cli.audit_text import describe_audit
from lockpoint.apps.demo.made_up_index import made_up_checksum, release_line
from lockpoint.errors import LockpointError
from lockpoint.history.store import StoreHistory
from lockpoint.queries.audit import AUDIT, AuditRequest
from lockpoint.queries.commit import COMMIT, CommitRequest
from lockpoint.queries.context import Context
from lockpoint.queries.find import FIND
from lockpoint.times import HOUR, format_time
from tests.support.documents import spdx, spdx_package
from tests.support.histories import CRATES, grow, random_lockfiles
from tests.support.index_log import IndexLog, findings_of, locked_releases, same_events
from tests.support.indexes import lockfile
from tests.support.stores import Watched, fails, recording

OTHER = "f" * 64


def kinds(audit):
    return [(each["name"], each["kind"], each["commit"]) for each in audit["findings"]]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_events_and_findings_of_a_random_history_are_gits(index, store, seed):
    grow(index, chance := random.Random(seed), 90)
    store.sync(everything=True)
    log = IndexLog(index.path)
    for crate in map(str.lower, CRATES):
        assert same_events(store.client.history(crate), log.events(crate)), crate
    for packages in random_lockfiles(seed, 150):
        data, until = lockfile(*packages), chance.choice(log.commits)
        expected = log.findings(locked_releases(data), until, until.time - 20 * HOUR)
        assert findings_of(store.client.audit(data, at=until.id, min_age="20h")) == expected, packages


def test_one_bad_package_hides_no_other(index, store):
    for name in "abcde":
        index.publish(name, "1.0.0")
    yank, removal = index.yank("a", "1.0.0"), index.delete("b")
    index.files["1/c"] = release_line("c", "1.0.0", cksum=OTHER)
    replacement = index.commit()
    store.sync()
    audit = store.audit(lockfile("a 1.0.0", "b 1.0.0", "c 1.0.0", f"d 1.0.0 {OTHER}", "e 1.0.0", "f 1.0.0"))
    assert kinds(audit) == [
        ("a", "yanked", yank),
        ("b", "removed", removal),
        ("c", "replaced", replacement),
        ("d", "checksum_mismatch", None),
        ("f", "unknown", None),
    ]
    assert audit["findings"][3]["checksums"] == {"locked": OTHER, "index": [made_up_checksum("d", "1.0.0")]}
    assert (audit["at"], audit["packages"], audit["warnings"]) == (format_time(index.time), 6, [])


def test_via_is_a_shortest_path_from_the_workspace(index, store):
    for name in "abcd":
        index.publish(name, "1.0.0")
    index.yank("d", "1.0.0")
    store.sync()
    data = lockfile(*(f"{name} 1.0.0" for name in "abcd"))
    for name, needs in {"app": ["a", "c"], "a": ["b"], "b": ["d"], "c": ["d"]}.items():
        data = data.replace(b'name = "%s"\n' % name.encode(), f'name = "{name}"\ndependencies = {needs}\n'.encode())
    assert [each["via"] for each in store.audit(data)["findings"]] == [["app", "c"]]


def test_the_minimum_age_is_never_passed_on_history_that_the_mirror_lacks(index, store):
    published = index.publish("a", "1.0.0")
    index.time += 100 * HOUR
    root = index.squash()
    index.time += 9 * HOUR
    index.publish("b", "1.0.0")
    store.sync()

    def audit(hours):
        return store.audit(lockfile("a 1.0.0"), min_age=timedelta(hours=hours))

    assert kinds(audit(10)) == []
    assert (kinds(audit(11)), audit(11)["findings"][0]["exact"]) == ([("a", "young", root)], False)
    assert "too late to prove the minimum age" in audit(11)["warnings"][0]
    store.sync(everything=True)
    assert (kinds(audit(111)), kinds(audit(112))) == ([], [("a", "young", published)])


def test_a_time_outside_the_mirror_is_an_error(index, store):
    index.publish("a", "1.0.0")
    store.sync()
    for code, at in (("mirror_stale", "2030-01-01"), ("unknown_commit", "2001-01-01"), ("invalid_request", "2024-13")):
        with fails(code):
            store.client.audit(lockfile("a 1.0.0"), at=at)


def test_ignore_accepts_a_crate_or_one_version_and_refuses_a_range(store):
    store.sync()
    audit = store.audit(lockfile("a 1.0.0", "a 2.0.0", "b 1.0.0", "b 2.0.0"), ignore=["a", "b@1.0.0"])
    assert ([each["version"] for each in audit["findings"]], len(audit["ignored"])) == (["2.0.0"], 3)
    with fails("invalid_request", "whole version"):
        store.audit(lockfile(), ignore=["a@1"])


def test_only_an_ignore_that_names_its_kind_accepts_a_removal_or_another_checksum(index, store):
    for name in "abcd":
        index.publish(name, "1.0.0")
    index.yank("a", "1.0.0")
    index.delete("b")
    index.files["1/c"] = release_line("c", "1.0.0", cksum=OTHER)
    index.commit()
    store.sync()
    data = lockfile("a 1.0.0", "b 1.0.0", "c 1.0.0", f"d 1.0.0 {OTHER}")
    audit = store.audit(data, ignore=["a", "b", "c@1.0.0", "d", "yanked:d", "a@2.0.0"])
    ids = [each["id"] for each in audit["findings"]]
    assert ids == ["removed:b@1.0.0", "replaced:c@1.0.0", "checksum_mismatch:d@1.0.0"]
    assert audit["unused_ignores"] == ["b", "c@1.0.0", "d", "yanked:d", "a@2.0.0"]
    audit = store.audit(data, ignore=ids)
    assert ([each["id"] for each in audit["findings"]], audit["unused_ignores"]) == (["yanked:a@1.0.0"], [])
    with fails("invalid_request", "The kinds of finding are"):
        store.audit(data, ignore=["deleted:b"])


@pytest.mark.parametrize(("hours", "is_stale"), [(-1, False), (23, False), (25, True)])
def test_the_head_stands_in_for_a_later_time_only_for_a_day(index, store, hours, is_stale):
    index.time = int(time.time()) - (hours + 1) * HOUR
    index.publish("a", "1.0.0")
    store.sync()
    data, head = lockfile("a 1.0.0"), format_time(index.time)
    assert store.client.audit(data, at="head")["at"] == head
    for at in (None, format_time(index.time + max(hours, 0) * HOUR)):
        if is_stale:
            with fails("mirror_stale", head):
                store.client.audit(data, at=at)
        else:
            assert store.client.audit(data, at=at)["at"] == head


def test_a_release_that_came_after_the_moment_says_when(index, store):
    index.publish("a", "1.0.0")
    root = index.squash()
    index.publish("a", "2.0.0")
    store.sync()
    audit = store.client.audit(lockfile("a 2.0.0"), at=root)
    [finding] = audit["findings"]
    assert (finding["kind"], finding["published_at"], audit["warnings"]) == ("unknown", format_time(index.time), [])
    assert f"not published until {format_time(index.time)}" in describe_audit("Cargo.lock", audit)


@pytest.mark.parametrize("text", ["yesterday", "z", "abc", "\u0663" * 8, "../head", "a" * 41, "2024"])
def test_text_that_names_no_moment_is_refused_wherever_one_is_taken(index, store, tmp_path, monkeypatch, text):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    store.sync()
    with fails("invalid_request"):
        store.client.audit(lockfile("a 1.0.0"), at=text)
    with fails("invalid_request"):
        store.client.find(lockfile("a 1.0.0"), text)
    for client in (store.client, Client(direct=True, index=index.path)):
        with fails("invalid_request"):
            client.backend.ask(COMMIT, CommitRequest(text))


def test_a_flag_in_a_query_is_yes_or_no_or_an_error():
    flags = [FIND.parse_request({}, {"timeline": text}, b"").timeline for text in ("yes", "TRUE", "1", "no", "0", "")]
    assert flags == [True, True, True, False, False, False]
    with fails("invalid_request", "timeline"):
        FIND.parse_request({}, {"timeline": "please"}, b"")


def test_a_checksum_that_needs_explaining_gets_a_warning(index, store):
    index.publish("a", "1.0.0")
    index.publish("a", "1.0.0", cksum=OTHER)
    index.publish("b", "1.0.0+one")
    index.publish("b", "1.0.0+two", cksum=OTHER)
    store.sync()
    duplicate, twin = store.audit(lockfile("a 1.0.0", f"b 1.0.0+one {OTHER}"))["warnings"]
    assert "duplicate lines for a 1.0.0" in duplicate and "that of b 1.0.0+two" in twin
    [unsure] = store.audit(lockfile("a 1.0.0 none", "b 1.0.0+one"))["warnings"]
    assert "several checksums for a 1.0.0" in unsure


def test_it_reads_the_head_and_the_locked_crates_shards_and_a_failed_read_is_an_error(index, store):
    for name in "abc":
        index.publish(name, "1.0.0")
    store.sync()
    request, (watched, calls) = (
        AuditRequest(body=lockfile("a 1.0.0", "b 1.0.0", "b 2.0.0"), at="head"),
        recording(store.blobs),
    )
    AUDIT.answer(Context(StoreHistory(watched)), request)
    read = sorted(key.removeprefix(f"{store.head.generation}/") for _, key in calls)
    assert read == [
        "advisories/head",
        "head",
        "lines/b",
        "revisions",
        "shards/a",
        "shards/b",
    ]  # the lines are for a fix

    def fail(verb, key):
        if key.endswith("/b"):
            raise LockpointError("store_unavailable", "Down.")

    with fails("store_unavailable"):
        AUDIT.answer(Context(StoreHistory(Watched(store.blobs, fail))), request)


@pytest.mark.parametrize("asked", ["My-Big_crate", "my-big-crate", "MY_BIG_CRATE", "my_big-crate"])
def test_history_finds_a_crate_however_it_is_spelled(index, store, asked):
    index.publish("My-Big_crate", "1.0.0")
    store.sync()
    assert store.client.history(asked)["name"] == "My-Big_crate"


def test_history_of_one_version_and_of_what_never_was(index, store):
    commits = [index.publish("a", version) for version in ("1.0.0+x", "2.0.0")]
    store.sync()
    assert [each["commit"] for each in store.client.history("a@1.0.0")["events"]] == commits[:1]
    for code, crate in (("unknown_version", "a@3.0.0"), ("unknown_crate", "b"), ("invalid_request", "../head")):
        with fails(code):
            store.client.history(crate)


def test_history_mentions_a_namesake_with_another_spelling(index, store):
    index.publish("a-b", "1.0.0")
    index.delete("a-b")
    index.publish("a_b", "2.0.0")
    store.sync()
    history = store.client.history("a-b")
    assert (history["name"], history["warnings"]) == ("a-b", ["The index has also had a crate named a_b."])


@pytest.mark.slow
def test_a_search_of_git_finds_any_inputs_commit_and_leaves_the_rest_to_a_mirror(index, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    commit = index.publish("a", "1.0.0")
    index.yank("a", "1.0.0")
    client, data = Client(direct=True, index=str(index.path)), lockfile("a 1.0.0")
    for source in (data, client.encode(data)["encoded"], spdx([*map(spdx_package, ("a 1.0.0", "private 1.0.0"))])):
        assert [client.find(source)[key] for key in ("commit", "method")] == [commit, "direct"]
    for ask in (lambda: client.history("a"), lambda: client.find(data, timeline=True)):
        with fails("mirror_needed"):
            ask()
