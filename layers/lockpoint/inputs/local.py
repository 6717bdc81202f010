"""Reading an input on the user's own machine, where it may also be a binary."""

import os
import re
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_checks import CUT_OFF
from lockpoint.cargo.manifest import parse_manifest
from lockpoint.errors import LockpointError
from lockpoint.inputs.files import input_bytes, read_path


def is_word(argument: str) -> bool:
    """Whether an argument is an encoded lockfile, and not the name of a file."""
    return re.fullmatch(r"lk[0-9]+_[\w\s-]*", argument) is not None and not os.path.lexists(argument)


def _from_binary(file: IO[bytes]) -> bytes:
    from lockpoint.inputs.binary import dependency_list  # lief is slow to load, and the stack does not have it

    return dependency_list(file)


def _from_file(file: IO[bytes]) -> bytes:
    return input_bytes(file, _from_binary)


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
    if isinstance(source, str) and is_word(source):
        return source.encode(errors="replace")
    if isinstance(source, str | os.PathLike):
        data = read_path(Path(source), _from_file)
        _check_against_manifests(data, Path(source))
        return data
    return _from_file(BytesIO(source) if isinstance(source, bytes) else source)
