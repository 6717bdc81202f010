"""The objects fetched so far, from the index and the archive alike."""

from lockpoint.git.failures import GitFailure
from lockpoint.git.pack_index import Bytes, DamagedPack, PackIndex
from lockpoint.git.packs import BaseCache, Pack

_SMALL_PACK_OBJECTS = 5_000


class FetchedObjects:
    """Small packs are many, so one table lists their objects. Large ones are searched in turn."""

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
