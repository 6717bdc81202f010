"""Recipes: everything needed to get a lockfile back, as URL-safe text. docs/recipes.md has the format."""

import base64
import hashlib
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache

from msgspec import Struct
from msgspec.structs import astuple

from lockpoint.cargo.lockfile import MAX_PACKAGES, Lockfile, PackageId
from lockpoint.cargo.source import SourceOrder
from lockpoint.errors import LockpointError
from lockpoint.history.model import looks_like_commit
from lockpoint.times import looks_like_time
from lockpoint.urls import redact, without_user

NEWEST_VERSION = 2
CHECKSUM_DIGITS = 16
MAX_LINES = 5 * MAX_PACKAGES
PATH = "path"  # stands for the source of a path package, which has none
_HEADER = struct.Struct(">20sB16s2s2sH")
_MAX_BYTES = 4 << 20


class Fingerprint(Struct, frozen=True):
    """Digests of a lockfile. `graph` is the proof, and the rest only tell where two lockfiles differ."""

    graph: bytes
    workspace: bytes  # of the path packages' names and versions, and the names of what they depend on
    releases: bytes  # of the other packages, without their edges
    packages: int


def _digest(rows: Iterable[str], size: int) -> bytes:
    """The start of the SHA-256 of the sorted rows, with a line feed between each two."""
    digest = hashlib.sha256()
    for number, row in enumerate(sorted(map(str.encode, rows))):
        digest.update(b"\n" + row if number else row)
    return digest.digest()[:size]


def _redact_only_http(source: str) -> str:
    """What the first release of lockpoint took out of a source. It left in a password for SSH."""
    return re.sub(r"(https?://)[^/?#\s]*@", r"\1", source)


def fingerprint(lockfile: Lockfile, public: Callable[[str], str] = redact) -> Fingerprint:
    """A lockfile's digests. `public` takes the credentials out of a source, so that they can change freely."""
    labels = {each: f"{each.name} {each.version} {public(each.source)}" for each in lockfile.packages}

    def graph() -> Iterator[str]:
        for each, package in lockfile.packages.items():
            edges = sorted({labels[edge] for edge in package.dependencies})
            replacement = labels[package.replace] if package.replace else ""
            yield "\t".join([labels[each], package.checksum or "", replacement, *edges])

    workspace, releases = [], []
    for each, package in lockfile.packages.items():
        if each.source:
            releases.append(f"{labels[each]}\t{package.checksum or ''}")
        else:
            workspace.append("\t".join([labels[each], *sorted({edge.name for edge in package.dependencies})]))
    return Fingerprint(_digest(graph(), 16), _digest(workspace, 2), _digest(releases, 2), len(labels))


class VersionPin(Struct, frozen=True, order=True):
    """Unyank this release, and hide those of its compatible range that rank as high or higher."""

    name: str
    version: str
    checksum: str = ""  # its first digits, where duplicate lines need telling apart


class EdgePin(Struct, frozen=True, order=True):
    """In the parent's index line, narrow this requirement to one version."""

    parent: str
    parent_version: str
    name: str
    version: str
    requirement: str


class SolePin(Struct, frozen=True, order=True):
    """Hide every version of this crate that has no pin."""

    name: str


class LockedEdge(Struct, frozen=True, order=True):
    """An edge that the index cannot force, so Cargo gets it in a lockfile.

    Without sources, it leads from any package of that name and version to one from crates.io.
    """

    parent: str
    parent_version: str
    name: str
    version: str
    parent_source: str = ""
    source: str = ""


class ExternalPackage(Struct, frozen=True, order=True):
    """A package from git, with its revision, or from another registry."""

    name: str
    version: str
    source: str
    checksum: str = ""

    @property
    def id(self) -> PackageId:
        return PackageId(self.name, self.version, self.source)


class Layout(Struct, frozen=True):
    """What the graph and the format leave open about the order of a lockfile's entries."""

    source_order: SourceOrder | None = None
    patch_order: tuple[int, ...] = ()  # for each unused patch in the file, its place among them when sorted


class CratePins(Struct):
    """The pins that change one crate's index file."""

    versions: list[VersionPin] = []
    edges: list[EdgePin] = []


