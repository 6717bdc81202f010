"""A scheduled run that starts while another is at work leaves the work to it."""

import time

import pytest

from lockpoint.history.objects.scratch import LEASE_KEY
from lockpoint.mirror.timed_sync import TimedSync
from tests.support.git_server import Reply
from tests.support.stores import Watched, fails, recording


@pytest.fixture
def remote(remote, index):
    """A store that is one commit behind."""
    remote.sync()
    index.publish("a", "1.0.0")
    return remote


def take_lease(store):
    TimedSync(store.blobs, store.upstream(), lambda: 900).take_lease()


def run(store, blobs=None):
    return TimedSync(blobs or store.blobs, store.upstream(), lambda: 900).run()


def test_the_second_run_fetches_and_writes_nothing(index, remote):
    seen = set()

    def overlap(verb, key):
        if verb == "put" and key != LEASE_KEY:
            requests, (watched, calls) = remote.server.requests, recording(remote.blobs)
            seen.add((run(remote, watched), remote.server.requests - requests, *calls))

    assert run(remote, Watched(remote.blobs, overlap)) == "synced"
    assert seen == {("busy", 0, ("get", LEASE_KEY))}
    assert remote.head.last.id == index.tip and remote.blobs.keys("work/") == []


def test_of_two_runs_that_start_together_one_works(remote):
    def get_in_first(verb, key):
        if (verb, key) == ("put", LEASE_KEY):
            take_lease(remote)

    before = remote.head
    assert run(remote, Watched(remote.blobs, get_in_first)) == "busy"
    assert remote.head == before and run(remote) == "busy"


def test_a_killed_run_holds_up_the_others_only_until_its_time_is_over(remote, monkeypatch):
    take_lease(remote)
    assert run(remote) == "busy"
    later = time.time() + 901
    monkeypatch.setattr(time, "time", lambda: later)
    assert run(remote) == "synced"


def test_a_failed_run_and_a_damaged_lease_hold_up_nobody(remote):
    remote.server.inject = lambda request: Reply(503) if request.is_fetch else None
    with fails("upstream_unavailable"):
        run(remote)
    assert remote.blobs.get(LEASE_KEY) is None
    remote.server.inject = lambda request: None
    remote.overwrite(LEASE_KEY, lambda _: b"damaged")
    assert run(remote) == "synced"


def test_an_idle_run_takes_no_lease(remote):
    run(remote)
    watched, calls = recording(remote.blobs)
    assert run(remote, watched) == "idle"
    assert {verb for verb, _ in calls} == {"get", "list"}
