"""What is cached, for how long, and how it is invalidated. One `ReleaseCache` serves one request or run.

`release/{package id}`     an old release's `ReleaseSnapshot`, and the stamp that it was read under.
`stamp/{package id}`       random bytes and a time, replaced to invalidate. Never expires.
`metadata/{package id}`    what one file says about the release, and that file's identity.
`progress/{task}`          the young releases that a failed request had read, for its retry.
`publishing/{release}`     held while that version is being published.
`publisher/{group}/{name}` the project that first published a name in a top-level group.

A reader takes the stamp before it asks GitLab, and a release item counts only under the current stamp.
So a read that was in flight during a yank stores an item that is never used. Writes then need no
condition, which DynamoDB's batches do not offer.
"""

import hashlib
import secrets
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Protocol, TypeVar

import msgspec
import orjson
from msgspec import Struct

from lockpoint.gitlab.budget import RequestBudget
from lockpoint.gitlab.errors import CacheDown, Conflict
from lockpoint.gitlab.model import Contents, File, GenericPackage, Metadata, fold_name, without_build
from lockpoint.gitlab.scope import Scope
from lockpoint.gitlab.settings import Settings
from lockpoint.times import DAY, HOUR

FORMAT = 1
_FLUSH_ITEMS = 25
_METADATA_SECONDS = 180 * DAY
_PUBLISH_SECONDS = 60
_RECENT_SECONDS = 7 * DAY
_PROGRESS_SECONDS = 300  # Cargo's four tries take a little over two minutes
_STAMP_RANDOM_BYTES = 16
_CLOCK_SKEW_SECONDS = 1

Stored = TypeVar("Stored")


class Item(Struct, frozen=True, gc=False):
    format: int
    value: bytes
    expires_at: int | None  # from when the store may drop it, which it can do days later


class Table(Protocol):
    """What the cache needs of a key-value store. Every failure raises `CacheDown`."""

    def get(self, keys: Collection[str]) -> dict[str, Item]:
        """The latest item of each key that has one, expired or not."""

    def put(self, items: Mapping[str, Item]) -> None:
        """Store the items, whose values may have any size."""

    def claim(self, key: str, item: Item, now: float) -> bool:
        """Store `item` unless the key holds one that has not expired. Return whether it was stored."""


class ReleaseSnapshot(Struct, frozen=True):
    """A release as GitLab had it `at` some time."""

    contents: Contents
    at: float
    metadata: Metadata | None = None  # a copy, so that a hit costs one item; None if time ran out before it came


class _StoredRelease(Struct):
    contents: Contents
    at: float
    metadata: Metadata | None
    stamp: str


class _StoredMetadata(Struct):
    file: str
    at: float
    metadata: Metadata


def time_to_live(age: float, cap: int) -> float:
    """How long to cache a release of this age. The longer it has been unchanged, the longer it is likely to stay so."""
    return min(HOUR + age / 10, cap)


def _digest(*parts: object) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]


def _identity(package: GenericPackage, file: File) -> str:
    return _digest(package.name, package.version, file.id, file.sha256)


def _invalidated_at(stamp: Item | None) -> float:
    return int.from_bytes(stamp.value[_STAMP_RANDOM_BYTES:]) / 1000 if stamp else 0


