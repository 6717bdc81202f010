"""Reading objects out of pack files, each checked against its id. See gitformat-pack(5).

dulwich applies the deltas. Its own reader spends twice as long again on building objects around each
step, which is too slow for a sync that reads half a million of them.
"""

import hashlib
import mmap
import os
import re
import struct
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, count
from typing import IO

import zstandard
from dulwich.errors import ApplyDeltaError
from dulwich.pack import OFS_DELTA, REF_DELTA, apply_delta

from lockpoint.git.failures import GitFailure

Bytes = bytes | mmap.mmap

ID_BYTES = 20
_SIGNATURE = b"\xfftOc\0\0\0\2"
_IDS_START = len(_SIGNATURE) + 256 * 4
_LARGE_OFFSET = 1 << 31
_NEARBY_BYTES = 12 * ID_BYTES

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

_SMALL_PACK_OBJECTS = 5_000


class DamagedPack(Exception):
    """A pack or its index does not hold what it should."""


def has_valid_checksum(data: Bytes) -> bool:
    """Whether a pack or an index ends with the hash of all that comes before."""
    return hashlib.sha1(memoryview(data)[:-ID_BYTES], usedforsecurity=False).digest() == data[-ID_BYTES:]


def index_row(object_id: bytes, offset: int, crc: int) -> bytes:
    """One object for `write_index`, packed because a pack can hold 400,000 commits."""
    return object_id + crc.to_bytes(4) + offset.to_bytes(8)


