"""Naming commits, and what the errors say when a store cannot answer."""

import hashlib
import itertools

import pytest
from dulwich.objects import Commit

from lockpoint.apps.demo.made_up_index import made_up_checksum
from lockpoint.errors import Remedy
from lockpoint.history.store import StoreHistory
from tests.support.indexes import git
from tests.support.stores import fails


def test_a_commit_may_be_abbreviated_in_either_case(index, store):
    commit = index.publish("a", "1.0.0")
    store.sync()
    snapshot = StoreHistory(store.blobs).snapshot()
    assert {snapshot.resolve(text) for text in (commit, commit[:7], commit[:21].upper())} == {snapshot.newest}
    with fails("unknown_commit", remedy=Remedy.NEWER_HISTORY):
        snapshot.resolve(commit[:6] + ("0" if commit[6] != "0" else "1"))


def _two_commits_that_start_alike(index):
    """Two commits of one branch whose ids share seven digits, and the parent of the second."""
    tree = git(index.path, "rev-parse", "master^{tree}").decode().strip()
    person = f"made-up <index@example.invalid> {index.time} +0000"

    def commit(parent, number):
        text = f"tree {tree}\nparent {parent}\nauthor {person}\ncommitter {person}\n\n{number}\n".encode()
        return hashlib.sha1(b"commit %d\0%s" % (len(text), text)).hexdigest(), text

    chain, tip = {}, index.tip
    for _ in range(2_000):
        tip, text = commit(tip, 0)
        chain[tip[:7]] = tip, text
    last = next(each for each in (commit(tip, n) for n in itertools.count()) if each[0][:7] in chain)
    index.repo.object_store.add_objects([(Commit.from_string(text), None) for _, text in (*chain.values(), last)])
    return chain[last[0][:7]][0], last[0], tip


@pytest.mark.slow
def test_an_abbreviation_that_becomes_ambiguous_lists_the_candidates(index, store):
    first, second, between = _two_commits_that_start_alike(index)
    index.set_branch("master", between)
    store.sync()
    assert store.client.backend.commit_at(first[:7]) == first
    index.set_branch("master", second)
    store.sync()
    with fails("invalid_request", "ambiguous") as caught:
        store.client.backend.commit_at(first[:7])
    assert first in caught.value.message and second in caught.value.message
    assert store.client.backend.commit_at(second[:12]) == second


def test_a_checksum_mismatch_shows_both_checksums(index, store):
    index.publish("a", "1.0.0")
    store.sync()
    locked, real = "f" * 64, made_up_checksum("a", "1.0.0")
    with fails("checksum_mismatch", f"a 1.0.0 has {locked} in the lockfile, but {real} in the index"):
        store.find(f"a 1.0.0 {locked}")


@pytest.mark.parametrize(
    ("package", "published", "code", "remedy"),
    [
        ("a 1.6.0", None, "unknown_version", Remedy.NEWER_HISTORY),
        ("a 0.9.1", None, "unknown_version", Remedy.NEWER_HISTORY),
        ("a 1.4.0", None, "unknown_version", Remedy.OTHER_HISTORY),
        ("b 1.0.0", None, "unknown_version", Remedy.OTHER_HISTORY),
        ("b 1.0.0", "2030-01-01", "mirror_behind", Remedy.NEWER_HISTORY),
        (f"a 1.5.0 {'f' * 64}", None, "checksum_mismatch", Remedy.OLDER_HISTORY),
    ],
)
def test_an_incomplete_store_names_the_history_that_would_help(index, store, package, published, code, remedy):
    index.publish("a", "0.9.0")
    index.publish("a", "1.5.0")
    index.squash()
    store.sync()
    with fails(code, remedy=remedy) as caught:
        store.find(package, published=published)
    assert remedy is not Remedy.NEWER_HISTORY or "spelling" not in caught.value.message
