"""Reading and writing a pack's index, which says where each object lies. See gitformat-pack(5)."""

import hashlib
import mmap
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from lockpoint.git.failures import DamagedPack

Bytes = bytes | mmap.mmap

ID_BYTES = 20
_SIGNATURE = b"\xfftOc\0\0\0\2"
_IDS_START = len(_SIGNATURE) + 256 * 4
_LARGE_OFFSET = 1 << 31
_NEARBY_BYTES = 12 * ID_BYTES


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
