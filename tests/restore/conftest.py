import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import need_program


@pytest.fixture(scope="session")
def path_with_toolchain():
    """Through rustup's proxies, each run of Cargo and rustc starts two programs."""
    need_program("cargo")
    if not shutil.which("rustup"):
        return os.environ["PATH"]
    cargo = subprocess.run(["rustup", "which", "cargo"], capture_output=True, text=True).stdout.strip()
    return f"{Path(cargo).parent}{os.pathsep}{os.environ['PATH']}" if cargo else os.environ["PATH"]


@pytest.fixture(scope="session")
def once():
    """`once(name, make)` gives what `make` returned the first time. It is for Cargo's work on a fixture's project."""
    made = {}

    def once(name, make):
        if name not in made:
            made[name] = make()
        return made[name]

    return once


@pytest.fixture(autouse=True)
def cargo_home(tmp_path, monkeypatch, path_with_toolchain):
    """Its replacement leads nowhere, so a Cargo that lockpoint failed to redirect fails offline."""
    monkeypatch.setenv("PATH", path_with_toolchain)
    home = tmp_path / "cargo-home"
    home.mkdir()
    (home / "config").write_text(
        '[source.crates-io]\nreplace-with = "nowhere"\n[source.nowhere]\nlocal-registry = "no-such-folder"\n'
    )
    monkeypatch.setenv("CARGO_HOME", str(home))
    return home
