"""A squash whose predecessor is on no branch, as crates.io's tooling once made on its staging index."""

import itertools
import random
from functools import partial
from types import SimpleNamespace

import pytest

from lockpoint.apps.lambdas.scheduled import run_mirror
from lockpoint.errors import Remedy
from lockpoint.mirror import backfill
from lockpoint.mirror.check import Check
from lockpoint.times import format_time
from tests.support.direct import Direct
from tests.support.histories import CRATES, Truth, grow, outcome, random_lockfiles
from tests.support.indexes import Index, git, lockfile
from tests.support.released import SECOND_RELEASE, released
from tests.support.stores import Store, Watched, cli, fails, names, recording


def lose_segment(index):
    """Squash, and leave the old head on no branch."""
    lost, root = index.tip, index.squash()
    git(index.path, "update-ref", "-d", f"refs/heads/snapshot-{lost[:8]}")
    git(index.path, "prune", "--expire=now")
    return root


def story(index, at=lambda step: None):
    """A segment on a branch, a lost one, and the live one. `at` is called at each step."""
    commits = SimpleNamespace()
    index.publish("doomed", "1.0.0")
    commits.old = index.publish("old", "1.0.0")
    at("old")
    commits.branch = index.publish("late", "1.0.0")
    index.squash()
    commits.seen = index.publish("seen", "1.0.0")
    at("seen")
    index.publish("unseen", "1.0.0")
    commits.time_in_gap = format_time(index.time)
    index.yank("old", "1.0.0")
    index.delete("doomed")
    at("all")
    commits.root = lose_segment(index)
    commits.new = index.publish("new", "1.0.0")
    return commits


def answers(source, *crates):
    return [(answer["commit"], answer["exact"]) for answer in (source.find(f"{crate} 1.0.0") for crate in crates)]


def checked(store, repair=False):
    check = Check(store.blobs, store.upstream())
    check.sample()
    check.everything(repair)
    return check


def test_a_running_mirror_goes_on_and_keeps_what_git_has_lost(index, remote):
    commits = story(index, lambda step: step == "seen" and remote.sync(everything=True))
    assert run_mirror(remote.blobs, remote.upstream(), lambda: 900, None)["head"] == commits.new
    expected = [(commits.old, True), (commits.seen, True), (commits.root, False), (commits.new, True)]
    assert answers(remote, "old", "seen", "unseen", "new") == expected
    answer = remote.find("unseen 1.0.0", "old 1.0.0")
    assert (answer["decided_by"], names(answer["yanked"])) == ([], ["old 1.0.0"])
    assert any("is lost" in warning for warning in answer["warnings"])
    findings = remote.client.audit(lockfile("old 1.0.0", "doomed 1.0.0"), at="head")["findings"]
    assert sorted((each["kind"], each["commit"], each["exact"]) for each in findings) == [
        ("removed", commits.root, False),
        ("yanked", commits.root, False),
    ]
    assert [each.get("exact", True) for each in remote.client.history("old")["events"]] == [True, False]
    status = remote.client.status()
    assert [(gap["after"], gap["before"]) for gap in status["gaps"]] == [(commits.seen, commits.root)]
    assert not status["complete"]
    with fails("unknown_commit", "is lost"):  # the yank may or may not have happened by then
        remote.client.audit(lockfile("old 1.0.0"), at=commits.time_in_gap)
    check = checked(remote)
    assert (check.differences, [each.tip for each in check.lost.values()]) == ({}, [commits.seen])


def test_a_mirror_that_had_seen_the_lost_commit_has_no_gap(index, remote):
    commits = story(index, lambda step: step == "all" and remote.sync(everything=True))
    remote.sync()
    assert remote.head.complete and answers(remote, "new") == [(commits.new, True)]
    assert checked(remote).differences == {}


@pytest.mark.parametrize("synced_at", ["old", "never"])
def test_every_branch_is_reached_from_either_side(tmp_path, index, remote, synced_at):
    commits = story(index, lambda step: step == synced_at and remote.sync())
    index.set_branch("snapshot-aborted", commits.root)
    index.archive_snapshots(tmp_path / "archive.git")
    remote.sync(everything=True)
    expected = [(commits.old, True), (commits.branch, True), (commits.root, False), (commits.new, True)]
    assert answers(remote, "old", "late", "seen", "new") == expected
    assert checked(remote).differences == {}


def test_a_mirror_that_began_in_the_lost_segment_still_gains_older_history(index, remote):
    commits = story(index, lambda step: step == "seen" and remote.sync())
    remote.sync(everything=True)
    assert answers(remote, "old", "seen") == [(commits.old, True), (commits.seen, True)]
    assert checked(remote).differences == {}


def test_a_backfill_and_a_sync_until_a_date_cross_the_gap(tmp_path, index, store):
    commits, state = story(index), {"request": {"all": True}}
    advance = partial(backfill.advance, store.blobs, store.upstream())
    while (state := backfill.plan(store.blobs, store.upstream(), state))["next"] != "done":
        for fan_out, then in (("scan", "partition"), ("merge", "publish")) if state["next"] == "scan" else ():
            for unit in state["units"]:
                advance(fan_out, {"job": state["job"], "unit": unit})
            state, _ = advance(then, state)
    assert answers(store, "old", "seen") == [(commits.old, True), (commits.root, False)] and not state["complete"]
    dated = Store(tmp_path / "dated", index.path)
    dated.sync(until=store.head.segments[0].tip_time + 1)
    assert dated.head.last.id == commits.branch


