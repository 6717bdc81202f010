"""Reading crates' shards and index files from a store, through a cache that outlives the head."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Generic, TypeVar

from msgspec import Struct

from lockpoint.blobs.base import Blob, BlobReader
from lockpoint.history.cache import SizedCache
from lockpoint.history.codec import Damaged, damaged
from lockpoint.history.head import Head
from lockpoint.history.model import Commit
from lockpoint.history.objects.lines import CrateLines
from lockpoint.history.objects.shard import Shard, derive_shard
from lockpoint.history.objects.summaries import ChangeLog, Revision, RevisionTable

Value = TypeVar("Value")


class _Kept(Struct, Generic[Value]):
    """A cached value, which is known to be right for the history up to position `as_of`."""

    value: Value
    epoch: str
    as_of: int


class CrateCache:
    def __init__(self, limit: int) -> None:
        self.shards = SizedCache[_Kept[Shard]](limit)
        self.files = SizedCache[_Kept[bytes | None]](3 * limit)
        self.revisions: _Kept[RevisionTable] | None = None
        self.changes: _Kept[ChangeLog | None] | None = None


def _data(blob: Blob | None) -> bytes | None:
    return blob.data if blob else None


class CrateReader:
    """The crates as one head lists them. Names are in lower case."""

    def __init__(self, blobs: BlobReader, head: Head, cache: CrateCache) -> None:
        self._blobs = blobs
        self._head = head
        self._cache = cache
        self._last = head.last.position
        kept = cache.revisions
        self._revisions = kept if kept and kept.epoch == head.epoch else None

    def _keep(self, value: Value) -> _Kept[Value]:
        return _Kept(value, self._head.epoch, self._last)

    @cached_property
    def _changes(self) -> ChangeLog | None:
        kept = self._cache.changes
        if kept is None or (kept.epoch, kept.as_of) != (self._head.epoch, self._last):
            key = self._head.changes_key
            kept = self._cache.changes = self._keep(ChangeLog.from_bytes(key, _data(self._blobs.get(key))))
        return kept.value

    def changes_after(self, at: int) -> ChangeLog | None:
        """The change log, if it lists all that changed after position `at`."""
        return self._changes if self._changes and self._changes.covers(at, self._last) else None

    def _read(self, keys: Sequence[str], with_revisions: bool) -> list[bytes | None]:
        if not with_revisions:
            return list(map(_data, self._blobs.get_many(keys)))
        key = self._head.revisions_key
        table, *found = map(_data, self._blobs.get_many([key, *keys]))
        try:
            self._revisions = self._keep(RevisionTable(key, table))
        except Damaged:  # answers do not need it, and `check` reports it
            self._revisions = self._keep(RevisionTable(key, None))
        self._cache.revisions = self._revisions
        return found

    def read_revisions(self) -> None:
        self._read([], with_revisions=True)

    def _revision(self, crate: str) -> Revision:
        try:
            return self._revisions.value.get(crate) if self._revisions else Revision()
        except Damaged:
            return Revision()

    def _current(
        self,
        key: str,
        data: bytes | None,
        parse: Callable[[str, bytes | None], Value],
        is_current: Callable[[Value], bool],
    ) -> Value:
        """Parse an object, and raise if it is out of date.

        It first gets a second read, since a job may have finished between its read and that of the revision table.
        """
        value = parse(key, data)
        if not is_current(value):
            data = _data(self._blobs.get(key))
            value = parse(key, data)
            if not is_current(value):
                raise damaged(key, "it is out of date" if data else "it is missing")
        return value

    def _current_shard(self, crate: str, key: str, data: bytes | None, changed_at: int | None) -> Shard:
        size = self._revision(crate).shard
        if changed_at is None:
            return self._current(key, data, Shard, lambda shard: shard.size >= size)
        return self._current(key, data, Shard, lambda shard: shard.size >= size and shard.has_event_from(changed_at))

    def _cached_shard(self, crate: str) -> Shard | None:
        kept = self._cache.shards.get(crate)
        if kept is None or kept.epoch != self._head.epoch:
            return None
        if kept.as_of < self._last:
            log = self.changes_after(kept.as_of)
            if log is None or log.changed_after(crate, kept.as_of):
                return None
            kept.as_of = self._last
        return kept.value

    def shards(self, crates: Sequence[str]) -> dict[str, Shard]:
        shards = {crate: shard for crate in crates if (shard := self._cached_shard(crate))}
        keys = {crate: self._head.key("shards", crate) for crate in crates if crate not in shards}
        if not keys:
            return shards
        # The revision table is large, so an older copy serves for as long as the change log makes up the difference.
        table = self._revisions
        log = self.changes_after(table.as_of) if table and table.as_of < self._last else None
        found = self._read(list(keys.values()), table is None or (table.as_of < self._last and log is None))
        for (crate, key), data in zip(keys.items(), found, strict=True):
            changed_at = log.crates[crate] if table and log and log.changed_after(crate, table.as_of) else None
            shard = shards[crate] = self._current_shard(crate, key, data, changed_at)
            self._cache.shards.put(crate, self._keep(shard), shard.size)
        return shards

    def confirm_absent(self, name: str, version: str) -> None:
        """Raise if the crate's lines have a version that its shard lacks. The revision table may not list the crate."""
        crate = name.lower()
        key, shard_key = self._head.key("lines", crate), self._head.key("shards", crate)
        lines = CrateLines.from_bytes(key, _data(self._blobs.get(key)))
        if lines.mentions(f'"{version}"'):
            shard = Shard(shard_key, derive_shard(shard_key, crate, lines).data)
            if shard.spans(name, version, None, self._head):
                raise damaged(shard_key, "it is missing or out of date")

    def confirm_never_existed(self, crates: Sequence[str]) -> None:
        """Raise if one of these crates, which have no shard, has lines that would give it one."""
        keys = [self._head.key("lines", crate) for crate in crates]
        for crate, key, data in zip(crates, keys, self._read(keys, with_revisions=False), strict=True):
            if data is not None:
                shard_key, lines = self._head.key("shards", crate), CrateLines.from_bytes(key, data)
                if Shard(shard_key, derive_shard(shard_key, crate, lines).data).timeline(self._head):
                    raise damaged(shard_key, "it is missing")

    def _current_lines(self, crate: str, key: str, data: bytes | None) -> CrateLines:
        size = self._revision(crate).lines
        return self._current(key, data, CrateLines.from_bytes, lambda lines: lines.size >= size)

    def _confirm_no_lines(self, crates: Sequence[str], commit: Commit) -> None:
        """Cargo takes an absent crate as a reason to pick older versions of its dependents, so ask the shards too."""
        for crate, shard in self.shards(crates).items():
            if shard.has_event_by(commit.position):
                raise damaged(self._head.key("lines", crate), "it is missing")

    def each_lines(self, crates: Sequence[str], commit: Commit) -> Iterator[CrateLines]:
        """Lines that are good for `commit`. Reads the objects together, and expands them one at a time."""
        keys = [self._head.key("lines", crate) for crate in crates]
        found = self._read(keys, self._revisions is None or self._revisions.as_of < commit.position) if keys else []
        self._confirm_no_lines([crate for crate, data in zip(crates, found, strict=True) if data is None], commit)
        for crate, key, data in zip(crates, keys, found, strict=True):
            yield self._current_lines(crate, key, data)

    def index_files(self, crates: Sequence[str], commit: Commit) -> list[bytes | None]:
        """A file at a commit never changes, so a newer head leaves these in the cache."""
        epoch, at = self._head.epoch, commit.position
        files = {crate: kept.value for crate in crates if (kept := self._cache.files.get((epoch, at, crate)))}
        missing = list(set(crates) - files.keys())
        for crate, lines in zip(missing, self.each_lines(missing, commit), strict=True):
            content = files[crate] = lines.content_at(at)
            self._cache.files.put((epoch, at, crate), self._keep(content), len(content or b""))
        return [files[crate] for crate in crates]
