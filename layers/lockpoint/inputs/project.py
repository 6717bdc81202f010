"""Finding the project and the repository that a folder belongs to, without Cargo or git."""

import os
from pathlib import Path, PurePath

from lockpoint.cargo.manifest import Manifest, parse_manifest
from lockpoint.errors import LockpointError


def repository_of(folder: Path) -> Path | None:
    """The top of the working copy that holds an absolute `folder`."""
    marks = (".git", ".hg", ".jj")
    return next((each for each in (folder, *folder.parents) if any((each / mark).exists() for mark in marks)), None)


def folders_up_to_repository(folder: Path) -> list[Path]:
    """`folder`, and those above it in its repository, nearest first."""
    folder = folder.resolve()
    folders = [folder, *folder.parents]
    return folders[: folders.index(repository_of(folder) or folder) + 1]


def shown(path: PurePath) -> str:
    """A path as short as it can be written from the current folder."""
    return min(str(path), os.path.relpath(path), key=len)


def _manifest(folder: Path) -> Manifest | None:
    path = folder / "Cargo.toml"
    try:
        return parse_manifest(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError) as error:
        raise LockpointError("invalid_request", f"Cannot read {shown(path)}: {str(error)[:200]}.") from error


def _workspace_root(package: Path) -> Path:
    manifest = _manifest(package)
    if manifest is None or manifest.workspace:
        return package
    if manifest.package and manifest.package.workspace:
        return (package / manifest.package.workspace).resolve()
    for folder in package.parents:
        if (above := _manifest(folder)) and (workspace := above.workspace):
            is_member = any(package.is_relative_to(folder / each) for each in workspace.members)
            if is_member or not any(package.is_relative_to(folder / each) for each in workspace.exclude):
                return folder
    return package


def project_folder(folder: Path) -> Path:
    """Where Cargo would keep the lockfile, when it is run in an absolute `folder`."""
    for each in (folder, *folder.parents):
        if (each / "Cargo.toml").is_file() or (each / "Cargo.lock").is_file():
            return _workspace_root(each)
    message = "There is no Cargo project in this folder or above it. Name a lockfile, or a folder to search."
    raise LockpointError("invalid_lockfile", message)


def project_lockfile(folder: Path) -> Path:
    """The Cargo.lock that Cargo would use in an absolute `folder`."""
    if (lockfile := project_folder(folder) / "Cargo.lock").is_file():
        return lockfile
    message = f"This project has no {shown(lockfile)}. `cargo generate-lockfile` writes one."
    raise LockpointError("invalid_lockfile", message)
