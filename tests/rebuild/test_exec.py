"""`exec` gives the recipe's format, the same binary twice, and a status that a script can trust."""

import os
import re
import shutil
import socket
import subprocess
from functools import partial
from pathlib import Path

import pytest

from lockpoint.cargo.crate_file import read_contents
from tests.restore.commands import cli
from tests.support.indexes import git
from tests.support.publishing import CARGOS, commit_all, files_of, find_cargo, lock_in_format
from tests.support.stores import LOCKPOINT


@pytest.fixture
def locked(app, index, registry, store, once):
    """The app with a lockfile that every Cargo reads, and its recipe. A newer `a` has come since."""
    app.lock.write_bytes(once("app locked in format 2", lambda: lock_in_format(app, index, 2)))
    registry.release("a", "1.1.0")
    store.sync()
    app.recipe = store.client.find(app.path)["recipe"]
    app.exec = partial(cli, "exec", app.recipe, "--store", store.path, cwd=app.path)
    return app


def start(project, store, script):
    command = [*LOCKPOINT, "exec", project.recipe, "--store", store.path, "sh", "--", "-c", script]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=project.path, text=True, **pipes)


@pytest.mark.parametrize(
    ("version", "lockfile_format", "through"),
    [("1.95", 1, []), ("1.95", 3, []), ("1.95", 3, ["env"]), ("1.45", 1, [])],
    ids=["format-1", "format-3", "through-a-script", "old-cargo"],
)
@pytest.mark.parametrize("kind", ["app", "member"])
def test_a_crate_gets_the_recipes_format(request, index, registry, store, kind, version, lockfile_format, through):
    project, cargo = request.getfixturevalue(kind), find_cargo(version)
    root = getattr(project, "root", project)
    commit_all(root.path)
    lock_in_format(root, index, lockfile_format)
    published = registry.package(project)
    registry.release("a", "1.1.0")
    store.sync()
    recipe = store.client.find(published)["recipe"]
    root.lock.unlink()
    command = [*through, cargo, "package", "--no-verify"]
    cli("exec", "--strict", recipe, "--store", store.path, "--", *command, cwd=project.path)
    rebuilt = (root.path / "target" / "package" / "app-0.1.0.crate").read_bytes()
    assert read_contents(rebuilt)["Cargo.lock"] == read_contents(published)["Cargo.lock"]
    assert rebuilt == published or version == "1.45"
    assert not root.lock.exists() and git(root.path, "status", "--porcelain") == b""


def test_a_lockfile_that_the_command_writes_gets_the_recipes_format(locked, store):
    original = locked.lock.read_bytes()
    encoded = store.client.encode(locked.path)["encoded"]
    for target in (locked.recipe, encoded):
        locked.lock.unlink()
        cli("exec", "--strict", target, "--store", store.path, "cargo", "generate-lockfile", cwd=locked.path)
        assert locked.lock.read_bytes() == original


def test_the_status_is_0_only_for_what_was_checked(tmp_path, locked):
    def fails_with(message, *arguments, **options):
        assert message in locked.exec(*arguments, status=1, **options).stderr

    assert "warning" not in locked.exec("--strict", "--", "cargo", "fetch").stderr
    assert "never asked" in locked.exec("true").stderr
    fails_with("never asked", "--strict", "true")
    fails_with("no lockfile here to check", "--", "sh", "-c", "cd 'my app' && cargo fetch", cwd=tmp_path)
    locked.exec("--strict", "--", "sh", "-c", "exit 7", status=7)
    locked.depend("")
    fails_with("Check out the revision", "cargo", "fetch")
    locked.lock.unlink()
    fails_with("not run", "cargo", "fetch")


def test_a_members_crate_that_a_workspaces_lockfile_led_astray_fails(member, index, registry, store):
    older = member.root.cargo(index, "generate-lockfile")
    registry.release("a", "1.1.0")
    member.root.lock.unlink()
    published = registry.package(member)
    store.sync()
    member.root.lock.write_bytes(older)
    run = partial(cli, "exec", store.client.find(published)["recipe"], "--store", store.path, cwd=member.path, status=1)
    assert "not run" in run("cargo", "build").stderr
    assert ".crate does not lock what the recipe does" in run("--", "cargo", "package", "--no-verify").stderr


