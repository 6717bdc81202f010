"""Taking an SBOM out of what it comes wrapped in. No signature is checked."""

import base64
import re
from collections import deque
from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct, field

from lockpoint.errors import LockpointError
from lockpoint.inputs.files import is_json

MAX_JSON_VALUES = 800_000  # each may become an object of a hundred bytes, however short its text
_MAX_PARTS = 1_000
_MAX_BYTES_READ = 128 << 20  # each wrapper reads its contents once more

_SEVERAL = re.compile(rb"\}\s*+\{")
_split = msgspec.json.Decoder(Raw).decode_lines


class _Wrapper(Struct):
    sbom: Raw = Raw()  # GitHub's export
    predicate: Raw = Raw()  # an in-toto statement
    data: Raw = field(default=Raw(), name="Data")  # the predicate of cosign 1
    spdx: Raw = field(default=Raw(), name="SPDX")  # `docker buildx imagetools inspect`
    envelope: Raw = field(default=Raw(), name="dsseEnvelope")  # a Sigstore bundle
    bundle: Raw = Raw()  # this and the next two are from GitHub's attestations API and `gh attestation`
    attestation: Raw = Raw()
    attestations: Raw = Raw()
    payload: str = ""  # a DSSE envelope, in either kind of base64


def _contents(data: bytes) -> list[bytes]:
    """What a JSON value wraps: an array's items, the JSON in a string, or an envelope's contents."""
    if data.startswith(b"["):
        return [bytes(each) for each in msgspec.json.decode(data, type=list[Raw])[: _MAX_PARTS + 1]]
    if data.startswith(b'"'):
        text = msgspec.json.decode(data, type=str).encode()
        return [text.strip()] if is_json(text) else []
    if not data.startswith(b"{"):
        return []
    *parts, payload = msgspec.structs.astuple(msgspec.json.decode(data, type=_Wrapper))
    return [base64.urlsafe_b64decode(payload + "==").strip()] if payload else [bytes(each) for each in parts if each]


def _check_values(count: int) -> None:
    if count > MAX_JSON_VALUES:
        raise LockpointError("too_large", f"A JSON input may have at most {MAX_JSON_VALUES:,} values.")


def _count_values(data: bytes) -> int:
    return sum(map(data.count, (b",", b"{", b"[")))


def unwrapped(data: bytes) -> Iterator[bytes]:
    """Each JSON object in `data` that wraps no other. `data` may hold several values, as JSON Lines does."""
    _check_values(_count_values(data))
    waiting = deque(map(bytes, _split(data)[: _MAX_PARTS + 1]) if _SEVERAL.search(data) else [data.strip()])
    parts = size = values = 0
    while waiting:
        part = waiting.popleft()
        parts, size, own_values = parts + 1, size + len(part), _count_values(part)
        if parts + len(waiting) > _MAX_PARTS or size > _MAX_BYTES_READ:
            raise LockpointError("too_large", "This JSON input has too many documents and envelopes. Give one SBOM.")
        _check_values(values + own_values)  # again, since base64 hides them
        if contents := _contents(part):
            waiting += contents
        elif part.startswith(b"{"):
            values += own_values
            yield part
