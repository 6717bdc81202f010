"""What programs may rely on in the Python API."""

import io
import pickle
from pathlib import Path
from typing import get_args

import pytest

from lockpoint import Client, LockpointError
from lockpoint.apps.server import serving
from lockpoint.apps.web.app import App
from lockpoint.apps.web.messages import json_reply
from lockpoint.cargo_runner.cargo import CargoFailed
from lockpoint.errors import KINDS, Code, Remedy
from lockpoint.history.codec import NewerFormat, damaged
from tests.support.indexes import lockfile
from tests.support.stores import cli, crate_file, fails


@pytest.mark.parametrize("content", [lockfile("a 1.0.0"), crate_file({"Cargo.lock": lockfile("a 1.0.0")})], ids="lc")
def test_find_leaves_the_callers_stream_open(index, store, content):
    commit = index.publish("a", "1.0.0")
    store.sync()
    stream = io.BytesIO(content)
    assert store.client.find(stream)["commit"] == commit
    assert not stream.closed


@pytest.mark.parametrize(
    "error",
    [
        LockpointError("unknown_version", "No.", [("a", "1.0.0")], remedy=Remedy.NEWER_HISTORY),
        CargoFailed("error: no matching package"),
        NewerFormat("Upgrade."),
        damaged("key", "cut"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_errors_survive_a_process_pool(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), error.message, vars(error))


def test_every_error_code_has_its_statuses():
    assert set(get_args(Code)) == KINDS.keys()


def test_a_failure_that_nothing_foresaw_is_a_lockpoint_error_with_its_cause(store, monkeypatch):
    monkeypatch.setattr("lockpoint.history.store.StoreHistory.status", lambda _: 1 / 0)
    with fails("internal_error") as caught:
        store.client.status()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_client_closes_its_store(index, store, tmp_path):
    def open_files():
        return sum(str(each.resolve()).startswith(store.path) for each in Path("/proc/self/fd").iterdir())

    store.sync()
    store.blobs.close()
    with Client(store.path) as client:
        assert client.status()["head"] and open_files()
    assert not open_files()


def test_each_warning_has_a_code(index, store):
    index.publish("a", "1.0.0")
    index.squash()
    index.delete("a")
    store.sync()
    answer = store.find("a 1.0.0", published="2020-01-01")
    assert answer["warning_codes"] == ["inexact", "after_publication", "withdrawn"] and len(answer["warnings"]) == 3


def test_kinds_from_a_newer_server_are_shown_and_count_as_findings(index, store, tmp_path):
    index.publish("a", "1.0.0")
    index.yank("a", "1.0.0")
    store.sync()
    (tmp_path / "Cargo.lock").write_bytes(lockfile("a 1.0.0"))
    audit, history, app = store.audit(tmp_path), store.client.history("a"), App(quiet=True)
    audit["findings"].append({**audit["findings"][0], "id": "haunted:a@1.0.0", "kind": "haunted"})
    del audit["findings"][0]
    history["events"][-1]["event"] = "haunted"
    app.post("/v1/audit")(lambda: json_reply(audit))
    app.get("/v1/crates/a")(lambda: json_reply(history))
    with serving(app) as url:
        assert "haunted   a 1.0.0: 2 inputs" in cli("audit", tmp_path, tmp_path, "--url", url, status=1).stdout
        assert "haunted" in cli("history", "a", "--url", url).stdout
