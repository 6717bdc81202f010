"""From what the user names to releases with their checksums."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from lockpoint.cargo.index_file import lines_by_version
from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO, is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.cargo_runner.index import Host, PinnedIndex
from lockpoint.errors import LockpointError, Remedy
from lockpoint.inputs.files import read_path
from lockpoint.inputs.inventory import listing
from lockpoint.inputs.local import read_input
from lockpoint.inputs.parse import parse_input
from lockpoint.queries.encoding import decode_from
from lockpoint.recipes.encoded.codec import encoded_in
from lockpoint.sources.downloads import MAX_CRATE_BYTES, Release

Input = str | os.PathLike[str] | bytes | IO[bytes]

_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class Listed:
    """The crates.io packages of a lockfile, an SBOM or a binary."""

    releases: list[Release]
    errors: list[LockpointError] = field(default_factory=list)  # for those whose checksum nothing gives
    warnings: list[str] = field(default_factory=list)


def _newest_index(host: Host, packages: Collection[PackageId]) -> PinnedIndex:
    index = PinnedIndex(host, host.backend.head())
    index.load(each.name for each in packages)
    return index


def _looked_up(index: PinnedIndex, package: PackageId) -> Release | LockpointError:
    """The version may be given without its `+build`."""
    listed = lines_by_version(index.files[package.name.lower()] or b"")
    for version in (package.version, *(each for each in listed if each.partition("+")[0] == package.version)):
        if checksums := index.checksums(package.name, version):
            return Release(package.name, version, checksums[-1])
    message = f"The index, as of {index.commit[:12]}, does not list {package}: it is misspelled, deleted or newer."
    return LockpointError("unknown_version", message, [package[:2]], remedy=Remedy.NEWER_HISTORY)


def _named_release(host: Host, name: str, version: str) -> Release:
    if parse_version(version) is None:
        raise LockpointError("invalid_request", f"{name}@{version[:80]} needs a whole version, such as {name}@1.2.3.")
    package = PackageId(name, version, CRATES_IO)
    if isinstance(found := _looked_up(_newest_index(host, [package]), package), LockpointError):
        raise found
    return found


def _listed(host: Host, body: bytes) -> Listed:
    """Only an encoded lockfile, or an input that lacks checksums, needs the index."""
    inventory = parse_input(decode_from(host.backend, encoded) if (encoded := encoded_in(body)) else body)
    listed = Listed([Release(*each[:2], stated.lower()) for each, stated in inventory.releases.items() if stated])
    elsewhere = [each for each in inventory.others if each.source]
    if unstated := [each for each, stated in inventory.releases.items() if not stated]:
        index = _newest_index(host, unstated)
        for each in unstated:
            if each in inventory.assumed and not index.files[each.name.lower()]:
                elsewhere.append(each)  # a scanner lists the project itself too
            elif isinstance(found := _looked_up(index, each), Release):
                listed.releases.append(found)
            else:
                listed.errors.append(found)
    listed.warnings.extend(inventory.warnings)
    if elsewhere:
        listed.warnings.append(f"Not checked, since they are not from crates.io: {listing(elsewhere)}.")
    return listed


def read_subject(host: Host, given: Input) -> Release | bytes | Listed:
    """The release that `NAME@VERSION` names, the bytes of a `.crate`, or the packages of any other input."""
    if isinstance(given, str) and not os.path.lexists(given) and not given.endswith(".crate"):
        name, at, version = given.partition("@")
        if at and is_crate_name(name) and "/" not in version:
            return _named_release(host, name, version)
    if isinstance(given, str | os.PathLike):
        if os.path.exists(given) and Path(given).is_fifo():  # noqa: PTH110 (an encoded lockfile is too long a name)
            given = read_path(Path(given), lambda pipe: pipe.read(MAX_CRATE_BYTES))  # it can be read only once
    elif not isinstance(given, bytes):
        given = given.read(MAX_CRATE_BYTES)
    body = read_input(given)
    if encoded_in(body):
        return _listed(host, body)
    data = given if isinstance(given, bytes) else read_path(Path(given), lambda file: file.read(len(_GZIP)))
    if not data.startswith(_GZIP):
        return _listed(host, body)
    return given if isinstance(given, bytes) else read_path(Path(given), lambda file: file.read())
