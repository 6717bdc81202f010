"""A step of the demo: publish a made-up crate, and check it against its source."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from lockpoint.apps.demo.made_up_index import MadeUpIndex, dependency
from lockpoint.client import Client
from lockpoint.errors import LockpointError

_MANIFEST = """\
[package]
name = "tea-timer"
version = "0.1.0"

[dependencies]
teapot = "0.3"
"""
_MAIN = 'fn main() {\n    println!("Steep for 3 minutes.");\n}\n'
_CARGO_CONFIG = '[source.crates-io]\nreplace-with = "made-up"\n[source.made-up]\nregistry = "{url}"\n'


def _publish(index: MadeUpIndex, source: Path, home: Path) -> Path:
    """Package the source with Cargo alone, as its author would, and list the result in the index."""
    (source / "src").mkdir(parents=True)
    (source / "Cargo.toml").write_text(_MANIFEST)
    (source / "src" / "main.rs").write_text(_MAIN)
    home.mkdir()
    (home / "config").write_text(_CARGO_CONFIG.format(url=index.path.as_uri()))
    command = ["cargo", "package", "--no-verify", "--allow-dirty", "--target-dir", str(home / "target")]
    environment = {**os.environ, "CARGO_HOME": str(home), "CARGO_NET_OFFLINE": "false"}
    result = subprocess.run(command, cwd=source, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise LockpointError("not_reproduced", f"Cargo could not package the demo's crate:\n{result.stderr}")
    crate = home / "target" / "package" / "tea-timer-0.1.0.crate"
    checksum = hashlib.sha256(crate.read_bytes()).hexdigest()
    index.publish("tea-timer", "0.1.0", [dependency("teapot", "^0.3")], cksum=checksum)
    return crate


def show_rebuild(
    step: int, index: MadeUpIndex, mirror: Callable[[], object], client: Client, say: Callable[[str], None]
) -> None:
    """`mirror` brings the client's history up to date with `index`, which must hold teapot 0.3."""
    if shutil.which("cargo") is None:
        say(f"\n{step}. Install Cargo to see a published crate rebuilt from its source.")
        return
    folder = index.path.parent / "rebuilding"
    source = folder / "tea-timer"
    crate = _publish(index, source, folder / "cargo-home")
    index.publish("teapot", "0.3.9", [dependency("water", "^1")])
    mirror()
    say(
        f"\n{step}. tea-timer 0.1.0 is published, and then a newer teapot. `rebuild` checks the crate against a source."
    )

    (source / "src" / "main.rs").write_text(_MAIN.replace("3", "5"))
    edited = client.rebuild(crate, source)
    say(f"  With one line of the source changed, the verdict is {edited.verdict}:")
    say("\n".join(f"    {line}" for line in edited.diff.splitlines()))

    (source / "src" / "main.rs").write_text(_MAIN)
    result = client.rebuild(crate, source)
    say(f"  Cargo resolves its lockfile again from the index of that day: {result.lockfile}.")
    say(f"  With the true source, the verdict is {result.verdict}.")
    if not result.passed or edited.passed:
        raise LockpointError("not_reproduced", f"The rebuild gave the wrong verdict:\n{result.diff}")
