"""Reading objects out of pack files, each checked against its id. See gitformat-pack(5).

dulwich applies the deltas. Its own reader spends twice as long again on building objects around each
step, which is too slow for a sync that reads half a million of them.
"""

import hashlib
import mmap
import os
import re
import zlib
from typing import IO

from dulwich.errors import ApplyDeltaError
from dulwich.pack import OFS_DELTA, REF_DELTA, apply_delta

from lockpoint.git.failures import DamagedPack
from lockpoint.git.pack_cache import BaseCache, Unpacked
from lockpoint.git.pack_index import ID_BYTES, Bytes, PackIndex

_MAX_BUFFER_BYTES = 16 << 20  # the size in an entry's header is not trusted beyond this
_MAPPED_BYTES = 256 << 10
_MAX_CHAIN = 10_000  # git writes chains of at most 4,095 deltas, so a longer one is a loop
_COMMIT = 1
_KINDS = {1: b"commit", 2: b"tree", 3: b"blob", 4: b"tag"}
DAMAGE = (zlib.error, ApplyDeltaError, LookupError, OverflowError, ValueError)


def id_of(kind: int, content: bytes) -> bytes:
    digest = hashlib.sha1(b"%s %d\0" % (_KINDS[kind], len(content)), usedforsecurity=False)
    digest.update(content)
    return digest.digest()


def contents_of(file: IO[bytes]) -> Bytes:
    """The file's bytes. Only a large file is mapped, since each mapping holds a file descriptor."""
    if os.fstat(file.fileno()).st_size >= _MAPPED_BYTES:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    file.seek(0)
    return file.read()


def entry_header(data: memoryview, offset: int) -> tuple[int, int, int | bytes | None, int]:
    """An entry's kind, its inflated size, its base if it is a delta (an offset or an id), and where its data starts."""
    at, byte = offset + 1, data[offset]
    kind, size, shift = byte >> 4 & 7, byte & 15, 4
    while byte & 128:
        byte = data[at]
        size |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
    if kind == OFS_DELTA:
        byte = data[at]
        distance = byte & 127
        while byte & 128:
            at += 1
            byte = data[at]
            distance = (distance + 1) << 7 | byte & 127
        return kind, size, offset - distance, at + 1
    if kind == REF_DELTA:
        return kind, size, bytes(data[at : at + ID_BYTES]), at + ID_BYTES
    return kind, size, None, at


class Pack:
    def __init__(self, data: Bytes, index: PackIndex, cache: BaseCache) -> None:
        self.index = index
        self._data = memoryview(data)
        self._cache = cache
        self._keys = cache.new_key_range()

    def _object_at(self, wanted: int) -> Unpacked:
        data, cache, keys, offset = self._data, self._cache, self._keys, wanted
        deltas: list[tuple[int, bytes]] = []
        while (found := cache.get(keys + offset)) is None:
            kind, size, base, start = entry_header(data, offset)
            inflated = zlib.decompress(data[start:], 15, min(size, _MAX_BUFFER_BYTES) + 1)
            if base is None:
                found = kind, inflated, 0
                if kind != _COMMIT or deltas:  # commits are read once, and are seldom a base
                    cache.keep(keys + offset, found, bool(deltas))
                break
            deltas.append((offset, inflated))
            base_offset = base if isinstance(base, int) else self.index.offset(base)
            if base_offset is None or len(deltas) > _MAX_CHAIN:
                raise DamagedPack("a delta has no base")
            offset = base_offset
        kind, content, depth = found
        for offset, delta in reversed(deltas):
            content, depth = b"".join(apply_delta(content, delta)), depth + 1
            cache.keep(keys + offset, (kind, content, depth), offset != wanted)
        return kind, content, depth

    def size(self, object_id: bytes) -> int | None:
        """The size that an object claims, without unpacking it."""
        if (offset := self.index.offset(object_id)) is None:
            return None
        _, size, base, start = entry_header(self._data, offset)
        if base is None:
            return size
        return result_size(zlib.decompressobj().decompress(self._data[start : start + 1024], 20))

    def read(self, object_id: bytes) -> bytes | None:
        offset = self.index.offset(object_id)
        if offset is None:
            return None
        try:
            kind, content, _ = self._object_at(offset)
            if id_of(kind, content) != object_id:
                raise DamagedPack("the object does not match its id")
        except DAMAGE as error:
            raise DamagedPack(f"the object cannot be unpacked: {error}") from error
        return content


def result_size(delta: bytes) -> int:
    """A delta starts with the sizes of its base and of its result, at seven bits to a byte."""
    sizes = re.match(rb"[\x80-\xff]{0,9}.([\x80-\xff]{0,9}.)", delta, re.DOTALL)
    return sum((byte & 127) << 7 * place for place, byte in enumerate(sizes[1])) if sizes else 0
