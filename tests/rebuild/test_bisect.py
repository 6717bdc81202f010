"""`lockpoint bisect`, with real Cargo."""

import json
import math
import os
import signal
import time

import pytest

from lockpoint.apps.demo.made_up_index import dependency
from lockpoint.cargo.names import index_path
from lockpoint.cargo_runner.config import user_home
from lockpoint.times import format_time
from tests.support.indexes import git
from tests.support.released import FIRST_RELEASE, SECOND_RELEASE, released
from tests.support.repositories import Repository
from tests.support.stores import cli, fails, interruptible, served

WORKS = "pub fn path() -> &'static str { file!() }"


def failing_on(text, then="exit 1"):
    """A command that only reads the lockfile, and logs its digest."""
    return ["sh", "-c", f"cksum Cargo.lock >> ../runs; if grep -q '{text}' Cargo.lock; then {then}; fi"]


@pytest.fixture
def good(app, index, monkeypatch):
    monkeypatch.chdir(app.path)
    return index.tip


def test_it_names_the_release_that_broke_the_build(app, registry, index, store, cargo):
    registry.release("steady", "1.0.0")
    app.depend('a = "1"\nsteady = "1"')
    Repository(app.path).commit({}, at=index.time)
    registry.release("a", "1.1.0", code=WORKS)
    broke = registry.release("a", "1.2.0") and index.tip
    registry.release("a", "1.3.0")
    store.sync()
    app.lock.write_text("the user's own")
    before = app.lock.stat()

    done = cli("bisect", "--store", store.path, "--good", "git:HEAD", "--", cargo, "check", cwd=app.path)
    assert broke in done.stdout and "a 1.2.0 was published" in done.stdout and "via app -> a" in done.stdout
    assert done.stdout.endswith("  cargo update -p a@1.3.0 --precise 1.1.0\n")
    assert done.stderr.count("Checking steady") == 1
    assert (app.lock.read_text(), app.lock.stat().st_mtime_ns) == ("the user's own", before.st_mtime_ns)
    assert list(app.path.glob("Cargo.lock.*")) == []


def test_each_lockfile_runs_once_and_few_do(app, index, store, good, tmp_path):
    commits = {}
    for minor in range(1, 8):
        commits[minor] = index.publish("a", f"1.{minor}.0")
        for noise in (f"0.{minor}.0", f"1.{minor + 1}.0-rc", f"2.{minor}.0"):
            index.publish("a", noise)
    store.sync()
    with served(store) as url:
        command = failing_on('"1.[3-9].0"', "echo noise; exit 1")
        [result] = cli("bisect", "--url", url, "--good", good, "--json", "--", *command).objects
    assert (result["commit"], result["changes"]) == (commits[3], [{"name": "a", "old": "1.2.0", "new": "1.3.0"}])
    assert result["cause"] == [{"name": "a", "version": "1.3.0", "event": "published", "via": ["app"]}]
    runs = (tmp_path / "runs").read_text().splitlines()
    assert result["runs"] == len(runs) == len(set(runs)) <= math.log2(8) + 3
    assert not app.lock.exists()


def test_a_yank_is_a_cause_and_the_command_holds_it_back(app, index, store, good):
    index.publish("deep", "1.0.0")
    index.publish("deep", "1.0.1")
    start = index.publish("a", "1.1.0", [dependency("deep", "^1")])
    yank = index.yank("deep", "1.0.1")
    store.sync()
    result = store.client.bisect(failing_on('"1.0.0"'), good=start)
    assert result["commit"] == yank
    assert result["cause"] == [{"name": "deep", "version": "1.0.1", "event": "yanked", "via": ["app", "a"]}]
    app.cargo(index, *result["hold"][0][1:])
    assert "deep 1.0.1" in app.locked()


def test_the_command_to_hold_it_back_works_once_a_dependent_needs_the_cause(app, index, store, good):
    index.publish("deep", "1.0.0")
    start = index.publish("a", "1.1.0", [dependency("deep", "^1")])
    broke = index.publish("deep", "1.5.0")
    index.publish("a", "1.2.0", [dependency("deep", "^1.5")])
    store.sync()
    result = store.client.bisect(failing_on('"1.5.0"'), good=start)
    assert (result["commit"], result["hold"]) == (broke, [["lockpoint", "restore", start]])


def test_a_replaced_release_is_built_anew(registry, index, store, good):
    index.files.pop(index_path("a"))
    first = registry.release("a", "1.0.0", code=WORKS)
    start = index.tip
    (kept := user_home(os.environ) / "registry/cache/earlier").mkdir(parents=True)
    (kept / "a-1.0.0.crate").write_bytes(first.read_bytes())
    index.files.pop(index_path("a"))
    registry.release("a", "1.0.0")
    store.sync()
    result = store.client.bisect(["cargo", "check"], good=start)
    assert (result["commit"], result["cause"][0]["event"]) == (index.tip, "replaced")


