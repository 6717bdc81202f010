"""Which source of history answers: a named mirror, the default store, or git."""

import pytest

from lockpoint import Client
from tests.support.indexes import lockfile
from tests.support.stores import cli, fails

pytestmark = pytest.mark.slow


@pytest.fixture
def commit(index, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("LOCKPOINT_INDEX", str(index.path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Cargo.lock").write_bytes(lockfile("a 1.0.0"))
    return index.publish("a", "1.0.0")


def found(*flags, **variables):
    [answer] = cli("find", "Cargo.lock", "--json", *flags, env_extra=variables).objects
    return answer["commit"], answer["method"]


def test_git_answers_until_the_default_store_is_filled(commit):
    client = Client()
    assert found() == (commit, "direct")
    assert client.find("Cargo.lock")["method"] == "direct"
    assert cli("find", "Cargo.lock").stderr.count("There is no mirror") == 1
    cli("sync")
    assert found() == (commit, "mirror")
    assert client.find("Cargo.lock")["method"] == "mirror"


@pytest.mark.parametrize(("flags", "variables"), [(["--store", "empty"], {}), ([], {"LOCKPOINT_STORE": "empty"})])
def test_a_named_store_that_is_empty_is_an_error_until_direct_is_added(commit, flags, variables):
    said = cli("find", "Cargo.lock", *flags, env_extra=variables, status=3).stderr
    assert "mirror_empty" in said and "Add --direct" in said
    assert found(*flags, "--direct", **variables) == (commit, "direct")


def test_a_typed_store_outranks_the_variable_for_direct(commit, store):
    store.sync()
    assert found(LOCKPOINT_DIRECT="1", LOCKPOINT_STORE=store.path) == (commit, "direct")
    assert found("--store", store.path, LOCKPOINT_DIRECT="1") == (commit, "mirror")


def test_what_only_a_mirror_knows_never_falls_back(commit):
    said = cli("history", "a", status=3).stderr
    assert "mirror_empty" in said and "`lockpoint sync`" in said and "--direct" not in said
    with fails("mirror_empty"):
        Client().history("a")
    with fails("mirror_needed"):
        Client(direct=True).history("a")


def test_the_client_takes_an_index_and_reports_progress(commit, index, monkeypatch):
    monkeypatch.delenv("LOCKPOINT_INDEX")
    steps = []
    assert Client(direct=True, index=index.path, progress=steps.append).find("Cargo.lock")["commit"] == commit
    assert steps
    with fails("invalid_request", "empty"):
        Client(direct=True, index="")


def test_advice_after_a_search_of_git_names_the_archive_and_not_direct(commit, index, tmp_path):
    index.squash()
    index.archive_snapshots(tmp_path / "archive.git")
    said = cli("find", "Cargo.lock").stderr
    assert "--archive" in said and "--direct" not in said
    assert found("--archive", tmp_path / "archive.git") == (commit, "direct")