class Recipe(Struct, frozen=True, dict=True):
    """An index commit, the pins that make Cargo write one lockfile there, and that lockfile's digests."""

    commit: str
    format: int
    expected: Fingerprint
    versions: frozenset[VersionPin] = frozenset()
    edges: frozenset[EdgePin] = frozenset()
    sole: frozenset[SolePin] = frozenset()
    locked_edges: frozenset[LockedEdge] = frozenset()
    external_packages: frozenset[ExternalPackage] = frozenset()
    unused_patches: frozenset[PackageId] = frozenset()  # from git: at another revision they might come into use
    layout: Layout = Layout()

    def fingerprint_of(self, lockfile: Lockfile) -> Fingerprint:
        """The lockfile's digests, made as the expected ones were. Earlier releases left more in a source."""
        sources = [each.source for each in self.external_packages] + [each.source for each in self.unused_patches]
        for public in (redact, without_user):
            if all(public(source) == source for source in sources):
                return fingerprint(lockfile, public)
        return fingerprint(lockfile, _redact_only_http)

    def describes(self, lockfile: Lockfile) -> bool:
        """Whether the lockfile has the recipe's packages, checksums and edges."""
        return self.fingerprint_of(lockfile) == self.expected

    @cached_property
    def pins_by_crate(self) -> Mapping[str, CratePins]:
        """The pins of each crate that has any, by its name in lower case."""
        crates: defaultdict[str, CratePins] = defaultdict(CratePins)
        for pin in self.versions:
            crates[pin.name.lower()].versions.append(pin)
        for edge in sorted(self.edges):
            crates[edge.parent.lower()].edges.append(edge)
        return dict(crates)

    @property
    def version(self) -> int:
        """The oldest format that can hold the recipe."""
        return 2 if any(edge.source for edge in self.locked_edges) else 1

    def __str__(self) -> str:
        header = _HEADER.pack(bytes.fromhex(self.commit), self.format, *astuple(self.expected))
        packed = zlib.compress(header + "\n".join(_lines(self)).encode(), 9)
        return f"lp{self.version}_" + base64.urlsafe_b64encode(packed).decode().rstrip("=")


_NAME = r"([\w+-]{1,256})"
_RELEASE = _NAME + r" ((?=\S{1,256}(?: |$))[0-9]+\.[0-9]+\.[0-9]+(?:[-+][0-9A-Za-z.+-]+)?)"
_SOURCE = r"(?:registry|sparse|git|path)\+\S{1,2000}"
# The first release of lockpoint reads a layout line as the pin of a crate that cannot exist, and so ignores it.
_SOURCE_ORDER = "!+sources-"
_PATCH_ORDER = "!+patches-"
_PATTERNS = {
    "": rf"{_RELEASE}(?: ([0-9a-f]{{{CHECKSUM_DIGITS}}}))?",
    ">": rf">{_RELEASE} {_RELEASE} (.+)",
    "!": rf"!{_NAME}",
    "=": rf"={_RELEASE} {_RELEASE}(?: ({PATH}|{_SOURCE}) ({PATH}|{_SOURCE}))?",
    "@": rf"@{_RELEASE} ({_SOURCE})(?: ([0-9a-f]{{64}}))?",
    "~": rf"~{_RELEASE} ({_SOURCE})",
}


def _lines(recipe: Recipe) -> Iterator[str]:
    for mark, rows in (
        ("", map(astuple, recipe.versions)),
        (">", map(astuple, recipe.edges)),
        ("!", map(astuple, recipe.sole)),
        ("=", map(astuple, recipe.locked_edges)),
        ("@", map(astuple, recipe.external_packages)),
        ("~", recipe.unused_patches),
    ):
        yield from (mark + " ".join(filter(None, row)) for row in sorted(rows))
    if recipe.layout.source_order:
        yield _SOURCE_ORDER + recipe.layout.source_order.value
    if recipe.layout.patch_order:
        yield _PATCH_ORDER + "-".join(map(str, recipe.layout.patch_order))


def _invalid(why: str) -> LockpointError:
    return LockpointError("invalid_recipe", f"This recipe {why}.")


