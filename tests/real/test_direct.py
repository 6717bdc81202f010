"""The real history over HTTP, with no store. LOCKPOINT_TEST_ALL=1 runs every lockfile, each with an empty cache."""

import os
import shutil
from pathlib import Path

import pytest

from lockpoint import LockpointError
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.queries.find import find
from tests.support.direct import Direct
from tests.support.git_server import git_server
from tests.support.needs import DATA, need_program, need_tool
from tests.support.stores import cli, fails

ALL = bool(os.environ.get("LOCKPOINT_TEST_ALL"))
LOCKFILES = sorted(str(file.relative_to(DATA)) for file in DATA.glob("lockfiles/*/Cargo.lock"))
PROJECTS = sorted(manifest.parent.name for manifest in DATA.glob("lockfiles/*/Cargo.toml"))


@pytest.fixture(scope="module")
def server(real):
    with git_server(Path(real.index).parent) as running:
        running.index = f"{running.url}/{Path(real.index).name}"
        yield running


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("direct")


def find_directly(cache, server, file):
    return find(Direct(cache, server.index).history, parse_lockfile(file.read_bytes()))


@pytest.mark.parametrize("name", LOCKFILES[:: 1 if ALL else 10] or ["no data"])
def test_a_real_lockfile_gets_the_mirrors_answer_and_pins(tmp_path, real, data, expected, server, name):
    server.reset()
    answer = find_directly(tmp_path, server, data / name)
    assert answer == real.client.find(data / name) | {"method": "direct"}
    assert answer["commit"] == expected[name]["commit"]
    assert server.requests <= 60 and server.bytes_sent <= 15e6


@pytest.mark.parametrize("name", sorted(file.name for file in DATA.glob("edge/*.lock")) or ["no data"])
def test_an_edge_case_gets_the_mirrors_answer_or_needs_a_mirror(tmp_path, shared_cache, real, data, server, name):
    cache, file = tmp_path if ALL else shared_cache, data / "edge" / name
    try:
        answer = real.client.find(file)
    except LockpointError as error:
        with fails("mirror_needed") as caught:
            find_directly(cache, server, file)
        assert caught.value.packages and set(caught.value.packages) <= set(error.packages)
    else:
        found = find_directly(cache, server, file)
        # Only a mirror knows when a release was withdrawn. A search must still warn of it.
        for each in answer.pop("withdrawn", ()):
            assert f"no longer has {each['name']} {each['version']}" in found["warnings"][0]
            answer |= {"warnings": found["warnings"], "warning_codes": ["search"]}
        assert found == answer | {"method": "direct"}


@pytest.mark.parametrize(
    ("name", "old"),
    [(name, old) for name in PROJECTS for old in (False, True)] if ALL else [(name, False) for name in PROJECTS[:1]],
)
def test_find_delete_restore_gives_the_same_bytes_with_no_store(tmp_path, data, server, name, old):
    cargo = need_tool("rust-1.45/bin/cargo") if old else need_program("cargo")
    project = shutil.copytree(data / "lockfiles" / name, tmp_path / name, copy_function=shutil.copyfile)
    project.chmod(0o755)
    original = (project / "Cargo.lock").read_bytes()

    def as_a_new_user(user, *arguments):
        folders = {each: str(tmp_path / user / each) for each in ("CARGO_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME")}
        return cli(*arguments, "--index", server.index, cwd=project, env_extra=folders)

    [answer] = as_a_new_user("finder", "find", "Cargo.lock", "--json").objects
    assert answer["method"] == "direct"
    (project / "Cargo.lock").unlink()
    as_a_new_user("restorer", "restore", answer["recipe"], "--cargo", cargo)
    assert (project / "Cargo.lock").read_bytes() == original