def write_index(rows: Iterable[bytes], pack_checksum: bytes) -> bytes:
    rows = sorted(rows)
    counts = Counter(row[0] for row in rows)
    data = bytearray(_SIGNATURE + struct.pack(">256I", *accumulate(counts[first] for first in range(256))))
    crcs, offsets, large_offsets = bytearray(), bytearray(), bytearray()
    for row in rows:
        data += row[:ID_BYTES]
        crcs += row[ID_BYTES:-8]
        if int.from_bytes(row[-8:]) < _LARGE_OFFSET:
            offsets += row[-4:]
        else:
            offsets += (_LARGE_OFFSET + len(large_offsets) // 8).to_bytes(4)
            large_offsets += row[-8:]
    data += crcs + offsets + large_offsets + pack_checksum
    return bytes(data + hashlib.sha1(data, usedforsecurity=False).digest())


class PackIndex:
    """A pack's index, in version 2 of git's format."""

    def __init__(self, data: Bytes) -> None:
        if data[: len(_SIGNATURE)] != _SIGNATURE or len(data) < _IDS_START:
            raise DamagedPack("a pack's index is not in version 2 of the format")
        self.data = data
        self._bounds = (0, *struct.unpack_from(">256I", data, len(_SIGNATURE)))  # of the ids with each first byte
        if sorted(self._bounds) != list(self._bounds):
            raise DamagedPack("a pack's index is out of order")
        self.count: int = self._bounds[-1]
        self._offsets_start = _IDS_START + self.count * (ID_BYTES + 4)
        if len(data) < self._offsets_start + self.count * 4:
            raise DamagedPack("a pack's index is cut short")

    def ids(self) -> Iterator[bytes]:
        starts = range(_IDS_START, _IDS_START + self.count * ID_BYTES, ID_BYTES)
        return (self.data[start : start + ID_BYTES] for start in starts)

    def offset(self, object_id: bytes) -> int | None:
        """Where the object lies in the pack. Ids are spread evenly, so the id tells where to look first."""
        data, low, high = self.data, self._bounds[object_id[0]], self._bounds[object_id[0] + 1]
        second, third = object_id[1], object_id[2]
        guess = _IDS_START + (low + ((high - low) * (second << 8 | third) >> 16)) * ID_BYTES
        if low < high:  # how far the id there is from the wanted one tells how far off the guess is
            guess += ((high - low) * ((second - data[guess + 1] << 8) + third - data[guess + 2]) >> 16) * ID_BYTES
        end = _IDS_START + high * ID_BYTES
        found = data.find(object_id, max(guess - _NEARBY_BYTES, _IDS_START), min(guess + _NEARBY_BYTES, end))
        if found < 0 or (found - _IDS_START) % ID_BYTES:
            found = data.find(object_id, _IDS_START + low * ID_BYTES, end)
            while found >= 0 and (found - _IDS_START) % ID_BYTES:
                found = data.find(object_id, found + 1, end)
            if found < 0:
                return None
        at = self._offsets_start + (found - _IDS_START) // ID_BYTES * 4
        offset = int.from_bytes(data[at : at + 4])
        if offset >= _LARGE_OFFSET:
            at = self._offsets_start + self.count * 4 + (offset - _LARGE_OFFSET) * 8
            return int.from_bytes(data[at : at + 8])
        return offset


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

    def size(self, object_id: bytes) -> int | None:
        """The size that an object claims, without unpacking it."""
        if (offset := self.index.offset(object_id)) is None:
            return None
        _, size, base, start = _entry_header(self._data, offset)
        if base is None:
            return size
        return _result_size(zlib.decompressobj().decompress(self._data[start : start + 1024], 20))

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


def _result_size(delta: bytes) -> int:
    """A delta starts with the sizes of its base and of its result, at seven bits to a byte."""
    sizes = re.match(rb"[\x80-\xff]{0,9}.([\x80-\xff]{0,9}.)", delta, re.DOTALL)
    return sum((byte & 127) << 7 * place for place, byte in enumerate(sizes[1])) if sizes else 0


def _index_rows(data: memoryview, on_size: Callable[[int], object] | None) -> Iterator[bytes]:
    """Hash each whole object, then each delta right after its base, so that no delta is applied twice."""
    deltas: defaultdict[int | bytes, list[tuple[int, int, int]]] = defaultdict(list)  # offset, start, CRC; by base
    whole, offset = [], _HEADER_BYTES
    for _ in range(int.from_bytes(data[8:_HEADER_BYTES])):
        kind, size, base, start = _entry_header(data, offset)
        if on_size:
            on_size(size)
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
                delta = zlib.decompress(data[start:])
                if on_size:
                    on_size(_result_size(delta))
                content = b"".join(apply_delta(content, delta))
                object_id = id_of(kind, content)
                yield index_row(object_id, offset, crc)
                if children := deltas.pop(offset, []) + deltas.pop(object_id, []):
                    waiting.append((content, children))
    if deltas:
        raise DamagedPack("a delta has no base")


def index_pack(data: Bytes, on_size: Callable[[int], object] | None = None) -> PackIndex:
    """Work out the id of every object in a fetched pack. `on_size` is told each one's size before it is unpacked."""
    if data[:4] != b"PACK" or not has_valid_checksum(data):
        raise DamagedPack("the pack does not match its checksum")
    try:
        return PackIndex(write_index(_index_rows(memoryview(data), on_size), data[-ID_BYTES:]))
    except _DAMAGE as error:
        raise DamagedPack(f"the pack cannot be unpacked: {error}") from error


class FetchedObjects:
    """The objects fetched so far. One table lists those of the many small packs. Large ones are searched in turn."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._cache = BaseCache()
        self._small: dict[bytes, Pack] = {}
        self._large: list[Pack] = []

    def add(self, data: Bytes, index: PackIndex) -> None:
        pack = Pack(data, index, self._cache)
        if index.count <= _SMALL_PACK_OBJECTS:
            self._small.update(dict.fromkeys(index.ids(), pack))
        else:
            self._large.insert(0, pack)

    def _pack_of(self, raw_id: bytes) -> Pack | None:
        return self._small.get(raw_id) or next((pack for pack in self._large if pack.index.offset(raw_id)), None)

    def holds(self, object_id: str) -> bool:
        return self._pack_of(bytes.fromhex(object_id)) is not None

    def read(self, object_id: str) -> bytes | None:
        raw_id = bytes.fromhex(object_id)
        try:
            return pack.read(raw_id) if (pack := self._pack_of(raw_id)) else None
        except DamagedPack as error:
            raise GitFailure(f"A fetched pack is damaged at {object_id}: {error}.") from error
