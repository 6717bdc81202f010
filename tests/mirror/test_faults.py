"""Kills, races and broken connections. None may give a wrong answer or lose an event."""

import itertools
import random
import threading
from functools import partial

import pytest

from lockpoint.blobs.base import Write
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.errors import Remedy
from lockpoint.history.head import read_head
from lockpoint.history.store import StoreHistory
from lockpoint.queries.find import find
from tests.support.git_server import git_server
from tests.support.histories import CRATES, Truth, grow, outcome, random_lockfiles
from tests.support.indexes import git, lockfile
from tests.support.stores import Store, Watched, cli, fails

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_units")]


class Killed(BaseException):
    pass


@pytest.fixture
def marks(index):
    """Three states of master: one with older segments behind it, and two later ones, across a squash."""
    chance, marks = random.Random(7), []
    for steps, squash in ((6, True), (3, False), (3, True)):
        grow(index, chance, steps)
        if squash:
            index.squash()
        grow(index, chance, 2)
        marks.append(index.tip)
    return marks


def assert_right_for_its_head(history, truth, seed):
    """`history` keeps its cache from call to call."""
    head = read_head(history.blobs)
    if head.segments:
        for packages in random_lockfiles(seed, 3):
            got = outcome(partial(find, history, parse_lockfile(lockfile(*packages))))
            assert got == truth.answer(packages, head.first.id, head.last.id)
        for commit in (head.first, head.last):
            served = history.snapshot().index_files([name.lower() for name in CRATES], commit)
            assert served == [truth.files[commit.id, name] for name in CRATES]


@pytest.mark.parametrize("job", ["first", "newer", "older"])
def test_killed_at_any_write_and_run_again_gives_a_clean_runs_store(tmp_path, index, marks, job):
    truth, kinds = Truth(index.path), set()

    start = Store(tmp_path / "start", index.path)
    index.set_branch("master", marks[0])
    if job != "first":
        start.sync()
    index.set_branch("master", marks[2 if job == "newer" else 0])
    objects = [Write(key, data, None) for key, data in start.contents().items()]

    def prepared(name):
        store = Store(tmp_path / name, index.path)
        store.blobs.put_many(objects)
        return store

    def kill_at(count, writes, verb, key):
        if verb in ("put", "delete") and next(writes) == count:
            kinds.add((verb, key.split("/")[2 if key.startswith("work/") else 1] if "/" in key else key))
            raise Killed

    clean = prepared("clean")
    clean.sync(everything=job == "older")
    for count in itertools.count():
        store = prepared(f"killed-{count}")
        try:
            store.sync(Watched(store.blobs, partial(kill_at, count, itertools.count())), everything=job == "older")
            break
        except Killed:
            assert_right_for_its_head(StoreHistory(store.blobs), truth, count)
        store.sync(everything=job == "older")
        assert store.contents() == clean.contents()
    written = {"head", "pages", "notes", "scanned", "plan", "commits", "lines", "shards", "merged", "revisions"}
    written |= {"changes"} if job == "newer" else set()
    assert {kind for verb, kind in kinds if verb == "put"} == written
    assert ("delete", "notes") in kinds


def test_an_abandoned_first_sync_leaves_nothing_that_another_reads(index, store, marks):
    truth = Truth(index.path)
    interrupt(store)
    store.sync(until=truth.times[truth.commits[1]])
    for seed in range(10):
        assert_right_for_its_head(StoreHistory(store.blobs), truth, seed)


def interleave(tasks, chance, between):
    """Runs each task's store requests one at a time, in long and short random bursts."""
    turns = {task: threading.Semaphore(0) for task in tasks}
    paused, failures = threading.Semaphore(0), []

    def run(task, turn):
        def wait(*_):
            paused.release()
            turn.acquire()

        turn.acquire()
        try:
            task(wait)
        except BaseException as error:
            failures.append(error)
        del turns[task]
        paused.release()

    for task, turn in turns.items():
        threading.Thread(target=run, args=(task, turn), daemon=True).start()
    while turns:
        task = chance.choice(list(turns))
        for _ in range(chance.choice([1, 1, 2, 5, 40])):
            if task in turns:
                turns[task].release()
                paused.acquire()
        between()
    return failures


@pytest.mark.parametrize("seed", range(12))
def test_racing_syncs_and_backfills_lose_and_double_nothing(tmp_path, index, store, marks, seed):
    truth, chance = Truth(index.path), random.Random(seed)
    clean = Store(tmp_path / "clean", index.path)
    index.set_branch("master", marks[0])
    clean.sync()
    if seed % 3:
        store.sync()
    pushes = marks[1:]
    reader, extents = StoreHistory(store.blobs), []

    def between():
        head = read_head(store.blobs)
        if head.segments:
            extents.append((-head.first.position, head.last.position))
            if pushes and chance.random() < 0.1:  # commits, then a squash, arrive during the runs
                index.set_branch("master", pushes.pop(0))
        assert_right_for_its_head(reader, truth, chance.random())

    def syncing(everything):
        return lambda wait: store.sync(Watched(store.blobs, wait), everything=everything)

    tasks = [syncing(everything) for everything in (False, False, True, seed % 2 == 0)]
    assert interleave(tasks, chance, between) == []
    assert all(list(side) == sorted(side) for side in zip(*extents, strict=True))
    index.set_branch("master", marks[2])
    store.sync()
    clean.sync(everything=True)
    assert store.contents() == clean.contents()


