"""Finding repositories, lockfiles on disk, and the crates in Cargo's cache."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dulwich.config import read_submodules

from lockpoint.errors import LockpointError
from lockpoint.exposure.commits import LOCKFILE, MANIFEST
from lockpoint.git.project import is_repository, repository_around

_CACHED = re.compile(r"([\w+-]+?)-(\d+\.\d+\.\d+(?:[-+][\w.+-]+?)?)(?:\.crate)?", re.ASCII)
_CRATES_IO_FOLDERS = ("index.crates.io-", "github.com-")
_UNPACKED = ".cargo-ok"  # marks a dependency in Cargo's home, whose own lockfile no build here has used


@dataclass
class Checkout:
    top: Path
    is_repository: bool = True  # if not, it is a named folder, and stands for its files that are in no repository
    lockfiles: set[Path] = field(default_factory=set)  # those on disk

    def absent_submodules(self) -> list[str]:
        """Git leaves an empty folder for each submodule that is not checked out."""
        if not (file := self.top / ".gitmodules").is_file():
            return []
        paths = [os.fsdecode(path) for path, _, _ in read_submodules(file)]
        return [each for each in paths if (self.top / each).is_dir() and not any((self.top / each).iterdir())]


def unreadable(error: OSError) -> LockpointError:
    return LockpointError("invalid_request", f"Cannot read {error.filename}: {error.strerror}.")


def _checkouts_in(folder: Path, report: Callable[[LockpointError], None]) -> list[Checkout]:
    if not folder.is_dir():
        raise LockpointError("invalid_request", f"{folder} is not a folder.")
    around = repository_around(folder)
    outer, found, has_manifest = Checkout(around or folder, bool(around)), list[Checkout](), False
    owners, seen = {str(folder): outer}, set(map(str, folder.resolve().parents))
    for name, folders, files in os.walk(folder, onerror=lambda error: report(unreadable(error)), followlinks=True):
        here, owner = Path(name), owners.pop(name)
        has_git = ".git" in folders or ".git" in files
        # A link among the user's repositories is followed, and one that a repository holds is not.
        if (owner is not outer and here.is_symlink()) or (real := os.path.realpath(name)) in seen:
            folders.clear()
            continue
        seen.add(real)
        if has_git or ("HEAD" in files and is_repository(here)):
            found.append(owner := Checkout(here))
            if not has_git:
                folders.clear()
        if _UNPACKED not in files:
            if LOCKFILE in files:
                owner.lockfiles.add(here / LOCKFILE)
            has_manifest |= owner is outer and MANIFEST in files
        folders[:] = sorted(each for each in folders if each != ".git")
        owners |= {os.path.join(name, each): owner for each in folders}  # noqa: PTH118 (as `os.walk` spells it)
    if not (around or found):
        report(LockpointError("invalid_request", f"There is no git repository in or below {folder}."))
    return [outer, *found] if outer.lockfiles or (around and (has_manifest or not found)) else found


def find_checkouts(folders: Iterable[Path], report: Callable[[LockpointError], None]) -> list[Checkout]:
    """The repositories in or below the folders, and the one that a folder's own projects are part of."""
    checkouts: dict[Path, Checkout] = {}
    for folder in folders:
        for each in _checkouts_in(folder, report):
            checkouts.setdefault(each.top.resolve(), each).lockfiles.update(each.lockfiles)
    return list(checkouts.values())


class CachedCrate(NamedTuple):
    name: str
    version: str
    path: Path  # the `.crate`, or its unpacked folder

    @property
    def is_from_crates_io(self) -> bool:
        """If not, it came from a mirror of crates.io or from another registry, and only its checksum tells which."""
        return self.path.parent.name.startswith(_CRATES_IO_FOLDERS)

    def checksum(self) -> str | None:
        if not self.path.is_file():
            return None
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def cached_crates(cargo_home: Path) -> Iterator[CachedCrate]:
    """Each download, and each unpacked crate whose download is gone. Raises `OSError`."""
    seen = set()
    for kind in (cargo_home / "registry" / "cache", cargo_home / "registry" / "src"):
        for registry in sorted(kind.iterdir()) if kind.is_dir() else ():
            for path in sorted(registry.iterdir()) if registry.is_dir() else ():
                if (match := _CACHED.fullmatch(path.name)) and (registry.name, *match.groups()) not in seen:
                    seen.add((registry.name, *match.groups()))
                    yield CachedCrate(match[1], match[2], path)
