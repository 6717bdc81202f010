"""`restore`, `exec` and `verify` as users run them."""

import hashlib
import io
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from lockpoint.apps.demo.made_up_index import dependency
from lockpoint.inputs.files import lockfile_bytes
from tests.restore.commands import cli
from tests.support.needs import need_program, need_tool
from tests.support.projects import Project
from tests.support.publishing import files_of, serving_registry
from tests.support.stores import crate_file, fails, served

CARGOS = ["cargo", "rust-1.45/bin/cargo"]


def find_cargo(name):
    return name if name == "cargo" else need_tool(name)


@pytest.fixture
def project(tmp_path, index, store, once):
    """Locks a 1.0.0, which is superseded by the time b comes."""
    project = Project(tmp_path / "my app", 'a = "1"')
    index.publish("a", "1.0.0")
    project.lock.write_bytes(once("a locked", lambda: project.cargo(index, "generate-lockfile")))
    index.publish("a", "1.1.0")
    index.publish("b", "1.0.0")
    project.depend('a = "1"\nb = "1"')
    project.original = once("a and b locked", lambda: project.cargo(index, "update", "--workspace"))
    project.lock.write_bytes(project.original)
    store.sync()
    project.recipe = store.client.find(project.path)["recipe"]
    project.run = partial(cli, cwd=project.path)
    return project


VENDORED = '[source.crates-io]\nreplace-with = "vendored"\n[source.vendored]\ndirectory = "vendor"\n'
VENDORED_GIT = '[source.library]\ngit = "https://example.invalid/library"\nreplace-with = "vendored"\n'
MIRRORED = '[source.crates-io]\nreplace-with = "ours"\n[registries.ours]\nindex = "sparse+http://127.0.0.1:1/"\n'


@pytest.mark.parametrize(
    ("cargo", "config"),
    [*((cargo, VENDORED) for cargo in (*CARGOS, "rust-1.36/bin/cargo")), ("cargo", MIRRORED + "[net]\noffline = true")],
    ids=["vendored", "vendored-1.45", "vendored-1.36", "mirrored-and-offline"],
)
def test_a_users_own_replacement_is_overridden_and_left_as_it_is(project, store, cargo_home, cargo, config):
    cargo = find_cargo(cargo)
    (project.path / ".cargo").mkdir()
    (project.path / ".cargo" / "config").write_text(config)
    before = files_of(project.path, cargo_home)
    project.lock.write_text("<<<<<<< not even a lockfile")
    project.run("restore", project.recipe, "--store", store.path, "--cargo", cargo)
    assert files_of(project.path, cargo_home) == before
    project.lock.unlink()
    result = project.run("exec", project.recipe, "--store", store.path, "--", cargo, "generate-lockfile")
    assert project.locked() == ["a 1.0.0", "b 1.0.0"] and "never asked" not in result.stderr


def test_a_home_above_the_project_is_read_once(tmp_path, project, store):
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo" / "config.toml").write_text(VENDORED + '[alias]\nlock = ["generate-lockfile"]\n')
    project.lock.unlink()
    home = {"CARGO_HOME": str(tmp_path / ".cargo")}
    project.run("exec", project.recipe, "--store", store.path, "--", "cargo", "lock", env_extra=home)
    assert project.lock.read_bytes() == project.original


def test_one_vendor_folder_for_crates_io_and_git_suits_restore_and_not_exec(project, store):
    (project.path / ".cargo").mkdir()
    (project.path / ".cargo" / "config.toml").write_text(VENDORED + VENDORED_GIT)
    project.run("restore", project.recipe, "--store", store.path)
    assert "other sources too" in project.run("exec", project.recipe, "--store", store.path, "true", status=2).stderr


def test_exec_warns_where_the_recipe_had_no_effect(project, store):
    assert "never asked" in project.run("exec", project.recipe, "--store", store.path, "true").stderr


def test_exec_refuses_to_run_beside_another_lockfile(project, store, index):
    newest = project.cargo(index, "update")
    run = partial(project.run, "exec", store.client.find(newest)["recipe"], "--store", store.path, "--")
    stale = project.original.replace(b' "b",\n', b"")
    for lockfile in (project.original, stale):
        project.lock.write_bytes(lockfile)
        for command in (["cargo", "package", "--no-verify"], ["cargo", "update", "--workspace"], ["touch", "ran"]):
            assert "Run `lockpoint restore`" in run(*command, status=1).stderr
    assert project.lock.read_bytes() == stale and {"ran", "target"}.isdisjoint(
        each.name for each in project.path.iterdir()
    )
    for command in ("generate-lockfile", "update"):  # these keep nothing of it
        project.lock.write_bytes(project.original)
        run("cargo", command)
        assert project.lock.read_bytes() == newest


