"""How much a sync asks of a git server, and what it tells the user about that."""

import re
import time
from contextlib import closing

import pytest

from lockpoint.apps.cli.sync import SyncProgress, crates_io_cost
from lockpoint.apps.lambdas.backfill import run_step
from lockpoint.git.access import GitAccess
from lockpoint.git.upstream import Upstream
from lockpoint.history.head import read_head
from lockpoint.mirror.pool import Pool
from lockpoint.mirror.sync import Sync, Window, in_process
from tests.support.indexes import git


def test_a_run_of_17_commits_makes_at_most_10_requests_on_one_connection(index, remote):
    for number in range(9):
        index.publish(f"{number}crate", "1.0.0")
    remote.sync()
    for number in range(17):
        commit = index.publish(f"{number}crate", "2.0.0")
    remote.server.reset()
    assert remote.sync().commits == 17 and remote.commit("16crate 2.0.0") == commit
    assert remote.server.requests <= 10 and remote.server.connections == 1
    remote.server.reset()
    remote.sync()
    assert remote.server.requests == 2


def test_a_segment_that_both_repositories_have_is_fetched_from_the_archive(tmp_path, index, remote):
    commit = index.publish("serde", "1.0.0")
    index.publish("serde", "2.0.0")
    root = index.squash()
    git(index.path, "push", str(tmp_path / "archive.git"), "refs/heads/snapshot-*:refs/heads/snapshot-*")
    remote.sync()
    remote.server.reset()
    remote.sync(everything=True)
    assert remote.commit("serde 1.0.0") == commit
    live = b"".join(request.body for request in remote.server.log if "index.git" in request.path)
    assert set(re.findall(r"want (\w+)", live.decode())) == {root}


@pytest.mark.parametrize("workers", range(1, 13))
def test_workers_together_stay_under_15_requests_in_any_second(workers):
    gap = GitAccess().shared_among(workers).request_gap_seconds
    assert 6 < workers * sum(number * gap < 0.999 for number in range(100)) < 15


def test_many_workers_stay_under_it_on_average():
    assert 200 / GitAccess().shared_among(200).request_gap_seconds == pytest.approx(12)


def test_a_unit_of_a_backfill_keeps_to_its_share(index, remote, monkeypatch):
    index.publish("serde", "1.0.0")
    monkeypatch.setenv("LOCKPOINT_INDEX", remote.index)
    state = run_step(remote.blobs, "plan", {"request": {}}, lambda: 900)
    monkeypatch.setenv("LOCKPOINT_GIT_RATE", "80")
    monkeypatch.setenv("LOCKPOINT_BACKFILL_CONCURRENCY", "8")
    remote.server.reset()
    started = time.monotonic()
    run_step(remote.blobs, "scan", {"job": state["job"], "unit": state["units"][-1]}, lambda: 900)
    assert remote.server.requests > 3
    assert all(request.time - started >= 0.1 * number for number, request in enumerate(remote.server.log, 1))


@pytest.mark.slow
def test_worker_processes_get_the_token_and_the_rate_and_report_their_bytes(index, remote, small_units, monkeypatch):
    monkeypatch.setattr("lockpoint.mirror.pool._FEWEST_COMMITS_FOR_WORKERS", 0)
    commits = [index.publish(f"crate{number}", "1.0.0") for number in range(6)]
    upstream = Upstream(remote.index, access=GitAccess(token="t", requests_per_second=20))
    with closing(Pool(remote.path, upstream, 2)) as pool:
        Sync(remote.blobs, upstream, pool).run(Window())
    assert remote.commit("crate3 1.0.0") == commits[3]
    assert all(request.headers["Authorization"] for request in remote.server.log)
    assert upstream.session.bytes_received == remote.server.bytes_sent
    by_workers = remote.server.log[upstream.session.requests :]
    assert len(by_workers) > 10
    assert by_workers[-1].time - by_workers[0].time > (len(by_workers) - 6) / 20


def test_sync_says_the_cost_first_and_then_shows_bytes_and_time_left(index, remote, small_units, monkeypatch, capsys):
    for name, value in {"_LARGE_FETCH_COMMITS": 5, "_QUIET_SECONDS": 0, "_LOG_SECONDS": 0}.items():
        monkeypatch.setattr(f"lockpoint.apps.cli.sync.{name}", value)
    for number in range(9):
        index.publish(f"crate{number}", "1.0.0")
    upstream = remote.upstream()
    with closing(SyncProgress(upstream, in_process)) as progress:
        progress.say_start(read_head(remote.blobs), Window())
        Sync(remote.blobs, upstream, progress.run_units, progress.say_plan).run(Window())
        progress.say_end()
    expected = [
        r"Listing commits, [\d.]+k?B fetched",
        r"10 commits\.\nExpect to download 14\.0kB to 50\.0kB, and every crate's file once",
        r"Writing shards \(first history\): 1 of \d+ units, [\d.]+kB fetched, \d\d:\d\d so far, \d\d:\d\d left",
        r"Fetched [\d.]+kB from git",
    ]
    assert re.search(".*".join(expected), capsys.readouterr().err, re.DOTALL)


def test_the_cost_of_crates_io_is_said_before_any_large_fetch_and_only_then(index, store):
    index.squash()
    empty = read_head(store.blobs)
    store.sync()
    assert "2 GB" in crates_io_cost(empty, Window()) and "2 GB" in crates_io_cost(store.head, Window(since=0))
    assert "11 GiB" in crates_io_cost(store.head, Window(everything=True))
    assert crates_io_cost(store.head, Window()) is None
    store.sync(everything=True)
    assert crates_io_cost(store.head, Window(everything=True)) is crates_io_cost(store.head, Window(since=0)) is None
