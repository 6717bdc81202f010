"""Telling what kind of input some bytes are, and reading the packages in them."""

from io import BytesIO

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_checks import check_whole
from lockpoint.errors import LockpointError
from lockpoint.inputs.crate import split_crate
from lockpoint.inputs.documents import parse_document
from lockpoint.inputs.files import input_bytes, is_json
from lockpoint.inputs.inventory import Inventory, inventory_of


def parse_input(data: bytes) -> Inventory:
    """Takes a Cargo.lock, a `.crate`, a CycloneDX or SPDX document, or cargo-auditable's list as JSON."""
    crate, data = split_crate(input_bytes(BytesIO(data)))
    if is_json(data) and not crate:
        return parse_document(data)
    if data.startswith((b"<?xml", b"<bom", b"SPDXVersion:")):
        raise LockpointError("invalid_lockfile", "This is not a Cargo.lock. If it is an SBOM, have it written as JSON.")
    lockfile = parse_lockfile(data)
    check_whole(lockfile, says_generated=b"@generated" in data[:100])
    return inventory_of(lockfile).with_crate(parse_document(crate)) if crate else inventory_of(lockfile)
