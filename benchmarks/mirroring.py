"""How long a sync takes, and how many requests it makes."""

import os
import runpy
import shutil
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.measuring import LOCKPOINT, MIB, Row, listed, seconds, watched
from benchmarks.queries import BRANCHES
from lockpoint.apps.demo.stack import CONTEXT
from tests.support.git_server import git_server
from tests.support.indexes import git, rewritten_index
from tests.support.needs import ROOT
from tests.support.released import FIRST_RELEASE
from tests.support.s3_stand_in import s3_stand_in

ROUNDS = 3


def _sync_arguments(index, store, workers):
    """Also empties the store."""
    shutil.rmtree(store, ignore_errors=True)
    return "sync", "--all", "--index", str(index), "--store", str(store), "--jobs", str(workers)


def sync_all(store, command=(LOCKPOINT,)):
    return watched(*command, *_sync_arguments(store.index, store.path, 2))


def _quietly(*command):
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def sync_against_git(store, run, release):
    """The three commands take turns, and nothing watches their memory meanwhile. That comes from `run`."""
    log = "git", "-C", store.index, "log", "--first-parent", "-p", *BRANCHES
    with tempfile.TemporaryDirectory() as folder:

        def sync(command):
            return seconds(_quietly, *command, *_sync_arguments(store.index, Path(folder, "store"), 2))

        rounds = [(seconds(_quietly, *log), sync(release.command), sync([LOCKPOINT])) for _ in range(ROUNDS)]
    baseline, before, now = map(median, zip(*rounds, strict=True))
    yield Row("Baseline: `git log --first-parent -p`", f"{baseline:.1f} s")
    yield Row(f"`sync --all`, release {FIRST_RELEASE}", f"{before:.1f} s, {before / baseline:.2f} times")
    yield Row("`sync --all`", f"{now:.1f} s, {now / baseline:.2f} times", "1.2 times", now <= 1.2 * baseline)
    memory = f"{run.total_bytes / MIB:.0f} MiB"
    yield Row("Its memory, all processes together", memory, "1 GiB", run.total_bytes < 1024 * MIB)


def _cpu_seconds(*command):
    before = os.times()
    _quietly(*command)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def delta_chains(release):
    """How a sync's CPU time grows with ten times the crates. A sync of one crate gives the cost of starting up,
    which is left out, since it would flatter the ratio.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        indexes = [rewritten_index(folder / f"{crates}.git", crates) for crates in (1, 2_000, 20_000)]

        def growth(command):
            rounds = [
                [_cpu_seconds(*command, *_sync_arguments(index, folder / "store", 1)) for index in indexes]
                for _ in range(ROUNDS)
            ]
            start, small, large = map(median, zip(*rounds, strict=True))
            ratio = (large - start) / (small - start)
            return ratio, f"{small - start:.1f} s, then {large - start:.1f} s of CPU: {ratio:.1f} times"

        work = "Three commits that rewrite every file, 2,000 then 20,000 crates"
        yield Row(f"{work}, release {FIRST_RELEASE}", growth(release.command)[1])
        ratio, measured = growth([LOCKPOINT])
        yield Row(work, measured, "12 times", ratio <= 12)


def scheduled_runs(store, label=""):
    """The index gains commits: real ones undone in reverse, so that any filled store will do. 17 are what a
    five-minute run meets at 5,000 a day.
    """
    with tempfile.TemporaryDirectory() as name, git_server(Path(name)) as server:
        moving = Path(name) / "index.git"
        git(name, "clone", "--mirror", "--shared", store.index, moving)
        rows = git(moving, "log", "-118", "--format=%H %T", "master").decode().split()
        tips = rows[:1]
        for tree in rows[3::2]:
            tips.append(git(moving, "commit-tree", tree, "-p", tips[-1], "-m", "Undo").decode().strip())

        def touched(since, until):
            paths = git(moving, "log", "--name-only", "--format=", f"{tips[since]}..{tips[until]}").decode().split()
            return {path.rpartition("/")[2] for path in paths}

        head = store.head
        keys = ["head", *(head.key(kind, crate) for crate in touched(0, 117) for kind in ("shards", "lines"))]
        keys += [
            head.revisions_key,
            *store.blobs.keys(head.key("commits", "")),
            *store.blobs.keys(head.key("pages", "")),
        ]
        objects = {key: blob.data for key, blob in zip(keys, store.blobs.get_many(keys), strict=True) if blob}
        with s3_stand_in(objects) as s3:
            s3.control(latency=0.02)
            settings = {
                "AWS_ENDPOINT_URL": s3.url,
                "LOCKPOINT_STORE": s3.store,
                "LOCKPOINT_INDEX": f"{server.url}/index.git",
            }
            with patch.dict(os.environ, settings):
                handler = runpy.run_path(ROOT / "functions" / "mirror" / "app.py")["handler"]
                for since, until in pairwise((0, 100, 117, 117)):
                    git(moving, "update-ref", "refs/heads/master", tips[until])
                    server.reset()
                    report = handler({}, CONTEXT)
                    assert (report["head"], report["commits"]) == (tips[until], until - since)
                    work = f"{until - since} new commits on {len(touched(since, until))} crates"
                    fetched = f"{server.bytes_sent / 1000:,.0f} kB from git in {server.requests} requests"
                    traffic = f"{fetched} on {server.connections} connection(s); {listed(s3.control())}"
                    measured = f"{report['seconds']:.1f} s; {traffic}"
                    met = report["seconds"] <= 5 and server.requests <= 10 and server.connections == 1
                    yield Row(f"Scheduled run{label}, {work}", measured, "5 s; 10 requests on 1 connection", met)
