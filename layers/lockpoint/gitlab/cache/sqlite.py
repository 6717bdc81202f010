"""The cache's table in a local file, which `serve` and `cache` can use at the same time."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import orjson
from msgspec.structs import astuple

from lockpoint.gitlab.cache.items import Item
from lockpoint.gitlab.errors import CacheDown

FILE_NAME = "gitlab-cache.sqlite3"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, format INTEGER, value BLOB, expires_at INTEGER);
CREATE INDEX IF NOT EXISTS expiry ON items (expires_at);
"""
_PUT = "INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)"
_KEPT_PAST_EXPIRY = 86_400


class SqliteTable:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME

    def get(self, keys: Collection[str]) -> dict[str, Item]:
        query = "SELECT * FROM items WHERE key IN (SELECT value FROM json_each(?))"
        with self._transaction() as database:
            rows = database.execute(query, [orjson.dumps(list(keys)).decode()])
            return {key: Item(*fields) for key, *fields in rows}

    def put(self, items: Mapping[str, Item]) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM items WHERE expires_at < ?", [time.time() - _KEPT_PAST_EXPIRY])
            database.executemany(_PUT, [(key, *astuple(item)) for key, item in items.items()])

    def claim(self, key: str, item: Item, now: float) -> bool:
        with self._transaction() as database:
            database.execute("DELETE FROM items WHERE key = ? AND expires_at <= ?", [key, now])
            return database.execute(_PUT.replace("REPLACE", "IGNORE"), (key, *astuple(item))).rowcount == 1

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Open the file for one transaction, so that deleting it is always a safe way to empty the cache."""
        try:
            if not self._path.exists():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(0o600)  # it describes private crates
            with closing(sqlite3.connect(self._path)) as database, database:
                database.executescript(_SCHEMA)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise CacheDown(f"The cache file {self._path} failed: {error}.") from error
