"""Reading an input on the user's own machine, where it may also be a binary, or lie beside its Cargo.toml."""

import os
import re
import shutil
import zlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_checks import CUT_OFF
from lockpoint.cargo.manifest import parse_manifest
from lockpoint.errors import LockpointError
from lockpoint.inputs.files import BINARIES, MAX_JSON_BYTES, input_bytes, is_json, read_path, read_up_to

_SECTION = ".dep-v0"
_UNIVERSAL = b"\xca\xfe\xba"


def _sections(path: str, start: bytes) -> list[bytes]:
    """A universal binary holds a program for each architecture, and each lists only its own dependencies."""
    import lief  # it is slow to load

    lief.logging.disable()
    lief.disable_leak_warning()  # it would take what the command line leaves uncollected at exit for a leak
    if start.startswith(_UNIVERSAL):
        whole = lief.MachO.parse(path)
        programs: list[object] = list(whole or ())
        count = int.from_bytes(start[4:8])
    else:
        programs, count = [lief.parse(path)], 1
    found = [each for each in programs if isinstance(each, lief.Binary)]
    if not found or len(found) != count:
        message = "This is not a whole ELF, PE or Mach-O binary. For WebAssembly, give the JSON from rust-audit-info."
        raise LockpointError("invalid_lockfile", message)
    sections = [[bytes(each.content) for each in program.sections if each.name == _SECTION] for program in found]
    if not all(sections):
        which = "One architecture of this binary" if any(sections) else "This binary"
        raise LockpointError("invalid_lockfile", f"{which} has no dependency list. Build it with cargo-auditable.")
    return [each for group in sections for each in group]


def _dependency_lists(source: IO[bytes], start: bytes) -> bytes:
    """What cargo-auditable puts in a binary: JSON, compressed with zlib, in a section of its own."""
    with NamedTemporaryFile(prefix="lockpoint-") as copy:  # lief seeks, which a pipe does not allow
        copy.write(start)
        shutil.copyfileobj(source, copy)
        copy.flush()
        sections = _sections(copy.name, start)
    lists: list[bytes] = []
    for compressed in sections:
        try:
            lists.append(zlib.decompressobj().decompress(compressed, MAX_JSON_BYTES + 1))
        except zlib.error:
            lists.append(b"")
        if not is_json(lists[-1]):
            raise LockpointError("invalid_lockfile", "The dependency list in this binary is damaged.")
        if sum(map(len, lists)) > MAX_JSON_BYTES:
            break  # the reader of JSON refuses that much
    return b"\n".join(lists)


def is_encoded_argument(argument: str) -> bool:
    """Whether an argument is an encoded lockfile, and not the name of a file."""
    return re.fullmatch(r"lk[0-9]+_[\w\s-]*", argument) is not None and not os.path.lexists(argument)


def _from_file(file: IO[bytes]) -> bytes:
    if isinstance(file.read(0), str):
        raise LockpointError("invalid_request", "This file is open as text. Open it with mode 'rb', or give its path.")
    start = read_up_to(file, 8)
    return _dependency_lists(file, start) if start.startswith(BINARIES) else input_bytes(file, start)


def _needs_nothing(manifest_path: Path, name: str) -> bool:
    """Whether this is the manifest of the package `name`, and has no dependencies."""
    with suppress(OSError, ValueError):
        manifest = parse_manifest(manifest_path.read_bytes())
        return manifest.package is not None and manifest.package.name == name and not any(manifest.dependencies())
    return False


def _check_against_manifests(data: bytes, path: Path) -> None:
    """Cut off before its first `source`, a lockfile reads as that of a project with no dependencies."""
    folder = path if path.is_dir() else path.parent
    is_projects = (path.is_dir() or path.name == "Cargo.lock") and (folder / "Cargo.toml").is_file()
    if not is_projects or b"[[package]]" not in data or re.search(rb"(?m)^\s?source\s?=", data):
        return
    packages = parse_lockfile(data).packages
    last = next(reversed(packages))
    if last.source or any(package.dependencies for package in packages.values()):
        return
    if not any(_needs_nothing(each, last.name) for each in folder.rglob("Cargo.toml") if each.is_file()):
        raise LockpointError("invalid_lockfile", f"This lockfile lacks what its Cargo.toml asks for. {CUT_OFF}")


def read_input(source: str | os.PathLike[str] | bytes | IO[bytes]) -> bytes:
    """The body of a `find` or `audit` request.

    `source` is a path, a folder with a Cargo.lock, an encoded lockfile, some bytes or an open file.
    """
    if isinstance(source, str) and is_encoded_argument(source):
        return source.encode(errors="replace")
    if isinstance(source, str | os.PathLike):
        data = read_path(Path(source), _from_file)
        _check_against_manifests(data, Path(source))
        return data
    return _from_file(BytesIO(source) if isinstance(source, bytes) else source)
