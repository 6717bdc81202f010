"""Cargo uses a recipe with no lockpoint running: from `export`'s folder, and from the tar of a git checkout."""

import os
import subprocess
from pathlib import Path

import pytest
import urllib3

from lockpoint.apps.demo.made_up_index import dependency
from tests.restore.commands import cli
from tests.support.indexes import git, lockfile
from tests.support.publishing import CARGOS, find_cargo, lock_in_format
from tests.support.stores import fails, served


@pytest.fixture
def recipe(app, app_lockfile, index, registry, store, once):
    """It needs a pin, since a 1.0.0 was superseded and yanked before b came."""
    registry.release("a", "1.1.0")
    index.yank("a", "1.0.0")
    registry.release("c", "1.0.0")
    registry.release("b", "1.0.0", [dependency("c", "^1", optional=True)])
    app.depend('a = "1"\nb = "1"')
    app.lock.write_bytes(once("app locked with b", lambda: app.cargo(index, "update", "--workspace")))
    registry.release("b", "1.1.0")
    store.sync()
    recipe = store.client.find(app.path)["recipe"]
    app.lock.unlink()
    return recipe


@pytest.mark.parametrize("version", [*CARGOS, "1.36"])
def test_any_cargo_builds_offline_from_an_export(tmp_path, app, registry, store, recipe, version):
    cargo = Path(find_cargo(version))
    result = cli("export", recipe, "../out", "--store", store.path, cwd=app.path)
    assert "warning" not in result.stderr and result.stdout == (tmp_path / "out" / "config.toml").read_text()
    assert not app.lock.exists() and sorted(registry.downloads) == ["/a/1.0.0/download", "/b/1.0.0/download"]
    (app.path / ".cargo").mkdir()
    (app.path / ".cargo" / "config").write_text(result.stdout)
    environment = {**os.environ, "PATH": f"{cargo.parent}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run([cargo, "run", "--offline"], cwd=app.path, env=environment, capture_output=True, text=True)
    assert ran.stdout.endswith("/a-1.0.0/src/lib.rs\n"), ran.stderr
    assert app.locked() == ["a 1.0.0", "b 1.0.0"] and len(registry.downloads) == 2


def test_a_missing_download_is_named_and_a_second_export_fetches_only_that(tmp_path, app, registry, store, recipe):
    file = registry.folder / "b" / "1.0.0" / "download"
    file.rename(tmp_path / "away")
    with fails("upstream_unavailable", "HTTP 404.* lacks b-1.0.0.crate", ["b 1.0.0"]):
        store.client.export(recipe, tmp_path / "out", app.path)
    (tmp_path / "away").rename(file)
    registry.downloads.clear()
    (tmp_path / "recipe").write_text(recipe)
    [result] = cli("export", "../recipe", "../out", "--store", store.path, "--json", cwd=app.path).objects
    assert (result["index_files"], result["crates"], result["warnings"]) == (3, 2, [])
    assert registry.downloads == ["/b/1.0.0/download"]


def test_a_download_with_another_checksum_is_refused(tmp_path, app, registry, store, recipe):
    (registry.folder / "b" / "1.0.0" / "download").write_bytes(b"something else")
    with fails("checksum_mismatch", culprits=["b 1.0.0"]):
        store.client.export(recipe, tmp_path / "out", app.path)
    assert not (tmp_path / "out" / "b-1.0.0.crate").exists()


def test_a_project_that_is_not_the_recipes_is_refused(tmp_path, app, index, store, recipe):
    lock_in_format(app, index, 3)
    assert "locks other versions" in store.client.export(recipe, tmp_path / "out", app.path).warnings[0]
    app.depend('a = "1"')
    with fails("not_reproduced", "same revision"):
        store.client.export(recipe, tmp_path / "other", app.path)
    assert not (tmp_path / "other").exists()


def test_the_recipe_of_a_members_crate_exports_the_whole_workspace(tmp_path, member, registry, store):
    with (member.path / "Cargo.toml").open("a") as manifest:
        manifest.write('[dev-dependencies]\nroot = { path = "../.." }\n')
    published = registry.package(member)
    store.sync()
    result = store.client.export(store.client.find(published)["recipe"], tmp_path / "out", member.path)
    assert result.crates == 2 and "one member's .crate" in result.warnings[0]


def test_the_users_own_settings_are_never_overwritten(tmp_path, app, store, recipe):
    printed = store.client.export(recipe, tmp_path / "out", app.path).config
    (app.path / ".cargo").mkdir()
    for folder, text in (
        (app.path / ".cargo", printed),
        (app.path / ".cargo", f'[alias]\nmine = "check"\n{printed}'),
        (tmp_path / "out", f"{printed}# My note.\n"),
    ):
        (folder / "config.toml").write_text(text)
        with fails("invalid_request", "is not empty"):
            store.client.export(recipe, folder, app.path)
        assert (folder / "config.toml").read_text() == text
    (tmp_path / "out" / "config.toml").write_text(printed)
    assert store.client.export(recipe, (tmp_path / "out").rename(tmp_path / "moved"), app.path).crates == 2


def test_only_an_encoded_lockfile_can_be_exported_without_its_project(tmp_path, index, registry, store):
    store.sync()
    original = lockfile("a 1.0.0 none")
    result = store.client.export(store.client.encode(original)["encoded"], tmp_path / "out", tmp_path, cargo="absent")
    assert (result.crates, result.warnings, (result.path / "Cargo.lock").read_bytes()) == (1, [], original)
    assert (result.path / "a-1.0.0.crate").read_bytes() == (registry.folder / "a" / "1.0.0" / "download").read_bytes()
    with fails("invalid_request", "does not list its crates"):
        store.client.export(index.tip, tmp_path / "out", tmp_path)


def test_a_folder_with_other_files_is_refused(app, store, recipe):
    (app.path / "index").mkdir()
    with fails("invalid_request", "is not empty"):
        store.client.export(recipe, app.path, app.path)
    with fails("invalid_request", "Cannot write"):
        store.client.export(recipe, app.path / "Cargo.toml", app.path)
    assert (app.path / "index").exists()


@pytest.mark.parametrize("version", [*CARGOS, "1.36"])
def test_any_cargo_resolves_from_the_tar(tmp_path, app, store, recipe, version):
    with served(store) as url:
        reply = urllib3.request("GET", f"{url}/index/{recipe}/index.git.tar", headers={"X-Package-Names": "a,b"})
    (tmp_path / "checkout").mkdir()
    subprocess.run(["tar", "-xf", "-", "-C", tmp_path / "checkout"], input=reply.data, check=True)
    assert git(tmp_path / "checkout", "status", "--porcelain") == b""
    git(tmp_path / "checkout", "fsck", "--strict")
    app.cargo((tmp_path / "checkout").as_uri(), "generate-lockfile", cargo=find_cargo(version))
    assert app.locked() == ["a 1.0.0", "b 1.0.0"]
