"""A `.crate` as an input: the release that it is, and its lockfile."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from typing import IO, cast

import msgspec
from msgspec import Struct

from lockpoint.cargo.crate_file import read_members
from lockpoint.cargo.lockfile import MAX_BYTES
from lockpoint.cargo.manifest import parse_manifest
from lockpoint.errors import LockpointError

MAX_PACKED_BYTES = 64 << 20

_FIRST_LINE = b"# lockpoint: the lockfile of "
_RELEASE_LINE = re.compile(_FIRST_LINE + rb"(.*)\n")


class CrateRelease(Struct, frozen=True, kw_only=True):
    """What the index knows a `.crate` by."""

    name: str
    version: str
    checksum: str


def _release(files: Mapping[str, bytes], checksum: str) -> CrateRelease:
    with suppress(ValueError):
        package = parse_manifest(files.get("Cargo.toml", b"")).package
        if package and isinstance(package.version, str):
            return CrateRelease(name=package.name, version=package.version, checksum=checksum)
    raise LockpointError("invalid_lockfile", "This .crate holds no Cargo.toml that gives a package's name and version.")


def crate_release(source: IO[bytes]) -> CrateRelease:
    """The release that a `.crate` is, whether or not it holds a lockfile. `source` must be seekable."""
    source.seek(0)
    files = read_members(source, ["Cargo.toml"], MAX_BYTES)
    source.seek(0)
    return _release(files, hashlib.file_digest(cast(BytesIO, source), "sha256").hexdigest())


def release_text(release: CrateRelease) -> bytes:
    """The input that asks about the release itself."""
    return msgspec.json.encode({"crate": release})


def crate_text(data: bytes) -> bytes:
    """The crate's release as JSON. If it holds a Cargo.lock, that file, with the release in a comment before it."""
    if len(data) > MAX_PACKED_BYTES:
        raise LockpointError(
            "too_large", f"This .crate is over {MAX_PACKED_BYTES >> 20} MiB. Send its Cargo.lock alone."
        )
    files = read_members(BytesIO(data), ["Cargo.lock", "Cargo.toml"], MAX_BYTES)
    text = release_text(_release(files, hashlib.sha256(data).hexdigest()))
    return _FIRST_LINE + text + b"\n" + files["Cargo.lock"] if "Cargo.lock" in files else text


def split_crate(text: bytes) -> tuple[bytes | None, bytes]:
    """The release and the lockfile that `crate_text` joined. Any other text comes back as it is, with no release."""
    line = _RELEASE_LINE.match(text)
    return (line[1], text[line.end() :]) if line else (None, text)
