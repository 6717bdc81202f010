"""The JSON inputs: SBOMs, cargo-auditable's list, and the stand-in for a `.crate` with no lockfile."""

from codecs import BOM_UTF8

import msgspec
from msgspec import Raw, Struct

from lockpoint.cargo.names import CRATES_IO
from lockpoint.errors import LockpointError
from lockpoint.inputs.crate import CrateRelease
from lockpoint.inputs.entries import Document, DocumentEntry, check_count, inventory_from
from lockpoint.inputs.envelopes import unwrapped
from lockpoint.inputs.files import MAX_JSON_BYTES
from lockpoint.inputs.inventory import Inventory
from lockpoint.inputs.sbom import parse_cyclonedx, parse_spdx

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


def _parse(data: bytes) -> Document | None:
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


def parse_document(data: bytes) -> Inventory:
    if len(data) > MAX_JSON_BYTES:
        raise LockpointError("too_large", f"A JSON input may have at most {MAX_JSON_BYTES >> 20} MiB.")
    try:
        documents = list(filter(None, map(_parse, unwrapped(data.removeprefix(BOM_UTF8)))))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        message = f"This is not a whole CycloneDX, SPDX or cargo-auditable document: {str(error)[:200]}."
        raise LockpointError("invalid_lockfile", message) from error
    if not documents:
        message = (
            "This is not a Cargo.lock. It is JSON, but not CycloneDX, SPDX 2 or cargo-auditable's dependency list."
        )
        raise LockpointError("invalid_lockfile", message)
    return inventory_from(documents, [_NO_LOCKFILE] if documents[0].kind == "crate" else [])
