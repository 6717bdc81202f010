"""Finding a commit in a store: by its id, the first digits of its id, or a time."""

from collections.abc import Iterator

from lockpoint.blobs.base import BlobReader
from lockpoint.errors import LockpointError, Remedy, first_few
from lockpoint.history.cache import SizedCache
from lockpoint.history.codec import damaged, plain_size
from lockpoint.history.head import Head, position
from lockpoint.history.model import Commit
from lockpoint.history.objects.commits import (
    PAGE,
    PAGE_SIZE,
    PARTITION,
    PARTITIONS,
    CommitMap,
    Entry,
    PageEntry,
    page_key,
    partition_key,
)
from lockpoint.times import format_time

ID_DIGITS = 40
# Ids spread evenly. With this many to a partition on average, the chance that one has under a quarter is 1 in 10^12.
_EVEN_PARTITION = 64


class CommitCache:
    def __init__(self, limit: int) -> None:
        self.partitions = SizedCache[dict[str, int]](limit // 4)
        self.pages = SizedCache[dict[str, PageEntry]](limit // 2)
        self.commits = SizedCache[Commit](limit // 4)


class CommitLookup:
    """The commits that one head lists."""

    def __init__(self, blobs: BlobReader, head: Head, cache: CommitCache) -> None:
        self._blobs = blobs
        self._head = head
        self._cache = cache

    def _read(self, key: str, layout: CommitMap[Entry], cache: SizedCache[dict[str, Entry]]) -> dict[str, Entry]:
        cache_key = self._head.epoch, self._head.last.id, key
        entries = cache.get(cache_key)
        if entries is None:
            blob = self._blobs.get(key)
            entries = layout.read(key, blob.data if blob else None)
            cache.put(cache_key, entries, plain_size(blob.data) if blob else 0)
        return entries

    def _partition(self, digits: str) -> dict[str, int]:
        return self._read(partition_key(self._head, digits), PARTITION, self._cache.partitions)

    def _page_entries(self, at: int) -> dict[str, PageEntry]:
        return self._read(page_key(self._head, at), PAGE, self._cache.pages)

    def _extent(self) -> str:
        first, last = self._head.first, self._head.last
        gaps = f", with a gap {first_few(self._head.gaps)}" if self._head.gaps else ""
        return f"The mirrored history runs from {format_time(first.time)} to {format_time(last.time)}{gaps}."

    def position_of(self, commit: str) -> int | None:
        at = self._partition(commit).get(commit)
        return at if at is not None and self._head.holds(at) else None

    def page(self, at: int) -> list[Commit]:
        """The commits on the page that holds position `at`, oldest first."""
        entries = self._page_entries(at).items()
        page = sorted(Commit(e.position, commit, e.time) for commit, e in entries if self._head.holds(e.position))
        start = at - at % PAGE_SIZE
        end = min(start + PAGE_SIZE, self._head.segment_at(at).last.position + 1)
        if [commit.position for commit in page] != list(range(start, end)):
            raise damaged(page_key(self._head, at), "it lacks commits")
        return page

    def by_time(self, time: int) -> Commit:
        """The last commit made by `time`, as `git rev-list -1 --first-parent --before` picks it."""
        if time > self._head.last.time:
            message = f"{format_time(time)} is later than the mirror's newest commit. {self._extent()}"
            raise LockpointError("mirror_behind", message, remedy=Remedy.NEWER_HISTORY)
        for gap in self._head.gaps:
            if gap.after.time < time < gap.before.time:
                message = f"The index's history {gap} is lost, so what it held at {format_time(time)} is not known."
                raise LockpointError("unknown_commit", f"{message} Give one of those two times.")
        for segment in reversed(self._head.segments):
            for index in reversed(range(len(segment.earliest_times))):
                if segment.earliest_times[index] <= time:
                    page = self.page(position(segment.number, index * PAGE_SIZE))
                    return max(commit for commit in page if commit.time <= time)
        remedy = None if self._head.reaches_start else Remedy.OLDER_HISTORY
        raise LockpointError("unknown_commit", f"{format_time(time)} is too early. {self._extent()}", remedy=remedy)

    def _commit(self, commit: str, at: int) -> Commit:
        entry = self._page_entries(at).get(commit)
        if entry is None:
            raise damaged(page_key(self._head, at), "it lacks commits")
        return Commit(at, commit, entry.time)

    def _page_starts(self) -> Iterator[int]:
        for segment in self._head.segments:
            yield from range(segment.first.position, segment.last.position + 1, PAGE_SIZE)

    def _confirm_absent(self, digits: str) -> None:
        """Tell a commit that is not mirrored from one whose partition is lost or out of date.

        A small store's pages are searched. In a large one a lost partition stands out by its size, even after a
        later sync has started it again, so only the newest page is searched.
        """
        average = self._head.commits / PARTITIONS
        small = average < _EVEN_PARTITION
        pages = self._page_starts() if small else [self._head.last.position]
        if (not small and len(self._partition(digits)) < average / 4) or any(
            commit.startswith(digits) and self._head.holds(entry.position)
            for at in pages
            for commit, entry in self._page_entries(at).items()
        ):
            raise damaged(partition_key(self._head, digits), "it is missing, or lacks commits")

    def by_id(self, digits: str) -> Commit:
        """The one commit whose id starts with these lower-case digits."""
        known = self._cache.commits.get((self._head.epoch, digits))
        if known and self._head.holds(known.position):
            return known
        found = [
            self._commit(commit, at)
            for commit, at in self._partition(digits).items()
            if commit.startswith(digits) and self._head.holds(at)
        ]
        if not found:
            self._confirm_absent(digits)
            remedy = Remedy.NEWER_HISTORY if self._head.reaches_start else Remedy.OTHER_HISTORY
            raise LockpointError("unknown_commit", f"Commit {digits} is not mirrored. {self._extent()}", remedy=remedy)
        if len(found) > 1:
            listed = ", ".join(f"{commit.id} ({format_time(commit.time)})" for commit in found)
            raise LockpointError("invalid_request", f"{digits} is ambiguous. Give more digits of one of: {listed}.")
        if len(digits) == ID_DIGITS:  # a later commit could make fewer digits ambiguous
            self._cache.commits.put((self._head.epoch, digits), found[0], 0)
        return found[0]
