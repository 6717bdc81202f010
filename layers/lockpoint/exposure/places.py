"""Finding repositories, lockfiles on disk, and the crates in Cargo's cache."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lockpoint.errors import LockpointError
from lockpoint.exposure.commits import LOCKFILE
from lockpoint.git.project import is_repository, repository_around

_CACHED = re.compile(r"([\w+-]+?)-(\d+\.\d+\.\d+(?:[-+][\w.+-]+?)?)(?:\.crate)?", re.ASCII)
_CRATES_IO_FOLDERS = ("index.crates.io-", "github.com-")


@dataclass
class Checkout:
    top: Path
    lockfiles: list[Path] = field(default_factory=list)  # those on disk


def unreadable(error: OSError) -> LockpointError:
    return LockpointError("invalid_request", f"Cannot read {error.filename}: {error.strerror}.")


def find_checkouts(folder: Path, report: Callable[[LockpointError], None]) -> list[Checkout]:
    """The repositories in or below `folder`, or else the one that it is part of. Links to folders are not followed."""
    if not folder.is_dir():
        raise LockpointError("invalid_request", f"{folder} is not a folder.")
    around = repository_around(folder)
    outer, found = Checkout(around or folder), []
    owners = {str(folder): outer}
    for name, folders, files in os.walk(folder, onerror=lambda error: report(unreadable(error))):
        here, owner = Path(name), owners.pop(name)
        has_git = ".git" in folders or ".git" in files
        if has_git or ("HEAD" in files and is_repository(here)):
            found.append(owner := Checkout(here))
            if not has_git:
                folders.clear()
        if LOCKFILE in files:
            owner.lockfiles.append(here / LOCKFILE)
        folders[:] = sorted(each for each in folders if each != ".git")
        owners |= {os.path.join(name, each): owner for each in folders}  # noqa: PTH118 (as `os.walk` spells it)
    if around and (outer.lockfiles or not found):
        found.insert(0, outer)
    elif not found:
        report(LockpointError("invalid_request", f"There is no git repository in or below {folder}."))
    return found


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
