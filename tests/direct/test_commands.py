"""Every command that needs history, run with real Cargo by a user who has no store and nothing cached."""

import copy
import itertools
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from lockpoint.apps.demo.made_up_index import dependency
from lockpoint.recipes.recipe import parse_target
from tests.restore.conftest import cargo_home, path_with_toolchain  # noqa: F401
from tests.support.git_server import Reply, git_server
from tests.support.indexes import Index
from tests.support.needs import need_program
from tests.support.projects import Project
from tests.support.publishing import CARGOS, commit_all, find_cargo, serving_registry
from tests.support.stores import cli

pytestmark = pytest.mark.slow


def locked_app(folder, registry):
    """Its lockfile needs a pin, since a 1.0.0 was superseded before b came."""
    app = Project(folder, 'a = "1"')
    (app.path / "src" / "main.rs").write_text("fn main() {}\n")
    (app.path / ".gitignore").write_text("target\nCargo.lock\n")
    registry.release("a", "1.0.0")
    app.cargo(registry.index, "generate-lockfile")
    registry.release("a", "1.1.0")
    registry.release("c", "1.0.0")
    registry.release("b", "1.0.0", [dependency("c", "^1")])
    app.depend('a = "1"\nb = "1"')
    app.original, app.commit = app.cargo(registry.index, "update", "--workspace"), registry.index.tip
    return app


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The index has moved on since the lockfile, whose segment is in the archive. Tests only add to it."""
    need_program("cargo")
    folder = tmp_path_factory.mktemp("commands")
    index = Index(folder / "index.git")
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        git_server(folder) as server,
        serving_registry(index, folder / "downloads", monkeypatch) as registry,
    ):
        app = locked_app(folder / "app", registry)
        registry.release("c", "1.9.0")
        index.squash()
        registry.release("b", "1.9.0")
        index.archive_snapshots(folder / "archive.git")
        monkeypatch.setenv("LOCKPOINT_INDEX", f"{server.url}/index.git")
        monkeypatch.setenv("LOCKPOINT_ARCHIVE", f"{server.url}/archive.git")
        found = cli("find", app.lock, "--json", env_extra={"XDG_CACHE_HOME": str(folder / "cache")})
        yield SimpleNamespace(registry=registry, server=server, app=app, answer=found.objects[0])


@pytest.fixture
def app(tmp_path, world):
    app = copy.copy(world.app)
    app.path = shutil.copytree(app.path, tmp_path / "app")
    app.lock = app.path / "Cargo.lock"
    return app


@pytest.fixture
def run(tmp_path, app):
    """Each command gets an empty cache folder."""
    users = itertools.count()

    def run(*arguments, **options):
        cache = {"XDG_CACHE_HOME": str(tmp_path / f"user-{next(users)}")}
        return cli(*arguments, cwd=app.path, env_extra=cache, **options)

    return run


@pytest.fixture
def recipe(world, app):
    answer = world.answer
    assert (answer["commit"], answer["method"], len(answer["pins"])) == (app.commit, "direct", 1)
    app.lock.unlink()
    return answer["recipe"]


def test_find_shows_its_steps_and_says_how_it_answered(run, app):
    result = run("find", "Cargo.lock")
    assert app.commit in result.stdout and "with no mirror" in result.stdout
    assert "Searching" in result.stderr and "Searching" not in result.stdout


def test_verify_proves_a_recipe(run, app):
    [verdict] = run("verify", "--json").objects
    assert parse_target(verdict["recipe"])[0] == app.commit


@pytest.mark.parametrize("version", CARGOS)
def test_find_delete_restore_gives_the_same_bytes(run, app, recipe, version):
    run("restore", recipe, "--cargo", find_cargo(version))
    assert app.lock.read_bytes() == app.original


def test_exec_builds_with_the_locked_versions(run, app, recipe):
    run("exec", "--strict", recipe, "--", "cargo", "check")
    assert app.locked() == ["a 1.0.0", "b 1.0.0", "c 1.0.0"]


def test_a_word_is_the_mirrors_and_decodes(tmp_path, run, app):
    word = run("encode", "Cargo.lock").stdout.strip()
    assert run("decode", word).stdout.encode() == app.original
    run("sync", "--all", "--store", tmp_path / "store")
    assert run("encode", "Cargo.lock", "--store", tmp_path / "store").stdout.strip() == word


def test_an_export_builds_offline(tmp_path, run, app, recipe):
    config = run("export", recipe, tmp_path / "exported").stdout
    (app.path / ".cargo").mkdir()
    (app.path / ".cargo" / "config.toml").write_text(config)
    subprocess.run(["cargo", "check", "--offline"], cwd=app.path, check=True, capture_output=True)
    assert app.lock.read_bytes() == app.original


def test_a_published_crate_is_rebuilt(run, app, world):
    registry = world.registry
    commit_all(app.path)
    crate = registry.add("app", "0.1.0", registry.package(app))
    app.lock.unlink()
    [result] = run("rebuild", crate, "--source", app.path, "--json").objects
    assert result["verdict"] == "identical"


def test_a_recipe_for_a_forks_commit_is_refused(run, app, world):
    index = copy.copy(world.registry.index)
    index.files = dict(index.files)
    fork = index.publish("a", "1.6.6")
    index.set_branch("master", world.registry.index.tip)
    app.lock.unlink()
    assert "forks" in run("restore", fork, status=1).stderr
    assert not app.lock.exists()


def test_a_refusal_while_cargo_resolves_is_an_error_and_not_an_older_version(run, app, world, recipe, monkeypatch):
    def refuse_files(request):
        return Reply(400, b"no") if request.is_fetch and b"filter" not in request.body else None

    monkeypatch.setattr(world.server, "inject", refuse_files)
    monkeypatch.setenv("CARGO_NET_RETRY", "0")
    assert "upstream_unavailable" in run("restore", recipe, status=3).stderr
    assert not app.lock.exists()


def test_runs_that_start_together_share_one_cache(tmp_path, run, app, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "shared"))
    command = [sys.executable, "-m", "lockpoint", "find", "--json", app.lock]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(3)]
    assert [json.loads(each.communicate()[0])["commit"] for each in processes] == [app.commit] * 3
