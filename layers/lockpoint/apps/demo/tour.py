"""What `lockpoint demo` shows."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from textwrap import indent

import orjson

from lockpoint.apps.demo.made_up_index import MadeUpIndex, dependency, made_up_checksum
from lockpoint.apps.demo.rebuilding import show_rebuild
from lockpoint.apps.demo.stack import CONTEXT, UPLOAD_BUCKET, Stack, stack_on_moto
from lockpoint.apps.demo.takeover import replay_takeover
from lockpoint.apps.demo.watching import show_alert
from lockpoint.apps.server import serving
from lockpoint.apps.telemetry import logger
from lockpoint.cargo.lockfile import Lockfile, Package, PackageId
from lockpoint.cargo.lockfile_text import render_lockfile
from lockpoint.cargo.names import CRATES_IO
from lockpoint.client import Client
from lockpoint.errors import LockpointError
from lockpoint.queries.answer import Answer
from lockpoint.queries.diff import Diff

_MANIFEST = """\
[package]
name = "tea-party"
version = "0.1.0"

[lib]
path = "lib.rs"

[dependencies]
kettle = "1"
teapot = "0.3"
"""


def _make_index(path: Path) -> MadeUpIndex:
    index = MadeUpIndex(path)
    index.publish("water", "1.0.0")
    index.publish("kettle", "1.0.0", [dependency("water", "^1")])
    index.publish("kettle", "1.1.0", [dependency("water", "^1")])
    index.publish("water", "1.0.1")
    index.yank("water", "1.0.0")
    index.publish("teapot", "0.3.0", [dependency("water", "^1")])
    index.squash()
    index.publish("teapot", "0.3.1", [dependency("water", "^1")])
    return index


def _make_lockfile() -> bytes:
    """As if updated piecemeal: it keeps an old kettle and a yanked water."""
    water, kettle, teapot = (
        PackageId(name, version, CRATES_IO)
        for name, version in (("water", "1.0.0"), ("kettle", "1.0.0"), ("teapot", "0.3.0"))
    )
    packages = {
        p: Package(made_up_checksum(p.name, p.version), () if p == water else (water,)) for p in (water, kettle, teapot)
    }
    return render_lockfile(
        Lockfile(3, {**packages, PackageId("tea-party", "0.1.0", ""): Package(None, (kettle, teapot))})
    )


def _show_restore(client: Client, recipe: str, lockfile: bytes, folder: Path, say: Callable[[str], None]) -> None:
    if shutil.which("cargo") is None:
        say("\n6. Install Cargo to see it write the lockfile again from the recipe.")
        return
    say("\n6. Cargo gets the manifest and the recipe, and no lockfile.")
    folder.mkdir()
    (folder / "Cargo.toml").write_text(_MANIFEST)
    (folder / "lib.rs").touch()
    if client.restore(recipe, folder).path.read_bytes() != lockfile:
        raise LockpointError("not_reproduced", "Cargo wrote the same graph, but other bytes.")
    say("  It wrote Cargo.lock again, byte for byte.")


def _show_encoded(client: Client, lockfile: bytes, say: Callable[[str], None]) -> None:
    encoded = client.encode(lockfile)["encoded"]
    decoded = client.decode(encoded)  # which checks the digest of the file
    say(f"\n5. The encoded lockfile gives its {len(decoded)} bytes back with no Cargo:\n  {encoded}")


def _show_upload(stack: Stack, lockfile: bytes, say: Callable[[str], None]) -> None:
    key = "uploads/tea-party/Cargo.lock"
    stack.s3.put_object(Bucket=UPLOAD_BUCKET, Key=key, Body=lockfile)
    stack.upload({"Records": [{"s3": {"bucket": {"name": UPLOAD_BUCKET}, "object": {"key": key}}}]}, CONTEXT)
    result = stack.s3.get_object(Bucket=UPLOAD_BUCKET, Key="results/tea-party/Cargo.lock.json")
    say(f"\n4. An S3 upload gets a result object with commit {orjson.loads(result['Body'].read())['commit']}.")


def tour(
    say: Callable[[str], None], describe_answer: Callable[[str, Answer], str], describe_diff: Callable[[str, Diff], str]
) -> None:
    logger.setLevel("WARNING")
    say("Every crate and commit below is made up. The Lambda handlers are the real ones, with moto as AWS.")
    with tempfile.TemporaryDirectory(prefix="lockpoint-") as name:
        folder = Path(name)
        index, lockfile = _make_index(folder / "index.git"), _make_lockfile()
        with stack_on_moto(str(index.path)) as stack, serving(stack.api) as url:
            os.environ.update(CARGO_HOME=str(folder / "cargo-home"), XDG_CACHE_HOME=str(folder / "cache"))
            client = Client(url=url)
            run = stack.mirror({}, CONTEXT)
            say(f"\n1. The schedule mirrors the history since the index's last squash: {run['commits']} commits.")
            say(f"  The lockfile's versions are all older, so its answer has exact={client.find(lockfile)['exact']}.")

            stack.backfill({"all": True})
            say(f"\n2. A backfill follows the squash back: {client.status()['commits']} commits in all.")

            answer = client.find(lockfile)
            say("\n" + describe_answer("3. POST /v1/find with the Cargo.lock:", answer))
            _show_upload(stack, lockfile, say)
            _show_encoded(client, lockfile, say)
            _show_restore(client, answer["recipe"] or "", lockfile, folder / "tea-party", say)
            say("\n7. The stack watches the lockfile.")
            show_alert(stack, index, lockfile, say)
            show_rebuild(8, index, lambda: stack.mirror({}, CONTEXT), client, say)
            say("\n9. A year later, teapot is taken over. No advisory exists. A pull request runs `cargo update`.")
            review = replay_takeover(index, lambda: stack.mirror({}, CONTEXT), client)
            say(indent(describe_diff("Cargo.lock", review), "  "))
