"""Encoding real lockfiles, on the real index."""

import hashlib
import os
from statistics import median
from unittest.mock import patch

import pytest

from lockpoint import Client
from tests.encoding.registries import RESPELLINGS
from tests.support.stores import fails

# Of the 60 real lockfiles, encoded, one a line. The format is released, so this may never change.
ENCODED_SHA256 = "64c854b46e8cd66e0c629549a1d5f7d8a86c99e51efc7a4ef29568b92712e2ca"


@pytest.fixture(autouse=True)
def _no_cargo(monkeypatch):
    monkeypatch.setenv("PATH", "")


@pytest.fixture(scope="module")
def replies(real, data, expected):
    """For each file that has an answer."""
    with patch.dict(os.environ, PATH=""):
        return {name: real.client.encode(data / name) for name, case in sorted(expected.items()) if "error" not in case}


def test_every_file_with_an_answer_comes_back(real, data, expected, replies):
    for name, case in expected.items():
        if "error" in case:
            with fails(case["error"]):
                real.client.encode(data / name)
        else:
            assert replies[name]["commit"] == case["commit"], name
            assert real.client.decode(replies[name]["encoded"]) == (data / name).read_bytes(), name
    results = [reply["encoded"] for name, reply in replies.items() if name.startswith("lockfiles/")]
    assert len(results) == 60 and median(map(len, results)) <= 550 and max(map(len, results)) <= 2000
    assert hashlib.sha256("\n".join(results).encode()).hexdigest() == ENCODED_SHA256


def test_every_file_comes_back_respelled_in_an_encoded_lockfile_that_is_hardly_longer(real, data, replies):
    for name, reply in replies.items():
        content, plain = (data / name).read_bytes(), reply["encoded"]
        for respelling in ("root", "no header", "comments", "CRLF", "byte-order mark"):
            content = RESPELLINGS[respelling](content)
        encoded = real.client.encode(content)["encoded"]
        assert real.client.decode(encoded) == content, name
        assert len(encoded) < len(plain) + 200, name


def test_git_gives_the_mirrors_encodings(real, data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    direct = Client(direct=True, index=real.index)
    for file in sorted(data.glob("lockfiles/*/Cargo.lock"))[::20]:
        encoded = real.client.encode(file)["encoded"]
        assert direct.encode(file)["encoded"] == encoded
        assert direct.decode(encoded) == file.read_bytes()
