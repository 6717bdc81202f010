"""CycloneDX and SPDX 2 documents, by their `pkg:cargo` package URLs.

A package URL with no qualifier should mean crates.io, but scanners write one for path and private packages too.
So a package is known to be crates.io's only if the document gives its source or its checksum.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import replace
from packageurl import PackageURL

from lockpoint.cargo.names import CRATES_IO, CRATES_IO_SOURCES
from lockpoint.cargo.semver import parse_version
from lockpoint.inputs.entries import Document, DocumentEntry, check_count

_MAX_URL_LENGTH = 1_000
_MAX_QUALIFIERS = 10  # the specification names fewer, and each is slow to parse
_QUALIFIERS = ("repository_url", "download_url", "vcs_url", "checksum")
_CARGO_URL = re.compile(r"pkg:/{0,3}cargo/", re.IGNORECASE)
# Cargo's package id, as `SOURCE#name@version` or, before Cargo 1.77, as `name version (SOURCE)`.
_PACKAGE_ID = re.compile(r"(?:^| \()((?:registry|sparse|git|path)\+[^\s#)]+)")
_LOCKED_GIT = re.compile(r"git\+[^#]+#[0-9a-f]{40}")
_AT_COMMIT = re.compile(r"[@#][0-9a-f]{7,40}(?:#.*)?$")
_SHA_256 = re.compile(r"(?:^|,)(?:sha-?256:|(?=[0-9a-f]{64}(?:,|$)))([^,]*)", re.IGNORECASE)
_SHA_256_NAMES = ("SHA-256", "SHA256")
# Before 0.62, trivy left the project out, so that its direct dependencies look as if nothing needs them.
_OLD_TRIVY = re.compile(rb"trivy(?:-|\"[^{}]{0,200}\"version\"\s*:\s*\")v?0\.(?:[0-5]?[0-9]|6[01])\.")
_CRATES_IO_URL = re.compile(
    r"(?:(?:registry|sparse)\+)?(?:https?://)?"
    r"(?:(?:static\.|index\.)?crates\.io(?:/.*)?|github\.com/rust-lang/crates\.io-index(?:\.git)?/?)"
)


def _is_cargo(url: str | None) -> bool:
    return _CARGO_URL.match(url or "") is not None


def _source(location: str) -> str:
    """A location as a lockfile's `source` would have it."""
    if location in CRATES_IO_SOURCES or _CRATES_IO_URL.fullmatch(location):
        return CRATES_IO
    return "" if location.startswith(("file:", "path+")) else location


def _stated_source(qualifiers: dict[str, str], location: str | None, has_checksum: bool) -> str | None:
    """`vcs_url` may be only where a published crate is developed. A package from git has a commit and no checksum."""
    locations = (qualifiers.get("repository_url"), qualifiers.get("download_url"), location)
    if sources := [_source(each) for each in locations if each]:
        return CRATES_IO if CRATES_IO in sources else sources[0]
    repository = qualifiers.get("vcs_url", "")
    return repository if _AT_COMMIT.search(repository) and not has_checksum else None


def _entries(
    url: str, reference: str | None, version: str | None, location: str | None, checksums: list[str]
) -> list[DocumentEntry]:
    """A package, once for each of its checksums. All but `url` is what the document says outside the package URL."""
    try:
        if len(url) > _MAX_URL_LENGTH or url.count("&") >= _MAX_QUALIFIERS:
            raise ValueError("too long")
        parsed = PackageURL.from_string(url)
    except ValueError:
        return [DocumentEntry(reference=reference, name=url.partition("?")[0], version=version or "", source=None)]
    # Some versions of cargo-cyclonedx escape a qualifier's value twice.
    qualifiers = {key: unquote(value) for key, value in parsed.qualifiers.items() if key in _QUALIFIERS}
    checksums = [*checksums, *_SHA_256.findall(qualifiers.get("checksum", ""))]
    versions = [unquote(each).lstrip("=v ") for each in (parsed.version, version) if each]
    entry = DocumentEntry(
        reference=reference,
        name=f"{parsed.namespace}/{parsed.name}" if parsed.namespace else parsed.name,
        version=next(filter(parse_version, versions), parsed.version or version or ""),
        source=_stated_source(qualifiers, location, bool(checksums)),
    )
    return [replace(entry, checksum=each) for each in dict.fromkeys(checksums)] or [entry]


class _Hash(Struct, gc=False):
    alg: str = ""
    content: str = ""


class _Link(Struct, gc=False):
    type: str = ""
    url: str = ""


class _Property(Struct, gc=False):
    name: str = ""
    value: str | None = None


_FROM_LOCKFILE = _Property("syft:package:metadataType", "rust-cargo-lock-entry")
_FROM_TRIVY = _Property("aquasecurity:trivy:PkgType", "cargo")


class _Component(Struct, gc=False):
    reference: str | None = field(default=None, name="bom-ref")
    type: str | None = None
    name: str | None = None
    purl: str | None = None
    version: str | None = None
    hashes: tuple[_Hash, ...] | None = None
    links: tuple[_Link, ...] | None = field(default=None, name="externalReferences")
    properties: tuple[_Property, ...] | None = None
    components: "tuple[_Component, ...] | None" = None

    @property
    def location(self) -> str | None:
        """Cargo's source. cargo-cyclonedx has it in the reference, and syft in a link."""
        links = (each.url for each in self.links or () if each.type == "distribution")
        found = filter(None, map(_PACKAGE_ID.search, (self.reference or "", *links)))
        return next((each[1] for each in found), None)

    @property
    def is_lockfile_entry(self) -> bool:
        return _FROM_LOCKFILE in (self.properties or ())


