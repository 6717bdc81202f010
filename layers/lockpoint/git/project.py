"""A project's own git repository: its branches, its commits and the files in them.

It may be a stranger's. So it is only ever read as files, and none of its settings or hooks can run a program.
"""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from dulwich.graph import find_merge_base
from dulwich.objects import ObjectID
from dulwich.objectspec import AmbiguousShortId, parse_commit

from lockpoint.errors import LockpointError
from lockpoint.git.local import LocalRepository

FOLDER, LINK, SUBMODULE = 0o040000, 0o120000, 0o160000

_MAX_FILE_BYTES = 8 << 20
_COMMIT = re.compile(
    rb"tree ([0-9a-f]{40})\n((?:parent [0-9a-f]{40}\n)*).*?^committer [^\n]*> *(\d{1,11})", re.S | re.M
)
_TAG = re.compile(rb"object ([0-9a-f]{40})\ntype (\w+)\n")
_ENTRY = re.compile(rb"([0-7]+) ([^\0]*)\0(.{20})", re.S)
_STEP = re.compile(r"([~^])([0-9]{0,6})")
_REVISION = re.compile(rf"([^~^\0]+)((?:{_STEP.pattern})*)")


class ProjectCommit(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]  # none where a shallow clone ends
    time: int  # the committer's


def is_repository(folder: Path) -> bool:
    """Whether `folder` is the top of a checkout, or a bare repository."""
    return os.path.lexists(folder / ".git") or all((folder / name).exists() for name in ("HEAD", "objects", "refs"))


def repository_around(folder: Path) -> Path | None:
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if is_repository(each)), None)


