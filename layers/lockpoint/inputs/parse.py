"""Telling what kind of input some bytes are, taking it out of any envelope, and reading the packages in it."""

import base64
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from io import BytesIO

import msgspec
from msgspec import Raw, Struct, field

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_checks import check_whole
from lockpoint.cargo.names import CRATES_IO
from lockpoint.errors import LockpointError
from lockpoint.inputs.crate import CrateRelease, split_crate
from lockpoint.inputs.entries import Document, DocumentEntry, check_count, inventory_from
from lockpoint.inputs.files import MAX_JSON_BYTES, input_bytes, is_json
from lockpoint.inputs.inventory import Inventory, inventory_of
from lockpoint.inputs.sbom import parse_cyclonedx, parse_spdx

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


def _unwrapped(data: bytes) -> Iterator[bytes]:
    """Each JSON object that wraps no other. There may be several, as in JSON Lines. No signature is checked."""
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


# cargo-auditable gives the kind of a source, and leaves its URL out on purpose.
_AUDITABLE_SOURCES = {"crates.io": CRATES_IO, "local": ""}
_NO_LOCKFILE = "This .crate holds no Cargo.lock, so this is about the crate itself and not about its dependencies."


class _Outline(Struct, rename="camel"):
    """The fields that tell the formats apart."""

    bom_format: str = ""
    spdx_version: str = ""
    lockfile_version: Raw = Raw()  # npm's lockfile, which has `packages` too
    packages: Raw = Raw()
    crate: CrateRelease | None = None


class _AuditablePackage(Struct, gc=False):
    name: str
    version: str
    source: str
    dependencies: tuple[int, ...] = ()
    root: bool = False


def _parse_auditable(data: Raw) -> Document:
    packages = msgspec.json.decode(data, type=list[_AuditablePackage])
    check_count(len(packages))
    entries = [
        DocumentEntry(
            reference=number,
            name=each.name,
            version=each.version,
            source=_AUDITABLE_SOURCES.get(each.source, each.source or "other"),
            is_root=each.root,
        )
        for number, each in enumerate(packages)
    ]
    links = ((number, child) for number, each in enumerate(packages) for child in each.dependencies)
    return Document("auditable", entries, links)


def _parse_document(data: bytes) -> Document | None:
    outline = msgspec.json.decode(data, type=_Outline)
    if outline.bom_format == "CycloneDX":
        return parse_cyclonedx(data)
    if outline.spdx_version:
        return parse_spdx(data)
    if outline.packages and not outline.lockfile_version:
        return _parse_auditable(outline.packages)
    if crate := outline.crate:
        entry = DocumentEntry(
            reference=None, name=crate.name, version=crate.version, source=CRATES_IO, checksum=crate.checksum
        )
        return Document("crate", [entry])
    return None


def _parse_json(data: bytes) -> Inventory:
    if len(data) > MAX_JSON_BYTES:
        raise LockpointError("too_large", f"A JSON input may have at most {MAX_JSON_BYTES >> 20} MiB.")
    try:
        documents = list(filter(None, map(_parse_document, _unwrapped(data.removeprefix(BOM_UTF8)))))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        message = f"This is not a whole CycloneDX, SPDX or cargo-auditable document: {str(error)[:200]}."
        raise LockpointError("invalid_lockfile", message) from error
    if not documents:
        message = (
            "This is not a Cargo.lock. It is JSON, but not CycloneDX, SPDX 2 or cargo-auditable's dependency list."
        )
        raise LockpointError("invalid_lockfile", message)
    return inventory_from(documents, [_NO_LOCKFILE] if documents[0].kind == "crate" else [])


def parse_input(data: bytes) -> Inventory:
    """Takes a Cargo.lock, a `.crate`, a CycloneDX or SPDX document, or cargo-auditable's list as JSON."""
    crate, data = split_crate(input_bytes(BytesIO(data)))
    if is_json(data) and not crate:
        return _parse_json(data)
    if data.startswith((b"<?xml", b"<bom", b"SPDXVersion:")):
        raise LockpointError("invalid_lockfile", "This is not a Cargo.lock. If it is an SBOM, have it written as JSON.")
    lockfile = parse_lockfile(data)
    check_whole(lockfile, says_generated=b"@generated" in data[:100])
    return inventory_of(lockfile).with_crate(_parse_json(crate)) if crate else inventory_of(lockfile)