def test_exec_refuses_a_recipe_that_its_index_cannot_force(project, store, index):
    index.publish("a", "2.0.0")
    index.publish("c", "1.0.0")
    project.depend('a = ">=1"\nb = "1"\nc = "1"')
    project.cargo(index, "update", "--workspace")
    store.sync()
    recipe = store.client.find(project.path)["recipe"]
    project.lock.unlink()
    assert "not run" in project.run("exec", recipe, "--store", store.path, "touch", "ran", status=1).stderr
    assert not (project.path / "ran").exists()


def test_a_file_may_hold_the_recipe_or_the_encoded_lockfile(tmp_path, project, store):
    for text in (project.recipe, store.client.encode(project.original)["encoded"]):
        (tmp_path / "kept").write_text(f"\ufeff{text[:20]}\r\n{text[20:]}\r\n")
        for command, *rest in (["restore"], ["exec", "cargo", "generate-lockfile"]):
            project.lock.unlink()
            project.run(command, tmp_path / "kept", "--store", store.path, *rest)
            assert project.lock.read_bytes() == project.original
    project.run("restore", "-", "--store", store.path, input=project.recipe)
    assert "directory" in project.run("restore", tmp_path, "--store", store.path, status=2).stderr


@pytest.mark.parametrize("place", ["variable", "home", "project", "included"])
def test_the_lockfile_is_where_cargos_setting_puts_it(tmp_path, project, store, cargo_home, monkeypatch, place):
    lock = tmp_path / "locks" / "Cargo.lock"
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")  # the setting is stable from Cargo 1.97
    monkeypatch.setenv("CARGO_UNSTABLE_LOCKFILE_PATH", "true")
    (project.path / ".cargo").mkdir()
    if place == "variable":
        monkeypatch.setenv("CARGO_RESOLVER_LOCKFILE_PATH", "../locks/Cargo.lock")
    elif place == "home":
        (cargo_home / "config").write_text('resolver.lockfile-path = "locks/Cargo.lock"')
    else:
        (project.path / ".cargo" / "config.toml").write_text('include = ["more.toml"]')
        file = project.path / ".cargo" / ("config.toml" if place == "project" else "more.toml")
        file.write_text('resolver.lockfile-path = "../locks/Cargo.lock"')
    project.lock.unlink()
    encoded = store.client.encode(project.original)["encoded"]
    for arguments in (["restore", encoded], ["exec", project.recipe, "cargo", "update"], ["restore", project.recipe]):
        shutil.rmtree(lock.parent, ignore_errors=True)
        project.run(*arguments, "--store", store.path)
        assert lock.read_bytes() == project.original
    assert store.client.verify(project.path).identical
    project.depend('a = "1"')
    project.run("restore", project.recipe, "--store", store.path, status=1)
    assert lock.read_bytes() == project.original and not project.lock.exists()


def test_a_cargo_that_ignores_the_lockfiles_path_gets_it_beside_the_manifest(tmp_path, project, store, monkeypatch):
    monkeypatch.setenv("CARGO_RESOLVER_LOCKFILE_PATH", str(tmp_path / "Cargo.lock"))
    assert store.client.restore(project.recipe, project.path, need_tool("rust-1.45/bin/cargo")).path == project.lock


def test_a_minimum_age_is_lifted_for_every_cargo_that_resolves(tmp_path, project, store, monkeypatch):
    """The installed Cargo may lack `min-publish-age`, so this checks the variable that overrides it."""
    variable, spy = "CARGO_RESOLVER_INCOMPATIBLE_PUBLISH_AGE", tmp_path / "spy"
    monkeypatch.setenv(variable, "deny")
    spy.write_text(f'#!/bin/sh\n[ "$1" = update ] && echo "${variable}" >> "{tmp_path}/seen"\nexec cargo "$@"\n')
    spy.chmod(0o755)
    store.client.restore(project.recipe, project.path, str(spy))
    project.run("exec", project.recipe, "--store", store.path, spy, "update")
    assert (tmp_path / "seen").read_text().split() == ["allow", "allow"]


@pytest.mark.parametrize(
    "setting", ['resolver.incompatible-rust-versions = "fallback"', "unstable.minimal-versions = true"]
)
def test_a_setting_that_prefers_older_versions_gives_way_to_the_recipe(
    project, store, index, cargo_home, monkeypatch, setting
):
    index.publish("a", "1.2.0", rust_version="1.999")
    original = project.cargo(index, "update")
    store.sync()
    project.lock.unlink()
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    (cargo_home / "config").write_text(setting)
    store.client.restore(store.client.find(original)["recipe"], project.path)
    assert project.lock.read_bytes() == original and "a 1.2.0" in project.locked()


