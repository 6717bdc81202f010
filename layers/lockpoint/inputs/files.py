"""Reading what users name: a file, a `.crate`, a binary or a folder."""

import os
import re
from collections.abc import Callable, Iterator
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import IO, Any

from lockpoint.cargo.lockfile import MAX_BYTES
from lockpoint.errors import LockpointError, Remedy

MAX_JSON_BYTES = 16 << 20

_GZIP = b"\x1f"
# ELF, PE, Mach-O (64 bits, 32 bits and universal) and WebAssembly.
_BINARIES = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba", b"\0asm")
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:\[\s*+)?\{")


class Borrowed(RawIOBase):
    """Reads from the caller's stream. Closing this leaves that stream open."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def is_json(data: bytes) -> bool:
    """Whether `data` starts as a JSON object or an array of them does, which no TOML file can."""
    return _JSON.match(data) is not None


def lockfile_bytes(file: IO[bytes]) -> bytes:
    """The Cargo.lock that `file` is, or holds as a `.crate`. Reads no more than the limits allow."""
    source = BufferedReader(Borrowed(file))
    if not source.peek(1).startswith(_GZIP):
        return source.read(MAX_BYTES + 1)
    from lockpoint.cargo.crate_file import read_member

    data = read_member(source, "Cargo.lock", MAX_BYTES)
    if data is None:
        message = "This .crate holds no Cargo.lock. It can be resolved as of the time when it was published."
        raise LockpointError("invalid_lockfile", message, remedy=Remedy.REBUILD)
    return data


def input_bytes(file: IO[bytes], from_binary: Callable[[IO[bytes]], bytes] | None = None) -> bytes:
    """The text in `file` that lists its packages: a lockfile, an encoded one, or a JSON document.

    A `.crate` or a binary is reduced to such a text, so that only the text travels to a remote lockpoint.
    """
    source = BufferedReader(Borrowed(file))
    start = source.peek(1)
    if start.startswith(_GZIP):
        from lockpoint.inputs.crate import crate_text

        return crate_text(source)
    if start.startswith(_BINARIES):
        if from_binary:
            return from_binary(source)
        message = "This is a binary. Send the JSON that cargo-auditable put in it, or use lockpoint's command line."
        raise LockpointError("invalid_lockfile", message)
    return source.read(MAX_JSON_BYTES + 1)


def _unreadable(path: str | Path, error: OSError) -> LockpointError:
    hint = " A workspace keeps its lockfile at its root." if Path(path).name == "Cargo.lock" else ""
    return LockpointError("invalid_lockfile", f"Cannot read {str(path)!r}: {error.strerror}.{hint}")


def read_path(path: Path, read: Callable[[IO[bytes]], bytes]) -> bytes:
    """What `read` makes of the file at `path`, or of the Cargo.lock in the folder there."""
    try:
        path = path / "Cargo.lock" if path.is_dir() else path
        with path.open("rb") as file:
            return read(file)
    except OSError as error:
        raise _unreadable(path, error) from error


def read_lockfile(path: Path) -> bytes:
    """The Cargo.lock at `path`, or in the `.crate` or folder there."""
    return read_path(path, lockfile_bytes)


def _is_cargos(folder: Path, files: list[str]) -> bool:
    """Whether Cargo made this folder. A build folder does not always have a CACHEDIR.TAG."""
    if ".cargo-checksum.json" in files:  # a vendored crate
        return True
    if "Cargo.toml" in files or "Cargo.lock" in files:
        return "Cargo.toml.orig" in files and folder.parent.name == "package"
    is_target = folder.name == "target" and (folder.parent / "Cargo.toml").exists()
    return is_target or "CACHEDIR.TAG" in files or ".rustc_info.json" in files


def lockfiles_under(folder: Path) -> Iterator[Path | LockpointError]:
    """Every Cargo.lock of a project under `folder`, in order, and an error for each folder that cannot be read.

    Leaves out `.git`, Cargo's build folders and vendored crates. Links to folders are not followed.
    """
    failures: list[OSError] = []
    found = False
    for parent, folders, files in os.walk(folder, onerror=failures.append):
        if parent != str(folder) and _is_cargos(Path(parent), files):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name != ".git")
        if "Cargo.lock" in files:
            found = True
            yield Path(parent, "Cargo.lock")
    yield from (_unreadable(error.filename, error) for error in failures)
    if not found and not failures:
        yield LockpointError("invalid_lockfile", "There is no Cargo.lock in this folder or below it.")
