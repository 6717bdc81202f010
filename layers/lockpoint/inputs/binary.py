"""The dependency list that cargo-auditable puts in a binary: JSON, compressed with zlib, in a section of its own."""

import shutil
import zlib
from tempfile import NamedTemporaryFile
from typing import IO

import lief

from lockpoint.errors import LockpointError
from lockpoint.inputs.files import MAX_JSON_BYTES, is_json

_SECTION = ".dep-v0"
_UNIVERSAL = b"\xca\xfe\xba"


def _sections(path: str, start: bytes) -> list[bytes]:
    """A universal binary holds a program for each architecture, and each lists only its own dependencies."""
    lief.logging.disable()
    lief.disable_leak_warning()  # it would take what the command line leaves uncollected at exit for a leak
    if start.startswith(_UNIVERSAL):
        whole = lief.MachO.parse(path)
        programs: list[object] = list(whole or ())
        count = int.from_bytes(start[4:8])
    else:
        programs, count = [lief.parse(path)], 1
    found = [each for each in programs if isinstance(each, lief.Binary)]
    if not found or len(found) != count:
        message = "This is not a whole ELF, PE or Mach-O binary. For WebAssembly, give the JSON from rust-audit-info."
        raise LockpointError("invalid_lockfile", message)
    sections = [[bytes(each.content) for each in program.sections if each.name == _SECTION] for program in found]
    if not all(sections):
        which = "One architecture of this binary" if any(sections) else "This binary"
        raise LockpointError("invalid_lockfile", f"{which} has no dependency list. Build it with cargo-auditable.")
    return [each for group in sections for each in group]


def dependency_list(source: IO[bytes]) -> bytes:
    with NamedTemporaryFile(prefix="lockpoint-") as copy:  # lief seeks, which a pipe does not allow
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        sections = _sections(copy.name, copy.read(8))
    lists: list[bytes] = []
    for compressed in sections:
        try:
            lists.append(zlib.decompressobj().decompress(compressed, MAX_JSON_BYTES + 1))
        except zlib.error:
            lists.append(b"")
        if not is_json(lists[-1]):
            raise LockpointError("invalid_lockfile", "The dependency list in this binary is damaged.")
        if sum(map(len, lists)) > MAX_JSON_BYTES:
            break  # the reader of JSON refuses that much
    return b"\n".join(lists)
