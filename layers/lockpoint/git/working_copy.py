"""Reading a user's git checkout, and giving a copy of its files a repository of their own."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from dulwich.config import ConfigFile
from dulwich.errors import NotGitRepository
from dulwich.object_store import iter_tree_contents
from dulwich.objects import Commit
from dulwich.refs import HEADREF
from dulwich.repo import Repo

from lockpoint.errors import LockpointError

# These decide whether a file counts as changed. Other settings are left out, since some name programs to run.
_CORE_SETTINGS = (b"autocrlf", b"eol", b"filemode", b"ignorecase", b"symlinks")


@dataclass(frozen=True)
class WorkingCopy:
    root: Path
    revision: str
    tracked: frozenset[str]
    committed: Mapping[str, str]  # the id of each file at that revision


def _open(root: Path) -> Repo | None:
    """The repository at `root`, or None if there is none or it has no commit yet."""
    try:
        repo = Repo(root)
    except (NotGitRepository, OSError):
        return None
    if repo.refs.follow(HEADREF)[1]:
        return repo
    repo.close()
    return None


def working_copy_around(folder: Path) -> WorkingCopy | None:
    """The nearest checkout at or above `folder`. One that tracks nothing in `folder` only happens to lie around it."""
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    try:
        if root is None or (repo := _open(root)) is None:
            return None
        with repo:
            tracked, head = frozenset(map(os.fsdecode, repo.open_index())), repo[repo.head()]
            files = iter_tree_contents(repo.object_store, cast(Commit, head).tree)
            committed = {os.fsdecode(each.path): each.sha.decode() for each in files if each.path and each.sha}
    except Exception as error:  # dulwich has no common class for the formats that it cannot read
        message = f"Cannot read the git checkout at {root} ({error!r}). Clone it again, or name a copy without .git."
        raise LockpointError("invalid_request", message) from error
    prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
    is_inside = any(path.startswith(prefix) for path in tracked) or not prefix
    return WorkingCopy(root, head.id.decode(), tracked, committed) if is_inside else None


def copy_git_folder(root: Path, copy: Path) -> None:
    """Give `copy` a `.git` with the revision and staged files of the checkout at `root`, and a link to its objects.

    This also suits a linked worktree or a submodule, whose own `.git` is a file that points back at the original.
    """
    if (repo := _open(root)) is None:
        return
    with repo:
        own, shared, folder = Path(repo.controldir()), Path(repo.commondir()), copy / ".git"
        (folder / "refs").mkdir(parents=True)
        (folder / "HEAD").write_bytes(repo.head() + b"\n")
        (folder / "objects").symlink_to((shared / "objects").resolve())
        for file in (*own.glob("index"), *own.glob("sharedindex.*"), *shared.glob("shallow")):
            shutil.copy2(file, folder)
        if (shared / "info").is_dir():
            shutil.copytree(shared / "info", folder / "info")
        original, config = repo.get_config(), ConfigFile()
        config.set(b"core", b"repositoryformatversion", b"0")
        for name in _CORE_SETTINGS:
            for value in original.get_multivar(b"core", name) if original.has_section((b"core",)) else ():
                config.set(b"core", name, value)
        config.write_to_path(str(folder / "config"))