def _body(text: str) -> bytes:
    match = re.match(r"lp([0-9]{1,4})_", text)
    if match is None:
        kinds = "a recipe (lp1_...), a commit id (7 to 40 digits), a date or an RFC 3339 time"
        raise LockpointError("invalid_recipe", f"{text[:60]!r} is not {kinds}.")
    if int(match[1]) > NEWEST_VERSION:
        raise _invalid(f"has format {match[1]}, and this lockpoint knows formats up to {NEWEST_VERSION}. Upgrade it")
    inflater = zlib.decompressobj()
    digits = text[match.end() :]
    try:
        body = inflater.decompress(base64.b64decode(digits + "=" * (-len(digits) % 4), "-_", validate=True), _MAX_BYTES)
    except (ValueError, zlib.error):
        body = b""
    if not inflater.eof or inflater.unused_data or len(body) < _HEADER.size or int(match[1]) == 0:
        raise _invalid(f"in format {match[1]} is cut short or mistyped. Copy all of it again")
    return body


def _layout(lines: list[str]) -> Layout:
    """Raises `ValueError` for a malformed line. A kind of layout line that a later release adds is ignored."""
    source_order, patch_order = None, []
    for line in lines:
        if line.startswith(_SOURCE_ORDER):
            source_order = SourceOrder(line.removeprefix(_SOURCE_ORDER))
        elif line.startswith(_PATCH_ORDER):
            patch_order = [int(place) for place in line.removeprefix(_PATCH_ORDER).split("-", MAX_PACKAGES)]
    if sorted(patch_order) != list(range(len(patch_order))):
        raise ValueError(patch_order)
    return Layout(source_order, tuple(patch_order))


def _recipe(body: bytes) -> Recipe:
    """Raises `ValueError` for anything that `Recipe` does not write."""
    commit, lockfile_format, graph, workspace, releases, packages = _HEADER.unpack_from(body)
    text = body[_HEADER.size :].decode()
    if text.count("\n") >= MAX_LINES:
        raise LockpointError("too_large", f"A recipe may have at most {MAX_LINES:,} pins.")
    lines = text.split("\n") if text else []
    if not 1 <= lockfile_format <= 4 or len(set(lines)) < len(lines):
        raise ValueError(lockfile_format)
    by_mark = defaultdict(list)
    for line in lines:
        by_mark["layout" if line.startswith("!+") else line[:1] if line[:1] in _PATTERNS else ""].append(line)

    def fields(mark: str) -> Iterator[tuple[str, ...]]:
        for line in by_mark[mark]:
            if (match := re.fullmatch(_PATTERNS[mark], line)) is None:
                raise ValueError(mark)
            yield match.groups("")

    return Recipe(
        commit.hex(),
        lockfile_format,
        Fingerprint(graph, workspace, releases, packages),
        versions=frozenset(VersionPin(*each) for each in fields("")),
        edges=frozenset(EdgePin(*each) for each in fields(">")),
        sole=frozenset(SolePin(*each) for each in fields("!")),
        locked_edges=frozenset(LockedEdge(*each) for each in fields("=")),
        external_packages=frozenset(ExternalPackage(*each) for each in fields("@")),
        unused_patches=frozenset(PackageId(*each) for each in fields("~")),
        layout=_layout(by_mark["layout"]),
    )


@lru_cache(maxsize=4)  # Cargo sends the recipe with every request. The largest recipe takes some 30 MB
def parse_recipe(text: str) -> Recipe:
    body = _body(text)
    try:
        recipe = _recipe(body)
    except ValueError:
        raise _invalid("holds something that lockpoint never writes") from None
    if not text.startswith(f"lp{recipe.version}_"):
        raise _invalid(f"has the prefix of format {text[2:].partition('_')[0]}, but not its contents. Copy it again")
    return recipe


def parse_target(text: str) -> tuple[str, Recipe | None]:
    """A commit id (whole or abbreviated), time or date as it stands, or a recipe's commit with the recipe."""
    if looks_like_time(text) or looks_like_commit(text):
        return text, None
    recipe = parse_recipe(text)
    return recipe.commit, recipe