def test_what_login_and_install_write_goes_to_the_users_own_home(locked, index, cargo_home):
    """`cargo login` ignores source replacement, so it is given a registry on disk."""
    index.files["config.json"] = b'{"dl": "http://127.0.0.1:1", "api": "http://127.0.0.1:1"}'
    index.commit()
    with (cargo_home / "config").open("a") as config:
        config.write(f'[registries.ours]\nindex = "{index.path.as_uri()}"\n')
    locked.exec("--", "sh", "-c", "echo made-up-token | cargo login --registry ours")
    credentials = cargo_home / "credentials.toml"
    assert "made-up-token" in credentials.read_text() and credentials.stat().st_mode & 0o777 == 0o600
    locked.exec("--", "cargo", "install", "--debug", "--locked", "--path", ".")
    assert (cargo_home / "bin" / "app").exists() and "app 0.1.0" in (cargo_home / ".crates.toml").read_text()


def test_two_runs_give_the_same_binary_and_the_second_reuses_the_first(locked, registry, cargo):
    toolchain = {"PATH": f"{Path(cargo).parent}{os.pathsep}{os.environ['PATH']}"}
    build = partial(locked.exec, "--strict", "--", cargo, "build", "--release", "--locked", env_extra=toolchain)
    binary = locked.path / "target" / "release" / "app"
    assert "Compiling a v1.0.0" in build().stderr
    first = binary.read_bytes()
    assert b"/a-1.0.0/src/lib.rs" in first
    assert "Compiling" not in build().stderr and registry.downloads == ["/a/1.0.0/download"]
    shutil.rmtree(locked.path / "target")
    shutil.rmtree(Path(os.environ["XDG_CACHE_HOME"]))
    assert "Compiling a v1.0.0" in build().stderr
    assert binary.read_bytes() == first


def test_a_later_run_can_be_offline(locked, cargo):
    locked.exec("--", cargo, "fetch")
    locked.exec("--strict", "--", cargo, "fetch", "--frozen")


@pytest.mark.parametrize("version", CARGOS)
def test_two_at_once_share_a_home_and_the_first_may_leave(locked, store, cargo_home, version, monkeypatch):
    monkeypatch.setenv("LOCKPOINT_CARGO", find_cargo(version))
    script = 'echo "$CARGO_HOME"; read go; "$LOCKPOINT_CARGO" fetch --locked'
    with start(locked, store, script) as first:
        home = Path(first.stdout.readline().strip())
        with start(locked, store, script) as second:
            assert Path(second.stdout.readline().strip()) == home
            for process in (first, second):
                assert list(home.glob("config*"))
                _, stderr = process.communicate("go\n")
                assert process.returncode == 0 and "warning" not in stderr, stderr
    assert not list(home.glob("config*"))


def test_a_run_with_other_settings_or_a_taken_port_gets_another_home(locked, store, cargo_home):
    show = ["--", "sh", "-c", 'cargo fetch && cat "$CARGO_HOME/config.toml"']
    with start(locked, store, 'echo "$CARGO_HOME"; read go') as first:
        home = Path(first.stdout.readline().strip())
        settings = (home / "config.toml").read_text()
        with (cargo_home / "config").open("a") as config:
            config.write("[net]\nretry = 7\n")
        second = locked.exec(*show)
        assert "retry = 7" in second.stdout and "binaries may differ" in second.stderr
        assert (home / "config.toml").read_text() == settings
        first.communicate("go\n")
    assert "binaries may differ" not in locked.exec(*show).stderr
    with socket.create_server(("127.0.0.1", int(re.search(r"127\.0\.0\.1:(\d+)", settings)[1]))):
        assert "binaries may differ" in locked.exec(*show).stderr


def test_homes_that_are_long_unused_are_removed(locked, store, index):
    home = Path(locked.exec("--", "printenv", "CARGO_HOME").stdout.strip())
    other = partial(cli, "exec", index.tip, "--store", store.path, "true", cwd=locked.path)
    other()
    assert home.exists()
    os.utime(home / ".in-use", (0, 0))
    other()
    assert not home.exists()


def test_a_cache_folder_that_cannot_be_made_gives_a_temporary_home(locked, scratch):
    before = files_of(locked.path)
    result = locked.exec("--strict", "cargo", "fetch", env_extra={"XDG_CACHE_HOME": str(locked.lock / "cache")})
    assert "will differ" in result.stderr and files_of(locked.path) == before and not list(scratch.iterdir())
