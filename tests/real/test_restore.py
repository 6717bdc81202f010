"""Real projects get their lockfiles back. LOCKPOINT_TEST_ALL=1 runs all of them, and not every sixth."""

import os
import shutil

import pytest

from tests.support.needs import DATA, need_program, need_tool
from tests.support.stores import cli

PROJECTS = sorted(manifest.parent.name for manifest in DATA.glob("lockfiles/*/Cargo.toml"))


@pytest.mark.parametrize("old", [False, True], ids=["installed", "1.45"])
@pytest.mark.parametrize("name", PROJECTS[:: 1 if os.environ.get("LOCKPOINT_TEST_ALL") else 6] or ["no data"])
def test_find_delete_restore_gives_the_same_bytes(tmp_path, real, data, name, old):
    cargo = need_tool("rust-1.45/bin/cargo") if old else need_program("cargo")
    project = shutil.copytree(data / "lockfiles" / name, tmp_path / name, copy_function=shutil.copyfile)
    project.chmod(0o755)
    original = (project / "Cargo.lock").read_bytes()
    recipe = real.client.find(project)["recipe"]
    (project / "Cargo.lock").unlink()
    home = {"CARGO_HOME": str(tmp_path / "home")}
    cli("restore", recipe, "--store", real.path, "--cargo", cargo, cwd=project, env_extra=home)
    assert (project / "Cargo.lock").read_bytes() == original
