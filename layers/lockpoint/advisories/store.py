"""Advisories in a store: a head, an object for each crate that has any, and one that holds them all.

Every key but the head's ends in a digest of what it holds, and the head is written last. So a reader sees one whole
state of the database, and an object that the head names and the store lacks is damage, never "no advisories".
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lockpoint.advisories.advisory import Advisory
from lockpoint.advisories.repository import AdvisoryRepository
from lockpoint.blobs.base import BlobReader, Blobs
from lockpoint.errors import LockpointError
from lockpoint.history.cache import SizedCache
from lockpoint.history.codec import Damaged, Decoder, damaged, encode, plain_size

HEAD_KEY = "advisories/head"
_RECHECK_SECONDS = 600  # a check that finds nothing new is recorded only this often


class CrateEntry(NamedTuple):
    digest: str
    revision: int  # the head's, when the crate's advisories last changed


class AdvisoryHead(Struct, frozen=True, kw_only=True):
    source: str | None  # None if the store is meant to have no advisories
    commit: str | None = None  # None until the first sync of them succeeds
    time: int = 0  # the commit's
    checked: int = 0  # when a sync last saw that the commit was the newest
    history_from: int | None = None  # as in `Database`
    revision: int = 0  # grows with each sync that changes an advisory
    digest: str = ""  # of them all
    crates: dict[str, CrateEntry] = {}  # by lower-case name
    unreadable: list[str] = []  # what is wrong with each file that cannot be read


_decode_head = Decoder(AdvisoryHead)
_decode_advisories = Decoder(list[Advisory])


def _digest(advisories: Sequence[Advisory]) -> str:
    return hashlib.sha256(msgspec.json.encode(advisories)).hexdigest()[:16]


def _crate_key(crate: str, digest: str) -> str:
    return f"advisories/crates/{crate}/{digest}"


def _all_key(digest: str) -> str:
    return f"advisories/all/{digest}"


class StoredAdvisories:
    """Reads a store's advisories. Keep one for many requests: it caches what it reads, yet sees every change."""

    def __init__(self, blobs: BlobReader) -> None:
        self._blobs = blobs
        self._head: tuple[bytes, AdvisoryHead] | None = None
        self._cache = SizedCache[list[Advisory]](4 << 20)

    def head(self) -> AdvisoryHead | None:
        """None if no sync has ever dealt with advisories, as in a store from release 0.2."""
        blob, known = self._blobs.get(HEAD_KEY), self._head
        if blob is None:
            return None
        if known is None or known[0] != blob.data:
            known = self._head = blob.data, _decode_head(HEAD_KEY, blob.data)
        return known[1]

    def read(self, keys: Sequence[str]) -> list[list[Advisory]]:
        found = {key: kept for key in keys if (kept := self._cache.get(key)) is not None}
        missing = [key for key in dict.fromkeys(keys) if key not in found]
        for key, blob in zip(missing, self._blobs.get_many(missing) if missing else [], strict=True):
            if blob is None:
                raise damaged(key, "it is missing")
            found[key] = _decode_advisories(key, blob.data)
            self._cache.put(key, found[key], plain_size(blob.data))
        return [found[key] for key in keys]


class Advisories:
    """One state of the database. It has the withdrawn advisories too: `Advisory.period_at` tells which stand."""

    def __init__(self, stored: StoredAdvisories, head: AdvisoryHead, warnings: Sequence[str] = ()) -> None:
        self._stored = stored
        self.head = head
        self.warnings = warnings

    def of_crates(self, names: Iterable[str]) -> Mapping[str, list[Advisory]]:
        """The advisories of those crates that have any. Reads one object for each of them."""
        entries = {name: entry for name in names if (entry := self.head.crates.get(name.lower()))}
        keys = [_crate_key(name.lower(), entry.digest) for name, entry in entries.items()]
        return dict(zip(entries, self._stored.read(keys), strict=True))

    def all(self) -> list[Advisory]:
        """Reads one object."""
        return self._stored.read([_all_key(self.head.digest)])[0]

    def changed_since(self, revision: int) -> set[str]:
        """The lower-case crates whose advisories have changed since the head had that `revision`."""
        return {crate for crate, entry in self.head.crates.items() if entry.revision > revision}


