"""Where a question gets its advisories: from the store, or from their repository through a cache."""

import hashlib
import threading
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, Protocol

from lockpoint.advisories.repository import AdvisoryRepository
from lockpoint.advisories.store import Advisories, AdvisoryHead, StoredAdvisories, sync_advisories
from lockpoint.blobs.base import BlobReader
from lockpoint.blobs.location import open_blobs
from lockpoint.errors import LockpointError, Remedy
from lockpoint.times import DAY, format_time

STALE_SECONDS = DAY

# A time, or the present, or the newest that lockpoint has, however old.
When = int | Literal["now", "head"]


class AdvisorySource(Protocol):
    def advisories(self, when: When) -> Advisories | None:
        """Advisories that can tell what was known `when`. None only if there are meant to be none."""


class NoAdvisories:
    def advisories(self, when: When) -> None:
        return None


def is_stale(head: AdvisoryHead, when: When) -> bool:
    if head.commit is None:
        return True
    return when != "head" and (time.time() if when == "now" else when) > head.checked + STALE_SECONDS


def _usable(stored: StoredAdvisories, head: AdvisoryHead, when: When, *warnings: str) -> Advisories:
    if head.commit is None:
        message = f"The mirror has no advisories yet, since no sync has been able to read {head.source}."
        raise LockpointError("mirror_stale", message, remedy=Remedy.NEWER_HISTORY)
    if is_stale(head, when):
        message = (
            f"The mirror's advisories were last checked at {format_time(head.checked)}, and hold for 24 hours, so a "
            "later one would be missed. To judge by them all the same, use `--at head`."
        )
        raise LockpointError("mirror_stale", message, remedy=Remedy.NEWER_HISTORY)
    if isinstance(when, int) and head.history_from is not None and when < head.history_from:
        message = f"{head.source} is a shallow clone, with nothing before {format_time(head.history_from)}."
        raise LockpointError("history_incomplete", f"{message} Give a full clone.")
    return Advisories(stored, head, warnings)


class MirroredAdvisories:
    """A store's advisories. `fetched` gives those to use if no sync has ever dealt with advisories.

    If the user named them, they also take the place of the store's, unless it mirrors that very repository.
    """

    def __init__(
        self, blobs: BlobReader, fetched: "Callable[[], FetchedAdvisories | None] | None" = None, is_named: bool = False
    ) -> None:
        self._stored = StoredAdvisories(blobs)
        self._fetched, self._is_named = fetched, is_named

    def advisories(self, when: When) -> Advisories | None:
        head = self._stored.head()
        if self._fetched and (head is None or self._is_named):
            if (fetched := self._fetched()) is None:
                return None
            if head is None or head.source != fetched.source:
                return fetched.advisories(when)
        if head is None and when != "head":
            message = "The mirror has no advisories until its next sync. To do without them, use `--advisories none`."
            raise LockpointError("mirror_stale", message, remedy=Remedy.NEWER_HISTORY)
        return _usable(self._stored, head, when) if head and head.source else None


class FetchedAdvisories:
    """Asks the repository for its newest commit, and fetches that unless it is cached. Threads may share it.

    The cache is a store of its own. Only a question about the past needs the repository's history.
    """

    def __init__(self, repository: AdvisoryRepository, cache_folder: Path) -> None:
        self.source = repository.name
        self._repository = repository
        self._lock = threading.Lock()
        digest = hashlib.sha256(self.source.encode(errors="replace")).hexdigest()[:16]
        self._blobs = open_blobs(str(cache_folder / "advisories" / digest))
        self._stored = StoredAdvisories(self._blobs)
        self._scratch: TemporaryDirectory[str] | None = None

    def close(self) -> None:
        self._repository.close()
        self._blobs.close()
        if self._scratch:
            self._scratch.cleanup()

    def _sync(self, with_history: bool) -> AdvisoryHead:
        """The cache only saves time, so a temporary folder stands in for one that cannot be used."""
        try:
            return sync_advisories(self._blobs, self._repository, with_history=with_history)
        except LockpointError as error:
            if error.code != "store_unavailable" or self._scratch:
                raise
        self._scratch = TemporaryDirectory()
        self._blobs = open_blobs(self._scratch.name)
        self._stored = StoredAdvisories(self._blobs)
        return self._sync(with_history)

    def advisories(self, when: When) -> Advisories:
        needs_history = isinstance(when, int)
        try:
            with self._lock:
                head = self._sync(needs_history)
        except LockpointError as error:
            kept = self._stored.head() if error.code == "upstream_unavailable" else None
            if kept is None or is_stale(kept, when) or (needs_history and kept.history_from):
                raise
            warning = f"{error.message} Those that were current at {format_time(kept.checked)} were used."
            return _usable(self._stored, kept, when, warning)
        return _usable(self._stored, head, min(when, head.checked) if isinstance(when, int) else when)
