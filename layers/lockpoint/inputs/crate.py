"""A `.crate` as an input: its lockfile, or else the release that it is."""

import hashlib
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from io import BufferedReader
from typing import IO, Any

import msgspec
from msgspec import Struct

from lockpoint.cargo.crate_file import MAX_UNPACKED_BYTES, check_time, read_members
from lockpoint.cargo.lockfile import MAX_BYTES
from lockpoint.cargo.manifest import parse_manifest
from lockpoint.errors import LockpointError
from lockpoint.inputs.files import Borrowed

MAX_SECONDS = 2.4  # of processor time, for a .crate and the lockfile in it
_SECONDS_FOR_LARGEST_TOML = 2
_BUFFER_BYTES = 1 << 20


class CrateRelease(Struct, frozen=True, kw_only=True):
    """Stands for a `.crate` that holds no lockfile, as the JSON document `{"crate": {...}}`."""

    name: str
    version: str
    checksum: str


class _Hashing(Borrowed):
    """Hashes what is read from a stream, and refuses one that is too long for a `.crate`."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.digest, self._length = hashlib.sha256(), 0

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        self.digest.update(buffer[:count])
        self._length += count
        if self._length > MAX_UNPACKED_BYTES:
            raise LockpointError("too_large", f"A .crate may have at most {MAX_UNPACKED_BYTES >> 20} MiB.")
        return count


def _read(source: IO[bytes], *names: str, deadline: float = math.inf) -> tuple[dict[str, bytes], str]:
    """Those files of a `.crate`, and its checksum, in one pass. gzip reads its input to the end."""
    hashing = _Hashing(source)
    files = read_members(BufferedReader(hashing, _BUFFER_BYTES), names, MAX_BYTES, deadline)
    return files, hashing.digest.hexdigest()


def _release(files: Mapping[str, bytes], checksum: str) -> CrateRelease:
    with suppress(ValueError):
        package = parse_manifest(files.get("Cargo.toml", b"")).package
        if package and isinstance(package.version, str):
            return CrateRelease(name=package.name, version=package.version, checksum=checksum)
    raise LockpointError("invalid_lockfile", "This .crate holds no Cargo.toml that gives a package's name and version.")


def crate_release(source: IO[bytes]) -> CrateRelease:
    """The release that a `.crate` is, whether or not it holds a lockfile. `source` must be seekable."""
    source.seek(0)
    return _release(*_read(source, "Cargo.toml"))


def release_text(release: CrateRelease) -> bytes:
    """The input that asks about the release itself."""
    return msgspec.json.encode({"crate": release})


def crate_text(source: IO[bytes]) -> bytes:
    """The crate's Cargo.lock. If it has none, a JSON document with the crate's name, version and checksum."""
    deadline = time.thread_time() + MAX_SECONDS
    files, checksum = _read(source, "Cargo.lock", "Cargo.toml", deadline=deadline)
    check_time(deadline - _SECONDS_FOR_LARGEST_TOML * max(map(len, files.values()), default=0) / MAX_BYTES)
    return files["Cargo.lock"] if "Cargo.lock" in files else release_text(_release(files, checksum))