@pytest.mark.parametrize("release", [FIRST_RELEASE, SECOND_RELEASE])
def test_a_store_of_an_earlier_release_will_do(index, store, good, release):
    commits = [index.publish("a", f"1.{minor}.0") for minor in (1, 2)]
    released(release).run("sync", "--index", store.index, "--store", store.path)
    assert store.client.bisect(failing_on('"1.[12].0"'), good=good)["commit"] == commits[0]


def test_the_commit_that_ends_a_gap_is_not_named(index, store, good):
    store.sync()
    lost = index.publish("a", "1.1.0") and index.publish("a", "1.2.0")
    index.squash()
    git(index.path, "branch", "-D", f"snapshot-{lost[:8]}")
    git(index.path, "prune")
    store.sync()
    with fails("not_judged", "gap"):
        store.client.bisect(failing_on('"1.[12].0"'), good=good)


def test_releases_that_a_requirement_rules_out_cost_no_runs(app, index, store, good):
    app.depend('a = "~1.0"')
    commits = [index.publish("a", f"1.0.{patch}") for patch in range(1, 4)]
    for minor in range(1, 13):
        index.publish("a", f"1.{minor}.0")
    index.publish("a", "1.0.4")
    index.publish("a", "1.0.5")
    store.sync()
    result = store.client.bisect(failing_on('"1.0.[2-5]"'), good=good)
    assert result["commit"] == commits[1] and result["runs"] <= 4


@pytest.mark.parametrize("is_link", [False, True])
def test_the_lockfile_comes_back_though_the_command_cleans_the_folder(app, index, store, good, tmp_path, is_link):
    index.yank("a", "1.0.0")
    store.sync()
    if is_link:
        app.lock.symlink_to(tmp_path / "shared.lock")
    app.lock.write_text("the user's own")
    store.client.bisect(["sh", "-c", "rm Cargo.lock*"], good=good)
    assert (app.lock.is_symlink(), app.lock.read_text()) == (is_link, "the user's own")


def test_a_resolution_that_fails_is_bad(index, store, good):
    yank = index.yank("a", "1.0.0")
    index.publish("a", "2.0.0")
    store.sync()
    result = store.client.bisect(["true"], good=good)
    assert (result["commit"], result["runs"], result["hold"]) == (yank, 1, [["lockpoint", "restore", good]])
    assert "yanked" in result["unresolvable"]


def test_a_rewritten_line_is_found_though_no_release_came_or_went(index, store, good):
    index.publish("extra", "1.0.0")
    index.files.pop(index_path("a"))
    rewrite = index.publish("a", "1.0.0", [dependency("extra", "^1")], cksum=checksum_at(index, good))
    index.publish("a", "2.0.0")
    store.sync()
    result = store.client.bisect(failing_on("extra"), good=good)
    assert (result["commit"], result["cause"][0]["event"]) == (rewrite, "rewritten")


def checksum_at(index, commit):
    return json.loads(git(index.path, "show", f"{commit}:{index_path('a')}"))["cksum"]


def test_skips_and_wrong_ends(index, store, good):
    commits = [index.publish("a", f"1.{minor}.0") for minor in (1, 2, 3)]
    store.sync()

    def skipping(version):
        script = f"grep -q {version} Cargo.lock && exit 125; ! grep -q 1.3.0 Cargo.lock"
        return store.client.bisect(["sh", "-c", script], good=good)

    assert skipping("1.1.0")["commit"] == commits[2]
    with fails("not_reproduced", "one of 2", ["a 1.2.0", "a 1.3.0"]):
        skipping("1.2.0")
    with fails("not_reproduced", "not good"):
        store.client.bisect(["false"], good=good)
    with fails("not_reproduced", "not bad"):
        store.client.bisect(["true"], good=good, bad=format_time(index.time))
    with fails("invalid_request", "must come before"):
        store.client.bisect(["true"], good=commits[1], bad=good)


def test_a_failed_download_is_an_error_even_where_a_script_hides_it(app, registry, store, good):
    registry.release("a", "1.1.0", code=WORKS).unlink()
    store.sync()
    with fails("upstream_unavailable", culprits=["a 1.1.0"]):
        store.client.bisect(["sh", "-c", "cargo fetch 2>/dev/null"], good=good)
    assert not app.lock.exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_lockfile_comes_back_after_a_signal(app, index, store, good, tmp_path, number):
    index.publish("a", "1.1.0")
    store.sync()
    app.lock.write_text("the user's own")
    command = ["sh", "-c", "touch ../started; exec sleep 60"]
    with interruptible("bisect", "--store", store.path, "--good", good, "--", *command) as process:
        while not (tmp_path / "started").exists():
            assert process.poll() is None
            time.sleep(0.02)
        with fails("conflict"):
            store.client.bisect(["true"], good=good)
        process.send_signal(number)
        assert process.wait() in (130, -signal.SIGTERM)
    assert app.lock.read_text() == "the user's own"