class _Metadata(Struct):
    component: _Component | None = None
    tools: Raw = Raw()


class _Dependency(Struct, rename="camel", gc=False):
    ref: str
    depends_on: tuple[str, ...] | None = None


class _CycloneDx(Struct):
    metadata: _Metadata | None = None
    components: tuple[_Component, ...] | None = None
    dependencies: tuple[_Dependency, ...] | None = None


def _all_components(components: Iterable[_Component]) -> Iterator[_Component]:
    waiting = list(components)
    while waiting:
        component = waiting.pop()
        waiting += component.components or ()
        yield component


def parse_cyclonedx(data: bytes) -> Document:
    document = msgspec.json.decode(data, type=_CycloneDx)
    metadata = document.metadata or _Metadata()
    subject = metadata.component or _Component()
    everything = list(_all_components([*(document.components or ()), subject]))
    components = [each for each in everything if _is_cargo(each.purl)]
    check_count(len(components))
    links = [(each.ref, child) for each in document.dependencies or () for child in each.depends_on or ()]
    # trivy lists the members of a virtual workspace under a package with no name.
    virtual = {each.reference for each in everything if each.name == "" and _FROM_TRIVY in (each.properties or ())}
    members = {child for parent, child in links if parent in virtual}
    # Where syft gives the sources of a lockfile's entries, an entry without one is a path package.
    sources_given = any(each.is_lockfile_entry and each.location for each in components)
    lists_project, entries = not _OLD_TRIVY.search(metadata.tools), []
    for each in components:
        url = each.purl or ""
        # The subject's own components are its libraries and binaries, which have its package URL.
        is_root = url.partition("#")[0] == (subject.purl or "").partition("#")[0] or each.reference in members
        is_path = is_root or (sources_given and each.is_lockfile_entry)
        is_scanned = each.is_lockfile_entry or (lists_project and _FROM_TRIVY in (each.properties or ()))
        checksums = [digest.content for digest in each.hashes or () if digest.alg.upper() in _SHA_256_NAMES]
        for entry in _entries(url, each.reference, each.version, each.location, checksums):
            source = "" if is_path and entry.source is None else entry.source
            entries.append(replace(entry, source=source, is_root=is_root, from_whole_graph=is_scanned))
    has_unnamed = any(each.type == "library" and each.version and not each.purl for each in everything)
    return Document("cyclonedx", entries, links, has_unnamed)


class _Checksum(Struct, rename="camel", gc=False):
    algorithm: str = ""
    checksum_value: str = ""


class _ExternalReference(Struct, rename="camel", gc=False):
    reference_locator: str = ""


class _SpdxPackage(Struct, rename="camel", gc=False):
    reference: str | None = field(default=None, name="SPDXID")
    name: str | None = None
    version_info: str | None = None
    source_info: str | None = None
    download_location: str | None = None
    checksums: tuple[_Checksum, ...] | None = None
    external_refs: tuple[_ExternalReference, ...] | None = None

    @property
    def cargo_url(self) -> str | None:
        """Old versions of cargo-sbom give only the source."""
        implied = f"pkg:cargo/{self.name}" if self.name and self.download_location == CRATES_IO else None
        return next(filter(_is_cargo, (each.reference_locator for each in self.external_refs or ())), implied)

    @property
    def is_from_lockfile(self) -> bool:
        """In the words of syft and of trivy."""
        said = self.source_info or ""
        return said.startswith(("acquired package info from", "package found in")) and said.endswith("Cargo.lock")

    @property
    def location(self) -> str | None:
        """The download location, if it is a source. Tools also put a published crate's repository there."""
        location = self.download_location or ""
        is_source = location.startswith(("registry+", "sparse+", "path+", "file:")) or _LOCKED_GIT.fullmatch(location)
        return location if is_source or _source(location) == CRATES_IO else None


class _Relationship(Struct, rename="camel", gc=False):
    spdx_element_id: str
    relationship_type: str
    related_spdx_element: str


class _Spdx(Struct, rename="camel"):
    creation_info: Raw = Raw()
    packages: tuple[_SpdxPackage, ...] | None = None
    relationships: tuple[_Relationship, ...] | None = None


def _spdx_links(relationships: Iterable[_Relationship]) -> Iterator[tuple[str, str]]:
    for each in relationships:
        if each.relationship_type == "DEPENDS_ON":
            yield each.spdx_element_id, each.related_spdx_element
        elif each.relationship_type.endswith("DEPENDENCY_OF"):  # also BUILD_DEPENDENCY_OF and the like
            yield each.related_spdx_element, each.spdx_element_id


def parse_spdx(data: bytes) -> Document:
    """Reads SPDX 2. `DESCRIBES` is not taken to mark the project itself, since some tools describe every package."""
    document = msgspec.json.decode(data, type=_Spdx)
    packages = [(each, url) for each in document.packages or () if (url := each.cargo_url)]
    check_count(len(packages))
    links = list(_spdx_links(document.relationships or ()))
    virtual = {each.reference for each in document.packages or () if each.name == "" and each.is_from_lockfile}
    members = {child for parent, child in links if parent in virtual}
    lists_project, entries = not _OLD_TRIVY.search(document.creation_info), []
    for each, url in packages:
        checksums = [one.checksum_value for one in each.checksums or () if one.algorithm.upper() in _SHA_256_NAMES]
        location = "file:" if each.reference in members else each.location
        for entry in _entries(url, each.reference, each.version_info, location, checksums):
            entries.append(replace(entry, from_whole_graph=lists_project and each.is_from_lockfile))
    has_unnamed = any(each.version_info and not each.external_refs for each in document.packages or ())
    return Document("spdx", entries, links, has_unnamed)
