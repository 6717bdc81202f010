"""`lockpoint find` with no mirror, against `git http-backend` with a delay before each reply."""

import json
import os
import random
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.measuring import LOCKPOINT, MIB, Row, watched
from tests.support.git_server import git_server
from tests.support.needs import DATA
from tests.support.stores import cli

DELAY_SECONDS = 0.05
SQUASHED_AT = "2020-03-25T20:11:33Z"


class Case(NamedTuple):
    file: Path
    segment: object
    committed_at: str  # of the right answer. The large registry has the real history's times, but other commit ids.


class Cost(NamedTuple):
    requests: int
    megabytes: float
    seconds: float
    memory: int


def _costs(index, cases, every):
    """Of each lockfile with nothing cached, and then of a random other one of its segment."""
    chance, first, second = random.Random(0), [], []
    with git_server(Path(index).parent, delay=DELAY_SECONDS) as server:
        find = ["find", "--direct", "--index", f"{server.url}/{Path(index).name}", "--json"]

        def cost(case):
            server.reset()
            server.delay = DELAY_SECONDS
            run = watched(LOCKPOINT, *find, case.file)
            return Cost(server.requests, server.bytes_sent / 1e6, run.seconds, run.total_bytes)

        for case in cases[::every]:
            other = chance.choice([each for each in cases if each != case and each.segment == case.segment])
            with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, XDG_CACHE_HOME=cache):
                first.append(cost(case))
                second.append(cost(other))
                server.delay = 0
                answers = cli(*find, case.file, other.file).objects
                assert [each["committed_at"] for each in answers] == [case.committed_at, other.committed_at]
    return first, second


def _rows(label, first, second):
    """The targets are set for the real history, whose rows have no label."""

    def row(work, values, unit, target, digits=1):
        measured = f"median {median(values):.{digits}f} {unit}, at most {max(values):.{digits}f}"
        verdict = () if label else (f"median {target} {unit}", median(values) <= target)
        return Row(f"{label}{work}", measured, *verdict)

    cold = f"`find --direct` of {len(first)} lockfiles, nothing cached"
    yield row(f"{cold}: requests", [each.requests for each in first], "requests", 50, 0)
    yield row(f"{cold}: download", [each.megabytes for each in first], "MB", 15)
    yield row(f"{cold}: time", [each.seconds for each in first], "s", 10)
    peak = max(each.memory for each in first + second) / MIB
    yield Row(f"{label}{cold}: memory", f"at most {peak:.0f} MiB", *(() if label else ("300 MiB", peak < 300)))
    yield row("`find --direct` of a second lockfile of the same segment", [each.seconds for each in second], "s", 3)


def _real_cases():
    expected = json.loads((DATA / "expected.json").read_text())
    times = {name: case["committed_at"] for name, case in expected.items() if name.startswith("lockfiles/")}
    return [Case(DATA / name, times[name] >= SQUASHED_AT, times[name]) for name in sorted(times)]


def on_the_real_history(index, every=1):
    yield from _rows("", *_costs(index, _real_cases(), every))


def on_the_large_registry(index, every=4):
    """`index` is the repository that `large.registry` makes."""
    yield from _rows("Large: ", *_costs(index, _real_cases(), every))


def on_the_recent_index(store, lockfiles):
    """`store` mirrors the real index of 2025, and gives the right answers for the projects in `lockfiles`."""
    files = sorted(lockfiles.glob("*/Cargo.lock"))
    cases = [Case(file, None, store.client.find(file)["committed_at"]) for file in files]
    yield from _rows("Recent: ", *_costs(store.index, cases, 2))
