"""Finding a package in a folder of source code, and copying the source to where Cargo may write."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lockpoint.cargo.manifest import parse_manifest
from lockpoint.cargo_runner.cargo import Cargo, Workspace
from lockpoint.cargo_runner.manifests import leads_outside, path_outside
from lockpoint.errors import LockpointError
from lockpoint.git.working_copy import WorkingCopy, copy_git_folder, working_copy_of
from lockpoint.restore.saving import file_error
from lockpoint.toml import parse_toml
from lockpoint.urls import redact

_NAMED_IN_MESSAGE = 12
_MARKS_OF_A_PACKAGED_CRATE = frozenset({".cargo-checksum.json", ".cargo-ok", ".cargo_vcs_info.json"})


@dataclass(frozen=True)
class SourceCopy:
    workspace: Workspace
    checkout: WorkingCopy | None  # of the original
    lockfile: bytes | None  # the workspace's, unless git leaves it out of the source
    lockfile_is_binding: bool  # it is committed beside the package, so every Cargo would have started from it
    links_left_out: list[str]  # since they lead out of the source


def _is_build_folder(folder: Path) -> bool:
    beside_manifest = folder.name == "target" and folder.with_name("Cargo.toml").is_file()
    return beside_manifest or (folder / ".rustc_info.json").is_file()


def _manifests_under(source: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(source):
        folders[:] = sorted(name for name in folders if name != ".git" and not _is_build_folder(Path(parent, name)))
        manifest = Path(parent, "Cargo.toml")
        if (
            manifest.name in files
            and _MARKS_OF_A_PACKAGED_CRATE.isdisjoint(files)
            and not leads_outside(manifest, source)
        ):
            yield manifest


def find_package(source: Path, name: str, version: str, path_in_repository: str | None) -> Path:
    """The manifest of the package `name` in or below `source`.

    Among several, the one at the path that the crate records wins, then one of its version, then the nearest.
    A vendored or unpacked copy of the crate is never taken, since it would only be compared with itself.
    """
    packages, unreadable = {}, ""
    for manifest in _manifests_under(source):
        try:
            if table := parse_manifest(manifest.read_bytes()).package:
                packages[manifest] = table
        except (OSError, ValueError, LockpointError) as error:  # a repository's tests may hold broken manifests
            unreadable = unreadable or f"\nCannot read {manifest}: {error}"
    recorded = None if path_in_repository is None else source / path_in_repository / "Cargo.toml"
    other_versions = {
        path for path, each in packages.items() if isinstance(each.version, str) and each.version != version
    }
    if found := [path for path, each in packages.items() if each.name == name]:
        return min(found, key=lambda path: (path != recorded, path in other_versions, len(path.parts)))
    names = sorted({each.name for each in packages.values()})
    others = f" It has {', '.join(map(repr, names[:_NAMED_IN_MESSAGE]))}." if names else ""
    raise LockpointError(
        "invalid_request",
        f"{source} has no valid Cargo.toml for a package named {name}.{others} Name a checkout of the crate's "
        f"repository as the source. An unpacked or vendored crate does not count.{unreadable}",
    )


def _copy_tree(folder: Path, copy: Path, top: Path, scratch: Path) -> Iterator[Path]:
    """Yields the links that it makes."""
    copy.mkdir(parents=True)
    for entry in folder.iterdir():
        if entry.name == ".git":
            copy_git_folder(folder, copy)
        elif entry.is_symlink():
            target = entry.readlink()
            (copy / entry.name).symlink_to(os.path.relpath(target, folder) if target.is_relative_to(top) else target)
            yield copy / entry.name
        elif entry.is_file():
            shutil.copy2(entry, copy)
        elif entry.is_dir() and entry != scratch and not _is_build_folder(entry):
            yield from _copy_tree(entry, copy / entry.name, top, scratch)


def _packaged_by_name(*manifests: Path) -> Iterator[tuple[Path, str]]:
    """The readme and licence files, which Cargo puts in the crate wherever they are, each with its manifest."""
    for manifest in manifests:
        document = parse_toml(manifest.read_text("utf-8-sig"))
        for table in (document.get("package"), document.get("project"), document.get("workspace", {}).get("package")):
            values = (table.get(key) for key in ("readme", "license-file") if isinstance(table, dict))
            yield from ((manifest, value) for value in values if isinstance(value, str))


def _outside_error(path: str) -> LockpointError:
    message = f"A manifest names {redact(path)!r}, which is outside the source. Nothing there is read."
    return LockpointError("not_reproduced", f"{message} If it is part of the source, name a folder that holds both.")


def copy_source(cargo: Cargo, source: Path, manifest: Path, scratch: Path) -> SourceCopy:
    """Copy `source` into `scratch`, with the rest of its git checkout. Nothing in the copy leads Cargo out of it."""
    checkout = working_copy_of(manifest)
    top = Path(os.path.commonpath([source, checkout.root if checkout else source]))
    copy = scratch / "target" / "package" / "source"  # Cargo's search for a workspace stops at `target/package`
    try:
        leaving = [link for link in list(_copy_tree(top, copy, top, scratch)) if leads_outside(link, copy)]
    except OSError as error:
        raise file_error(f"Cannot copy {error.filename or top}", error) from error
    for link in leaving:
        link.unlink()
    copied = copy / manifest.relative_to(top)
    if path := path_outside(copied.parent, copy):
        raise _outside_error(path)
    workspace = cargo.workspace(scratch, copied)
    for file, path in _packaged_by_name(copied, workspace.root / "Cargo.toml"):
        if leads_outside(file.parent / path, copy):
            raise _outside_error(path)
    original = top / workspace.lockfile.relative_to(copy)
    in_source = workspace.lockfile.is_file() and (checkout is None or checkout.tracks(original))
    lockfile = workspace.lockfile.read_bytes() if in_source else None
    is_binding = in_source and checkout is not None and workspace.root == copied.parent
    return SourceCopy(workspace, checkout, lockfile, is_binding, sorted(str(x.relative_to(copy)) for x in leaving))
