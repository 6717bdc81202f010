"""Turning the entries of a JSON document into an inventory, whichever format they came in."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from lockpoint.cargo.lockfile import MAX_PACKAGES, PackageId
from lockpoint.cargo.names import CRATES_IO, is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError, first_few
from lockpoint.inputs.inventory import InputKind, Inventory, listing
from lockpoint.urls import redact

UNKNOWN = "unknown"  # the source of an entry that names no one release
_CHECKSUM = re.compile(r"[0-9a-f]{64}")


class DocumentEntry(Struct, frozen=True, kw_only=True):
    """One Cargo package, as a document lists it."""

    reference: Hashable  # what the document's edges call it
    name: str
    version: str
    source: str | None  # as in a lockfile; None if the document does not say
    checksum: str | None = None
    is_root: bool = False
    from_whole_graph: bool = False  # a scanner took it from a lockfile, with the project and every edge

    @property
    def package(self) -> PackageId:
        return PackageId(self.name, self.version, CRATES_IO if self.source is None else self.source)


class Document(Struct, frozen=True):
    """A link has the references of a package and of one that it depends on. Those to other software are ignored."""

    kind: InputKind
    entries: Sequence[DocumentEntry]
    links: Iterable[tuple[Hashable, Hashable]] = ()
    has_unnamed: bool = False  # whether it lists libraries without saying what kind they are


def check_count(packages: int) -> None:
    if packages > MAX_PACKAGES:
        raise LockpointError("too_large", f"An input may have at most {MAX_PACKAGES:,} Cargo packages.")


def _invalid(entry: DocumentEntry, problem: str) -> LockpointError:
    name, version = entry.name[:80], entry.version[:80]
    return LockpointError("invalid_lockfile", f"The package {name!r} {version!r} {problem}.", [(name, version)])


def _releases(entries: Iterable[DocumentEntry]) -> dict[PackageId, str | None]:
    """A document may list a release several times, such as once for each lockfile that a scanner found."""
    releases: dict[PackageId, str | None] = {}
    for entry in entries:
        checksum = entry.checksum.lower() if entry.checksum else None
        if checksum and not _CHECKSUM.fullmatch(checksum):
            raise _invalid(entry, "has a checksum that is not a SHA-256")
        known = releases.get(entry.package)
        if known and checksum and known != checksum:
            raise _invalid(entry, "is listed with two different checksums")
        releases[entry.package] = known or checksum
    return dict(sorted(releases.items()))


def _set_aside(entry: DocumentEntry) -> DocumentEntry:
    """A range or an odd name matches no release, and must not stop the check of the others."""
    if entry.package.source != CRATES_IO or (is_crate_name(entry.name) and parse_version(entry.version)):
        return entry
    name, version = (re.sub(r"[^ -~]", "?", redact(each)[:80]) for each in (entry.name, entry.version))
    return replace(entry, name=name, version=version, source=UNKNOWN)


def _with_project(entries: Sequence[DocumentEntry], links: Iterable[tuple[Hashable, Hashable]]) -> list[DocumentEntry]:
    """In a lockfile, only the workspace's own packages are there although no other needs them."""
    packages = {each.reference: each.package for each in entries if each.reference is not None}
    needed = {packages[child] for parent, child in links if parent in packages and child in packages}
    if not needed and len(entries) > 1:  # this scanner writes no edges
        return list(entries)
    return [
        replace(each, source="")
        if each.from_whole_graph and each.source is None and each.package not in needed
        else each
        for each in entries
    ]


def inventory_from(documents: Sequence[Document], warnings: Sequence[str] = ()) -> Inventory:
    """The packages of all the documents. It is an error if none can be judged, unless the project needs none."""
    check_count(sum(len(each.entries) for each in documents))
    entries: list[DocumentEntry] = []
    edges: defaultdict[PackageId, list[PackageId]] = defaultdict(list)
    for document in documents:
        links = list(document.links)
        listed = _with_project([*map(_set_aside, document.entries)], links)
        packages = {each.reference: each.package for each in listed if each.reference is not None}
        for parent, child in links:
            if parent in packages and child in packages:
                edges[packages[parent]].append(packages[child])
        entries += listed
    if not entries:
        raise LockpointError("invalid_lockfile", "This document lists no Cargo package: it has no pkg:cargo URL.")
    releases = _releases(each for each in entries if each.package.source == CRATES_IO)
    others = sorted({each.package for each in entries} - releases.keys())
    workspace = {each.package for each in entries if each.is_root or each.source == ""}
    if not releases and (not workspace.issuperset(others) or any(each.has_unnamed for each in documents)):
        message = (
            "Nothing in this document can be judged, since it names no exact release from crates.io. "
            f"Its Cargo packages are {first_few(repr(each.name[:80]) for each in others)}. Give the Cargo.lock."
        )
        raise LockpointError("invalid_lockfile", message)
    if vague := [each for each in others if each.source == UNKNOWN]:
        warnings = [*warnings, f"Skipped, since the input names no exact release: {listing(vague)}."]
    return Inventory(
        kind=documents[0].kind,
        releases=releases,
        others=others,
        edges=dict(edges),
        workspace=sorted(workspace or edges.keys() - {child for children in edges.values() for child in children}),
        assumed=frozenset(releases.keys() - {each.package for each in entries if each.source or each.checksum}),
        warnings=warnings,
    )
