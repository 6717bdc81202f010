"""The packs that a server sent. They come with no index, so every object's id is worked out here."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator

from dulwich.pack import apply_delta

from lockpoint.git.failures import DamagedPack, GitFailure
from lockpoint.git.pack_cache import ENTRY_BYTES, BaseCache
from lockpoint.git.pack_index import ID_BYTES, Bytes, PackIndex, has_valid_checksum, index_row, write_index
from lockpoint.git.packs import DAMAGE, Pack, entry_header, id_of, result_size

OnSize = Callable[[int], object]  # is told an object's size before it is unpacked
OnObject = Callable[[bytes, bytes], object]  # is told an object's id and content

_HEADER_BYTES = 12
_SMALL_PACK_OBJECTS = 5_000


def _inflate(data: memoryview, start: int, size: int) -> tuple[bytes, int]:
    """An entry's data, and where the entry ends. zlib copies whatever follows, so it is fed a little at a time."""
    inflater, content, step = zlib.decompressobj(), b"", size + 64
    while not inflater.eof and len(content) <= size and (piece := data[start : start + step]):
        content += inflater.decompress(piece, size + 1)
        start += len(piece)
    if len(content) != size or not inflater.eof:
        raise DamagedPack("an object has the wrong size")
    return content, start - len(inflater.unused_data)


def _index_rows(data: memoryview, on_size: OnSize | None, on_object: OnObject) -> Iterator[bytes]:
    """Hash each whole object, then each delta right after its base, so that no delta is applied twice."""
    deltas: defaultdict[int | bytes, list[tuple[int, int, int]]] = defaultdict(list)  # offset, start, CRC; by base
    whole, offset = [], _HEADER_BYTES
    for _ in range(int.from_bytes(data[8:_HEADER_BYTES])):
        kind, size, base, start = entry_header(data, offset)
        if on_size:
            on_size(size)
        content, end = _inflate(data, start, size)
        crc = zlib.crc32(data[offset:end])
        if base is None:
            object_id = id_of(kind, content)
            on_object(object_id, content)
            whole.append(index_row(object_id, offset, crc))
        else:
            deltas[base].append((offset, start, crc))
        offset = end
    for row in whole:
        yield row
        offset = int.from_bytes(row[-8:])
        if children := deltas.pop(offset, []) + deltas.pop(row[:ID_BYTES], []):
            kind, _, _, start = entry_header(data, offset)
            waiting = [(zlib.decompress(data[start:]), children)]
            while waiting:
                content, children = waiting[-1]
                offset, start, crc = children.pop()
                if not children:
                    waiting.pop()
                delta = zlib.decompress(data[start:])
                if on_size:
                    on_size(result_size(delta))
                content = b"".join(apply_delta(content, delta))
                object_id = id_of(kind, content)
                on_object(object_id, content)
                yield index_row(object_id, offset, crc)
                if children := deltas.pop(offset, []) + deltas.pop(object_id, []):
                    waiting.append((content, children))
    if deltas:
        raise DamagedPack("a delta has no base")


def index_pack(data: Bytes, on_size: OnSize | None = None, on_object: OnObject = lambda *_: None) -> PackIndex:
    """Work out the id of every object in a fetched pack."""
    if data[:4] != b"PACK" or not has_valid_checksum(data):
        raise DamagedPack("the pack does not match its checksum")
    try:
        return PackIndex(write_index(_index_rows(memoryview(data), on_size, on_object), data[-ID_BYTES:]))
    except DAMAGE as error:
        raise DamagedPack(f"the pack cannot be unpacked: {error}") from error


class FetchedObjects:
    """The objects fetched so far. One table lists those of the many small packs. Large ones are searched in turn.

    Working out the ids unpacks every object. The first `spare_bytes` of them are kept, which spares doing it again.
    """

    def __init__(self, spare_bytes: int = 0) -> None:
        self._spare_bytes = spare_bytes
        self.forget()

    def forget(self) -> None:
        self._cache = BaseCache()
        self._small: dict[bytes, Pack] = {}
        self._large: list[Pack] = []
        self._unpacked: dict[bytes, bytes] = {}
        self._room = self._spare_bytes

    def _keep(self, object_id: bytes, content: bytes) -> None:
        self._room -= len(content) + ENTRY_BYTES
        if self._room >= 0:
            self._unpacked[object_id] = content

    def add(self, data: Bytes, on_size: OnSize | None = None) -> None:
        index = index_pack(data, on_size, self._keep)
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
        if raw_id in self._unpacked:
            return self._unpacked[raw_id]
        try:
            return pack.read(raw_id) if (pack := self._pack_of(raw_id)) else None
        except DamagedPack as error:
            raise GitFailure(f"A fetched pack is damaged at {object_id}: {error}.") from error
