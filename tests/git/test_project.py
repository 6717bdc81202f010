"""Reading a project's own repository, and `git:REV` as a time."""

import pytest

from lockpoint.client import moment_text
from lockpoint.git.project import open_repository_around
from lockpoint.times import format_time
from tests.support.indexes import lockfile
from tests.support.repositories import Repository
from tests.support.stores import cli, fails, names


@pytest.fixture
def repo(tmp_path):
    repo = Repository(tmp_path / "app")
    repo.commit({"sub/Cargo.lock": "one"})
    repo.git("tag", "-a", "-m", "First", "v1")
    repo.git("switch", "-c", "side")
    repo.commit({"other": ""})
    repo.git("switch", "main")
    repo.commit({"sub/Cargo.lock": "two"})
    repo.git("merge", "--no-ff", "side")
    return repo


def test_revisions_mean_what_they_mean_to_git(repo):
    opened = open_repository_around(repo.path / "sub")
    for revision in (
        "HEAD",
        "@",
        "main~",
        "HEAD^2",
        "HEAD^2~1",
        "v1",
        "v1^0",
        repo.git("rev-parse", "--short", "side"),
    ):
        assert opened.resolve(revision).id == repo.git("rev-parse", f"{revision}^{{commit}}"), revision
    for revision in ("", "gone", "HEAD~9", "HEAD^3", "../config", "HEAD:sub"):
        with fails("invalid_request"):
            opened.resolve(revision)
    first = opened.resolve("v1")
    assert [opened.file(first, path) for path in ("sub/Cargo.lock", "sub", "other", "sub/Cargo.lock/x")] == [
        b"one", None, None, None,
    ]  # fmt: skip


def test_a_revision_is_a_time(repo, index, store, tmp_path):
    index.publish("a", "1.0.0")
    repo.commit({"Cargo.lock": lockfile("a 1.0.0")}, at=index.time + 5)
    index.yank("a", "1.0.0")
    assert moment_text("git:HEAD", repo.path) == format_time(repo.time)
    cli("sync", "--store", store.path, "--index", index.path, "--until", "git:HEAD", cwd=repo.path)
    assert store.client.audit(repo.path, at="git:HEAD")["findings"] == []
    assert names(store.audit(repo.path)["findings"]) == ["a 1.0.0"]
    with fails("invalid_request", "not in a git repository"):
        moment_text("git:HEAD", tmp_path)
