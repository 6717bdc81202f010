"""`audit` right after installation."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lockpoint import Client
from lockpoint.blobs.location import open_blobs
from lockpoint.settings import default_store
from lockpoint.times import DAY, format_time
from tests.support.advisories import ids
from tests.support.git_server import Reply, git_server
from tests.support.indexes import lockfile
from tests.support.needs import need_program
from tests.support.stores import fails

ONE = "RUSTSEC-2024-0001"
PACKAGE = '[package]\nname = "{}"\nversion = "0.1.0"\n'


@pytest.fixture
def sources(world, monkeypatch):
    world.publish("acorn 1.0.0")
    world.db.add(ONE, "acorn")
    monkeypatch.setenv("LOCKPOINT_INDEX", str(world.index.path))
    monkeypatch.setenv("LOCKPOINT_ADVISORIES", str(world.db.path))


def test_one_commit_tells_of_yanks_checksums_and_absence(world):
    for name in ("acorn", "birch", "cedar", "elm"):
        world.publish(f"{name} 1.0.0")
    world.index.yank("acorn", "1.0.0")
    world.index.delete("birch")
    report = world.client("direct").audit(
        lockfile("acorn 1.0.0", "birch 1.0.0", f"cedar 1.0.0 {'ab' * 32}", "elm 1.0.0")
    )
    assert ids(report["findings"]) == ["yanked:acorn@1.0.0", "unknown:birch@1.0.0", "checksum_mismatch:cedar@1.0.0"]
    assert report["method"] == "direct" and {each["commit"] for each in report["findings"]} == {None}


@pytest.mark.parametrize("squashed", [False, True])
def test_the_minimum_age_takes_pubtime_or_else_an_earlier_commit(world, squashed):
    now = int(time.time())
    world.publish("old 1.0.0")
    world.publish("replaced 1.0.0", cksum="ab" * 32)
    world.today()
    if squashed:
        world.index.squash()
    world.publish("new 1.0.0")
    world.index.delete("replaced")
    world.publish("replaced 1.0.0")
    world.publish("dated 1.0.0", pubtime=format_time(now - DAY))
    packages = lockfile("old 1.0.0", "new 1.0.0", "dated 1.0.0", "replaced 1.0.0")
    findings = world.client("direct").audit(packages, min_age="7d")["findings"]
    assert {each["name"]: each["at"] for each in findings} == {
        "dated": format_time(now - DAY),
        "new": None,
        "replaced": None,
    }
    assert len(world.client("direct").audit(packages, min_age="20years")["findings"]) == 4


def test_it_takes_ten_requests_and_then_only_asks_for_the_newest_commits(world):
    world.publish("acorn 1.0.0")
    world.publish("acorn 1.0.1")
    world.db.add(ONE, "acorn", ">= 1.0.1")
    with git_server(world.folder) as server:

        def audit():
            server.reset()
            with Client(index=f"{server.url}/index.git", advisories=f"{server.url}/advisory-db") as client:
                return client.audit(lockfile("acorn 1.0.0"))

        assert audit()["findings"][0]["fix"]["version"] == "1.0.1" and server.requests == 10
        assert len(audit()["findings"]) == 1 and not any(each.is_fetch for each in server.log)
        world.db.add("RUSTSEC-2024-0002", "acorn")
        assert len(audit()["findings"]) == 2
        server.inject = lambda request: Reply(503) if "advisory-db" in request.path else None
        report = audit()
        assert len(report["findings"]) == 2 and "Cannot update the advisories" in report["warnings"][0]
        later = time.time() + DAY + 60
        with pytest.MonkeyPatch.context() as patch, fails("upstream_unavailable", "advisories"):
            patch.setattr(time, "time", lambda: later)
            audit()


def test_a_cache_that_cannot_be_written_only_costs_time(world, sources):
    (world.folder / "cache").write_text("not a folder")
    assert ONE in world.run("audit", world.lock("acorn 1.0.0"), "--direct", status=1).stdout


def test_a_stale_default_store_is_passed_over_and_a_named_one_is_not(world, sources):
    world.store.sync(open_blobs(default_store()))
    world.index.yank("acorn", "1.0.0")
    file = world.lock("acorn 1.0.0")
    [report] = world.run("audit", file, "--json", status=1).objects
    assert (report["method"], len(report["findings"])) == ("direct", 2)
    [report] = world.run("audit", file, "--json", "--at", "head", status=1).objects
    assert (report["method"], ids(report["findings"])) == ("mirror", [f"vulnerable:acorn@1.0.0/{ONE}"])
    assert "mirror_stale" in world.run("audit", file, "--store", default_store(), status=3).stderr


def test_with_no_argument_it_audits_the_lockfile_that_cargo_would_use(world, sources, monkeypatch):
    root = world.lock("acorn 1.0.0").parent
    (root / "Cargo.toml").write_text('[workspace]\nmembers = ["member"]\nexclude = ["fuzz"]\n')
    for name in ("member", "fuzz"):
        (root / name / "src").mkdir(parents=True)
        (root / name / "Cargo.toml").write_text(PACKAGE.format(name))
    world.lock(folder="app/member")  # left over from before it was a member
    monkeypatch.chdir(root / "member" / "src")
    assert world.run("audit", status=1).stdout.startswith("../../Cargo.lock: 1 finding")
    monkeypatch.chdir(root / "fuzz")
    assert "has no Cargo.lock" in world.run("audit", status=2).stderr
    monkeypatch.chdir(world.folder)
    assert "no Cargo project" in world.run("audit", status=2).stderr


def test_cargo_runs_it_as_a_subcommand(world, sources):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command, folder = [need_program("cargo"), "lockpoint", "audit"], world.lock("acorn 1.0.0").parent
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 1 and ONE in done.stdout, done.stderr
