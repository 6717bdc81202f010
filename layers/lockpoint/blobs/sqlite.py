"""Blobs in one SQLite file: much faster and smaller than a file for each crate."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from lockpoint.blobs.base import Blob, Blobs, ByteRange, Write
from lockpoint.errors import LockpointError, is_out_of_space

FILE_NAME = "history.sqlite3"
_SCHEMA = "CREATE TABLE IF NOT EXISTS blobs (key TEXT PRIMARY KEY, tag INTEGER NOT NULL, data BLOB NOT NULL)"
# Few pages are read twice, so a larger cache would only cost a new process the time to touch its memory.
_SETTINGS = "PRAGMA synchronous=NORMAL; PRAGMA cache_size=64; PRAGMA cache_spill=OFF"
_KEYS_IN_A_QUERY = 500


class SqliteBlobs(Blobs):
    """The blobs of a store in a folder.

    Safe across threads and processes. Reading a store that does not exist does not create it.
    """

    def __init__(self, folder: str) -> None:
        self._path = Path(folder).expanduser().absolute() / FILE_NAME
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._opened: tuple[int, int] | None = None  # the device and inode behind the connection

    def _remove_orphaned_log(self) -> None:
        """If only the database was deleted, SQLite would apply its write-ahead log to the next one."""
        orphans = [path for suffix in ("-wal", "-shm") if (path := Path(f"{self._path}{suffix}")).exists()]
        if not self._path.exists():  # checked second, since another writer makes the database before its log
            for path in orphans:
                path.unlink(missing_ok=True)

    def _create(self) -> None:
        """Make the database under another name and link it into place, so that nobody opens a half-made one."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._path.parent) as folder:
            draft = Path(folder) / FILE_NAME
            connection = sqlite3.connect(draft)
            connection.executescript(f"PRAGMA journal_mode=WAL; {_SCHEMA}")
            connection.close()
            self._remove_orphaned_log()
            try:
                self._path.hardlink_to(draft)
            except FileExistsError:
                return

    def _is_read_only(self) -> bool:
        """Whether SQLite would need to create its write-ahead log, and could not, as on a read-only mount."""
        return not os.access(self._path.parent, os.W_OK) and not Path(f"{self._path}-wal").exists()

    def _file_on_disk(self) -> tuple[int, int] | None:
        try:
            found = self._path.stat()
        except FileNotFoundError:
            return None
        return found.st_dev, found.st_ino

    def _drop_stale_connection(self) -> None:
        """An open connection keeps reading a file that was deleted, even once another has its name."""
        if self._connection and self._file_on_disk() != self._opened:
            self._connection.close()
            self._connection = None

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _is_disk_full(self, error: sqlite3.Error | OSError) -> bool:
        if isinstance(error, OSError):
            return is_out_of_space(error)
        # SQLite reports a plain I/O error when it has no room for the index of its log.
        name, folder = getattr(error, "sqlite_errorname", ""), self._path.parent
        return name == "SQLITE_FULL" or (name == "SQLITE_IOERR_SHMSIZE" and shutil.disk_usage(folder).free < 1 << 20)

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection | None]:
        try:
            with self._lock:
                self._drop_stale_connection()
                if self._connection is None and write and not self._path.exists():
                    self._create()
                if self._connection is None and not self._path.exists():
                    yield None
                    return
                if self._connection is None and self._is_read_only():  # not kept open, since a writer may come
                    with closing(sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True)) as read_only:
                        yield read_only
                    return
                if self._connection is None:
                    self._opened = self._file_on_disk()
                    self._connection = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
                    self._connection.executescript(_SETTINGS)
                with self._connection:
                    self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield self._connection
        except (sqlite3.Error, OSError) as error:
            if self._is_disk_full(error):
                message = f"The disk that holds {self._path} is full. Free some space and try again: nothing is lost."
                raise LockpointError("disk_full", message) from error
            raise LockpointError("store_unavailable", f"Cannot use {self._path}: {error}.") from error

    def get_many(self, keys: Sequence[str]) -> list[Blob | None]:
        found: dict[str, Blob] = {}
        with self._transaction() as db:
            for start in range(0, len(keys), _KEYS_IN_A_QUERY):
                some = keys[start : start + _KEYS_IN_A_QUERY]
                query = f"SELECT key, data, tag FROM blobs WHERE key IN ({','.join('?' * len(some))})"
                found |= {key: Blob(data, str(tag)) for key, data, tag in (db.execute(query, some) if db else ())}
        return list(map(found.get, keys))

    def get_ranges(self, ranges: Sequence[ByteRange]) -> list[bytes | None]:
        found: list[bytes | None] = []
        with self._transaction() as db:
            for key, start, end in ranges:
                if db and (row := db.execute("SELECT rowid FROM blobs WHERE key = ?", (key,)).fetchone()):
                    with db.blobopen("blobs", "data", row[0], readonly=True) as blob:
                        blob.seek(start)
                        found.append(blob.read(end - start))
                else:
                    found.append(None)
        return found

    def put_many(self, writes: Sequence[Write]) -> list[bool]:
        if not writes:
            return []
        insert = "INSERT OR IGNORE INTO blobs VALUES (?, random(), ?)"
        replace = "UPDATE blobs SET tag = random(), data = ? WHERE key = ? AND tag = ?"
        with self._transaction(write=True) as db:
            assert db
            return [
                (db.execute(replace, (data, key, int(old.tag))) if old else db.execute(insert, (key, data))).rowcount
                == 1
                for key, data, old in writes
            ]

    def keys(self, prefix: str, limit: int | None = None) -> list[str]:
        with self._transaction() as db:
            query = "SELECT key FROM blobs WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"
            rows = db.execute(query, (prefix, prefix + "\U0010ffff", -1 if limit is None else limit)) if db else ()
            return [key for (key,) in rows]

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            with self._transaction(write=True) as db:
                assert db
                db.executemany("DELETE FROM blobs WHERE key = ?", [(key,) for key in keys])
