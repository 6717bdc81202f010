"""The files of a git revision, by the paths that they would have in the work tree."""

import os
from collections.abc import Iterator
from copy import copy
from pathlib import Path, PurePath

from lockpoint.errors import LockpointError
from lockpoint.git.project import FOLDER, LINK, SUBMODULE, ProjectRepository

_MAX_LINKS = 8


class Revision:
    """`REV` or `REV:PATH`, in the checkout at `top`. `lockfile` is the file that PATH names or holds."""

    def __init__(self, top: Path, text: str) -> None:
        name, _, path = text.partition(":")
        self._repository = ProjectRepository(top)
        self._commit, self.top = self._repository.resolve(name), top
        base = Path.cwd() if path.startswith(("./", "../")) else self.top  # as git reads it
        named = Path(os.path.normpath(base / path))
        self.lockfile = None if not path else named / "Cargo.lock" if self._tree(named) else named

    @property
    def id(self) -> str:
        return self._commit.id

    def where_head_forked(self) -> "Revision | None":
        """The merge base with `HEAD`. None if the clone does not show it."""
        try:
            commit = self._repository.merge_base(self._commit, self._repository.resolve("HEAD"))
        except LockpointError:  # a branch with no commit yet
            return None
        if commit is None:
            return None
        fork = copy(self)
        fork._commit = commit
        return fork

    def _entry(self, path: PurePath) -> tuple[int, str] | None:
        is_inside = path.is_relative_to(self.top)
        return self._repository.entry(self._commit, path.relative_to(self.top).as_posix()) if is_inside else None

    def _tree(self, folder: Path) -> str | None:
        entry = self._entry(folder)
        return entry[1] if entry and entry[0] == FOLDER else None

    def read(self, path: PurePath) -> bytes | None:
        """A link is followed, but only within the commit."""
        for _ in range(_MAX_LINKS):
            if (entry := self._entry(path)) is None or entry[0] in (FOLDER, SUBMODULE):
                return None
            content = self._repository.content(entry[1])
            if entry[0] != LINK:
                return content
            path = PurePath(os.path.normpath(path.parent / os.fsdecode(content)))
        return None

    def lockfiles_under(self, folder: Path) -> Iterator[Path]:
        """Less those of vendored crates."""
        waiting = [(folder, top)] if (top := self._tree(folder)) else []
        while waiting:
            parent, tree = waiting.pop()
            entries = {os.fsdecode(name): (int(mode, 8), raw) for mode, name, raw in self._repository.entries(tree)}
            if ".cargo-checksum.json" not in entries or parent == folder:
                yield from [parent / "Cargo.lock"] if "Cargo.lock" in entries else []
                waiting += [(parent / name, raw.hex()) for name, (mode, raw) in entries.items() if mode == FOLDER]
