"""A query that meets a lost or out-of-date object says so, and gives no wrong answer."""

import pytest

from lockpoint.errors import Remedy
from lockpoint.history.objects.commits import partition_key
from lockpoint.history.objects.summaries import Revision, RevisionTable
from lockpoint.history.store import StoreHistory
from lockpoint.mirror.check import Check
from tests.support.indexes import lockfile
from tests.support.stores import Store, Watched, fails


def needs_repair(match):
    return fails("store_unavailable", match, remedy=Remedy.REPAIR)


def repair(store):
    check = Check(store.blobs, store.upstream())
    check.everything(repair=True)
    return {key.partition("/")[2] or key for key in check.differences}


def file_at(store, commit):
    return store.client.backend.index_files(commit, ["a"])[0]


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("missed", ["yank", "deletion", "release", "backfill"])
def test_a_crate_whose_objects_were_both_put_back_is_noticed(index, store, missed, warm):
    published = index.publish("a", "1.0.0")
    index.squash()
    store.sync()
    earlier = store.contents([store.head.key(kind, "a") for kind in ("shards", "lines")])
    reader = store if warm else Store(store.path, index.path)
    assert store.commit("a 1.0.0") and file_at(store, index.tip)
    changes = {"yank": index.yank, "deletion": index.delete, "release": lambda *_: index.publish("a", "2.0.0")}
    commit = changes[missed]("a", "1.0.0") if missed in changes else published
    store.sync(everything=missed == "backfill")
    right = Store(store.path, index.path).find("a 1.0.0")
    for key, data in earlier.items():
        store.overwrite(key, lambda _, data=data: data)
    with needs_repair("shards/a is damaged .it is out of date"):
        reader.find("a 1.0.0")
    with needs_repair("lines/a is damaged .it is out of date"):
        file_at(reader, commit)
    assert repair(store) == {"lines/a"}
    assert reader.find("a 1.0.0") == right


def test_a_crate_whose_objects_are_both_lost_is_no_unknown_crate(index, store):
    commit = index.publish("a", "1.0.0")
    store.sync()
    store.blobs.delete([store.head.key(kind, "a") for kind in ("shards", "lines")])
    with needs_repair("missing"):
        store.find("a 1.0.0")
    with needs_repair("missing"):
        file_at(store, commit)


def test_a_sync_between_reading_a_shard_and_the_revision_table_is_no_damage(index, store):
    index.publish("a", "1.0.0")
    store.sync()
    index.publish("a", "2.0.0")

    class ShardsFirst(Watched):
        def get_many(self, keys):
            return super().get_many(keys[::-1])[::-1]

    blobs = ShardsFirst(store.blobs, lambda _, key: key.endswith("/revisions") and store.sync())
    assert list(StoreHistory(blobs).snapshot().timelines(["a"])["a"]) == ["1.0.0"]
    assert store.head.last.id == index.tip


def test_a_damaged_revision_table_stops_neither_queries_nor_syncs(index, store):
    index.publish("a", "1.0.0")
    store.sync()
    for harm in (lambda data: data[:-6] + b"xxxxxx", lambda data: data[1:]):
        store.overwrite(store.head.revisions_key, harm)
        commit = index.publish("a", f"{index.time}.0.0")
        store.sync()
        assert Store(store.path, index.path).commit(f"a {index.time - 3600}.0.0") == commit
        assert repair(store) == set()


def test_a_revision_table_that_expects_too_much_is_repaired(index, store):
    commit = index.publish("a", "1.0.0")
    store.sync()
    key, sound = store.head.revisions_key, store.contents()
    table = RevisionTable(key, sound[key])
    table.advance({"a": Revision(9, 9_999), "never": Revision(1, 1)})
    store.overwrite(key, lambda _: table.to_bytes())
    with needs_repair("out of date"):
        store.find("a 1.0.0")
    assert repair(store) == {"revisions"}
    assert (store.commit("a 1.0.0"), store.blobs.get(key).data) == (commit, sound[key])


@pytest.mark.parametrize("digits", [7, 40])
@pytest.mark.parametrize("large", [False, True])
def test_a_lost_partition_is_no_unknown_commit(index, store, monkeypatch, digits, large):
    commit = index.publish("a", "1.0.0")
    index.squash()
    store.sync(everything=True)
    if large:
        monkeypatch.setattr("lockpoint.history.reading.commits._EVEN_PARTITION", 0)
    store.blobs.delete([partition_key(store.head, commit)])
    with needs_repair("commits/"):
        store.client.backend.commit_at(commit[:digits])
    repair(store)
    assert store.client.backend.commit_at(commit[:digits]) == commit


@pytest.mark.parametrize("name", ["head", "shards/a", "revisions"])
def test_a_store_from_a_newer_release_is_not_reported_as_retryable(index, store, name):
    index.publish("a", "1.0.0")
    store.sync()
    key = name if name == "head" else f"{store.head.generation}/{name}"
    store.overwrite(key, lambda data: data.replace(b"LP\x01", b"LP\x03", 1))
    index.publish("a", "2.0.0")
    for use in (lambda: store.client.find(lockfile("a 1.0.0")), store.sync):
        with fails("store_unavailable", "store format 3.*Upgrade") as caught:
            use()
        assert (caught.value.retryable, caught.value.http_status, caught.value.remedy) == (False, 500, None)


@pytest.mark.parametrize("lost", [["shards/a_b"], ["shards/a_b", "revisions"]], ids=["with-table", "without-table"])
def test_a_lost_shard_is_no_unknown_crate_in_an_audit_or_a_history(index, store, lost):
    index.publish("a_b", "1.0.0")
    store.sync()
    store.blobs.delete([f"{store.head.generation}/{name}" for name in lost])
    for use in (lambda: store.audit(lockfile("a_b 1.0.0")), lambda: store.client.history("A-B")):
        with needs_repair("shards/a_b"):
            use()
    assert store.audit(lockfile("absent 1.0.0"))["findings"][0]["kind"] == "unknown"
