"""A reader's cache outlives the head, and hides nothing."""

import random
import shutil
from functools import partial

import pytest
import urllib3

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.history.store import StoreHistory
from lockpoint.queries.find import find
from tests.support.histories import CRATES, Truth, grow, outcome, random_lockfiles
from tests.support.indexes import lockfile
from tests.support.stores import Store, cli, fails, names, recording, served


class Reader:
    """A long-lived reader that records what each query reads."""

    def __init__(self, store, **options):
        watched, self._calls = recording(store.blobs)
        self.history = StoreHistory(watched, **options)

    def reads(self, *crates):
        self._calls.clear()
        self.answer = find(self.history, parse_lockfile(lockfile(*(f"{crate} 1.0.0" for crate in crates))))
        return sorted(key.rpartition("/")[2] for _, key in self._calls)


@pytest.fixture
def reader(index, store):
    for name in "abcdef":
        index.publish(name, "1.0.0")
    store.sync()
    reader = Reader(store)
    assert reader.reads(*"abc") == ["a", "b", "c", "head", "revisions"]
    return reader


def test_a_repeated_query_reads_only_the_head(reader):
    assert reader.reads(*"abc") == ["head"]


def test_after_any_number_of_syncs_only_the_changed_shards_are_read(index, store, reader):
    for change in (partial(index.yank, "b", "1.0.0"), index.squash, partial(index.publish, "other", "1.0.0")):
        change()
        store.sync()
    assert reader.reads(*"abc") == ["b", "changes", "head"]
    assert names(reader.answer["yanked"]) == []  # it was yanked after the lockfile's commit
    assert reader.reads(*"abc") == ["head"]


def test_the_cache_is_bounded_and_hides_no_newer_yank_or_deletion(index, store, reader):
    reader = Reader(store, cache_bytes=1_000)
    assert [reader.reads("a"), reader.reads("a")] == [["a", "head", "revisions"], ["head"]]
    reader.reads(*"bcdef")
    assert reader.reads("a") == ["a", "head"]
    index.yank("a", "1.0.0")
    index.publish("g", "1.0.0")
    store.sync()
    assert (reader.reads(*"ag"), names(reader.answer["yanked"])) == (["a", "changes", "g", "head"], ["a 1.0.0"])
    index.delete("a")
    index.publish("h", "1.0.0")
    store.sync()
    with fails("never_together"):
        reader.reads(*"ah")


def test_a_crate_that_was_cached_as_absent_is_found_once_it_is_published(index, store, reader):
    with fails("unknown_version"):
        reader.reads("new")
    commit = index.publish("new", "1.0.0")
    store.sync()
    reader.reads("new")
    assert reader.answer["commit"] == commit


@pytest.mark.parametrize("harm", ["lost", "garbled", "stale", "overflowed"])
def test_without_a_usable_change_log_every_shard_is_read_again(index, store, reader, monkeypatch, harm):
    monkeypatch.setattr("lockpoint.history.objects.summaries.MAX_CRATES", 1 if harm == "overflowed" else 100)
    start, key = index.tip, store.head.changes_key
    index.publish("d", "2.0.0")
    store.sync()
    earlier = store.blobs.get(key).data
    index.delete("a")
    store.sync()
    if harm == "lost":
        store.blobs.delete([key])
    elif harm != "overflowed":
        store.overwrite(key, lambda data: earlier if harm == "stale" else data[:-1])
    assert reader.reads(*"abc") == ["a", "b", "c", "changes", "head", "revisions"]
    assert [each["name"] for each in reader.answer["withdrawn"]] == ["a"]
    index.publish("e", "2.0.0")
    store.sync()  # which must not paper over the gap
    assert reader.reads(*"abc") == ["changes", "head"]
    assert reader.history.snapshot().changed_since(start) is None


def test_changed_since_names_the_crates_whose_shards_changed(index, store, reader):
    heads = [index.tip]
    for name in ("a", "New"):
        heads.append(index.publish(name, "2.0.0"))
        store.sync()
    snapshot = reader.history.snapshot()
    assert [snapshot.changed_since(head) for head in heads] == [{"a", "new"}, {"new"}, set()]
    assert snapshot.changed_since(snapshot.oldest.id) is snapshot.changed_since("0" * 40) is None


def test_an_index_file_stays_cached_when_the_head_moves(index, store):
    commit = index.publish("a", "1.0.0")
    content = index.files["1/a"]
    store.sync()
    watched, calls = recording(store.blobs)
    history = StoreHistory(watched)

    def file_at(commit):
        snapshot = history.snapshot()
        return snapshot.index_files(["a"], snapshot.resolve(commit))[0]

    assert file_at(commit) == content
    yank = index.yank("a", "1.0.0")
    store.sync()
    calls.clear()
    assert (file_at(commit), calls) == (content, [("get", "head")])
    assert file_at(yank) == index.files["1/a"] != content


@pytest.mark.parametrize("seed", range(8))
def test_a_reader_that_lives_through_syncs_and_backfills_agrees_with_git(index, store, monkeypatch, seed):
    chance, history = random.Random(seed), StoreHistory(store.blobs)
    monkeypatch.setattr("lockpoint.history.objects.summaries.MAX_CRATES", chance.choice([1, 2, 100]))
    grow(index, chance, 10)
    index.squash()
    for step in range(8):
        grow(index, chance, chance.randrange(4))
        store.sync(everything=step == 5)
        if chance.random() < 0.3:
            continue
        snapshot, truth = history.snapshot(), Truth(index.path)
        for packages in random_lockfiles(chance.random(), 6):
            got = outcome(partial(find, history, parse_lockfile(lockfile(*packages))))
            assert got == truth.answer(packages, snapshot.oldest.id, snapshot.newest.id)
        assert snapshot.timelines(CRATES) == StoreHistory(store.blobs).snapshot().timelines(CRATES)


@pytest.mark.slow
@pytest.mark.parametrize("deleted", ["folder", "database"])
def test_a_client_and_a_server_notice_a_store_that_was_deleted_and_synced_again(tmp_path, index, deleted):
    store = Store(tmp_path / "store", index.path)
    sync = partial(cli, "sync", "--index", index.path, "--store", store.path)
    index.publish("a", "1.0.0")
    sync()
    with served(store) as url:

        def both(package):
            reply = urllib3.request("POST", f"{url}/v1/find", body=lockfile(package))
            return {store.commit(package), reply.json()["commit"]}

        assert both("a 1.0.0") == {index.tip}
        index.publish("a", "2.0.0")
        sync()  # into the write-ahead log, which stays while the readers have it open
        assert both("a 2.0.0") == {index.tip}
        shutil.rmtree(store.path) if deleted == "folder" else (tmp_path / "store" / "history.sqlite3").unlink()
        index.publish("b", "1.0.0")
        sync()
        assert both("b 1.0.0") == {index.tip}
    cli("check", "--all", "--index", index.path, "--store", store.path)
