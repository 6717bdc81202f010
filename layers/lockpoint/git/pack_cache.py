"""Keeping unpacked objects that later deltas will need, within a bound on memory."""

from collections import deque
from itertools import count

import zstandard

_BLOB = 3  # git's number for the kind
_QUEUE_BYTES = 12 << 20
_SMALL_BYTES = 8 << 10
_COMPRESSED_BYTES = 32 << 20
_MAX_SPACING = 32  # git's chains usually have at most 50 deltas
ENTRY_BYTES = 160  # what Python needs for an entry, apart from its content

# An object's kind by git's number, its content, and how many deltas lead to it. A plain tuple, since a sync makes
# a million of them.
Unpacked = tuple[int, bytes, int]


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
        self._bytes += len(frame) or ENTRY_BYTES
        if self._bytes > _COMPRESSED_BYTES:
            self._thin_out()

    def _thin_out(self) -> None:
        self._spacing *= 2
        self._entries = {
            key: (frame, depth) for key, (frame, depth) in self._entries.items() if depth % self._spacing == 0
        }
        self._bytes = sum(len(frame) + ENTRY_BYTES for frame, _ in self._entries.values())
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
        queue, total = self._queues[size_class], self._queued_bytes[size_class] + len(content) + ENTRY_BYTES
        while total > _QUEUE_BYTES and queue:
            total -= len(recent.pop(queue.popleft())[1]) + ENTRY_BYTES
        recent[key] = unpacked
        queue.append(key)
        self._queued_bytes[size_class] = total
