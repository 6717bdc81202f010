"""The files of a source: a commit of a repository, or a folder on this machine.

Paths start at the source's root, and links are followed here and not by the system, so nothing outside is ever read.
"""

import io
import os
import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from dulwich.config import ConfigFile, parse_submodules
from dulwich.errors import ObjectFormatException
from dulwich.objects import parse_tree

from lockpoint.cargo.crate_file import MAX_UNPACKED_BYTES
from lockpoint.errors import LockpointError
from lockpoint.git.working_copy import WorkingCopy, working_copy_around
from lockpoint.sources.addresses import repository_url
from lockpoint.sources.repository import Repositories, Repository, blob_id
from lockpoint.sources.verdict import Unverified

Kind = Literal["file", "folder", "link", "submodule"]

MAX_ENTRIES = 500_000
MAX_SUBMODULES = 32
_MAX_LINKS = 40  # in one path, as on Linux
_MAX_PATH_LENGTH = 4096
_KINDS: dict[int, Kind] = {0o04: "folder", 0o10: "file", 0o12: "link", 0o16: "submodule"}  # by the start of git's mode


class Entry(NamedTuple):
    kind: Kind
    id: str = ""  # git's, where it is known without reading the file


def join(*paths: str) -> str:
    return "/".join(filter(None, paths))


class Tree(ABC):
    """`resolve` takes any path. The other methods take what it gives: a path that leads through no link."""

    _WALKED: tuple[Kind, ...] = ("folder",)  # a submodule would have to be fetched
    revision: str | None = None

    def __init__(self) -> None:
        self._folders: dict[str, Mapping[str, Entry]] = {}
        self._entry_count = 0

    @abstractmethod
    def _list(self, folder: str) -> Mapping[str, Entry]: ...

    @abstractmethod
    def read(self, path: str) -> bytes:
        """A file's bytes, or a link's target."""

    @abstractmethod
    def prepare(self, paths: Iterable[str]) -> None:
        """Get ready to read these files, which is quicker for all at once."""

    def entries(self, folder: str) -> Mapping[str, Entry]:
        if folder not in self._folders:
            self._folders[folder] = self._list(folder)
            self._entry_count += len(self._folders[folder]) + 1
            if self._entry_count > MAX_ENTRIES or len(folder) > _MAX_PATH_LENGTH:
                raise Unverified("too_large", f"The source has over {MAX_ENTRIES:,} files, or endless folders.")
        return self._folders[folder]

    def entry(self, path: str) -> Entry:
        folder, name = posixpath.split(path)
        return self.entries(folder)[name] if path else Entry("folder")

    def id(self, path: str) -> str:
        return self.entry(path).id or blob_id(self.read(path))

    def resolve(self, path: str, *, follow_last: bool = True) -> str | None:
        """Where `path` leads. None if there is nothing, or if it leaves the source."""
        at, ahead, links = "", path.split("/")[::-1], 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                if not at:
                    return None
                at = posixpath.dirname(at)
            elif name not in ("", "."):
                entry = self.entries(at).get(name)
                if entry is None or (entry.kind == "file" and ahead):
                    return None
                if entry.kind == "link" and (ahead or follow_last):
                    target, links = os.fsdecode(self.read(join(at, name))), links + 1
                    if links > _MAX_LINKS or target.startswith("/") or len(target) > _MAX_PATH_LENGTH:
                        return None
                    ahead += target.split("/")[::-1]
                else:
                    at = join(at, name)
        return at

    def file(self, path: str) -> str | None:
        """Where `path` leads, if that is a file."""
        found = self.resolve(path)
        return found if found and self.entry(found).kind == "file" else None

    def is_build_folder(self, path: str) -> bool:
        parent, name = posixpath.split(path)
        return name == "target" and "Cargo.toml" in self.entries(parent)

    def walk(self, folder: str) -> Iterator[tuple[str, Entry]]:
        """Everything below `folder`, nearest first. This enters neither links nor Cargo's build folders."""
        waiting = [folder]
        for parent in waiting:
            for name, entry in self.entries(parent).items():
                yield (path := join(parent, name)), entry
                if entry.kind in self._WALKED and not self.is_build_folder(path):
                    waiting.append(path)


def _tree_entries(repository: Repository, tree: str) -> dict[str, Entry]:
    with suppress(ObjectFormatException, KeyError, ValueError):
        if (content := repository.read("tree", tree)) is not None:
            rows = list(parse_tree(content, 20))
            entries = {os.fsdecode(name): Entry(_KINDS[mode >> 12], sha.decode()) for name, mode, sha in rows}
            # With two entries of one name, a reader of the repository could see one file and lockpoint the other.
            if len(entries) == len(rows) and not any("/" in name or name in ("", ".", "..") for name in entries):
                return entries
    raise Unverified("revision_not_in_repository", f"{repository.url} has a folder that git would not check out.")


class _Place(NamedTuple):
    repository: Repository
    root: str  # the path at which that repository starts, which is not empty for a submodule
    tree: str


