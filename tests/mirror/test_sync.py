from types import SimpleNamespace

import pytest

from lockpoint.apps.demo.made_up_index import release_line
from lockpoint.apps.lambdas.scheduled import run_mirror
from tests.support.git_server import git_server
from tests.support.indexes import git
from tests.support.stores import Store, cli, fails, recording

pytestmark = pytest.mark.slow


@pytest.fixture
def eras(index):
    """Three segments, each with one release."""
    eras = []
    for number in range(3):
        root = index.squash() if number else index.tip
        eras.append(SimpleNamespace(root=root, commit=index.publish("era", f"{number}.0.0"), time=index.time))
    return eras


def test_a_run_with_nothing_new_writes_nothing(index, store):
    index.publish("a", "1.0.0")
    store.sync(everything=True)
    watched, calls = recording(store.blobs)
    store.sync(watched, everything=True)
    assert {verb for verb, _ in calls} == {"get", "list"}


def test_a_run_writes_only_the_crates_that_changed(index, remote):
    for name in ("a", "b", "c"):
        index.publish(name, "1.0.0")
    remote.sync()
    index.yank("b", "1.0.0")
    index.yank("b", "1.0.0", False)  # brings back objects that the server thinks we hold
    commit = index.publish("c", "2.0.0")
    watched, calls = recording(remote.blobs)
    remote.sync(watched)
    assert sorted(key[-1] for verb, key in calls if verb == "put" and "/shards/" in key) == ["b", "c"]
    assert remote.commit("b 1.0.0", "c 2.0.0") == commit


def test_several_missed_squashes_lose_no_commit_even_once_archived(tmp_path, index, remote):
    remote.sync()
    commits = {}
    for number in range(3):
        commits[number] = index.publish("a", f"{number}.0.0")
        index.squash()
        index.squash()  # a segment of one commit
    index.archive_snapshots(tmp_path / "archive.git")
    remote.sync()
    assert {number: remote.commit(f"a {number}.0.0") for number in commits} == commits
    assert remote.head.last.id == index.tip


@pytest.mark.parametrize("squashed_since", [False, True])
def test_history_rewritten_without_a_squash_is_named(index, remote, squashed_since):
    base = index.publish("a", "1.0.0")
    index.publish("a", "2.0.0")
    remote.sync()
    before = remote.contents()
    index.commit("Another take", parents=[base])
    if squashed_since:
        index.squash()
    with fails("history_rewritten"):
        remote.sync()
    assert remote.contents() == before


def test_a_copy_of_the_index_that_lags_moves_nothing_back(index, store):
    old, new = index.publish("a", "1.0.0"), index.publish("a", "2.0.0")
    store.sync()
    index.set_branch("master", old)
    store.sync()
    assert store.head.last.id == new


def test_segments_are_chained_by_commit_and_not_by_branch(index, store, eras):
    index.set_branch("snapshot-2024-01-01", eras[2].root)  # an aborted squash
    index.set_branch("snapshot-1999-01-01", eras[1].commit)  # two branches with one tip
    index.set_branch("temp", eras[0].root)
    store.sync(everything=True)
    assert [segment.root for segment in store.head.segments] == [era.root for era in eras]


def test_an_empty_store_gets_the_live_segment_and_since_adds_older_ones(remote, eras):
    remote.sync()
    assert (remote.commit("era 1.0.0"), remote.find("era 1.0.0")["exact"]) == (eras[2].root, False)
    remote.sync(since=eras[1].time)
    assert (remote.commit("era 1.0.0"), remote.commit("era 0.0.0")) == (eras[1].commit, eras[1].root)
    remote.sync(everything=True)
    assert (remote.commit("era 0.0.0"), remote.head.complete) == (eras[0].commit, True)


def test_until_mirrors_one_old_segment_and_the_store_can_grow_from_it(remote, eras):
    remote.sync(until=eras[1].time)
    assert [segment.root for segment in remote.head.segments] == [eras[1].root]
    remote.sync(everything=True)
    assert [remote.commit(f"era {number}.0.0") for number in range(3)] == [era.commit for era in eras]