class ReleaseCache:
    """Reads and writes items. After one failure `failure` says why, the table is left alone, and reads miss."""

    def __init__(self, table: Table, settings: Settings, budget: RequestBudget, clock: Callable[[], float]) -> None:
        self.failure: CacheDown | None = None
        self.now = clock
        self._table = table
        self._settings = settings
        self._budget = budget
        self._prefix = _digest(settings.gitlab_url)[:8]  # ids mean nothing on another GitLab
        self._stamps: dict[GenericPackage, str] = {}
        self._stored: set[GenericPackage] = set()
        self._pending: dict[str, Item] = {}

    def is_old(self, changed_at: float) -> bool:
        older_than = self._settings.older_than
        return older_than is not None and self.now() - changed_at >= older_than

    def is_recent(self, changed_at: float) -> bool:
        """Whether a change is younger than the threshold, or than a week if there is none."""
        return self.now() - changed_at < (self._settings.older_than or _RECENT_SECONDS)

    def snapshots(
        self, packages: Iterable[GenericPackage], share_of_life: float = 1
    ) -> dict[GenericPackage, ReleaseSnapshot]:
        """The cached snapshots that are still valid, and have used less than that share of their time to live."""
        old = [package for package in packages if self.is_old(package.created_at)]
        items = self._get([self._key(kind, package.id) for package in old for kind in ("release", "stamp")])
        found = {}
        for package in [] if self.failure else old:
            stamp = items.get(self._key("stamp", package.id))
            self._stamps[package] = _digest(stamp and stamp.value.hex(), package.name, package.version)
            stored = self._decode(items.get(self._key("release", package.id)), _StoredRelease)
            if stored and stored.stamp == self._stamps[package]:
                self._stored.add(package)
                snapshot = ReleaseSnapshot(stored.contents, stored.at, stored.metadata)
                if self._seconds_left(snapshot, share_of_life) > 0:
                    found[package] = snapshot
        return found

    def keep_snapshot(self, package: GenericPackage, snapshot: ReleaseSnapshot) -> None:
        """Cache the snapshot if the release is old. It must have been read from GitLab after `snapshots` was called."""
        key, seconds = self._key("release", package.id), self._seconds_left(snapshot)
        if seconds > 0 and package in self._stamps:
            stored = _StoredRelease(snapshot.contents, snapshot.at, snapshot.metadata, self._stamps[package])
            self._keep(key, stored, seconds)
        elif package in self._stored:  # a renewal found it changed
            self._expire(key)

    def metadata(self, sources: Mapping[GenericPackage, File]) -> dict[GenericPackage, Metadata]:
        """What is cached about each of these files."""
        items = self._get([self._key("metadata", package.id) for package in sources])
        found = {}
        for package, file in sources.items():
            stored = self._decode(items.get(self._key("metadata", package.id)), _StoredMetadata)
            if stored and stored.file == _identity(package, file):
                found[package] = stored.metadata
                if self.now() - stored.at > _METADATA_SECONDS / 2:  # so that it expires only if nobody uses it
                    self.keep_metadata(package, file, stored.metadata)
        return found

    def keep_metadata(self, package: GenericPackage, file: File, metadata: Metadata) -> None:
        stored = _StoredMetadata(_identity(package, file), self.now(), metadata)
        self._keep(self._key("metadata", package.id), stored, _METADATA_SECONDS)

    def progress(self, task: str) -> dict[int, ReleaseSnapshot]:
        """By package id, what failed tries of `task` read in the last few minutes and nobody has invalidated since."""
        key = self._key("progress", _digest(task))
        stored = self._decode(self._get([key]).get(key), dict[int, ReleaseSnapshot]) or {}
        stamps = self._get([self._key("stamp", package_id) for package_id in stored])
        oldest = self.now() - _PROGRESS_SECONDS
        return {
            package_id: snapshot
            for package_id, snapshot in ({} if self.failure else stored).items()
            if snapshot.at
            > max(oldest, _invalidated_at(stamps.get(self._key("stamp", package_id))) + _CLOCK_SKEW_SECONDS)
        }

    def keep_progress(self, task: str, snapshots: Mapping[int, ReleaseSnapshot]) -> None:
        """Replace the task's progress. Each snapshot's time must be from before GitLab was asked."""
        self._keep(self._key("progress", _digest(task)), snapshots, _PROGRESS_SECONDS if snapshots else 0)
        self.flush()

    def first_publisher(self, name: str, project: Scope) -> Scope:
        """Record that `project` publishes the name, unless another in its top-level group did first. Return which."""
        key = self._key("publisher", f"{project.top_level_group.path}/{name.lower()}")
        first = self._decode(self._get([key]).get(key), str) or project.path
        if project.covers(Scope(first)):
            self._keep(key, first, _METADATA_SECONDS)
            self.flush()
        return Scope(first)

    def flush(self) -> None:
        pending, self._pending = self._pending, {}
        if pending and not self.failure:
            with suppress(CacheDown), self._noting_failure():
                self._table.put(pending)

    def invalidate(self, packages: Iterable[GenericPackage]) -> None:
        """Make what is cached about the packages stale. A failure raises, since a change may then stay unseen."""
        value = secrets.token_bytes(_STAMP_RANDOM_BYTES) + int(self.now() * 1000).to_bytes(8)
        with self._noting_failure():
            self._table.put({self._key("stamp", package.id): Item(FORMAT, value, None) for package in packages})

    @contextmanager
    def publishing(self, project: Scope, name: str, version: str) -> Iterator[None]:
        """Keep out a second publisher of this version in this project, since GitLab has no upload-if-absent."""
        key = self._key("publishing", _digest(project.path.lower(), fold_name(name), without_build(version)))
        now = self.now()
        with suppress(CacheDown), self._noting_failure():
            if not self._table.claim(key, Item(FORMAT, b"-", int(now) + _PUBLISH_SECONDS), now):
                raise Conflict(
                    f"{name} {version} is being published by another request, or by one that was just interrupted. "
                    "Try again in a minute."
                )
        try:
            yield
        finally:
            self._expire(key)
            self.flush()

    def _key(self, kind: str, name: object) -> str:
        return f"{self._prefix}/{kind}/{name}"

    def _seconds_left(self, snapshot: ReleaseSnapshot, share_of_life: float = 1) -> float:
        """The snapshot's remaining life under today's settings, so that tightening them takes effect at once."""
        changed_at = snapshot.contents.changed_at
        life = time_to_live(snapshot.at - changed_at, self._settings.max_ttl) * share_of_life
        return snapshot.at + life - self.now() if self.is_old(changed_at) else 0

    def _get(self, keys: list[str]) -> dict[str, Item]:
        if keys and not self.failure:
            with suppress(CacheDown), self._noting_failure():
                return self._table.get(keys)
        return {}

    def _decode(self, item: Item | None, kind: type[Stored]) -> Stored | None:
        """The item's value. An item that is expired, damaged or from a later release is a miss."""
        # DynamoDB goes on serving an expired item until it gets round to deleting it.
        if item is None or item.format != FORMAT or (item.expires_at or 0) <= self.now():
            return None
        try:
            return msgspec.json.decode(zlib.decompress(item.value), type=kind)
        except (zlib.error, msgspec.DecodeError, UnicodeError):
            self._budget.count("CacheErrors")
            return None

    def _keep(self, key: str, value: object, seconds: float) -> None:
        self._pending[key] = Item(FORMAT, zlib.compress(msgspec.json.encode(value)), int(self.now() + seconds))
        if len(self._pending) >= _FLUSH_ITEMS:
            self.flush()

    def _expire(self, key: str) -> None:
        self._keep(key, {}, 0)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except CacheDown as error:
            self.failure = error
            self._budget.count("CacheErrors")
            self._budget.log["cache_error"] = error.message
            raise