class ProjectRepository(LocalRepository):
    def __init__(self, folder: Path) -> None:
        try:
            super().__init__(str(folder))
            self.git_folder = Path(self._repo.commondir()).resolve()  # which all of its work trees share
            for needed in ("HEAD", "objects"):  # dulwich would take a folder that is gone for an empty repository
                (self.git_folder / needed).stat()
            self.shallow = frozenset(self._text("shallow").split())
        except Exception as error:  # dulwich has no common class for the formats that it cannot read
            message = f"Cannot read the git repository at {folder} ({error.__cause__ or error!r}). Clone it again."
            raise LockpointError("invalid_request", message) from error

    def _text(self, name: str | Path) -> str:
        """One of the files that all work trees share. Empty if there is none."""
        file = self.git_folder / name
        return os.fsdecode(file.read_bytes()) if file.exists() else ""

    def content(self, object_id: str) -> bytes:
        if (content := self.read(object_id)) is None:
            message = f"This clone lacks the git object {object_id}, as a partial clone does. Make a full clone."
            raise LockpointError("history_incomplete", message)
        return content

    def _size(self, blob: str) -> int:
        with suppress(OSError, LookupError, ValueError, zlib.error):  # reading it will say what is wrong
            if size := next(filter(None, (pack.size(bytes.fromhex(blob)) for pack in self._packs)), None):
                return size
            with (self.git_folder / "objects" / blob[:2] / blob[2:]).open("rb") as loose:
                header = zlib.decompressobj().decompress(loose.read(1024), 32)
            return int(header.partition(b"\0")[0].split()[1])
        return 0

    def blob(self, blob: str) -> bytes:
        """A file's content. One that is too large for a lockfile or a manifest is refused before it is unpacked."""
        if self._size(blob) > _MAX_FILE_BYTES:
            raise LockpointError("too_large", f"The file is over {_MAX_FILE_BYTES >> 20} MiB.")
        return self.content(blob)

    def commit(self, commit: str) -> ProjectCommit:
        if (match := _COMMIT.match(self.content(commit))) is None:
            raise self._damaged(f"{commit} is not a commit")
        parents = () if commit in self.shallow else tuple(match[2].decode().split()[1::2])
        return ProjectCommit(commit, match[1].decode(), parents, int(match[3]))

    def entries(self, tree: str) -> list[tuple[bytes, bytes, bytes]]:
        """Each entry's mode in octal digits, its name, and the 20 bytes of its id."""
        return _ENTRY.findall(self.content(tree))

    def entry(self, commit: ProjectCommit, path: str) -> tuple[int, str] | None:
        """The mode and the id of what is at a path from the repository's top. The top itself is `.`."""
        mode, found = FOLDER, commit.tree
        for part in os.fsencode(path).split(b"/") if path != "." else ():
            entry = next((each for each in self.entries(found) if each[1] == part), None) if mode == FOLDER else None
            if entry is None:
                return None
            mode, found = int(entry[0], 8), entry[2].hex()
        return mode, found

    def file(self, commit: ProjectCommit, path: str) -> bytes | None:
        """The content of the file at a path from the repository's top, or None if the commit has no such file."""
        entry = self.entry(commit, path)
        return None if entry is None or entry[0] in (FOLDER, SUBMODULE) else self.blob(entry[1])

    def _tagged_commit(self, target: str) -> str | None:
        """What a ref leads to through any tag objects. None for a tag of a file or a tree."""
        while tag := _TAG.match(content := self.content(target)):
            target = tag[1].decode()
        return target if _COMMIT.match(content) else None

    def _targets(self) -> Iterator[tuple[str, str]]:
        refs = self._repo.refs
        for folder in filter(Path.is_dir, self.git_folder.glob("refs/**/*")):
            list(folder.iterdir())  # raises for a folder that cannot be read, which dulwich would pass over
        for head in (self.git_folder / "HEAD", *sorted(self.git_folder.glob("worktrees/*/HEAD"))):
            yield str(head.relative_to(self.git_folder)), self._text(head).strip()
        for ref in sorted(refs.allkeys()):
            if ref.startswith(b"refs/") and not ref.startswith((b"refs/notes/", b"refs/replace/")):
                yield os.fsdecode(ref), (refs.read_ref(ref) or b"").decode(errors="replace")
        # `refs/stash` is the newest stash, and only its log has the others.
        for number, commit in enumerate(reversed(re.findall(r"(?m)^\w+ (\w+) ", self._text("logs/refs/stash")))):
            if number:
                yield f"stash@{{{number}}}", commit

    def tips(self) -> dict[str, str]:
        """The commit of each ref, stash and detached HEAD, by its full name. A mirror has refs for pull requests."""
        try:
            targets = {name: target for name, target in self._targets() if not target.startswith("ref:")}
        except Exception as error:
            raise self._damaged(f"its branches cannot be read: {error!r}") from error
        if broken := [name for name, target in targets.items() if not re.fullmatch("[0-9a-f]{40}", target)]:
            if re.fullmatch("[0-9a-f]{64}", targets[broken[0]]):
                raise LockpointError("invalid_request", f"{self.name} has SHA-256 ids, which lockpoint cannot read.")
            raise self._damaged(f"{broken[0]} does not hold a SHA-1 id")
        return {name: commit for name, target in targets.items() if (commit := self._tagged_commit(target))}

    def default_branches(self) -> list[str]:
        """The refs that may be the default branch, likeliest first. A checkout's HEAD is only where the user is."""

        def followed(name: str) -> str:
            target = self._text(name).strip()
            return target.removeprefix("ref:").strip() if target.startswith("ref:") else name

        usual = [f"refs/{place}/{name}" for place in ("remotes/origin", "heads") for name in ("main", "master")]
        head = [followed("HEAD")]
        return [followed("refs/remotes/origin/HEAD"), *(head + usual if self._repo.bare else usual + head)]

    def resolve(self, revision: str) -> ProjectCommit:
        """The commit that a branch, a tag, an id or `HEAD` names, with any `~N` and `^N` after it."""
        try:
            if (match := _REVISION.fullmatch(revision)) is None:
                raise KeyError(revision)
            commit = self.commit(
                parse_commit(self._repo, os.fsencode("HEAD" if match[1] == "@" else match[1])).id.decode()
            )
            for mark, digits in _STEP.findall(match[2]):
                count = int(digits or 1)
                for parent in [0] * count if mark == "~" else [count - 1] * bool(count):
                    commit = self.commit(commit.parents[parent])
        except (LookupError, ValueError, OSError, AmbiguousShortId) as error:
            hint = " It is a shallow clone, so fetch more of its history." if self.shallow else ""
            message = f"{revision[:80]!r} does not name one commit of the git repository at {self.name}.{hint}"
            raise LockpointError("invalid_request", message) from error
        return commit

    def merge_base(self, *commits: ProjectCommit) -> ProjectCommit | None:
        """None unless this clone has exactly one."""
        try:
            found = find_merge_base(self._repo, [ObjectID(each.id.encode()) for each in commits])
        except KeyError:
            return None
        return self.commit(found[0].decode()) if len(found) == 1 else None


def open_repository_around(folder: Path) -> ProjectRepository:
    if (top := repository_around(folder)) is None:
        raise LockpointError("invalid_request", f"{folder.resolve()} is not in a git repository.")
    return ProjectRepository(top)


def commit_time(revision: str, folder: Path) -> int:
    """When a commit of the repository around `folder` was made."""
    with closing(open_repository_around(folder)) as repository:
        return repository.resolve(revision).time
