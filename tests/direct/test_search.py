import pytest

from lockpoint.apps.demo.made_up_index import START, release_line
from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.errors import Remedy
from lockpoint.times import format_time
from tests.support.direct import Direct
from tests.support.git_server import Reply
from tests.support.indexes import git
from tests.support.stores import fails, names

pytestmark = pytest.mark.slow


def pass_time(index, commits):
    for _ in range(commits):
        index.commit()


def test_the_answer_is_the_mirrors_and_says_how_it_was_found(index, store, direct):
    index.publish("serde", "1.0.0")
    index.publish("serde", "1.1.0")
    index.publish("log", "0.4.0")
    index.yank("log", "0.4.0")
    index.squash()
    pass_time(index, 9)
    commit = index.publish("Inflector", "0.11.0")
    pass_time(index, 9)
    index.squash()
    store.sync(everything=True)
    packages = "serde 1.0.0", "log 0.4.0", "Inflector 0.11.0"
    answer = direct.find(*packages)
    assert answer == store.find(*packages) | {"method": "direct"}
    assert answer["commit"] == commit and answer["pins"] and answer["mirror"]["complete"]
    assert any(commit[:10] in line for line in direct.progress)


def test_a_squash_root_is_the_answer_only_if_the_tip_that_it_replaced_lacks_a_release(index, direct):
    tip = index.publish("old", "1.0.0")
    index.files["3/n/new"] = release_line("new", "1.0.0")
    root = index.squash()
    index.commit()
    assert direct.commit("old 1.0.0") == tip
    answer = direct.find("old 1.0.0", "new 1.0.0")
    assert (answer["commit"], answer["exact"], names(answer["decided_by"])) == (root, True, ["new 1.0.0"])


def test_archived_segments_are_fetched_from_the_archive_and_the_answer_is_inexact_without_it(tmp_path, index, server):
    commit = index.publish("old", "1.0.0")
    pass_time(index, 12)
    root = index.squash()
    index.archive_snapshots(tmp_path / "archive.git")
    urls = f"{server.url}/index.git", f"{server.url}/archive.git"
    answer = Direct(tmp_path / "cache", urls[0]).find("old 1.0.0")
    assert (answer["commit"], answer["exact"], answer["decided_by"]) == (root, False, [])
    assert not answer["mirror"]["complete"]
    answer = Direct(tmp_path / "cache", *urls).find("old 1.0.0")
    assert (answer["commit"], answer["exact"], answer["mirror"]["complete"]) == (commit, True, True)


def test_a_lost_segment_makes_only_the_answers_within_it_inexact(index, direct):
    before = index.publish("before", "1.0.0")
    index.squash()
    lost = index.publish("within", "1.0.0")
    root = index.squash()
    after = index.publish("after", "1.0.0")
    git(index.path, "update-ref", "-d", f"refs/heads/snapshot-{lost[:8]}")
    git(index.path, "prune", "--expire=now")
    answers = [direct.find("before 1.0.0", f"{name} 1.0.0") for name in ("within", "after")] + [
        direct.find("before 1.0.0")
    ]
    assert [(each["commit"], each["exact"]) for each in answers] == [(root, False), (after, True), (before, True)]
    snapshot = direct.history.snapshot()
    assert not snapshot.earliest({PackageId("within", "1.0.0", CRATES_IO): None}).exact and not snapshot.complete


def test_segments_whose_clocks_disagree_are_not_taken_for_a_removal(index, direct):
    index.squash()
    index.time -= 10 * 3600
    index.publish("first", "1.0.0")
    index.squash()
    commit = index.publish("last", "1.0.0")
    assert direct.commit("first 1.0.0", "last 1.0.0") == commit


def test_a_segment_whose_branch_has_another_name_is_reached_through_the_next_root(index, direct):
    index.squash()
    commit = index.publish("lost", "1.0.0")
    tip = index.commit()
    index.squash()
    git(index.path, "branch", "-m", f"snapshot-{tip[:8]}", "temp")
    assert direct.commit("lost 1.0.0") == direct.resolve(commit) == commit


def test_a_snapshot_branch_of_an_aborted_squash_misleads_nothing(index, direct):
    before = index.publish("before", "1.0.0")
    index.set_branch("snapshot-aborted", index.commit())
    after = index.publish("after", "1.0.0")
    index.commit()
    assert [direct.commit("before 1.0.0"), direct.commit("before 1.0.0", "after 1.0.0")] == [before, after]


@pytest.mark.parametrize("later", range(2, 6))
def test_a_merged_branch_that_is_longer_than_the_main_line_is_never_the_answer(index, direct, later):
    root = index.tip
    side = index.publish("merged", "1.0.0")
    index.commit()
    merge = index.commit("Merge", parents=[root, index.tip])
    pass_time(index, later)
    assert direct.commit("merged 1.0.0") == merge
    with fails("unknown_commit"):
        direct.resolve(side)


def test_a_deleted_release_is_found_if_a_segment_ended_with_it(index, direct):
    index.publish("kept", "1.0.0")
    commit = index.publish("gone", "1.0.0")
    index.squash()
    index.delete("gone")
    answer = direct.find("kept 1.0.0", "gone 1.0.0")
    assert answer["commit"] == commit and "no longer has gone 1.0.0" in answer["warnings"][0]
    index.publish("late", "1.0.0")
    with fails("mirror_needed", culprits=["gone 1.0.0"]):
        direct.find("gone 1.0.0", "late 1.0.0")


