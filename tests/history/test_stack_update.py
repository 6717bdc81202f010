"""While a stack is being updated, this release's functions and the last release's run side by side on one bucket."""

import base64
import itertools
import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from lockpoint.blobs.s3 import S3Blobs
from tests.support.indexes import lockfile
from tests.support.needs import ROOT
from tests.support.released import SECOND_RELEASE, released
from tests.support.s3_stand_in import s3_stand_in
from tests.support.stores import api_event, names

pytestmark = pytest.mark.slow

# Keeps each function loaded, and so its cache warm, as Lambda does.
_HOST = """
import functools, json, runpy, sys, types
replies, sys.stdout = sys.stdout, sys.stderr
load = functools.cache(lambda name: runpy.run_path(f"{sys.argv[1]}/functions/{name}/app.py")["handler"])
context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: 900_000)
for name, event in map(json.loads, sys.stdin):
    print(json.dumps(load(name)(event, context)), file=replies, flush=True)
"""


@pytest.fixture
def releases(index, monkeypatch):
    """A function for each release, the earlier one first, that invokes one of its handlers."""
    with ExitStack() as cleanup:
        s3 = cleanup.enter_context(s3_stand_in())
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.url)

        def start(root):
            path = f"{root / 'layers'}{os.pathsep}{os.environ['PYTHONPATH']}"
            settings = {"LOCKPOINT_STORE": s3.store, "LOCKPOINT_INDEX": str(index.path), "PYTHONPATH": path}
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": os.environ | settings}
            process = cleanup.enter_context(subprocess.Popen([sys.executable, "-c", _HOST, root], **options))

            def invoke(function, event):
                print(json.dumps([function, event]), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            return invoke

        yield start(released(SECOND_RELEASE).folder), start(ROOT)


def find(releases, *packages):
    """The commit and the yanked packages, on which both releases must agree."""
    replies = [invoke("query", api_event("POST", "/v1/find", lockfile(*packages))) for invoke in releases]
    old, new = ((answer["commit"], names(answer["yanked"])) for answer in (json.loads(r["body"]) for r in replies))
    assert old == new
    return new


def test_queries_are_right_whichever_release_ran_the_last_sync(index, releases):
    old, new = releases
    index.publish("a", "1.0.0")
    for number, writer in enumerate([old, new, new, old, new, old]):
        yanked = number % 2 == 1
        index.yank("a", "1.0.0", yanked)
        commit = index.publish("b", f"1.0.{number}")
        assert writer("mirror", {})["outcome"] == "synced"
        assert find(releases, "a 1.0.0", f"b 1.0.{number}") == (commit, ["a 1.0.0"] * yanked)
        for invoke in releases:
            reply = invoke("index", api_event("GET", f"/index/{commit}/1/a"))
            assert base64.b64decode(reply["body"]) == index.files["1/a"]
    assert sum(key.endswith(("/revisions", "/changes")) for key in S3Blobs("bucket").keys("")) == 2


@pytest.mark.parametrize("first", [0, 1])
def test_a_backfill_whose_steps_alternate_between_the_releases(index, releases, first):
    commit = index.publish("a", "1.0.0")
    for name in "bc":
        index.squash()
        index.publish(name, "1.0.0")
    root = index.squash()
    releases[0]("mirror", {})
    turns = itertools.islice(itertools.cycle(releases), first, None)

    def step(name, state):
        assert find(releases, "a 1.0.0")[0] in (root, commit)
        return next(turns)("backfill", {"step": name, "state": state})

    state = {"request": {"all": True}}
    while (state := step("plan", state))["next"] != "done":
        for fan_out, then in (("scan", "partition"), ("merge", "publish")) if state["next"] == "scan" else ():
            for unit in state["units"]:
                step(fan_out, {"job": state["job"], "unit": unit})
            state = step(then, state)
    assert find(releases, "a 1.0.0") == (commit, [])
