"""A crate's repository, of which only the objects that a comparison needs are fetched. Safe across threads."""

import re
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from cachetools import LRUCache

from lockpoint.errors import LockpointError
from lockpoint.git.commits import parents_of
from lockpoint.git.failures import Absent, DamagedPack, GitFailure
from lockpoint.git.fetched import FetchedObjects
from lockpoint.git.local import LocalRepository
from lockpoint.git.packs import id_of
from lockpoint.git.protocol import Fetch
from lockpoint.sources.addresses import route_to
from lockpoint.sources.hosts import CONNECTIONS, Hosts
from lockpoint.sources.remote import Remote
from lockpoint.sources.verdict import Unverified

MAX_COMMITS = 200_000
MAX_OBJECT_BYTES = 32 << 20
MAX_UNPACKED_BYTES = 2 << 30  # of one reply
_BYTES_PER_OBJECT = 2_000  # what an empty one counts as
_KINDS = {"commit": 1, "tree": 2, "blob": 3}
_EMPTY_PACK = b"PACK\0\0\0\2\0\0\0\0"
_TOP_FOLDER = re.compile(rb"tree ([0-9a-f]{40})\n")
_TAGGED = re.compile(rb"object ([0-9a-f]{40})\n")


def blob_id(content: bytes) -> str:
    return id_of(_KINDS["blob"], content).hex()


class Repository:
    """Fetches from `remote`, or else reads `objects` on disk."""

    def __init__(self, url: str, objects: FetchedObjects | LocalRepository, remote: Remote | None = None) -> None:
        self.url = url
        self._objects, self._remote = objects, remote
        self._lock = threading.RLock()
        self._refs: dict[str, str] | Unverified | None = None
        self._has_history = remote is None
        self._on_a_ref: dict[str, bool] = {}

    def _local_refs(self, local: LocalRepository) -> Iterator[tuple[str, str]]:
        for name, tip in local.branches().items():
            if name.startswith("refs/tags/"):
                tagged = _TAGGED.match(local.read(tip) or b"")
                yield name, tagged[1].decode() if tagged else tip
            elif not name.startswith("refs/"):
                yield name if name == "HEAD" else f"refs/heads/{name}", tip

    def refs(self) -> dict[str, str]:
        """The commit of HEAD and of each branch and tag, by the ref's full name."""
        with self._lock:
            if self._refs is None and isinstance(self._objects, LocalRepository):
                self._refs = dict(self._local_refs(self._objects))
            elif self._refs is None and self._remote:
                try:
                    self._refs = self._remote.refs()
                except Unverified as error:
                    self._refs = error
            if isinstance(self._refs, Unverified):
                raise self._refs
            return self._refs or {}

    def _tips(self) -> list[str]:
        return sorted({tip for name, tip in self.refs().items() if name != "HEAD"})

    def _fetch(self, fetch: Fetch) -> None:
        total = 0

        def check_size(size: int) -> None:
            nonlocal total
            if (total := total + size + _BYTES_PER_OBJECT) > MAX_UNPACKED_BYTES or size > MAX_OBJECT_BYTES:
                raise Unverified("too_large", f"What {self.url} sends is too large to unpack.")

        if self._remote and isinstance(self._objects, FetchedObjects) and fetch.wants:
            pack = self._remote.pack(fetch)
            try:
                self._objects.add(pack, check_size)
            except DamagedPack as error:
                raise GitFailure(f"Cannot fetch from {self.url} ({error}).") from error

    def read(self, kind: Literal["commit", "tree", "blob"], object_id: str) -> bytes | None:
        """An object that has been fetched. None if that id is of another kind of object."""
        with self._lock:
            content = self._objects.read(object_id)
        if content is None:
            raise Absent(f"{self.url} did not send its object {object_id}.")
        return content if id_of(_KINDS[kind], content).hex() == object_id else None

    def top_folder(self, commit: str) -> str:
        """The id of the commit's top folder. This fetches all its folders, which give every file's id."""
        with self._lock:
            if not self._objects.holds(commit):
                self._fetch(Fetch([commit], "blob:none", depth=1))
        if top := _TOP_FOLDER.match(self.read("commit", commit) or b""):
            return top[1].decode()
        raise Unverified("revision_not_in_repository", f"{commit} is not a commit of {self.url}.")

    def fetch_files(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._fetch(Fetch(sorted({each for each in ids if not self._objects.holds(each)})))

    def history(self) -> Iterator[tuple[str, str]]:
        """Every commit on a branch or tag, with its top folder. All folders are fetched, so this is the last resort."""
        with self._lock:
            if not self._has_history:
                self._fetch(Fetch(self._tips(), "blob:none"))
                self._has_history = True
        waiting = self._tips()
        seen = set(waiting)
        for commit in waiting:
            if len(seen) > MAX_COMMITS:
                raise Unverified("too_large", f"{self.url} has over {MAX_COMMITS:,} commits to search.")
            if top := _TOP_FOLDER.match(content := self.read("commit", commit) or b""):
                yield commit, top[1].decode()
                parents = [parent for parent in parents_of(content) if parent not in seen]
                seen.update(parents)
                waiting += parents

    def _is_behind_a_tip(self, commit: str) -> bool:
        if self._remote is None:
            return self._objects.holds(commit) and any(each == commit for each, _ in self.history())
        try:  # to a client that has every branch and tag, the server has nothing to send for a commit on one
            return self._remote.pack(Fetch([commit], "tree:0", haves=self._tips())).startswith(_EMPTY_PACK)
        except Absent:
            return False

    def is_on_a_ref(self, commit: str) -> bool:
        """Whether a branch or tag leads to the commit. That the host has it means nothing: GitHub serves forks' too."""
        with self._lock:
            if commit not in self._on_a_ref:
                tips = self._tips()
                self._on_a_ref[commit] = commit in tips or bool(tips and self._is_behind_a_tip(commit))
            return self._on_a_ref[commit]


class Repositories:
    """Opens each repository once for all the crates that come from it, and keeps the ones that were used last."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._open = LRUCache[str, Repository](4 * CONNECTIONS)
        self._lock = threading.Lock()

    def _new(self, url: str) -> Repository:
        route = route_to(url, self._hosts.rewrites)
        if not route.location.startswith("/"):
            return Repository(url, FetchedObjects(), Remote(url, route, self._hosts))
        folder = route.location if Path(route.location).exists() else f"{route.location}.git"
        try:
            return Repository(url, LocalRepository(folder))
        except LockpointError:
            raise Unverified("repository_gone", f"git's settings send {url} to a folder with no repository.") from None

    def open(self, url: str) -> Repository:
        """`url` comes from `repository_url`."""
        with self._lock:
            if url not in self._open:
                self._open[url] = self._new(url)
            return self._open[url]
