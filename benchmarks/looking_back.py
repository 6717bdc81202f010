"""`exposure` over a large real repository, and `bisect` over the whole real index. Nothing is built."""

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import LOCKPOINT, MIB, Row
from lockpoint.cargo_runner.cargo import Cargo
from lockpoint.cargo_runner.index import PinnedIndex
from lockpoint.cargo_runner.resolver import Resolver
from lockpoint.queries.changes import CHANGES, ChangesRequest
from tests.support.indexes import git

# No release that nushell ever locked was removed within the real sample, so the comparison names crates.
CRATES = ["serde", "time", "bumpalo"]
LARGE, SMALL, GOOD = "bat-20191124-d48f51e", "dust-20191102-53c7a69", "2019-10-20"


class Cost(NamedTuple):
    objects: list
    wall: float
    processor: float  # of the command, and of all that it started
    memory: int  # the peak of the largest process, with the files that it maps

    def __str__(self):
        return f"{self.wall:.1f} s ({self.processor:.1f} s of processor time), {self.memory / MIB:.0f} MiB"


def measured(*arguments, **options):
    with tempfile.TemporaryDirectory() as home:
        command, started = [LOCKPOINT, *map(str, arguments)], time.perf_counter()
        options |= {"env": os.environ | {"CARGO_HOME": home}, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, **options) as process:
            output = process.stdout.read()
            _, _, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
    return Cost(
        list(map(json.loads, output.splitlines())), wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10
    )


def plain_loop(repository):
    """`(name, version, commit, path)` for `CRATES`, from `git log`, and `git show` of each changed lockfile."""
    refs, found = ("--branches", "--tags", "--remotes", "HEAD"), set()
    flags = ("--full-history", "-c", "--name-only", "--no-renames", "--format=%x00%H")
    pattern = re.compile(rf'name = "({"|".join(CRATES)})"\s+version = "(.*?)"\s+source = "registry')
    for entry in git(repository, "log", *refs, *flags, "--", ":(glob)**/Cargo.lock").decode().split("\0")[1:]:
        commit, *paths = filter(None, entry.splitlines())
        for path in paths:
            shown = subprocess.run(["git", "-C", repository, "show", f"{commit}:{path}"], capture_output=True)
            found |= {(*release, commit, path) for release in pattern.findall(shown.stdout.decode(errors="replace"))}
    return found


def _row(work, cost):
    errors = sum("error" in each for each in cost.objects)
    measure = f"{cost}; {len(cost.objects) - errors} releases, {errors} errors"
    return Row(work, measure, "20 s and 300 MB", cost.wall <= 20 and cost.memory <= 300e6)


def exposure(store, repository):
    command = ("exposure", repository, "--store", store.path, "--at", "head", "--json")
    yield _row("`exposure` for every removed release", measured(*command))
    named = measured(*command, *(f"--crate={each}" for each in CRATES))
    yield _row(f"`exposure` for every release of {', '.join(CRATES)}", named)
    ours = {(e["name"], e["version"], c["commit"], c["path"]) for e in named.objects for c in e.get("locked", ())}
    started, theirs = time.perf_counter(), plain_loop(repository)
    loop = f"{len({each[2] for each in theirs}):,} commits in {time.perf_counter() - started:.1f} s"
    yield Row(
        "A plain loop over `git log`", f"{loop}; {len(ours ^ theirs)} differ", "The same", bool(ours) and ours == theirs
    )


def _distinct_lockfiles(store, first, last):
    """The lockfiles found by halving until both ends agree. It misses a change that was undone, so it is a minimum."""
    host, crates = store.client.host(), set()
    cargo = Cargo(["cargo"], Path.cwd(), host.environment)
    workspace = cargo.workspace(Path.cwd())

    @cache
    def resolved(commit):
        index = PinnedIndex(host, commit)
        index.load(crates)
        text = Resolver(cargo, workspace, index).resolve(None)
        crates.update(index.files)
        return text

    def between(commits):
        ends = {resolved(commits[0]), resolved(commits[-1])}
        if len(ends) == 1 or len(commits) == 2:
            return ends
        return between(commits[: len(commits) // 2 + 1]) | between(commits[len(commits) // 2 :])

    first = host.backend.commit_at(first)
    resolved(first), resolved(last)
    changes = host.backend.ask(CHANGES, ChangesRequest(body=" ".join(crates).encode(), after=first, until=last))
    return between([first, *(each["commit"] for each in changes["changes"])])


def bisect(store, data):
    """The command fails once the lockfile has libc 0.2.68 or later, and takes no time itself."""
    script = "! grep -A1 '^name = \"libc\"' Cargo.lock | grep -Eq '\"0.2.(6[89]|7.)\"'"
    [published] = store.client.history("libc", "0.2.68")["events"]
    for project in (LARGE, SMALL):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            shutil.copyfile(data / "lockfiles" / project / "Cargo.toml", "Cargo.toml")
            Path("src").mkdir()
            Path("src/lib.rs").touch()
            cost = measured("bisect", "--store", store.path, "--good", GOOD, "--json", "--", "sh", "-c", script)
            [result] = cost.objects
            assert result.get("commit") == published["commit"], result
            runs = result["runs"]
            yield Row(f"`bisect` of {project}, from {GOOD}", f"{cost}; {runs} runs", "30 s", cost.wall <= 30)
            if project == SMALL:  # counting takes a run of Cargo for each lockfile
                count = len(_distinct_lockfiles(store, GOOD, store.client.status()["head"]))
                limit = math.log2(count) + 3
                yield Row(f"Runs, for at least {count} distinct lockfiles", str(runs), f"{limit:.1f}", runs <= limit)
