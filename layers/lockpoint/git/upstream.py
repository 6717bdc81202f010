"""The live index and its archive as one source of git objects."""

import copy
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from time import sleep
from typing import Literal, NamedTuple, Protocol, TypeVar

from lockpoint.errors import LockpointError, Remedy
from lockpoint.git.access import GitAccess, GitSession
from lockpoint.git.commits import UNNAMED_COMMIT, GitCommit, parse_commit, squash_claim
from lockpoint.git.failures import Absent, GitFailure, Temporary, Unreachable
from lockpoint.git.fetched import FetchedObjects
from lockpoint.git.local import LocalRepository
from lockpoint.git.protocol import Fetch
from lockpoint.network import retry
from lockpoint.urls import redact

CRATES_IO_INDEX = "https://github.com/rust-lang/crates.io-index"
CRATES_IO_ARCHIVE = "https://github.com/rust-lang/crates.io-index-archive"

# Seconds before each further try. The patience of `GitAccess` usually ends the tries before this list does.
RETRY_DELAYS: tuple[float, ...] = (0.5, 2, 5, 10, 20, 40, *[60] * 60)
_RETRIES_WHEN_UNREACHABLE = 2
_UNPACKED_BYTES = 24 << 20

Result = TypeVar("Result")


class Repository(Protocol):
    name: str

    def branches(self) -> dict[str, str]:
        """The commit of each branch, and of `HEAD`."""

    def fetch(self, fetch: Fetch, into: FetchedObjects) -> None:
        """Make the objects readable, on disk or in `into`. Raises `Absent` if the repository lacks one of them."""

    def boundary(self, tip: str, depth: int) -> list[str]:
        """The commits whose shortest path from `tip` has `depth` steps. Raises `Absent` if it lacks `tip`."""


class Place(NamedTuple):
    """Where to look first for an object.

    Objects of one place are fetched in one request, which fails if the repository lacks any of them. A segment may
    move to the archive while it is being read, so each segment in the live repository is a place of its own.
    """

    archived: bool
    segment: int = 0


Places = Callable[[int], Place]  # by position


class Locations(NamedTuple):
    live: str
    archive: str | None


