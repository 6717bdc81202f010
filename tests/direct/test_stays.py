"""Releases that went and came back."""

import pytest

from lockpoint.apps.demo.made_up_index import release_line
from lockpoint.cargo.names import index_path
from lockpoint.times import format_time
from tests.support.direct import Direct
from tests.support.indexes import lockfile
from tests.support.released import SECOND_RELEASE, released

pytestmark = pytest.mark.slow


@pytest.fixture
def direct(tmp_path, index):
    return Direct(tmp_path / "cache", index.path)


@pytest.fixture
def short_look(monkeypatch):
    """The search looks back no further than it must, and gives up after 12 commits."""
    monkeypatch.setattr("lockpoint.direct.probes.MIN_COMMITS", 0)
    monkeypatch.setattr("lockpoint.direct.probes.MAX_COMMITS", 12)


def publish(index, name, message=None, dated=False, **fields):
    pubtime = {"pubtime": format_time(index.time + 3599)} if dated else {}
    index.files[index_path(name)] = release_line(name, "1.0.0", **pubtime, **fields)
    return index.commit(message or f"Update crate `{name}`")


def delete(index, name, message=None):
    del index.files[index_path(name)]
    index.commit(message or f"Delete crate `{name}`")


def pass_time(index, commits, message="Update crate `other`"):
    for _ in range(commits):
        index.commit(message)


def found(direct, *packages):
    answer = direct.find(*packages)
    return answer["commit"], answer["exact"]


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize(
    ("arrival", "removal"),
    [
        ("Update crate `Back`", "Delete crate `Back`"),
        ("Updating crate `Back#1.0.0`", "remove it for legal reasons"),
        ("Update crate `other`", "Delete crate `other`\n\nAnd another."),
        ("Restore crates `other` and `Back`", "Delete crate `other`"),
    ],
)
def test_a_short_first_stay_is_found(index, direct, arrival, removal, squash):
    pass_time(index, 2)
    first = publish(index, "Back", arrival)
    delete(index, "Back", removal)
    if squash:
        index.squash()
    pass_time(index, 20)
    publish(index, "Back")
    assert found(direct, "Back 1.0.0") == (first, True)


def test_a_stay_that_a_squash_ended_is_found(index, direct):
    publish(index, "back")
    pass_time(index, 14)
    first = publish(index, "kept")
    pass_time(index, 2)
    del index.files["ba/ck/back"]
    index.squash()
    for _ in range(6):  # more segments than one round probes
        index.squash()
    publish(index, "back")
    assert found(direct, "back 1.0.0", "kept 1.0.0") == (first, True)


def test_a_stay_beyond_a_lost_segment_is_found(index, direct):
    first = publish(index, "back")
    delete(index, "back")
    index.squash()
    index.commit(f"Collapse index into one commit\n\nPrevious HEAD was {'1' * 40}\n", parents=[])
    publish(index, "back")
    assert found(direct, "back 1.0.0") == (first, True)


def test_a_stay_between_the_last_two_arrivals_is_found(index, direct, short_look):
    pass_time(index, 30)
    publish(index, "kept")
    first = publish(index, "back")
    delete(index, "back")
    pass_time(index, 5)
    publish(index, "back")
    assert found(direct, "back 1.0.0", "kept 1.0.0") == (first, True)


def test_a_stay_that_ended_before_another_release_arrived_does_not_count(index, direct):
    publish(index, "back")
    delete(index, "back")
    publish(index, "kept")
    pass_time(index, 20)
    last = publish(index, "back")
    assert found(direct, "back 1.0.0", "kept 1.0.0") == (last, True)


def test_an_answer_that_nothing_settles_is_not_exact_and_says_why(index, direct, short_look):
    publish(index, "kept")
    pass_time(index, 30)
    last = publish(index, "last")
    answer = direct.find("kept 1.0.0", "last 1.0.0")
    assert (answer["commit"], answer["exact"], answer["decided_by"]) == (last, False, [])
    [warning] = answer["warnings"]
    assert "last 1.0.0 arrived in this commit, but the search looked back only to" in warning
    assert answer["mirror"]["complete"]


def test_a_pubtime_settles_it_only_along_with_a_checksum(index, direct, short_look):
    pass_time(index, 30)
    commit = publish(index, "last", dated=True)
    assert [found(direct, "last 1.0.0"), found(direct, "last 1.0.0 none")] == [(commit, True), (commit, False)]


def test_crates_that_arrive_together_long_after_their_pubtimes_are_not_exact(index, direct, short_look):
    pubtime = format_time(index.time)
    pass_time(index, 30)
    publish(index, "first", pubtime=pubtime)
    commit = publish(index, "last", pubtime=pubtime)
    assert found(direct, "first 1.0.0", "last 1.0.0") == (commit, False)


def test_messages_that_name_no_crate_use_up_the_probes(index, direct, monkeypatch):
    monkeypatch.setattr("lockpoint.direct.probes.MAX_PROBES", 12)
    pass_time(index, 15)
    first = publish(index, "first")
    pass_time(index, 15, "Some changes")
    last = publish(index, "last")
    assert [found(direct, "first 1.0.0"), found(direct, "last 1.0.0")] == [(first, True), (last, False)]


def test_the_cache_of_the_second_release_is_used_and_does_not_bring_back_its_answer(tmp_path, index, server):
    first = index.publish("back", "1.0.0")
    index.delete("back")
    index.squash()
    later = index.publish("back", "1.0.0")
    (tmp_path / "Cargo.lock").write_bytes(lockfile("back 1.0.0"))
    url, cache = f"{server.url}/index.git", {"XDG_CACHE_HOME": str(tmp_path / "old")}
    old = released(SECOND_RELEASE).run("find", tmp_path / "Cargo.lock", "--direct", "--index", url, env_extra=cache)
    assert later in old.stdout
    requests = []
    for folder in ("empty", "old"):
        server.reset()
        assert found(Direct(tmp_path / folder / "lockpoint", url), "back 1.0.0") == (first, True)
        requests.append(server.requests)
    assert requests[1] < requests[0]


def test_a_long_first_stay_is_found_although_the_release_came_back_with_a_new_pubtime(index, direct, short_look):
    pass_time(index, 8)
    first = publish(index, "back", dated=True)
    pass_time(index, 12)
    delete(index, "back")
    pass_time(index, 14)
    publish(index, "back", dated=True)
    assert found(direct, "back 1.0.0") == (first, True)