def test_branches_with_one_time_are_all_reached(index, store):
    class StoppedClock(Index):
        time = property(lambda _: 1_800_000_000, lambda *_: None)

    index.__class__, commits = StoppedClock, []
    for name in "abcd":
        commits.append(index.publish(name, "1.0.0"))
        lose_segment(index) if name == "d" else index.squash()
    store.sync(everything=True)
    assert answers(store, *"abcd") == [*((each, True) for each in commits[:3]), (index.tip, False)]


def test_a_search_of_git_agrees_with_the_mirror(tmp_path, index):
    commits, direct = story(index), Direct(tmp_path / "cache", index.path)
    expected = [(commits.old, True), (commits.root, False), (commits.new, True)]
    assert answers(direct, "old", "seen", "new") == expected
    with fails("unknown_commit"):
        direct.resolve(commits.time_in_gap)


@pytest.mark.parametrize("other", ["another index", "an old copy"])
def test_what_only_looks_like_a_gap_is_refused(tmp_path, index, store, other):
    for number in range(8):
        index.publish(f"crate{number}", "1.0.0")
    lose_segment(index)
    old = index.publish("a", "1.0.0")
    index.squash()
    store.sync()
    before = store.contents()
    if other == "an old copy":
        index.set_branch("master", old)
    else:
        index.files = {}
        index.publish("stranger", "1.0.0")
        lose_segment(index)
    with fails("history_rewritten"):
        store.sync()
    assert store.contents() == before


class Killed(BaseException):
    pass


@pytest.mark.parametrize("killed_at", ["/scanned/", "/shards/", "/merged/1", "/revisions"])
def test_a_job_whose_commits_are_lost_before_it_ends_stops_nothing(index, store, small_units, killed_at):
    def kill(verb, key):
        if verb == "put" and killed_at in key:
            raise Killed

    def at(step):
        if step == "old":
            store.sync()
        elif step == "all":
            with pytest.raises(Killed):
                store.sync(Watched(store.blobs, kill))
            assert store.find("old 1.0.0")["yanked"] == []  # and the reader now has a cache

    commits = story(index, at)
    store.sync()
    seen = (commits.seen, True) if killed_at == "/revisions" else (commits.root, False)
    assert answers(store, "late", "seen", "new") == [(commits.branch, True), seen, (commits.new, True)]
    assert store.find("new 1.0.0", "old 1.0.0")["yanked"]
    store.archive = store.index
    assert checked(store).differences == {}


def test_a_repair_mends_what_git_still_has_and_makes_up_nothing(index, store):
    commits = story(index, lambda step: step != "all" and store.sync())
    store.sync()
    sound, key = store.contents(), store.head.key
    store.blobs.delete([key("shards", "seen"), key("lines", "new"), key("lines", "late")])
    store.blobs.delete(store.blobs.keys(key("commits", "")))
    checked(store, repair=True)
    assert {**store.contents(), "head": b""} == {**sound, "head": b""}
    assert store.client.backend.commit_at(commits.seen) == commits.seen
    store.blobs.delete([key("lines", "seen")])
    with fails("store_unavailable", "cannot be repaired"):
        checked(store, repair=True)


def test_check_does_not_pass_over_a_segment_that_only_moved_to_the_archive(tmp_path, index, store):
    index.squash()
    store.sync(everything=True)
    index.archive_snapshots(tmp_path / "archive.git")
    with fails("upstream_unavailable", remedy=Remedy.NAME_ARCHIVE):
        checked(store)


@pytest.mark.slow
def test_the_commands_name_the_gap_and_the_last_release_refuses_the_store(index, store):
    story(index)
    synced = cli("sync", "--all", "--index", index.path, "--store", store.path)
    assert "Answers in that gap are not exact" in synced.stderr and "\ngap " in synced.stdout
    assert "Upgrade lockpoint" in released(SECOND_RELEASE).run("status", "--store", store.path, status=3).stderr


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_on_any_history_only_what_fell_in_a_gap_is_inexact(tmp_path, index, store, small_units, seed):
    chance, whole = random.Random(seed), tmp_path / "whole.git"
    git(tmp_path, "init", "--bare", str(whole))
    for step in range(6):
        grow(index, chance, chance.randint(1, 5))
        if step % 2 == 0 and chance.random() < 0.7:
            store.sync()
        elif step % 2:
            git(index.path, "push", str(whole), f"master:refs/heads/lost-{step}")
            index.time += 200_000  # more than the clocks disagree by
            lose_segment(index)
    git(index.path, "push", str(whole), "--all")
    store.sync(everything=True)
    watched, calls = recording(store.blobs)
    store.sync(watched, everything=True)
    assert {verb for verb, _ in calls} == {"get", "list"}

    truth, head, snapshot = Truth(whole), store.head, store.client.backend
    ends = [(truth.commits.index(each.root), truth.commits.index(each.tip)) for each in head.segments]
    assert all(older[1] < newer[0] for older, newer in itertools.pairwise(ends))
    kept = [commit for start, end in ends for commit in truth.commits[start : end + 1]]
    after_gaps = {commit for before, commit in itertools.pairwise([None, *truth.commits]) if before not in kept}
    after_gaps.remove(truth.commits[0])
    for commit in kept:
        served = snapshot.index_files(commit, [name.lower() for name in CRATES])
        assert served == [truth.files[commit, name] for name in CRATES]
    truth.commits = kept
    for packages in random_lockfiles(seed, 40):
        expected = truth.answer(packages)
        if expected.get("commit") in after_gaps:
            expected |= {"exact": False, "decided_by": []}
        assert outcome(partial(store.find, *packages)) == expected
    store.archive = store.index
    assert checked(store).differences == {}
