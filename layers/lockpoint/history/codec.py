"""The frame around every stored object: `LP`, the format version, then checksummed zstd of the JSON `[key, value]`."""

import threading
from types import GenericAlias
from typing import Generic, TypeVar

import msgspec
import zstandard

from lockpoint.errors import LockpointError, Remedy

_MAGIC = b"LP"
_HEADER = _MAGIC + b"\x01"
# Only a head with a gap has format 2. Earlier releases must refuse it, since they would call answers in the gap exact.
_NEWEST_HEADER = _MAGIC + b"\x02"
_ZSTD_HEADER_BYTES = 18
_MAX_JSON_BYTES = 1 << 30

Value = TypeVar("Value")


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(write_checksum=True).compress
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()


class Damaged(LockpointError):
    """An object that is lost, corrupt or out of date. A repair may overwrite it."""


class NewerFormat(LockpointError):
    """An object that a later release wrote. Trying again does not help."""

    def __init__(self, message: str) -> None:
        super().__init__("store_unavailable", message)
        self.http_status = 500


def damaged(key: str, why: str) -> Damaged:
    message = f"The stored object {key} is damaged ({why}). The store needs a repair."
    return Damaged("store_unavailable", message, remedy=Remedy.REPAIR)


def refuse_newer(key: str, data: bytes) -> None:
    if data.startswith(_MAGIC) and data[: len(_HEADER)] > _NEWEST_HEADER:
        raise NewerFormat(f"{key} has store format {data[len(_MAGIC)]}, which is too new. Upgrade lockpoint.")


def encode(key: str, value: object, version: int = 1) -> bytes:
    return _MAGIC + bytes([version]) + _zstd.compress(msgspec.json.encode([key, value]))


def _decompress(key: str, data: bytes | memoryview) -> bytes:
    if data[: len(_HEADER)] not in (_HEADER, _NEWEST_HEADER):
        refuse_newer(key, bytes(data))
        raise damaged(key, "it has no lockpoint header")
    frame = memoryview(data)[len(_HEADER) :]
    if not 0 <= zstandard.frame_content_size(frame) <= _MAX_JSON_BYTES:  # that much would be allocated
        raise damaged(key, "it has the wrong length")
    return _zstd.decompressor.decompress(frame, allow_extra_data=False)


def json_of(key: str, data: bytes) -> bytes:
    """An object's JSON, `[key, value]`, for a reader that decodes only a part. Its checksum and key are checked."""
    try:
        text = _decompress(key, data)
    except zstandard.ZstdError as error:
        raise damaged(key, str(error)) from error
    if not text.startswith(b"[%s," % msgspec.json.encode(key)):
        raise damaged(key, "it belongs at another key")
    return text


class Decoder(Generic[Value]):
    """Reads one kind of object, and checks its checksum, its key and the types in it."""

    def __init__(self, layout: type[Value]) -> None:
        self._json: msgspec.json.Decoder[tuple[str, Value]] = msgspec.json.Decoder(GenericAlias(tuple, (str, layout)))

    def __call__(self, key: str, data: bytes | memoryview) -> Value:
        try:
            stored_key, value = self._json.decode(_decompress(key, data))
        except (zstandard.ZstdError, msgspec.DecodeError, ValueError) as error:
            raise damaged(key, str(error)) from error
        if stored_key != key:
            raise damaged(key, f"it belongs at {stored_key}")
        return value


def plain_size(data: bytes) -> int:
    """The length of an undamaged object's JSON."""
    return zstandard.frame_content_size(data[len(_HEADER) : len(_HEADER) + _ZSTD_HEADER_BYTES])
