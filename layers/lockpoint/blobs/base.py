"""The blob-store interface."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from lockpoint.errors import LockpointError

MAX_ATTEMPTS = 50


class Blob(NamedTuple):
    data: bytes
    tag: str


class ByteRange(NamedTuple):
    key: str
    start: int
    end: int


class Write(NamedTuple):
    """A conditional write. It takes effect only if the key still holds `replaces`, or is absent if that is None."""

    key: str
    data: bytes
    replaces: Blob | None


class BlobReader(Protocol):
    """What a query needs of a store. None means that a key is absent, and any failure raises `store_unavailable`."""

    is_remote: bool = False  # whether each read is a round trip over the network

    @abstractmethod
    def get_many(self, keys: Sequence[str]) -> list[Blob | None]: ...

    @abstractmethod
    def keys(self, prefix: str, limit: int | None = None) -> list[str]:
        """The keys that start with `prefix`, in order: all of them, or the first `limit`."""

    def get(self, key: str) -> Blob | None:
        return self.get_many([key])[0]

    def close(self) -> None:
        """Let go of open files and connections."""
        return


class Blobs(BlobReader):
    """What a sync needs of a store: reading, and conditional writes."""

    @abstractmethod
    def get_ranges(self, ranges: Sequence[ByteRange]) -> list[bytes | None]: ...

    @abstractmethod
    def put_many(self, writes: Sequence[Write]) -> list[bool]:
        """Whether each write took effect. They are independent of each other."""

    @abstractmethod
    def delete(self, keys: Sequence[str]) -> None: ...

    def update(self, keys: Sequence[str], merge: Callable[[str, bytes | None], bytes | None]) -> int:
        """Read, merge and write each key until no other writer came between. Returns the number of writes made.

        Nothing is written where `merge` returns None or what is there already.
        """
        written = 0
        for _ in range(MAX_ATTEMPTS):
            writes = []
            for key, blob in zip(keys, self.get_many(keys), strict=True):
                old = blob.data if blob else None
                if (new := merge(key, old)) is not None and new != old:
                    writes.append(Write(key, new, blob))
            keys = [write.key for write, done in zip(writes, self.put_many(writes), strict=True) if not done]
            written += len(writes) - len(keys)
            if not keys:
                return written
        raise contended(keys[0])


def contended(key: str) -> LockpointError:
    return LockpointError("store_unavailable", f"Other writers keep changing {key}. Try again.")
