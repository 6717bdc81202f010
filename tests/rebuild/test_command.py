"""`lockpoint rebuild` on a new machine: crates are downloaded, and their repositories are fetched."""

import json
import shutil

import pytest

from lockpoint.cargo.names import CRATES_IO
from tests.restore.commands import cli
from tests.sources.conftest import world  # noqa: F401
from tests.sources.world import FILES, HOST, crate, manifest, release_of
from tests.support.git_server import Reply
from tests.support.stores import fails, served


@pytest.fixture
def project(tmp_path, world, registry, monkeypatch):  # noqa: F811
    """Locks a crate that matches its repository, one that does not, one that has none, and one from git."""
    (tmp_path / "gitconfig").write_text(f'[url "{world.server.url}/"]\n\tinsteadOf = {HOST}/\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    text = f'version = 3\n[[package]]\nname = "own"\nversion = "1.0.0"\nsource = "git+{HOST}/own#{"1" * 40}"\n'
    for name, changes in {"acorn": {}, "birch": {"Cargo.toml": "[lib]\nproc-macro = true"}, "cedar": None}.items():
        files = FILES | {"Cargo.toml": manifest(name, repository=f"{HOST}/{name}")}
        revision = None if changes is None else world.new_repo(name).commit(files)
        edited = {path: files[path] + more for path, more in (changes or {}).items()}
        data = crate(files | {"Cargo.toml.orig": files["Cargo.toml"]} | edited, revision)
        registry.add(name, "1.0.0", data)
        text += f'[[package]]\nname = "{name}"\nversion = "1.0.0"\nsource = "{CRATES_IO}"\n'
        text += f'checksum = "{release_of(data).checksum}"\n'
    text += '[[package]]\nname = "app"\nversion = "0.1.0"\ndependencies = ["acorn", "birch", "cedar", "own"]\n'
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "Cargo.lock").write_text(text)
    return tmp_path / "project"


def test_a_lockfile_needs_neither_cargo_nor_history_and_is_checked_once(project, world, registry):  # noqa: F811
    first = cli("rebuild", "Cargo.lock", "--index", "absent", cwd=project, status=1)
    rows = [line.split()[:2] for line in first.stdout.splitlines() if line[:1].islower()]
    assert rows == [["different", "birch"], ["unverified", "cedar"], ["equivalent", "acorn"]]
    assert "lib.proc-macro is true" in first.stdout and f"{HOST}/acorn at " in first.stdout
    assert "Not checked, since they are not from crates.io: own 1.0.0." in first.stderr
    world.server.reset()
    registry.downloads.clear()
    again = cli("rebuild", project, "-", "--json", input=(project / "Cargo.lock").read_bytes(), status=1).objects
    assert [(each["verdict"], each["reason"]) for each in again] == [
        ("equivalent", None),
        ("different", None),
        ("unverified", "repository_gone"),
    ]
    assert (world.server.requests, registry.downloads) == (0, [])


def test_a_host_that_is_down_is_an_error_for_its_crate_alone(project, world):  # noqa: F811
    world.server.inject = lambda request: Reply(503) if request.path.startswith("/birch") else None
    *results, error = cli("rebuild", project, "--json", status=3).objects
    assert [each["name"] for each in results] == ["acorn", "cedar"]
    assert (error["name"], error["error"]["code"]) == ("birch", "upstream_unavailable")


def test_a_crate_in_cargos_cache_is_not_downloaded(project, registry, cargo_home):
    cache = cargo_home / "registry/cache/index.crates.io-0"
    cache.mkdir(parents=True)
    (cache / "acorn-1.0.0.crate").write_bytes((registry.folder / "acorn/1.0.0/download").read_bytes())
    (cache / "birch-1.0.0.crate").write_bytes(b"damaged")
    cli("rebuild", project, status=1)
    assert sorted(registry.downloads) == ["/birch/1.0.0/download", "/cedar/1.0.0/download"]


def test_a_release_is_named_with_any_source_of_history(project, index, store, registry):
    store.sync()
    with served(store) as url:
        for history in (["--store", store.path], ["--url", url], ["--direct", "--index", index.path]):
            assert cli("rebuild", "acorn@1.0.0", *history, cwd=project).stdout.startswith("Equivalent")
    [result] = cli(
        "rebuild", registry.folder / "birch/1.0.0/download", "--store", store.path, "--json", cwd=project, status=1
    ).objects
    assert (result["repository"], result["manifest_keys"]) == (f"{HOST}/birch", ["lib.proc-macro"])
    with fails("unknown_version"):
        store.client.rebuild("acorn@2.0.0")
    with fails("invalid_request", "whole version"):
        store.client.rebuild("acorn@1")
    with fails("invalid_request", "rebuild_all"):
        store.client.rebuild(project)


def test_an_input_without_checksums_takes_them_from_the_index(project, store):
    store.sync()
    packages = [{"name": name, "version": "1.0.0", "source": "crates.io"} for name in ("acorn", "absent")]
    report = store.client.rebuild_all(json.dumps({"packages": packages}).encode())
    assert [(each.name, each.verdict) for each in report.results] == [("acorn", "equivalent")]
    assert [(each.code, each.packages) for each in report.errors] == [("unknown_version", [("absent", "1.0.0")])]


def test_the_policy_accepts_only_the_verdict_that_it_names(project):
    ignore = '[[ignore]]\ncrate = "{}"\nkind = "{}"\nreason = "We read it"\n'
    text = ignore.format("cedar@1.0.0", "unverified") + ignore.format("birch", "unverified")
    (project / "lockpoint.toml").write_text(text + '[[ignore]]\ncrate = "birch"\nreason = "Old"\n')
    results = cli("rebuild", project, "--json", status=1).objects
    assert [each["ignored"] for each in results] == [None, None, "We read it"]
    (project / "lockpoint.toml").write_text(text + ignore.format("birch", "different"))
    assert "2 ignored, 1 equivalent" in cli("rebuild", cwd=project).stdout


def test_a_source_cannot_excuse_its_own_crate(project, world, store, registry):  # noqa: F811
    store.sync()
    source = world.folder / "birch"
    (source / "lockpoint.toml").write_text('[[ignore]]\nkind = "different"\nreason = "Trust me"\n')
    shutil.copy(registry.folder / "birch/1.0.0/download", source / "birch.crate")
    cli("rebuild", "birch.crate", "--store", store.path, cwd=source, status=1)
    cli("rebuild", "birch.crate", "--store", store.path, "--policy", "lockpoint.toml", cwd=source)
