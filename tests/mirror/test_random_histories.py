import random
from functools import partial

import pytest

from lockpoint.history.store import StoreHistory
from lockpoint.mirror.check import Check
from lockpoint.mirror.sync import Sync, Window
from tests.support.histories import CRATES, Truth, grow, outcome, random_lockfiles
from tests.support.stores import recording

pytestmark = pytest.mark.slow


def assert_agrees(store, truth, seed):
    snapshot = StoreHistory(store.blobs).snapshot()
    first, last = snapshot.head.first.id, snapshot.head.last.id
    for packages in random_lockfiles(seed, 40):
        assert outcome(partial(store.find, *packages)) == truth.answer(packages, first, last), packages
    commits = truth.commits[truth.commits.index(first) : truth.commits.index(last) + 1]
    for commit in commits:
        served = snapshot.index_files([name.lower() for name in CRATES], snapshot.resolve(commit))
        assert served == [truth.files[commit, name] for name in CRATES]
        if (time := truth.times[commit]) <= truth.times[last]:
            assert snapshot.commits.by_time(time).id == [each for each in commits if truth.times[each] <= time][-1]


@pytest.mark.parametrize("seed", range(6))
def test_a_store_filled_in_one_job_agrees_with_git_and_goes_on_growing(index, store, small_units, seed):
    chance = random.Random(seed)
    for _ in range(3):
        grow(index, chance, 8)
        index.squash()
    watched, calls = recording(store.blobs)
    window = Window(everything=True) if seed % 2 else Window(since=index.time - 1)
    Sync(watched, store.upstream(), fills_in_one_job=True).run(window)
    written = [key for verb, key in calls if verb == "put" and "/shards/" in key]
    assert len(store.head.segments) > 1 and len(written) == len(set(written))
    assert_agrees(store, Truth(index.path), seed)
    grow(index, chance, 5)
    store.sync(everything=True)
    assert_agrees(store, Truth(index.path), seed)
    check = Check(store.blobs, store.upstream())
    check.everything(repair=False)
    assert check.differences == {}


@pytest.mark.parametrize("seed", range(25))
def test_any_history_synced_in_any_order_agrees_with_a_search_of_git(index, store, small_units, seed):
    chance = random.Random(seed)
    grow(index, chance, 20)
    for _ in range(3):
        store.sync(since=chance.choice([None, index.time - chance.randrange(100_000)]))
        assert_agrees(store, Truth(index.path), seed)
        grow(index, chance, chance.randrange(12))
    store.sync(everything=True)
    assert store.head.complete
    assert_agrees(store, Truth(index.path), seed)
    check = Check(store.blobs, store.upstream())
    check.everything(repair=False)
    assert check.differences == {}
