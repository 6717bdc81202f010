"""Reading objects out of pack files, each checked against its id. See gitformat-pack(5).

dulwich applies the deltas. Its own reader spends twice as long again on building objects around each
step, which is too slow for a sync that reads half a million of them.
"""

import hashlib
import mmap
import os
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import count
from typing import IO

import zstandard
from dulwich.errors import ApplyDeltaError
from dulwich.pack import OFS_DELTA, REF_DELTA, apply_delta

from lockpoint.git.pack_index import ID_BYTES, Bytes, DamagedPack, PackIndex, has_valid_checksum, index_row, write_index

_QUEUE_BYTES = 12 << 20
_SMALL_BYTES = 8 << 10
_COMPRESSED_BYTES = 32 << 20
_MAX_SPACING = 32  # git's chains usually have at most 50 deltas
_ENTRY_BYTES = 160  # what Python needs for an entry, apart from its content

# An object's kind by git's number, its content, and how many deltas lead to it. A plain tuple, since a sync makes
# a million of them.
Unpacked = tuple[int, bytes, int]

_MAX_BUFFER_BYTES = 16 << 20  # the size in an entry's header is not trusted beyond this
_MAPPED_BYTES = 256 << 10
_HEADER_BYTES = 12
_MAX_CHAIN = 10_000  # git writes chains of at most 4,095 deltas, so a longer one is a loop
_COMMIT, _BLOB = 1, 3
_KINDS = {1: b"commit", 2: b"tree", 3: b"blob", 4: b"tag"}
_DAMAGE = (zlib.error, ApplyDeltaError, LookupError, OverflowError, ValueError)


class _CompressedBlobs:
    """Blobs that had to be unpacked a second time to serve as a base.

    When it is full, it keeps only every second member of each chain of deltas, then every fourth, and so on. Every
    blob is then still a few steps from one that is kept, where dropping the oldest would lose whole chains.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[bytes, int]] = {}  # the frame, empty after the first time, and the depth
        self._bytes = 0
        self._spacing = 1
        self._compress = zstandard.ZstdCompressor(level=1).compress
        self._decompress = zstandard.ZstdDecompressor().decompress

    def get(self, key: int) -> Unpacked | None:
        frame, depth = self._entries.get(key, (b"", 0))
        return (_BLOB, self._decompress(frame), depth) if frame else None

    def offer(self, key: int, content: bytes, depth: int) -> None:
        if depth % self._spacing:
            return
        # Copied, since the compressor's result holds on to a buffer as large as its input.
        frame = bytes(memoryview(self._compress(content))) if key in self._entries else b""
        self._entries[key] = frame, depth
        self._bytes += len(frame) or _ENTRY_BYTES
        if self._bytes > _COMPRESSED_BYTES:
            self._thin_out()

    def _thin_out(self) -> None:
        self._spacing *= 2
        self._entries = {
            key: (frame, depth) for key, (frame, depth) in self._entries.items() if depth % self._spacing == 0
        }
        self._bytes = sum(len(frame) + _ENTRY_BYTES for frame, _ in self._entries.values())
        if self._spacing > _MAX_SPACING:  # the chains' first members alone are too many
            self._entries, self._bytes, self._spacing = {}, 0, _MAX_SPACING // 4


class BaseCache:
    """Objects that were unpacked lately, kept because a pack stores others as deltas of them.

    Two kinds of reuse matter. An object's neighbours in history are read right after it, so recent objects are kept
    whole. But git also makes one crate's file a delta of another's, and `git fast-import` chains each file to whichever
    it wrote last. Those bases are needed again much later, so they are kept compressed.

    Several packs can share one cache. A key is an object's offset plus its pack's `new_key_range()`.
    """

    def __init__(self) -> None:
        self._recent: dict[int, Unpacked] = {}
        # Small objects queue apart from the others, so that a run of large root trees does not push them out.
        self._queues = deque[int](), deque[int]()
        self._queued_bytes = [0, 0]
        self._compressed = _CompressedBlobs()
        self._packs = count()

    def new_key_range(self) -> int:
        return next(self._packs) << 48

    def get(self, key: int) -> Unpacked | None:
        return self._recent.get(key) or self._compressed.get(key)

    def keep(self, key: int, unpacked: Unpacked, is_base: bool) -> None:
        """Keep an object that `get` did not have. `is_base` says that it was unpacked only to unpack another."""
        kind, content, depth = unpacked
        if is_base and kind == _BLOB:
            self._compressed.offer(key, content, depth)
        recent, size_class = self._recent, len(content) > _SMALL_BYTES
        queue, total = self._queues[size_class], self._queued_bytes[size_class] + len(content) + _ENTRY_BYTES
        while total > _QUEUE_BYTES and queue:
            total -= len(recent.pop(queue.popleft())[1]) + _ENTRY_BYTES
        recent[key] = unpacked
        queue.append(key)
        self._queued_bytes[size_class] = total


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


def _entry_header(data: memoryview, offset: int) -> tuple[int, int, int | bytes | None, int]:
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
            kind, size, base, start = _entry_header(data, offset)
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

    def read(self, object_id: bytes) -> bytes | None:
        offset = self.index.offset(object_id)
        if offset is None:
            return None
        try:
            kind, content, _ = self._object_at(offset)
            if id_of(kind, content) != object_id:
                raise DamagedPack("the object does not match its id")
        except _DAMAGE as error:
            raise DamagedPack(f"the object cannot be unpacked: {error}") from error
        return content


def _inflate(data: memoryview, start: int, size: int) -> tuple[bytes, int]:
    """An entry's data, and where the entry ends. zlib copies whatever follows, so it is fed a little at a time."""
    inflater, content, step = zlib.decompressobj(), b"", size + 64
    while not inflater.eof and len(content) <= size and (piece := data[start : start + step]):
        content += inflater.decompress(piece, size + 1)
        start += len(piece)
    if len(content) != size or not inflater.eof:
        raise DamagedPack("an object has the wrong size")
    return content, start - len(inflater.unused_data)


