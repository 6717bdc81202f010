"""What a project's Cargo.toml files say, read without Cargo."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lockpoint.cargo.manifest import Manifest, WorkspaceTable, parse_manifest
from lockpoint.cargo.source import is_crates_io
from lockpoint.errors import LockpointError

_PATTERN_THAT_MAY_CLIMB = re.compile(r"(^|/)\.[^/]*[*?[]|[*?[].*\.\.")  # to Cargo, `.*` matches `..` too


def _read(folder: Path) -> Manifest:
    try:
        return parse_manifest((folder / "Cargo.toml").read_bytes())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise LockpointError("invalid_request", f"Cannot read {folder / 'Cargo.toml'}: {cause}.") from error


def with_path_dependencies(files: Iterable[Path]) -> Iterator[Manifest]:
    """These manifests, and those of their path dependencies and patches. Cargo reports any that cannot be read."""
    waiting, seen = [file.parent for file in files], set()
    while waiting:
        folder = waiting.pop().resolve()
        if folder not in seen:
            seen.add(folder)
            with suppress(LockpointError):
                manifest = _read(folder)
                waiting += (folder / each.table.path for each in manifest.references() if each.table.path)
                yield manifest


def crates_named(files: Iterable[Path]) -> set[str]:
    return {each.crate for manifest in with_path_dependencies(files) for each in manifest.references()}


def _excludes(workspace: WorkspaceTable, root: Path, folder: Path) -> bool:
    def covers(paths: list[str]) -> bool:
        return any(folder.is_relative_to(root / path) for path in paths)

    return covers(workspace.exclude) and not covers(workspace.members)


def workspace_root(start: Path) -> Path:
    """The folder in which Cargo, run in `start`, keeps the lockfile."""
    folders = [folder for folder in (start, *start.parents) if (folder / "Cargo.toml").is_file()]
    if not folders:
        raise LockpointError("invalid_request", f"There is no Cargo.toml in {start} or any folder above it.")
    for folder in folders:
        manifest = _read(folder)
        if manifest.workspace and (folder == folders[0] or not _excludes(manifest.workspace, folder, folders[0])):
            return folder
        if manifest.package and manifest.package.workspace:
            return (folder / manifest.package.workspace).resolve()
    return folders[0]


def _member_folders(root: Path, members: list[str]) -> Iterator[Path]:
    for member in members:
        matches = glob.glob(member, root_dir=root, recursive=True, include_hidden=True)  # noqa: PTH207 (may be absolute)
        yield from (root / path for path in matches)


def package_names(root: Path) -> set[str]:
    """The names of the packages at the root, in its `members`, and behind their path dependencies."""
    members = (_read(root).workspace or WorkspaceTable()).members
    folders = [root, *_member_folders(root, members)]
    manifests = with_path_dependencies(folder / "Cargo.toml" for folder in folders)
    return {manifest.package.name for manifest in manifests if manifest.package}


def leads_outside(path: Path, top: Path) -> bool:
    """Whether `path` leaves `top`, either as Cargo shortens it or as the system follows it."""
    return not all(Path(os.path.realpath(each)).is_relative_to(top) for each in (os.path.normpath(path), path))


def path_outside(folder: Path, top: Path) -> str | None:
    """A path or URL that would take Cargo out of `top`, in any manifest that it reads from `folder` on."""
    waiting, seen = [folder], set()
    while waiting:
        folder = Path(os.path.normpath(waiting.pop()))
        if folder in seen or not folder.is_relative_to(top):
            continue
        seen.add(folder)
        waiting.append(folder.parent)  # Cargo looks there for a workspace
        if not (folder / "Cargo.toml").is_file():
            continue
        manifest = _read(folder)
        members = manifest.workspace.members if manifest.workspace else []
        tables = [each.table for each in manifest.references()]
        urls = [url for table in tables for url in (table.git, table.registry_index) if url]
        named = [*members, *(table.path for table in tables), manifest.package and manifest.package.workspace]
        paths = [path for path in named if path]
        outside = [url for url in urls if not (is_crates_io(url) or is_crates_io(f"registry+{url}"))]
        outside += filter(_PATTERN_THAT_MAY_CLIMB.search, members)
        outside += (path for path in paths if leads_outside(folder / path, top))
        if outside:
            return outside[0]
        waiting += [*(folder / path for path in paths), *_member_folders(folder, members)]
    return None
