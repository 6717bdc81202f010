"""Reading what users name: a file, a `.crate`, a binary or a folder."""

import os
import re
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import IO

from lockpoint.cargo.crate_file import MAX_UNPACKED_BYTES, read_member
from lockpoint.cargo.lockfile import MAX_BYTES
from lockpoint.errors import LockpointError, Remedy
from lockpoint.inputs.crate import MAX_PACKED_BYTES, crate_text

MAX_JSON_BYTES = 16 << 20

_GZIP = b"\x1f"
# ELF, PE, Mach-O (64 bits, 32 bits and universal) and WebAssembly.
BINARIES = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba", b"\0asm")
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:\[\s*+)?\{")


def read_up_to(file: IO[bytes], size: int, start: bytes = b"") -> bytes:
    """`start` and the rest of the file, to one byte past `size`. One read of a pipe may give less."""
    data = BytesIO()
    data.write(start)
    while data.tell() <= size and (chunk := file.read(min(size + 1 - data.tell(), 1 << 20))):
        data.write(chunk)
    return data.getvalue()


def is_json(data: bytes) -> bool:
    """Whether `data` starts as a JSON object or an array of them does, which no TOML file can."""
    return _JSON.match(data) is not None


def lockfile_bytes(file: IO[bytes]) -> bytes:
    """The Cargo.lock that `file` is, or holds as a `.crate`. Reads no more than the limits allow."""
    start = read_up_to(file, MAX_BYTES)
    if not start.startswith(_GZIP):
        return start
    data = read_member(BytesIO(read_up_to(file, MAX_UNPACKED_BYTES, start)), "Cargo.lock", MAX_BYTES)
    if data is None:
        message = "This .crate holds no Cargo.lock. It can be resolved as of the time when it was published."
        raise LockpointError("invalid_lockfile", message, remedy=Remedy.REBUILD)
    return data


def input_bytes(file: IO[bytes], start: bytes = b"") -> bytes:
    """The text in `file` that lists its packages: a lockfile, an encoded one, or a JSON document.

    A `.crate` is reduced to such a text, so that only the text travels to a remote lockpoint. `start` is what the
    caller has read from `file` already.
    """
    data = read_up_to(file, MAX_JSON_BYTES, start)
    if data.startswith(_GZIP):
        return crate_text(read_up_to(file, MAX_PACKED_BYTES, data))
    if data.startswith(BINARIES):
        message = "This is a binary. Send the JSON that cargo-auditable put in it, or use lockpoint's command line."
        raise LockpointError("invalid_lockfile", message)
    return data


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
