"""`lk1_` is a released format. Its sample words must decode, and be encoded again, unchanged for ever.

lk1.json holds a made-up index, and words with the SHA-256 of their files. Add samples to it, but change none.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lockpoint.cargo.names import index_path
from lockpoint.history.store import StoreHistory
from lockpoint.recipes.encoded import limits
from lockpoint.recipes.encoded.codec import commit_of, decode_lockfile, encode_lockfile
from lockpoint.recipes.encoded.outline import WELL_KNOWN
from tests.support.direct import Direct
from tests.support.git_server import git_server
from tests.support.indexes import git
from tests.support.stores import Store

RELEASED = json.loads(Path(__file__).with_name("lk1.json").read_text())
FILES = {crate: "\n".join(lines) for crate, lines in RELEASED["index"].items()}


def _commit(time, files):
    """One commit, for `git fast-import`."""
    changes = "".join(f"M 644 inline {index_path(name)}\ndata {len(text)}\n{text}\n" for name, text in files.items())
    committer = f"committer index <index@example.invalid> {time} +0000"
    return f"commit refs/heads/master\n{committer}\ndata 6\nUpdate\n{changes}\n"


def make_repository(path):
    """The samples' commit lies between one with less in each file and one with more."""
    earlier = {name: text.partition("\n")[0] + "\n" for name, text in FILES.items()}
    later = {name: text.replace('"yanked":false', '"yanked":true') + earlier[name] for name, text in FILES.items()}
    git(path.parent, "init", "--bare", "--initial-branch=master", path.name)
    commits = (_commit(1_700_000_000 + 60 * number, files) for number, files in enumerate([earlier, FILES, later]))
    git(path, "fast-import", input="".join(commits).encode())
    return path


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("lk1") / "index.git")


def check_samples(history):
    snapshot = history.snapshot()
    for name, sample in RELEASED["samples"].items():
        data, commit = decode_lockfile(sample["word"], snapshot), commit_of(sample["word"])
        assert hashlib.sha256(data).hexdigest() == sample["sha256"], name
        assert encode_lockfile(data, snapshot, commit and snapshot.resolve(commit)) == sample["word"], name


@pytest.fixture(scope="module")
def mirror(repository):
    store = Store(repository.with_name("store"), repository)
    store.sync()
    return store


@pytest.mark.slow
def test_the_samples_hold_on_a_mirror(mirror):
    check_samples(StoreHistory(mirror.blobs))


@pytest.mark.slow
def test_the_samples_hold_on_a_mirror_that_ends_at_their_commit(tmp_path):
    store = Store(tmp_path / "store", make_repository(tmp_path / "index.git"))
    git(store.index, "update-ref", "refs/heads/master", RELEASED["commit"])
    store.sync()
    assert store.client.status()["head"] == RELEASED["commit"]
    check_samples(StoreHistory(store.blobs))


@pytest.mark.slow
def test_the_samples_hold_straight_from_git(tmp_path, repository):
    with git_server(repository.parent) as server:
        check_samples(Direct(tmp_path, f"{server.url}/index.git").history)


@pytest.mark.slow
@pytest.mark.parametrize("seed", ["1", "2", "3"])
def test_the_samples_hold_under_any_hash_seed(mirror, seed):
    script = (
        "import sys; from tests.formats.test_lk1 import *; check_samples(StoreHistory(Store(sys.argv[1], '').blobs))"
    )
    command, root = [sys.executable, "-c", script, mirror.path], Path(__file__).parents[2]
    subprocess.run(command, check=True, cwd=root, env=os.environ | {"PYTHONHASHSEED": seed})


def test_the_limits_and_the_well_known_crates_are_as_released():
    now = {name: each.most for name, each in vars(limits).items() if isinstance(each, limits.Limit)}
    assert now == RELEASED["limits"]
    assert hashlib.sha256(" ".join(WELL_KNOWN).encode()).hexdigest() == RELEASED["well_known_sha256"]
