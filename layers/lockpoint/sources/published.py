"""A published crate, as the comparison reads it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from lockpoint.cargo.crate_file import Contents, read_contents
from lockpoint.cargo.manifest import MAX_BYTES
from lockpoint.errors import LockpointError
from lockpoint.sources.repository import blob_id
from lockpoint.toml import parse_toml

Table = dict[str, Any]

MANIFEST, ORIGINAL, LOCKFILE, VCS_INFO = "Cargo.toml", "Cargo.toml.orig", "Cargo.lock", ".cargo_vcs_info.json"
_MAX_VCS_INFO_SPACES = 64
_MAX_DEPTH = 40


class _Git(Struct, forbid_unknown_fields=True, omit_defaults=True):
    sha1: Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}\Z")]
    dirty: bool | None = None


class VcsInfo(Struct, forbid_unknown_fields=True, omit_defaults=True):
    git: _Git | None = None
    path_in_vcs: Annotated[str, Meta(max_length=1000)] | None = None


def read_manifest(data: bytes) -> Table:
    """A manifest's tables, or none if it is not TOML. `[project]` is an old name for `[package]`."""
    try:
        document = parse_toml(data.decode("utf-8-sig")) if len(data) <= MAX_BYTES else {}
    except (ValueError, LockpointError):
        return {}
    if "project" in document and "package" not in document:
        document["package"] = document.pop("project")
    return document


def table(document: Table, *keys: str) -> Table:
    """The table at `keys`. It is empty if the document has nothing there, or something else."""
    for key in keys:
        document = found if isinstance(found := document.get(key), dict) else {}
    return document


def strings(value: object) -> Iterator[str]:
    """The strings in what should be a list of them."""
    return (each for each in (value if isinstance(value, list) else ()) if isinstance(each, str))


def line_end_variants(data: bytes) -> set[str]:
    """The ids that a file has in git if a checkout changed only its line ends."""
    with_line_feeds = data.replace(b"\r\n", b"\n")
    return set() if b"\0" in data else {blob_id(with_line_feeds), blob_id(with_line_feeds.replace(b"\n", b"\r\n"))}


@dataclass(frozen=True)
class Published:
    name: str
    version: str
    archive: bytes
    contents: Contents
    files: dict[str, bytes]  # those of the contents that are plain files at plain paths
    manifest: Table  # the one that Cargo builds from

    @property
    def original(self) -> bytes:
        """The source's manifest, by the crate's account. Until 2017, Cargo published that one as it was."""
        return self.contents.get(ORIGINAL, self.contents[MANIFEST])[-1].data

    @cached_property
    def original_ids(self) -> set[str]:
        return {blob_id(self.original), *line_end_variants(self.original)}

    @cached_property
    def ids(self) -> dict[str, str]:
        return {path: blob_id(data) for path, data in self.files.items()}

    @cached_property
    def vcs_info(self) -> VcsInfo | None:
        """The crate's record of its revision. It is empty if there is none, and None if it holds anything else."""
        data = self.files.get(VCS_INFO, b"{}")
        try:
            info = msgspec.json.decode(data, type=VcsInfo)
        except (ValueError, RecursionError):
            return None
        written = msgspec.json.encode(info)  # a repeated key, an escape or a run of spaces could hide a message
        is_plain = sorted(b"".join(data.split())) == sorted(b"".join(written.split()))
        return info if is_plain and len(data) <= len(written) + _MAX_VCS_INFO_SPACES else None

    @property
    def revision(self) -> str | None:
        return self.vcs_info.git.sha1 if self.vcs_info and self.vcs_info.git else None

    @property
    def is_dirty(self) -> bool:
        return bool(self.vcs_info and self.vcs_info.git and self.vcs_info.git.dirty)

    @property
    def folder(self) -> str | None:
        return self.vcs_info.path_in_vcs if self.vcs_info else None


def _is_plain(path: str) -> bool:
    return path.count("/") < _MAX_DEPTH and {"", ".", ".."}.isdisjoint(path.split("/"))


def read_published(crate: bytes) -> Published:
    contents = read_contents(crate)
    files = {
        path: members[0].data
        for path, members in contents.items()
        if len(members) == 1 and members[0].kind == "file" and _is_plain(path)
    }
    # Cargo unpacks in order, so the last of two manifests is the one that it builds from.
    data = contents[MANIFEST][-1].data if MANIFEST in contents else b""
    manifest = read_manifest(data)
    name, version = (table(manifest, "package").get(key) for key in ("name", "version"))
    if not (isinstance(name, str) and isinstance(version, str)):
        message = "This .crate holds no Cargo.toml that gives a package's name and version."
        raise LockpointError("invalid_lockfile", message)
    return Published(name, version, crate, contents, files, manifest)