def _index_rows(data: memoryview) -> Iterator[bytes]:
    """Hash each whole object, then each delta right after its base, so that no delta is applied twice."""
    deltas: defaultdict[int | bytes, list[tuple[int, int, int]]] = defaultdict(list)  # offset, start, CRC; by base
    whole, offset = [], _HEADER_BYTES
    for _ in range(int.from_bytes(data[8:_HEADER_BYTES])):
        kind, size, base, start = _entry_header(data, offset)
        content, end = _inflate(data, start, size)
        crc = zlib.crc32(data[offset:end])
        if base is None:
            whole.append(index_row(id_of(kind, content), offset, crc))
        else:
            deltas[base].append((offset, start, crc))
        offset = end
    for row in whole:
        yield row
        offset = int.from_bytes(row[-8:])
        if children := deltas.pop(offset, []) + deltas.pop(row[:ID_BYTES], []):
            kind, _, _, start = _entry_header(data, offset)
            waiting = [(zlib.decompress(data[start:]), children)]
            while waiting:
                content, children = waiting[-1]
                offset, start, crc = children.pop()
                if not children:
                    waiting.pop()
                content = b"".join(apply_delta(content, zlib.decompress(data[start:])))
                object_id = id_of(kind, content)
                yield index_row(object_id, offset, crc)
                if children := deltas.pop(offset, []) + deltas.pop(object_id, []):
                    waiting.append((content, children))
    if deltas:
        raise DamagedPack("a delta has no base")


def index_pack(data: Bytes) -> PackIndex:
    """Work out the id of every object in a fetched pack from its content."""
    if data[:4] != b"PACK" or not has_valid_checksum(data):
        raise DamagedPack("the pack does not match its checksum")
    try:
        return PackIndex(write_index(_index_rows(memoryview(data)), data[-ID_BYTES:]))
    except _DAMAGE as error:
        raise DamagedPack(f"the pack cannot be unpacked: {error}") from error