def _old_head(blobs: BlobReader) -> AdvisoryHead | None:
    """A damaged head counts as none, so that a sync writes everything again."""
    with suppress(Damaged):
        return StoredAdvisories(blobs).head()
    return None


def _write_head(blobs: Blobs, head: AdvisoryHead) -> AdvisoryHead:
    def merge(key: str, data: bytes | None) -> bytes | None:
        """A sync that looked at the repository later than this one keeps its head, unless its clock is wrong."""
        with suppress(Damaged):
            if data and head.source and head.checked < _decode_head(key, data).checked <= time.time():
                return None
        return encode(key, head)

    blobs.update([HEAD_KEY], merge)
    return head


def _copy(
    blobs: Blobs, repository: AdvisoryRepository, tip: str, old: AdvisoryHead, with_history: bool, now: int
) -> AdvisoryHead:
    """Write every object that is missing or differs, and return the head that names them."""
    database = repository.read(tip, with_history)
    by_crate = defaultdict[str, list[Advisory]](list, {crate: [] for crate in old.crates})
    for each in database.advisories:
        by_crate[each.crate.lower()].append(each)
    digest = _digest(database.advisories)
    # A time, so that it still grows after the head was lost.
    revision = old.revision if digest == old.digest else max(time.time_ns() // 1_000_000, old.revision + 1)
    crates, objects = {}, {_all_key(digest): database.advisories}
    for crate, advisories in by_crate.items():
        entry, before = CrateEntry(_digest(advisories), revision), old.crates.get(crate)
        crates[crate] = before if before and before.digest == entry.digest else entry
        objects[_crate_key(crate, entry.digest)] = advisories
    blobs.update(list(objects), lambda key, _: encode(key, objects[key]))
    return AdvisoryHead(
        source=repository.name,
        commit=tip,
        time=database.time,
        checked=now,
        history_from=database.history_from,
        revision=revision,
        digest=digest,
        crates=crates,
        unreadable=[each.title for each in database.advisories if each.kind == "advisory_unreadable"],
    )


def expect_advisories(blobs: Blobs, repository: AdvisoryRepository) -> AdvisoryHead:
    """Record that the store is meant to have advisories, so that no audit passes without them."""
    old = _old_head(blobs)
    return old if old and old.source else _write_head(blobs, AdvisoryHead(source=repository.name))


def sync_advisories(
    blobs: Blobs, repository: AdvisoryRepository, *, with_history: bool = True, repair: bool = False
) -> AdvisoryHead:
    """Bring the store's advisories up to date. The repository is small, so any change reads all of it again."""
    old, now = expect_advisories(blobs, repository), int(time.time())
    try:
        tip = repository.tip()
        lacks_history = with_history and old.history_from is not None
        if repair or lacks_history or (old.source, old.commit) != (repository.name, tip):
            return _write_head(blobs, _copy(blobs, repository, tip, old, with_history, now))
    except LockpointError as error:
        raise LockpointError(error.code, f"Cannot update the advisories. {error.message}") from error
    return old if 0 <= now - old.checked < _RECHECK_SECONDS else _write_head(blobs, replace(old, checked=now))


def do_without_advisories(blobs: Blobs, drop: bool) -> AdvisoryHead:
    """Record that the store is meant to have none. Those that it has are kept, and go stale, unless `drop` is set."""
    old = _old_head(blobs)
    return old if old and not (drop and old.source) else _write_head(blobs, AdvisoryHead(source=None))


def damaged_objects(blobs: BlobReader) -> dict[str, str]:
    """What is wrong with each of the advisories' objects that is lost or corrupt."""
    stored, problems = StoredAdvisories(blobs), {}
    try:
        head = stored.head()
    except Damaged:
        return {HEAD_KEY: "is damaged"}
    if head is None or head.commit is None:
        return {}
    keys = [_all_key(head.digest), *(_crate_key(crate, entry.digest) for crate, entry in head.crates.items())]
    for key, blob in zip(keys, blobs.get_many(keys), strict=True):
        try:
            _decode_advisories(key, blob.data if blob else b"")
        except Damaged:
            problems[key] = "is damaged" if blob else "is missing"
    return problems
