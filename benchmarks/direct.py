"""`lockpoint find` with no mirror, against `git http-backend` with a delay before each reply."""

import json
import os
import random
import shutil
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.measuring import LOCKPOINT, MIB, Row, watched
from tests.support.git_server import git_server
from tests.support.needs import DATA

DELAY_SECONDS = 0.05
SQUASHED_AT = "2020-03-25T20:11:33Z"


class Case(NamedTuple):
    file: Path
    segment: object
    commit: str  # the right answer

    @property
    def project(self):
        return self.file.parent.name.partition("-")[0]


class Cost(NamedTuple):
    requests: int
    megabytes: float
    seconds: float
    processor_seconds: float  # lockpoint's, and not the server's
    memory: int


def _costs(index, cases):
    """Of each lockfile with nothing cached. Then, each from the cache that it left, of two others of its segment:
    one of its project, and one of another.
    """
    chance, first, same_project, other_project = random.Random(0), [], [], []
    with git_server(Path(index).parent) as server:
        find = ["find", "--direct", "--index", f"{server.url}/{Path(index).name}", "--json"]

        def cost(case, cache):
            with patch.dict(os.environ, XDG_CACHE_HOME=str(cache)):
                server.reset()
                server.delay = DELAY_SECONDS
                run = watched(LOCKPOINT, *find, case.file)
            answer = json.loads(run.output)
            assert answer["commit"] == case.commit, case
            return Cost(server.requests, server.bytes_sent / 1e6, run.seconds, run.processor_seconds, run.total_bytes)

        for case in cases:
            with tempfile.TemporaryDirectory() as folder:
                cache = Path(folder, "first")
                first.append(cost(case, cache))
                neighbours = [each for each in cases if each != case and each.segment == case.segment]
                for costs, is_same in ((same_project, True), (other_project, False)):
                    if others := [each for each in neighbours if (each.project == case.project) == is_same]:
                        costs.append(cost(chance.choice(others), shutil.copytree(cache, Path(folder, str(is_same)))))
    return first, same_project, other_project


def _rows(label, first, same_project, other_project, **targets):
    """`targets` are for medians: by the names in `Cost`, and `second` for the time of a second lockfile."""

    def row(work, costs, name, unit, target):
        values, digits = [getattr(each, name) for each in costs], int(name != "requests")
        measured = f"median {median(values):.{digits}f} {unit}, at most {max(values):.{digits}f}"
        return Row(label + work, measured, *((f"median {target} {unit}", median(values) <= target) if target else ()))

    cold = f"`find --direct` of {len(first)} lockfiles, nothing cached"
    for name, unit in {"requests": "requests", "megabytes": "MB", "seconds": "s", "processor_seconds": "s"}.items():
        yield row(f"{cold}: {name.replace('_', ' ')}", first, name, unit, targets.get(name))
    peak = max(each.memory for each in first + same_project + other_project) / MIB
    yield Row(f"{label}{cold}: memory", f"at most {peak:.0f} MiB", "300 MiB", peak < 300)
    for which, costs in (("the same project", same_project), ("another project", other_project)):
        if costs:
            yield row(f"A second lockfile of {which}: requests", costs, "requests", "requests", None)
            yield row(f"A second lockfile of {which}: seconds", costs, "seconds", "s", targets.get("second"))


def _real_cases():
    expected = json.loads((DATA / "expected.json").read_text())
    cases = sorted((name, case) for name, case in expected.items() if name.startswith("lockfiles/"))
    return [Case(DATA / name, case["committed_at"] >= SQUASHED_AT, case["commit"]) for name, case in cases]


def on_the_real_history(index):
    yield from _rows("", *_costs(index, _real_cases()), requests=50, megabytes=15, seconds=10, second=3)


def on_the_recent_index(store, files):
    """`store` mirrors the real index of 2025, and gives the right answers."""
    answers = [store.client.find(file) for file in files]
    cases = [Case(file, None, answer["commit"]) for file, answer in zip(files, answers, strict=True)]
    packages = [answer["packages"] for answer in answers]
    yield Row("Recent: crates.io packages", f"median {median(packages):.0f}, {min(packages)} to {max(packages)}")
    yield from _rows("Recent: ", *_costs(store.index, cases), requests=25, seconds=6, processor_seconds=2, second=2)
