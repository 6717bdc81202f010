import os
import random
from functools import partial

import pytest

from lockpoint.history.store import StoreHistory
from lockpoint.times import format_time
from tests.support.direct import Direct
from tests.support.histories import CRATES, Truth, grow, outcome, random_lockfiles

pytestmark = pytest.mark.slow
SCALE = 10 if os.environ.get("LOCKPOINT_TEST_ALL") else 1


def assert_answers_agree(direct, store, truth, lockfiles):
    answered = 0
    for packages in lockfiles:
        presence = [
            [truth.answer([each], commit, commit).get("commit") for commit in truth.commits] for each in packages
        ]
        held = [list(map(bool, each)) for each in presence]
        if all(each[-1] and each == sorted(each) for each in held):  # none of the releases was ever removed
            assert direct.find(*packages) == store.find(*packages) | {"method": "direct"}, packages
            answered += 1
        elif "error" in (got := outcome(partial(direct.find, *packages))):
            assert got["error"] == "mirror_needed", packages
        else:
            assert got == outcome(partial(store.find, *packages)), packages
    return answered


def assert_moments_agree(direct, store, truth, commits):
    mirror, crates = StoreHistory(store.blobs).snapshot(), [name.lower() for name in CRATES]
    for commit in commits:
        assert direct.files(commit, *crates) == [truth.files[commit, name] for name in CRATES]
        assert direct.resolve(commit[:7]) == commit
        if truth.times[commit] <= mirror.newest.time:
            moment = format_time(truth.times[commit])
            assert direct.resolve(moment) == mirror.resolve(moment).id


def check(direct, index, store, seed, samples):
    chance = random.Random(seed)
    grow(index, chance, 45)
    store.sync(everything=True)
    truth = Truth(index.path)
    direct = direct()
    assert assert_answers_agree(direct, store, truth, random_lockfiles(seed, 60)) > 0
    assert_moments_agree(direct, store, truth, chance.sample(truth.commits, samples))


@pytest.mark.parametrize("seed", range(8 * SCALE))
def test_a_folder_gives_the_mirrors_answer_or_needs_a_mirror_for_a_removed_release(tmp_path, index, store, seed):
    check(partial(Direct, tmp_path / "cache", index.path), index, store, seed, 40)


@pytest.mark.parametrize("seed", range(100, 100 + 3 * SCALE))
def test_a_server_gives_the_mirrors_answer_or_needs_a_mirror_for_a_removed_release(direct, index, store, seed):
    check(lambda: direct, index, store, seed, 10)