class Upstream:
    """Fetches objects from whichever repository has them, and retries what may pass. Not safe across threads."""

    def __init__(self, index: str | None = None, archive: str | None = None, access: GitAccess | None = None) -> None:
        """With no index, crates.io's two repositories. With one, no archive unless it is named."""
        if not index:
            index, archive = CRATES_IO_INDEX, archive or CRATES_IO_ARCHIVE
        self.locations = Locations(index, archive)
        self.session = GitSession(access or GitAccess())
        self._fetched = FetchedObjects(_UNPACKED_BYTES)
        self._index = self._open(index)
        self._archive = self._open(archive) if archive else None
        self._repositories = [each for each in (self._index, self._archive) if each]
        self._local = [each for each in self._repositories if isinstance(each, LocalRepository)]
        self.is_local = len(self._local) == len(self._repositories)
        self.is_remote = not self._local

    def sibling(self) -> "Upstream":
        """One that shares the connections, but not what is fetched. If `is_remote`, another thread may use it."""
        sibling = copy.copy(self)
        sibling._fetched = FetchedObjects(_UNPACKED_BYTES)
        return sibling

    def close(self) -> None:
        self.session.http.close()
        for repository in self._local:
            repository.close()

    def _open(self, location: str) -> Repository:
        if not location.lower().startswith(("http://", "https://")):
            return LocalRepository(location.removeprefix("file://"))
        from lockpoint.git.remote import RemoteRepository

        try:
            return RemoteRepository(location, self.session)
        except ValueError:
            raise LockpointError("invalid_request", f"{redact(location)} is not a valid URL.") from None

    def _retry(self, attempt: Callable[[], Result]) -> Result:
        """Try until it works, waiting longer each time, and at least as long as the server asks."""
        waits: list[float] = []

        def wait(delay: float, failure: Temporary) -> None:
            # The random part keeps units that were refused together from coming back together.
            delay = failure.retry_after + delay * random.uniform(0.75, 1)
            is_late = sum(waits) + delay > self.session.access.patience_seconds or delay >= self.session.usable_seconds
            if is_late or (isinstance(failure, Unreachable) and len(waits) == _RETRIES_WHEN_UNREACHABLE):
                raise failure
            self.session.on_wait(delay, failure.message)
            sleep(delay)
            waits.append(delay)

        try:
            return retry(attempt, Temporary, RETRY_DELAYS, wait)
        except Temporary as failure:
            raise _gave_up(failure, sum(waits)) from failure

    def branches(self, archived: bool = False) -> dict[str, str]:
        """The commit of each branch, and of `HEAD`, in the index or in the archive. One request each time."""
        repository = self._archive if archived else self._index
        return self._retry(repository.branches) if repository else {}

    def live_tip(self, listed: Mapping[str, str] | None = None) -> str:
        """`listed` are the index's branches, if the caller has them already."""
        branches = listed or self.branches()
        tip = branches.get("master") or branches.get("HEAD")
        if tip is None:
            raise GitFailure(f"{self._index.name} has no `master` branch.", Remedy.CHECK_INDEX)
        return tip

    def _in_order(self, archived: bool) -> list[Repository]:
        """The repositories in the order to ask them. One on disk comes first, since it costs nothing to ask."""
        preferred = reversed(self._repositories) if archived else self._repositories
        return sorted(preferred, key=lambda each: each not in self._local)

    def snapshot_tips(self, listed: Mapping[str, str] | None = None) -> dict[str, bool]:
        """The tip of each snapshot branch, and whether to read it from the archive. `listed` is as in `live_tip`."""
        index = listed or self.branches()
        return {
            tip: repository is self._archive
            for repository in reversed(self._in_order(archived=True))
            for name, tip in (index if repository is self._index else self.branches(archived=True)).items()
            if name.rpartition("/")[2].startswith("snapshot-")
        }

    def _ask_either(self, archived: bool, request: Callable[[Repository], Result]) -> tuple[Repository, Result]:
        """Ask one repository, and the other if that fails. Raises `Absent` only if both say that they lack it."""
        failures = []
        for repository in self._in_order(archived):
            try:
                return repository, self._retry(partial(request, repository))
            except Temporary:  # patience is used up, and the other repository usually has the same host
                raise
            except GitFailure as failure:
                failures.append(failure)
        raise min(failures, key=lambda failure: isinstance(failure, Absent))

    def fetch(self, fetch: Fetch, archived: bool = False) -> bool:
        """Fetch in one request. Returns whether it was the archive that answered."""
        repository, _ = self._ask_either(archived, lambda each: each.fetch(fetch, self._fetched))
        return repository is self._archive

    def boundary(self, tip: str, depth: int, archived: bool = False) -> list[str]:
        """The commits whose shortest path from `tip` has `depth` steps. One request, which fetches nothing.

        The list is empty where history is shorter. It rests on the server's word until the commits between are read.
        """
        return self._ask_either(archived, lambda each: each.boundary(tip, depth))[1]

    def is_archived(self, commit: str) -> bool | None:
        """Whether to read a commit from the archive. None where both repositories say that they lack it.

        The archive is asked first: GitHub's live repository still serves the segments that were moved out to spare it.
        """
        if commit == UNNAMED_COMMIT:
            return None
        try:
            return self.fetch(Fetch([commit], "tree:0", depth=1), archived=True)
        except Absent:
            return None

    def load_history(self, tip: str, since: str | None, archived: bool, with_trees: bool = False) -> None:
        """Fetch the commits after `since`. Of their trees, the server leaves out those that it thinks we hold."""
        self.fetch(Fetch([tip], "blob:none" if with_trees else "tree:0", [since] if since else []), archived)

    def load(self, kind: Literal["commits", "trees", "blobs"], objects: Iterable[tuple[str, Place]]) -> None:
        """Fetch just these objects, unless they are held already. One request for each place."""
        if self.is_local:
            return
        missing = defaultdict(list)
        for object_id, place in dict(objects).items():
            if not self.holds(object_id):
                missing[place].append(object_id)
        for place, wants in missing.items():
            fetch = Fetch(wants, None if kind == "blobs" else "tree:0", depth=1 if kind == "commits" else None)
            self.fetch(fetch, place.archived)

    def holds(self, object_id: str) -> bool:
        return self._fetched.holds(object_id) or any(repository.holds(object_id) for repository in self._local)

    def read(self, object_id: str) -> bytes:
        """The content of an object that is held, checked against its id."""
        for repository in self._local:
            if (content := repository.read(object_id)) is not None:
                return content
        if (content := self._fetched.read(object_id)) is not None:
            return content
        raise GitFailure(f"{self._index.name} lacks the object {object_id}. A shallow or partial clone will not do.")

    def commit(self, commit: str) -> GitCommit:
        return parse_commit(commit, self.read(commit))

    def squashed_tip(self, root: str, content: bytes | None = None) -> str | None:
        """The commit that a root replaces, in any wording. None only where history really begins.

        It is `UNNAMED_COMMIT` where the root is a squash, but does not tell of which commit.
        Without the root's `content`, the root must be held.
        """
        claim = squash_claim(content or self.read(root))
        if len(claim.commits) == 1:
            return claim.commits[0]
        named = []
        # Of several ids, or of abbreviated ones, only the branches can tell which is meant.
        if candidates := (*claim.commits, *claim.abbreviations):
            tips = {tip for archived in (False, True) for tip in self.branches(archived).values()} - {root}
            named = [tip for tip in tips if tip.startswith(candidates)]
        if len(named) == 1:
            return named[0]
        return UNNAMED_COMMIT if named or claim.sounds_like_a_squash else None

    def forget(self) -> None:
        """Drop what was fetched."""
        self._fetched.forget()


def _gave_up(failure: Temporary, waited: float) -> Temporary:
    patience = f" Gave up after waiting {waited:.0f} seconds." if waited >= 2 else ""
    when = f"in {failure.retry_after:.0f} seconds, as the server asks" if failure.retry_after else "later"
    return Temporary(f"{failure.message}{patience} Try again {when}.", failure.remedy, failure.retry_after)