@pytest.mark.parametrize("seed", range(5))
def test_a_query_is_right_for_its_head_while_a_whole_sync_passes_it(index, store, marks, seed):
    truth = Truth(index.path)
    index.set_branch("master", marks[0])
    store.sync()
    head = store.head
    index.set_branch("master", marks[2])
    lockfiles = random_lockfiles(seed, 20)
    snapshot = StoreHistory(store.blobs).snapshot()
    store.sync(everything=True)
    stale = type("Stale", (), {"snapshot": lambda _: snapshot})()
    for packages in lockfiles:
        got = outcome(partial(find, stale, parse_lockfile(lockfile(*packages))))
        assert got == truth.answer(packages, head.first.id, head.last.id)


@pytest.mark.parametrize("keep", [0.1, 0.5, 0.9, -30])
def test_a_connection_cut_mid_pack_is_retried_or_named(tmp_path, index, marks, keep):
    clean = Store(tmp_path / "clean", index.path)
    clean.sync()
    packs = itertools.count()

    def cut(body):
        return body[: keep if keep < 0 else int(len(body) * keep)] if b"packfile" in body else body

    with git_server(tmp_path) as server:
        store = Store(tmp_path / "store", f"{server.url}/index.git")
        server.tamper = cut
        with fails("upstream_unavailable", "Cannot fetch"):
            store.sync()
        server.tamper = lambda body: cut(body) if b"packfile" in body and next(packs) % 2 else body
        store.sync()
    assert store.contents() == clean.contents()


def test_a_squash_and_a_move_to_the_archive_during_a_run(tmp_path, index, marks):
    truth = Truth(index.path)

    def squash_once(verb, key):
        if "/scanned/" in key and verb == "put" and index.tip == marks[2]:
            index.squash()
            index.archive_snapshots(tmp_path / "archive.git")

    with git_server(tmp_path) as server:
        store = Store(tmp_path / "store", f"{server.url}/index.git", f"{server.url}/archive.git")
        store.sync(Watched(store.blobs, squash_once))
        assert store.head.last.id == marks[2]
        store.sync(everything=True)
    assert store.head.last.id == index.tip != marks[2]
    for packages in random_lockfiles(0, 20):
        assert outcome(partial(store.find, *packages)) == truth.answer(packages)


def test_a_sync_does_not_build_on_a_lost_object(index, store):
    index.publish("a", "1.0.0")
    store.sync()
    cursor = store.head.last
    store.blobs.delete([store.head.key(kind, "a") for kind in ("lines", "shards")])
    index.publish("a", "2.0.0")
    with fails("store_unavailable", remedy=Remedy.REPAIR):
        store.sync()
    assert store.head.last == cursor


def test_a_backfill_does_not_replace_a_shard_whose_lines_are_lost(index, store):
    index.publish("a", "1.0.0")
    index.squash()
    store.sync()
    store.blobs.delete([store.head.key("lines", "a")])
    with fails("store_unavailable", remedy=Remedy.REPAIR):
        store.sync(everything=True)
    assert store.commit("a 1.0.0") == index.tip


def interrupt(store):
    def kill(verb, key):
        if verb == "put" and "/merged/" in key:
            raise Killed

    with pytest.raises(Killed):
        store.sync(Watched(store.blobs, kill))


def test_a_resumed_sync_does_not_also_say_that_nothing_is_new(index, store):
    index.publish("a", "1.0.0")
    interrupt(store)
    resumed, idle = (cli("sync", "--store", store.path, "--index", index.path).stderr for _ in range(2))
    assert "2 commits" in resumed and "Nothing new" not in resumed and "Nothing new" in idle


@pytest.mark.parametrize("first", [True, False])
def test_an_unfinished_job_whose_commits_are_gone_is_replaced(index, store, first):
    base = index.tip
    if not first:
        store.sync()
    index.publish("a", "1.0.0")
    interrupt(store)
    index.files.pop("1/a")
    index.commit("Another take", parents=[base])
    git(index.path, "prune", "--expire=now")
    store.sync()
    assert store.head.last.id == index.tip
    with fails("unknown_version"):
        store.find("a 1.0.0")


@pytest.mark.parametrize("name", ["notes/0", "scanned/0", "plan"])
@pytest.mark.parametrize("lost", [True, False])
def test_lost_or_damaged_scratch_is_made_again(index, store, name, lost):
    commit = index.publish("a", "1.0.0")
    interrupt(store)
    [key] = [key for key in store.blobs.keys("work/") if key.endswith(name)]
    store.blobs.delete([key]) if lost else store.overwrite(key, lambda data: bytes(len(data)))
    store.sync()
    assert store.commit("a 1.0.0") == commit
