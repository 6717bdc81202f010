"""The query function, from its built layer and against S3, beside the first release."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.measuring import Row, ms
from lockpoint.cargo.lockfile import Package, PackageId, parse_lockfile
from lockpoint.cargo.lockfile_text import render_lockfile
from tests.support.indexes import git
from tests.support.needs import ROOT, need_tool
from tests.support.released import FIRST_RELEASE
from tests.support.s3_stand_in import s3_stand_in
from tests.support.stores import Store, api_event

BUILD = ROOT / ".aws-sam" / "build"
RUNS = 9

# Prints the time of its set-up, and then the time and the answer for each event that it reads.
_HANDLER = """
import json, sys, time
sys.path[:0] = sys.argv[1:]
report, sys.stdout = sys.stdout, sys.stderr
started = time.perf_counter()
from app import handler
print(time.perf_counter() - started, file=report, flush=True)
for event in map(json.loads, sys.stdin):
    started = time.perf_counter()
    reply = handler(event, None)
    print(json.dumps([time.perf_counter() - started, json.loads(reply["body"])]), file=report, flush=True)
"""


class Call(NamedTuple):
    seconds: float
    s3_calls: int

    def __str__(self):
        return f"{ms(self.seconds)}, {self.s3_calls} S3 call{'s' * (self.s3_calls != 1)}"


class Life(NamedTuple):
    """One process of the function."""

    start: Call
    cold: Call
    warm: Call
    after_sync: Call


def _typical(lives):
    """The median time and the most calls."""
    steps = zip(*lives, strict=True)
    return Life(*(Call(median(c.seconds for c in calls), max(c.s3_calls for c in calls)) for calls in steps))


def of_500_crates(lockfiles):
    """Real packages, one version of each crate, with the edges among them."""
    chosen = {}
    for lockfile in map(parse_lockfile, sorted(lockfiles, key=len, reverse=True)):
        for each in lockfile.from_crates_io:
            if len(chosen) < 500:
                chosen.setdefault(each.name, (each, lockfile.packages[each]))
    packages = dict(chosen.values())
    kept = {p: v._replace(dependencies=tuple(e for e in v.dependencies if e in packages)) for p, v in packages.items()}
    kept[PackageId("app", "0.1.0", "")] = Package(None, tuple(kept))
    return render_lockfile(lockfile._replace(format=3, packages=kept, unused_patches=()))


@contextmanager
def _after_100_commits(store):
    """A copy of the store that has synced 100 more commits: the index's last ones, undone in reverse."""
    with tempfile.TemporaryDirectory() as folder:
        later = Store(shutil.copytree(store.path, Path(folder) / "store"), Path(folder) / "index.git")
        git(folder, "clone", "--mirror", "--shared", store.index, later.index)
        tip = "master"
        for tree in git(later.index, "log", "-100", "--format=%T", "master~").decode().split():
            tip = git(later.index, "commit-tree", tree, "-p", tip, "-m", "Undo").decode().strip()
        git(later.index, "update-ref", "refs/heads/master", tip)
        assert later.sync().commits == 100
        yield later


class _Moment(NamedTuple):
    """What a query can read of a store, and the answer that it should give."""

    objects: dict
    answer: dict

    @classmethod
    def of(cls, store, lockfile):
        head = store.head
        shards = [head.key("shards", each.name.lower()) for each in parse_lockfile(lockfile).from_crates_io]
        return cls(store.contents(["head", head.revisions_key, head.changes_key, *shards]), store.client.find(lockfile))


def _life(paths, event, before, after):
    command = [need_tool("python/bin/python3.13"), "-I", "-S", "-B", "-c", _HANDLER, *map(str, paths)]
    with s3_stand_in(before.objects) as s3:
        s3.control(latency=0.02)
        # A secret is named, since a stack's set-up makes a client for it. The stand-in cannot serve one.
        access = {"LOCKPOINT_TOKEN_SECRET": "unread", "LOCKPOINT_OPEN_ROUTES": "v1", "POWERTOOLS_LOG_LEVEL": "WARNING"}
        environment = os.environ | access | {"AWS_ENDPOINT_URL": s3.url, "LOCKPOINT_STORE": s3.store}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment, **pipes) as process:

            def call(moment):
                print(json.dumps(event), file=process.stdin, flush=True)
                seconds, answer = json.loads(process.stdout.readline())
                assert all(answer[field] == moment.answer[field] for field in ("commit", "yanked", "mirror"))
                return Call(seconds, sum(s3.control().values()))

            start, cold, warm = Call(float(process.stdout.readline()), 0), call(before), call(before)
            s3.replace({key: data for key, data in after.objects.items() if data != before.objects.get(key)})
            return Life(start, cold, warm, call(after))


def query_function(store, lockfile, release, label=""):
    """The two releases take turns, so that other load on the machine slows both alike."""
    with _after_100_commits(store) as later:
        before, after = _Moment.of(store, lockfile), _Moment.of(later, lockfile)
    changed = sum("/shards/" in key and data != after.objects[key] for key, data in before.objects.items())
    subprocess.run([need_tool("python/bin/python3.13"), "-m", "compileall", "-q", release.folder], check=True)
    layer, event = BUILD / "Layer" / "python", api_event("POST", "/v1/find", lockfile)
    paths = [BUILD / "QueryFunction", layer], [release.folder / "functions" / "query", release.folder / "layers", layer]
    runs = [[_life(each, event, before, after) for each in paths] for _ in range(RUNS)]
    new, old = map(_typical, zip(*runs, strict=True))

    def row(work, step, target, met):
        measured = f"{getattr(new, step)} ({FIRST_RELEASE}: {getattr(old, step)})"
        return Row(f"{label}{work}", measured, target, met)

    start = f"{ms(new.start.seconds)} ({FIRST_RELEASE}: {ms(old.start.seconds)})"
    met = new.start.seconds <= 0.5
    yield Row(f"{label}Query function's imports and set-up", start, "500 ms", met)
    met = new.cold.seconds <= min(1, 0.65 * old.cold.seconds)
    yield row("Query handler, 500 crates, nothing cached", "cold", "65% of the first release's", met)
    met = new.warm.seconds <= 0.1 and new.warm.s3_calls <= 2
    yield row("The same, repeated", "warm", "100 ms, 2 calls", met)
    work = f"The same after a sync of 100 commits, which changed {changed} of the 500"
    yield row(work, "after_sync", f"{changed + 4} calls", new.after_sync.s3_calls <= changed + 4)
