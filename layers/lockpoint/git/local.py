"""A git repository on disk, read object by object. Every object is checked against its id."""

import weakref
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from dulwich.errors import ApplyDeltaError, ChecksumMismatch, FileFormatException, NotGitRepository
from dulwich.objects import RawObjectID
from dulwich.repo import Repo

from lockpoint.errors import LockpointError
from lockpoint.git.commits import parents_of
from lockpoint.git.failures import Absent, DamagedPack, GitFailure
from lockpoint.git.fetched import FetchedObjects
from lockpoint.git.pack_cache import BaseCache
from lockpoint.git.pack_index import PackIndex, has_valid_checksum
from lockpoint.git.packs import Pack, contents_of, id_of
from lockpoint.git.protocol import Fetch
from lockpoint.urls import redact

# dulwich reports damage by whichever of these it meets first.
_DAMAGE = (ApplyDeltaError, AssertionError, ChecksumMismatch, FileFormatException, OSError, ValueError, zlib.error)


class LocalRepository:
    def __init__(self, path: str) -> None:
        self.name = path
        try:
            self._repo = Repo(path)
        except (NotGitRepository, OSError) as error:
            message = f"{redact(path)} is not a git repository. Give a folder or an http(s) URL; clone a bundle first."
            raise LockpointError("invalid_request", message) from error
        weakref.finalize(self, self._repo.close)
        self.reopen_packs()

    def reopen_packs(self) -> None:
        """Doing it again gives back the memory that earlier reads took."""
        self._packs: list[Pack] = []
        cache = BaseCache()
        # Opened apart from dulwich's, which it closes when `git gc` replaces them. A pack may be half written.
        for each in Path(self._repo.object_store.path).glob("pack/*.pack"):
            with suppress(OSError), each.open("rb") as pack, each.with_suffix(".idx").open("rb") as index:
                try:
                    self._packs.append(Pack(contents_of(pack), PackIndex(contents_of(index)), cache))
                except DamagedPack as error:
                    raise self._damaged(str(error)) from error
        self._packs.sort(key=lambda pack: -pack.index.count)

    def close(self) -> None:
        self._packs.clear()
        self._repo.close()

    def _damaged(self, problem: str) -> GitFailure:
        return GitFailure(f"The repository {self.name} is damaged ({problem}). Clone it again.")

    def _incomplete(self) -> Absent:
        return Absent(f"{self.name} lacks objects of the index's history. Give a full clone.")

    @cached_property
    def _indexes_are_whole(self) -> bool:
        return all(has_valid_checksum(pack.index.data) for pack in self._packs)

    def branches(self) -> dict[str, str]:
        try:
            refs = self._repo.get_refs()
        except _DAMAGE as error:
            raise self._damaged(f"its branches cannot be read: {error}") from error
        return {ref.decode(errors="replace").removeprefix("refs/heads/"): tip.decode() for ref, tip in refs.items()}

    def fetch(self, fetch: Fetch, into: FetchedObjects) -> None:
        """Fetch nothing, but fail as a server would for an object that is not here."""
        if not all(map(self.holds, fetch.wants)):
            raise self._incomplete()

    def boundary(self, tip: str, depth: int) -> list[str]:
        level, seen = {tip}, {tip}
        for _ in range(depth):
            level = {parent for commit in level for parent in parents_of(self._read_present(commit))} - seen
            if not level:
                break
            seen |= level
        return sorted(level)

    def _read_present(self, object_id: str) -> bytes:
        if (content := self.read(object_id)) is None:
            raise self._incomplete()
        return content

    def holds(self, object_id: str) -> bool:
        raw_id = bytes.fromhex(object_id)
        return any(pack.index.offset(raw_id) for pack in self._packs) or self.read(object_id) is not None

    def read(self, object_id: str) -> bytes | None:
        raw_id = bytes.fromhex(object_id)
        try:
            for pack in self._packs:
                if (content := pack.read(raw_id)) is not None:
                    return content
            if not self._indexes_are_whole:  # or else a damaged index would make the object seem absent
                raise DamagedPack("a pack's index does not match its checksum")
            kind, content = self._repo.object_store.get_raw(RawObjectID(raw_id))  # loose, or borrowed
            if id_of(kind, content) != raw_id:
                raise DamagedPack("the object does not match its id")
        except KeyError:
            return None
        except (DamagedPack, *_DAMAGE) as error:
            raise self._damaged(f"at {object_id}, {error}") from error
        return content