class CommitTree(Tree):
    """A commit, with its submodules. Each is fetched when a path first leads into it."""

    def __init__(self, repositories: Repositories, repository: Repository, commit: str) -> None:
        super().__init__()
        self.revision = commit
        self._repositories, self._submodules = repositories, 0
        self._places = {"": _Place(repository, "", repository.top_folder(commit))}

    def _submodule_url(self, outer: _Place, path: str) -> str:
        listed = self.file(join(outer.root, ".gitmodules"))
        with suppress(ValueError):
            config = ConfigFile.from_file(io.BytesIO(self.read(listed) if listed else b""), expand_includes=False)
            for inner, written, _ in parse_submodules(config):
                if join(outer.root, os.fsdecode(inner).strip("/")) == path:
                    url = os.fsdecode(written)
                    if url.startswith(("./", "../")):
                        url = "https://" + posixpath.normpath(f"{outer.repository.url.partition('//')[2]}/{url}")
                    with suppress(Unverified):
                        return repository_url(url)
        raise Unverified("no_repository", f"The submodule {path} has no HTTPS address in .gitmodules.")

    def _open_submodule(self, outer: _Place, path: str, commit: str) -> _Place:
        self._submodules += 1
        if self._submodules > MAX_SUBMODULES:
            raise Unverified("too_large", f"The crate has files of over {MAX_SUBMODULES} submodules.")
        repository = self._repositories.open(self._submodule_url(outer, path))
        if not repository.is_on_a_ref(commit):
            message = f"The submodule {path} is at {commit}, which is on no branch or tag of {repository.url}."
            raise Unverified("revision_not_in_repository", message)
        return _Place(repository, path, repository.top_folder(commit))

    def _list(self, folder: str) -> Mapping[str, Entry]:
        if folder not in self._places:
            entry = self.entry(folder)
            outer = self._places[posixpath.dirname(folder)]
            is_submodule = entry.kind == "submodule"
            place = self._open_submodule(outer, folder, entry.id) if is_submodule else outer._replace(tree=entry.id)
            self._places[folder] = place
        return _tree_entries(self._places[folder].repository, self._places[folder].tree)

    def prepare(self, paths: Iterable[str]) -> None:
        wanted = defaultdict(list)
        for path in paths:
            file = self.entry(path).id
            wanted[self._places[posixpath.dirname(path)].repository].append(file)
        for repository, files in wanted.items():
            repository.fetch_files(files)

    def read(self, path: str) -> bytes:
        self.prepare([path])
        return self._places[posixpath.dirname(path)].repository.read("blob", self.id(path)) or b""


class _Tracked:
    """What a git checkout tracks, by paths from the root of the source."""

    def __init__(self, checkout: WorkingCopy, root: str) -> None:
        self.files = {join(root, path) for path in checkout.tracked}  # a submodule is listed as one
        self.folders: set[str] = set()
        for path in self.files:
            while (path := posixpath.dirname(path)) and path not in self.folders:
                self.folders.add(path)


class FolderTree(Tree):
    """A folder as it is now. In a git checkout the root is the checkout's, and only tracked files count."""

    _WALKED = ("folder", "submodule")

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.checkout = working_copy_around(folder := folder.resolve())
        self.root = self.checkout.root if self.checkout else folder
        self.start = "/".join(folder.relative_to(self.root).parts)  # the folder that the user named
        self.revision = self.checkout.revision if self.checkout else None
        self._tracked = [_Tracked(self.checkout, "")] if self.checkout else []

    def _kind(self, path: str, found: os.DirEntry[str]) -> Kind | None:
        is_listed = any(path in each.files for each in self._tracked)
        if found.is_dir(follow_symlinks=False):
            is_tracked = not self._tracked or any(path in each.folders for each in self._tracked)
            return "submodule" if is_listed else "folder" if is_tracked else None
        if self._tracked and not is_listed:
            return None
        return "link" if found.is_symlink() else "file" if found.is_file() else None

    def _list(self, folder: str) -> Mapping[str, Entry]:
        if self.entry(folder).kind == "submodule":
            inner = working_copy_around(self.root / folder)
            if inner is None or inner.root != self.root / folder:
                return {}
            self._tracked.append(_Tracked(inner, folder))
        try:
            with os.scandir(self.root / folder) as listing:
                kinds = {each.name: self._kind(join(folder, each.name), each) for each in listing}
        except PermissionError:  # such as another user's folder beside the package
            return {}
        except OSError as error:
            raise LockpointError("invalid_request", f"Cannot read {self.root / folder}: {error.strerror}.") from error
        return {name: Entry(kind) for name, kind in sorted(kinds.items()) if kind and name != ".git"}

    def prepare(self, paths: Iterable[str]) -> None:
        """Files on disk need nothing."""

    def read(self, path: str) -> bytes:
        file = self.root / path
        try:
            if self.entry(path).kind == "link":
                return os.fsencode(file.readlink())
            if file.stat().st_size > MAX_UNPACKED_BYTES:
                raise Unverified("too_large", f"The source's {path} is over {MAX_UNPACKED_BYTES >> 20} MiB.")
            return file.read_bytes()
        except OSError as error:
            raise LockpointError("invalid_request", f"Cannot read {file}: {error.strerror}.") from error