@pytest.mark.parametrize("package", ["gone 1.0.0", "kept 9.0.0", "Kept 1.0.0", "unheard-of 1.0.0"])
def test_what_the_search_did_not_meet_needs_a_mirror_and_is_not_called_unknown(index, direct, package):
    index.publish("kept", "1.0.0")
    index.publish("gone", "1.0.0")
    index.delete("gone")
    with fails("mirror_needed", "a mirror can tell", [package], Remedy.FULL_MIRROR) as caught:
        direct.find("kept 1.0.0", package)
    assert "never" not in caught.value.message.lower()


def test_another_checksum_is_named_as_the_cause(index, direct):
    index.publish("serde", "1.0.0")
    with fails("mirror_needed", "lacks the lockfile's checksum for serde", ["serde 1.0.0"]):
        direct.find(f"serde 1.0.0 {'0' * 64}")


def test_a_release_that_went_and_came_back_is_found_by_its_checksum(index, direct):
    index.publish("again", "1.0.0", cksum="1" * 64)
    index.delete("again")
    commit = index.publish("again", "1.0.0", cksum="2" * 64)
    assert direct.commit(f"again 1.0.0 {'2' * 64}") == commit


def test_a_removal_that_the_search_runs_into_needs_a_mirror(index, direct):
    index.publish("back", "1.0.0")
    index.squash()
    index.delete("back")
    index.publish("other", "1.0.0")
    index.publish("back", "1.0.0")
    with fails("mirror_needed", "removed back", ["back 1.0.0"]):
        direct.find("back 1.0.0", "other 1.0.0")


def test_waiting_for_a_server_is_shown_as_progress(index, server, direct, monkeypatch):
    monkeypatch.setattr("lockpoint.git.upstream.RETRY_DELAYS", (0,))
    commit = index.publish("serde", "1.0.0")
    server.inject = lambda _: Reply(429, b"slow down") if server.requests == 3 else None
    assert direct.commit("serde 1.0.0") == commit
    assert any("slow down" in line and "Trying again" in line for line in direct.progress)


@pytest.mark.parametrize("error", [0, -40 * 3600, 40 * 3600], ids=["right", "early", "late"])
def test_pubtime_published_and_messages_are_only_hints(index, direct, error):
    index.publish("first", "1.0.0", pubtime=format_time(index.time + 10 * 3600))
    index.commit("Updating crate `last#1.0.0`")
    index.squash()
    pass_time(index, 14)
    commit = index.publish("last", "1.0.0", pubtime=format_time(index.time + 3599 + error))
    index.commit("Update crate `last`")
    assert direct.find("first 1.0.0", "last 1.0.0", published=START)["commit"] == commit


def test_pubtime_spares_the_older_files_of_other_crates(tmp_path, index, server):
    crates = [f"crate{number}" for number in range(8)]
    for minor in range(3):
        for crate in crates:
            index.publish(crate, f"1.{minor}.0", pubtime=format_time(index.time + 3599))
        index.squash()
    direct = Direct(tmp_path / "cache", f"{server.url}/index.git")
    direct.find(*(f"{crate} 1.2.0" for crate in crates))
    first_file = git(
        index.path, "hash-object", "--stdin", input=release_line("crate0", "1.0.0", pubtime=format_time(START + 7199))
    )
    git(index.path, "cat-file", "-e", first_file.strip())
    assert not any(first_file.strip() in request.body for request in server.log)


def test_only_the_commits_near_the_answer_and_near_the_root_are_fetched(index, direct, monkeypatch):
    monkeypatch.setattr("lockpoint.direct.probes.MIN_COMMITS", 0)
    pass_time(index, 29)
    index.publish("log", "0.4.0")
    commit = index.publish("serde", "1.0.0")
    pass_time(index, 32)
    assert direct.commit("log 0.4.0", "serde 1.0.0") == commit
    assert sum(line.startswith("Fetching the commits") for line in direct.progress) == 2


def test_a_refused_request_is_an_error_wherever_it_falls_and_spoils_no_later_answer(tmp_path, index, server):
    commit = index.publish("serde", "1.0.0")
    index.commit()
    tip = index.commit()
    index.squash()
    git(index.path, "branch", "-m", f"snapshot-{tip[:8]}", "temp")
    url = f"{server.url}/index.git"
    Direct(tmp_path / "count", url).find("serde 1.0.0")
    for allowed in range(0, server.requests, 2):
        server.reset()
        server.inject = lambda _, allowed=allowed: Reply(403) if server.requests > allowed else None
        direct = Direct(tmp_path / f"cache{allowed}", url)
        with fails("upstream_unavailable"):
            direct.find("serde 1.0.0")
    server.inject = lambda _: None
    assert direct.commit("serde 1.0.0") == commit


def test_a_long_lived_history_sees_new_commits(index, direct):
    first = index.publish("serde", "1.0.0")
    assert direct.commit("serde 1.0.0") == first
    second = index.publish("serde", "1.0.1")
    assert direct.commit("serde 1.0.1") == second