def test_a_rustup_override_holds_in_the_scratch_copy(tmp_path, project, store, index, monkeypatch):
    rustup, old = need_program("rustup"), Path(need_tool("rust-1.45/bin/cargo")).parents[1]
    monkeypatch.setenv("PATH", f"{Path(rustup).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path / "rustup"))
    monkeypatch.delenv("RUSTUP_TOOLCHAIN", raising=False)
    for command in (["toolchain", "link", "old", old], ["override", "set", "old"]):
        subprocess.run([rustup, *command], cwd=project.path, check=True, capture_output=True)
    project.run("restore", index.tip, "--store", store.path)
    assert "\nversion = 4" not in project.lock.read_text() and project.locked() == ["a 1.1.0", "b 1.0.0"]


def test_the_users_other_settings_still_apply(tmp_path, project, store, index, cargo_home):
    Project(tmp_path / "patches" / "c", name="c")
    with (cargo_home / "config").open("a") as config:
        config.write('[patch.crates-io]\nc = { path = "patches/c" }\n')
    project.depend('c = "0.1"\na = "1"')
    project.run("restore", index.tip, "--store", store.path)
    assert 'name = "c"' in project.lock.read_text()


def test_a_mismatch_shows_the_difference_and_writes_nothing(project, store):
    project.depend('a = "1"')
    result = project.run("restore", project.recipe, "--store", store.path, "--json", status=1)
    error = result.objects[0]["error"]
    assert error["code"] == "not_reproduced" and "- b 1.0.0" in error["message"]
    assert {"name": "b", "version": "1.0.0"} in error["packages"]
    assert project.lock.read_bytes() == project.original
    project.lock.unlink()
    stderr = project.run("restore", project.recipe, "--store", store.path, status=1).stderr
    assert "locked 2 packages, and the recipe expects 3" in stderr and "same revision" in stderr
    assert not project.lock.exists()


def test_a_failed_read_is_the_stores_error_and_no_older_version(project, store):
    store.overwrite(store.head.key("lines", "a"), lambda data: data[:-1])
    result = project.run(
        "restore", project.recipe, "--store", store.path, "--json", status=3, env_extra={"CARGO_NET_RETRY": "0"}
    )
    assert result.objects[0]["error"]["code"] == "store_unavailable"


@pytest.mark.parametrize(
    ("change", "code", "status"),
    [
        (lambda recipe: recipe[:-3], "invalid_recipe", 2),
        (lambda recipe: "abc123", "invalid_recipe", 2),
        (lambda recipe: "f" * 40, "unknown_commit", 1),
        (lambda recipe: "1999-01-01", "unknown_commit", 1),
        (lambda recipe: "2999-01-01", "mirror_behind", 3),
    ],
)
def test_a_bad_target_is_named(project, store, change, code, status):
    result = project.run("restore", change(project.recipe), "--store", store.path, "--json", status=status)
    assert result.objects[0]["error"]["code"] == code
    assert project.lock.read_bytes() == project.original


def test_a_missing_cargo_or_manifest_is_named(tmp_path, project, store):
    assert (
        "Cannot find"
        in project.run("restore", project.recipe, "--store", store.path, "--cargo", "nope", status=2).stderr
    )
    assert "Cargo.toml" in cli("restore", project.recipe, "--store", store.path, cwd=tmp_path, status=2).stderr


def test_cargo_alone_resolves_through_the_index_url_and_the_commands_work_by_url(project, store):
    with served(store) as url:
        answer = project.run("find", ".", "--url", url, "--json").objects[0]
        assert project.cargo(answer["index_url"], "generate-lockfile") == project.original
        assert project.run("verify", "--url", url, "--json").objects[0]["recipe"] == project.recipe
        for cargo in map(find_cargo, CARGOS):
            project.lock.unlink()
            project.run("restore", project.recipe, "--url", url, "--cargo", cargo)
            assert project.lock.read_bytes() == project.original


def listed_crate(folder, index, store, files):
    (folder / "app.crate").write_bytes(data := crate_file(files))
    index.publish("app", "0.1.0", cksum=hashlib.sha256(data).hexdigest())
    store.sync()
    return folder / "app.crate"


def test_verify_tells_identical_from_the_same_graph(tmp_path, project, index, store):
    files = {"Cargo.toml": (project.path / "Cargo.toml").read_bytes(), "src/lib.rs": b""}
    for lockfile, identical in ((project.original, True), (project.original.replace(b"\n", b"\r\n"), False)):
        verdict = store.client.verify(listed_crate(tmp_path, index, store, {**files, "Cargo.lock": lockfile}))
        assert (verdict.recipe, verdict.identical) == (project.recipe, identical)
    with fails("invalid_lockfile", "whole .crate"):
        store.client.verify(listed_crate(tmp_path, index, store, {**files, "Cargo.lock": lockfile, "../../x": b""}))


def test_verify_obeys_no_tool_settings_inside_a_crate(tmp_path, project, index, store):
    files = {
        "Cargo.toml": (project.path / "Cargo.toml").read_bytes(),
        "src/lib.rs": b"",
        "Cargo.lock": project.original,
    }
    settings = {
        ".cargo/config.toml": b'[build]\nrustc = "absent"',
        "rust-toolchain.toml": b'[toolchain]\npath = "/absent"',
    }
    assert store.client.verify(listed_crate(tmp_path, index, store, files | settings)).identical
    manifest = files["Cargo.toml"]
    member = {"Cargo.toml": manifest.replace(b"[package]", b'[package]\nworkspace = "sub"')}
    for more in (
        member | {"sub/Cargo.toml": b'[workspace]\nmembers = [".."]'},
        {"Cargo.toml": manifest + f'c = {{ path = "{project.path}" }}'.encode()},
        {"f": b"", "f/g": b""},
    ):
        with fails("invalid_lockfile"):
            store.client.verify(listed_crate(tmp_path, index, store, files | more))


@pytest.mark.parametrize("dependencies", ['a = "1"', 'a = "1.1"\nb = "1"', 'a = "1"\nb = "2"'])
def test_verify_says_when_the_lockfile_disagrees_with_its_manifest(project, store, dependencies):
    project.depend(dependencies)
    verdict = project.run("verify", "--store", store.path, "--json", status=1).objects[0]
    assert (verdict["recipe"], verdict["reproduced"], verdict["identical"]) == (None, False, False)
    assert "disagrees with its manifests" in verdict["error"]["message"]
    assert project.lock.read_bytes() == project.original


def test_exec_passes_on_the_commands_status_and_reaches_cargo_through_a_script(project, store):
    project.lock.unlink()
    project.run(
        "exec", project.recipe, "--store", store.path, "--", "sh", "-c", "cargo generate-lockfile; exit 7", status=7
    )
    assert project.lock.read_bytes() == project.original


@pytest.fixture
def release(tmp_path, index, monkeypatch):
    """Publishes a crate that can be downloaded and built."""
    with serving_registry(index, tmp_path / "downloads", monkeypatch) as registry:
        yield registry.release


@pytest.mark.parametrize("cargo", CARGOS)
def test_a_workspace_member_is_packaged_again_later_with_the_same_lockfile(tmp_path, index, store, release, cargo):
    cargo = find_cargo(cargo)
    root = Project(tmp_path / "workspace", 'extra = "1"\n[workspace]\nmembers = ["tool", "core"]', name="root")
    Project(root.path / "core", name="my-core")
    tool = Project(root.path / "tool", 'a = "1"\nmy-core = { path = "../core", version = "0.1" }', name="tool")
    (tool.path / "src" / "main.rs").write_text("fn main() {}")
    release("a", "1.0.0")
    release("extra", "1.0.0", [dependency("a", "^1")])
    root.cargo(index, "generate-lockfile", cargo=cargo)
    release("a", "1.1.0")
    release("my-core", "0.1.0")
    tool.cargo(index, "package", "--no-verify", cargo=cargo)
    packaged = root.path / "target" / "package" / "tool-0.1.0.crate"
    original = lockfile_bytes(io.BytesIO(packaged.read_bytes()))
    assert original != root.lock.read_bytes()

    release("my-core", "0.1.1")
    release("a", "1.2.0")
    store.sync()
    recipe = cli("find", packaged, "--store", store.path, "--json").objects[0]["recipe"]
    for keep_the_workspaces_lockfile in (True, False):
        shutil.rmtree(root.path / "target")
        if not keep_the_workspaces_lockfile:
            root.lock.unlink()
        flags = [] if cargo == "cargo" else ["--no-verify"]
        result = cli("exec", recipe, "--store", store.path, "--", cargo, "package", *flags, cwd=tool.path)
        assert "recipe" not in result.stderr.replace("lockpoint-recipe", "").replace(str(tmp_path), "")
        assert lockfile_bytes(io.BytesIO(packaged.read_bytes())) == original
    cli("exec", recipe, "--store", store.path, "--", cargo, "generate-lockfile", cwd=root.path, status=1)
    script = ["--cargo", cargo, "--", "sh", "-c", f"{cargo} generate-lockfile"]
    assert "does not lock" in cli("exec", recipe, "--store", store.path, *script, cwd=root.path, status=1).stderr
    assert "extra 1.0.0" in root.locked()  # the workspace needs more than the .crate locks
