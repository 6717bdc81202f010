"""A root that names another commit is a squash, however it is worded."""

import pytest

from tests.support.stores import cli

OTHER = "12ab" * 10
WORDINGS = [
    "Compact the index\n\nPrevious HEAD: {id}",
    "Start afresh from {id}",
    "Continues {upper}.",
    "See https://git.example.invalid/index/commit/{id}",
    "New root, replaces {short}",
    f"Made by the tool at {OTHER}, from {{id}}",
    f"Previous HEAD was {{id}}\n\nMade by the tool at {OTHER}",
]


def squash(index, wording):
    index.set_branch("snapshot-2024-01-01", index.tip)
    return index.commit(wording.format(id=index.tip, upper=index.tip.upper(), short=index.tip[:7]), parents=[])


@pytest.mark.parametrize("wording", WORDINGS)
@pytest.mark.parametrize("synced_before", [False, True])
def test_it_is_followed_in_both_directions(index, store, wording, synced_before):
    if synced_before:
        store.sync()
    commit = index.publish("a", "1.0.0")
    root = squash(index, wording)
    store.sync()
    if not synced_before:
        assert (store.commit("a 1.0.0"), store.find("a 1.0.0")["exact"]) == (root, False)
        store.sync(everything=True)
    assert (store.commit("a 1.0.0"), store.find("a 1.0.0")["exact"]) == (commit, True)


@pytest.mark.parametrize(
    "wording",
    [f"Start afresh from {OTHER}", "Replaces 12ab12a", "Compact", "Collapse index into one commit", "Squash history"],
)
def test_one_that_cannot_be_followed_gives_no_exact_answer(index, store, wording):
    index.set_branch("snapshot-2024-01-01", index.tip)
    index.publish("a", "1.0.0")
    index.commit(wording, parents=[])
    store.sync(everything=True)
    assert store.find("a 1.0.0")["exact"] is False


@pytest.mark.parametrize("wording", ["Initial commit", "Import of 20240101", "A defaced feedback form"])
def test_a_root_that_names_no_commit_is_where_history_begins(index, store, wording):
    index.publish("a", "1.0.0")
    index.commit(wording, parents=[])
    store.sync(everything=True)
    assert store.find("a 1.0.0")["exact"] is True


def test_a_squash_that_names_nothing_is_a_gap_to_a_mirror_and_is_named_to_a_new_one(tmp_path, index, store):
    store.sync()
    root = index.commit("Squash history", parents=[])
    store.sync()
    assert [gap["before"] for gap in store.client.status()["gaps"]] == [root]
    said = cli("sync", "--all", "--index", index.path, "--store", tmp_path / "new").stderr
    assert f"the squash {root} does not say" in said and "0" * 40 not in said