def test_until_stops_a_store_that_is_behind(store, eras):
    store.sync(until=eras[0].time)
    store.sync(until=eras[1].time)
    assert store.head.last.id == eras[1].commit


def test_a_date_before_all_history_is_an_error(store, eras):
    with fails("unknown_commit"):
        store.sync(until=1)


def test_a_backfill_writes_each_crate_at_most_twice(index, store, small_units):
    for number in range(20):
        index.publish("busy", f"{number}.0.0")
        if number % 5 == 0:
            index.squash()
    watched, calls = recording(store.blobs)
    store.sync(watched, everything=True)
    assert len([key for verb, key in calls if verb == "put" and "/scanned/" in key]) > 10
    assert sorted(key.split("/")[1] for verb, key in calls if verb == "put" and key.endswith("/busy")) == [
        *["lines"] * 2,
        *["shards"] * 2,
    ]


def test_a_server_without_filters_is_refused_unless_allowed(tmp_path, index, eras):
    with git_server(tmp_path, filters=False) as server:
        store = Store(tmp_path / "store", f"{server.url}/index.git")
        arguments = "sync", "--all", "--store", store.path, "--index", store.index
        assert "add --allow-unfiltered" in cli(*arguments, status=3).stderr
        assert not any(request.is_fetch for request in server.log)
        cli(*arguments, "--allow-unfiltered")
    assert store.commit("era 1.0.0") == eras[1].commit


def test_a_shallow_clone_is_refused(tmp_path, index, eras):
    git(tmp_path, "clone", "--bare", "--depth=1", index.path.as_uri(), "shallow.git")
    with fails("upstream_unavailable", "shallow"):
        Store(tmp_path / "store", tmp_path / "shallow.git").sync()


def test_credentials_in_the_index_url_reach_no_message_or_store(remote, eras):
    remote.index = remote.index.replace("//", "//user:s3cret@")
    remote.sync()
    assert "s3cret" not in repr(remote.head)
    remote.server.tamper = lambda body: body[:20]
    with fails("upstream_unavailable") as caught:
        remote.sync()
    assert "s3cret" not in caught.value.message


def test_a_malformed_line_is_named_and_costs_no_other_release(index, store):
    index.files["1/a"] = b'{"name": "a", "vers": "1.0.0", "cks\n\xff\n[]\n' + release_line("a", "2.0.0")
    commit = index.commit()
    assert f"malformed index line for a at {commit}" in cli("sync", "--store", store.path, "--index", index.path).stderr
    assert store.commit("a 2.0.0") == commit
    assert store.client.backend.index_files(commit, ["a"]) == [index.files["1/a"]]
    with fails("unknown_version", "malformed lines for a"):
        store.find("a 1.0.0")


def test_a_failed_scheduled_run_leaves_one_record_with_its_cause(remote, monkeypatch):
    records = []
    monkeypatch.setattr("lockpoint.apps.telemetry.logger.info", lambda message, extra: records.append(extra))
    remote.server.tamper = lambda body: body[:20]
    with fails("upstream_unavailable"):
        run_mirror(remote.blobs, remote.upstream(), lambda: 900, None)
    assert [(each["outcome"], each["error"]) for each in records] == [("failed", "upstream_unavailable")]


def test_the_scheduled_run_stops_in_time_and_the_next_continues(index, remote, small_units):
    cursor = index.tip
    remote.sync()
    commits = [index.publish(f"crate{number}", "1.0.0") for number in range(8)]
    outcomes = []
    while not outcomes or outcomes[-1] == "out_of_time":
        assert remote.head.last.id == cursor
        outcomes.append(run_mirror(remote.blobs, remote.upstream(), lambda: 10, None)["outcome"])
        if len(outcomes) == 1:
            progress = {"kind": "newer", "segments": 1, "phase": "scan", "done": 1, "total": 3}
            assert remote.client.status()["jobs"] == [progress]
    assert len(outcomes) > 4 and outcomes[-1] == "synced"
    assert [remote.commit(f"crate{number} 1.0.0") for number in range(8)] == commits
    assert run_mirror(remote.blobs, remote.upstream(), lambda: 10, None)["outcome"] == "idle"
