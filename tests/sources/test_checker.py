"""Many releases at once, and the verdicts that are kept."""

import os

import pytest

from lockpoint.git.access import GitAccess
from lockpoint.network import Network
from lockpoint.sources.checker import Checker
from lockpoint.sources.downloads import Downloads
from lockpoint.sources.hosts import Hosts
from tests.sources.world import FILES, HOST, crate, manifest, release_of
from tests.support.git_server import Reply


@pytest.fixture
def run(world, tmp_path):
    """Checks releases as a new process would. The git server serves the crates too, and fails for `down`."""
    crates = {}

    def publish(name, changes=(), repository=None):
        files = FILES | {"Cargo.toml": manifest(name, repository=f"{HOST}/{repository or name}")}
        data = crates[f"/crates/{name}/1.0.0/download"] = crate(
            files | dict(changes), world.new_repo(name).commit(files)
        )
        return release_of(data, name)

    def run(*releases, hosts=None):
        world.server.reset()
        checker = Checker(
            hosts or world.hosts(), Downloads(f"{world.server.url}/crates", Network()), tmp_path / "cache"
        )
        return {each.name: getattr(got, "verdict", None) or got.code for each, got in checker.check_all(releases)}

    def answer(request):
        if request.path.startswith("/down"):
            return Reply(503)
        return Reply(200, crates[request.path]) if request.path in crates else None

    world.server.inject, run.publish, run.crates = answer, publish, crates
    return run


def test_one_failure_stops_nothing_and_only_verdicts_are_kept(run, world):
    releases = [run.publish("good"), run.publish("bad", {"build.rs": ""}), run.publish("lost", repository="absent")]
    verdicts = {"good": "equivalent", "bad": "different", "lost": "unverified"}
    down, swapped = run.publish("down"), run.publish("swapped")._replace(checksum="0" * 64)
    assert run(down, swapped, *releases) == verdicts | {"down": "upstream_unavailable", "swapped": "checksum_mismatch"}
    assert run(*releases) == verdicts and world.server.requests == 0
    assert run(down) == {"down": "upstream_unavailable"} and world.server.requests > 0


def test_a_kept_pass_lasts_until_the_comparison_changes_and_a_failure_for_a_day(run, world, tmp_path, monkeypatch):
    good, bad = run.publish("good"), run.publish("bad", {"build.rs": ""})
    run(good, bad)
    for file in tmp_path.glob("cache/verdicts/*/*"):
        os.utime(file, (0, 0))
    run(good, bad)
    assert {"good" in each.path for each in world.server.log} == {False}
    monkeypatch.setattr("lockpoint.sources.verdict_cache.method_id", lambda: "after-a-fix")
    assert run(good) == {"good": "equivalent"} and world.server.requests > 0


def test_a_crate_cannot_borrow_the_verdict_of_another_release(run):
    good = run.publish("good")
    run.crates["/crates/other/1.0.0/download"] = run.crates["/crates/good/1.0.0/download"]
    assert run(good) | run(good._replace(name="other")) == {"good": "equivalent", "other": "checksum_mismatch"}


def test_a_crate_past_the_limits_gets_a_verdict(run, monkeypatch):
    monkeypatch.setattr("lockpoint.cargo.crate_file.MAX_MEMBERS", 2)
    assert run(run.publish("large")) == {"large": "unverified"}


def test_the_requests_to_one_host_take_turns(run, world, monkeypatch):
    turns = []
    monkeypatch.setattr("lockpoint.sources.hosts.time", type("Clock", (), {"monotonic": float, "sleep": turns.append}))
    releases = [run.publish(name) for name in ("a", "b", "c")]
    run(*releases, hosts=Hosts(GitAccess(requests_per_second=5), world.rewrites))
    requests = [each for each in world.server.log if not each.path.startswith("/crates")]
    assert max(turns) == pytest.approx((len(requests) - 1) / 10)
