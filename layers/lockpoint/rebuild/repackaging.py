"""Having Cargo package a scratch copy of a source on this machine. That can raise a verdict, and never lowers one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from lockpoint.cargo.crate_diff import differing_paths
from lockpoint.cargo.crate_file import read_contents
from lockpoint.cargo_runner.cargo import Cargo, Workspace
from lockpoint.cargo_runner.index import PinnedIndex
from lockpoint.cargo_runner.manifests import leads_outside, path_outside
from lockpoint.cargo_runner.packaging import Packager
from lockpoint.errors import LockpointError
from lockpoint.git.working_copy import copy_git_folder
from lockpoint.recipes.recipe import Recipe
from lockpoint.sources.manifests import named_files
from lockpoint.sources.package import Package
from lockpoint.sources.published import LOCKFILE, MANIFEST, VCS_INFO, Published
from lockpoint.sources.trees import FolderTree, join


def _copy(tree: FolderTree, folder: str, copy: Path) -> None:
    """Copy what the tree has, which in a checkout is what git tracks. Links that lead out of it are left out."""
    (copy / folder).mkdir(parents=True)
    if (tree.root / folder / ".git").exists():
        copy_git_folder(tree.root / folder, copy / folder)
    for name, entry in tree.entries(folder).items():
        path = join(folder, name)
        if entry.kind == "file":
            shutil.copy2(tree.root / path, copy / path)
        elif entry.kind == "link" and tree.resolve(path) is not None:
            (copy / path).symlink_to(os.fsdecode(tree.read(path)))
        elif entry.kind != "link" and not tree.is_build_folder(path):
            _copy(tree, path, copy)


def _copied_workspace(cargo: Cargo, tree: FolderTree, package: Package, scratch: Path) -> Workspace | None:
    """None if a manifest would lead Cargo out of the copy, to a file or to a host."""
    copy = scratch / "target" / "package" / "source"  # Cargo's search for a workspace stops at `target/package`
    _copy(tree, "", copy)
    folder = copy / package.folder
    if path_outside(folder, copy) or any(leads_outside(folder / each, copy) for each in named_files(package)):
        return None
    return cargo.workspace(scratch, folder / MANIFEST)


def _packaged(packager: Packager, index: PinnedIndex, recipe: Recipe | None, arrival: str) -> Iterator[bytes]:
    """The crate from the source's lockfile, if it has one, and then without that.

    The workspace's lockfile may hold versions that came after the recipe's commit, but not after the crate.
    """
    lockfile = packager.workspace.lockfile
    committed = lockfile.read_bytes() if lockfile.exists() else None
    attempts = [(committed, index, recipe), (committed, PinnedIndex(index.host, arrival), None)] if committed else []
    for start, visible, pins in [*attempts, (None, index, recipe)]:
        lockfile.unlink(missing_ok=True)
        if start:
            lockfile.write_bytes(start)
        with suppress(LockpointError):
            crate = packager.package(visible, pins, with_lockfile=recipe is not None)
            yield packager.in_recipe_format(crate, index, recipe) if recipe else crate


def repackaged_verdict(
    published: Published, package: Package, cargo: Cargo, index: PinnedIndex, recipe: Recipe | None, arrival: str
) -> Literal["identical", "same_contents", "equivalent"]:
    """For a crate that is equivalent to `package`. `recipe` is that of its lockfile, and `arrival` its own commit."""
    if not isinstance(package.tree, FolderTree):
        return "equivalent"
    # The record of the revision only says where the files came from, and an older Cargo may have packaged no lockfile.
    unimportant = {VCS_INFO} if recipe else {VCS_INFO, LOCKFILE}
    with tempfile.TemporaryDirectory(prefix="lockpoint-") as temporary, suppress(LockpointError, OSError):
        # Cargo runs outside the source, whose `.cargo` folder and toolchain file could name programs to run.
        scratch = Path(temporary).resolve()
        workspace = _copied_workspace(cargo, package.tree, package, scratch)
        if workspace and published.name in workspace.members:
            for again in _packaged(Packager(cargo, workspace, published.name, scratch), index, recipe, arrival):
                if again == published.archive:
                    return "identical"
                if unimportant.issuperset(differing_paths(published.contents, read_contents(again))):
                    return "same_contents"
    return "equivalent"
