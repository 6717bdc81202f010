"""One line of a crate's index file: the whole entry, and the part of it that answers depend on."""

from typing import Any

import msgspec
from msgspec import Struct

from lockpoint.cargo.semver import parse_requirement, parse_version


class Dependency(Struct, kw_only=True, gc=False):
    """A dependency on an index line. Old entries leave out most fields, or set them to null."""

    name: str
    req: str
    features: list[str] | None = []
    optional: bool | None = False
    default_features: bool | None = True
    target: str | None = None
    kind: str | None = "normal"
    registry: str | msgspec.UnsetType | None = msgspec.UNSET
    package: str | msgspec.UnsetType | None = msgspec.UNSET

    @property
    def crate(self) -> str:
        """The real name, which differs from `name` for a renamed dependency."""
        return self.package or self.name

    @property
    def is_resolved_here(self) -> bool:
        """Whether Cargo looks for it in the same registry when another package depends on this release."""
        return self.kind != "dev" and not self.registry


class IndexEntry(Struct, kw_only=True, omit_defaults=True):
    """A whole index line, as "Index Format" in the Cargo Book describes it."""

    name: str
    vers: str
    deps: list[Dependency]
    cksum: str
    features: dict[str, list[str]]
    features2: dict[str, list[str]] | None = None
    yanked: bool | None
    links: str | None = None
    rust_version: str | None = None
    pubtime: str | None = None
    v: int | None = None

    def to_line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


class Release(Struct, frozen=True, gc=False):
    """What a shard keeps of an entry."""

    name: str
    version: str
    checksum: str
    yanked: bool
    # Requirements by real crate name, only for crates on which some requirement is not a plain caret.
    wide: dict[str, list[str]]


class _Outline(Struct, gc=False):
    """The least that makes a line a release. In 2014 a dependency was a string, and such releases count too."""

    name: str
    vers: str
    cksum: str
    yanked: Any = None
    deps: msgspec.Raw = msgspec.Raw(b"[]")


_read_outline = msgspec.json.Decoder(_Outline).decode
_read_dependencies = msgspec.json.Decoder(list[Dependency]).decode


def _outline(raw: bytes) -> _Outline | None:
    try:
        return _read_outline(raw.decode())
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _dependencies(outline: _Outline) -> list[Dependency]:
    try:
        return _read_dependencies(outline.deps)
    except msgspec.DecodeError:
        return []


def is_wide(requirement: str) -> bool:
    """Whether a requirement is anything but a caret within one compatible range."""
    if requirement[:1] == "^" and "," not in requirement and requirement not in ("^0", "^0.0"):
        return False  # nearly all are, so spare the parser
    parsed = parse_requirement(requirement)
    return parsed is not None and not parsed.is_plain_caret


def _wide_requirements(dependencies: list[Dependency]) -> dict[str, list[str]]:
    crates = {each.crate for each in dependencies if is_wide(each.req) and each.is_resolved_here}
    if not crates:
        return {}
    requirements: dict[str, set[str]] = {crate: set() for crate in sorted(crates)}
    for each in dependencies:
        if each.crate in crates and each.is_resolved_here:
            requirements[each.crate].add(each.req)
    return {crate: sorted(found) for crate, found in requirements.items()}


def parse_line(crate: str, raw: bytes, with_requirements: bool = True) -> Release | None:
    """The release on a line of the lower-case `crate`'s file, or None if the line names no release of it.

    Reading the requirements, for `Release.wide`, takes most of the time.
    """
    outline = _outline(raw)
    if outline is None or outline.name.lower() != crate or parse_version(outline.vers) is None:
        return None
    wide = _wide_requirements(_dependencies(outline)) if with_requirements else {}
    return Release(outline.name, outline.vers, outline.cksum.lower(), bool(outline.yanked), wide)


def dependencies_of(raw: bytes) -> list[Dependency]:
    """The dependencies on a line that Cargo resolves from the same registry. A malformed line has none."""
    outline = _outline(raw)
    return [each for each in _dependencies(outline) if each.is_resolved_here] if outline else []


class _Dated(Struct):
    pubtime: str


def pubtime_of(raw: bytes) -> str | None:
    """When a line says that its release was published. Older lines do not say."""
    try:
        return msgspec.json.decode(raw, type=_Dated).pubtime
    except msgspec.DecodeError:
        return None


class _ResolverInputs(Struct):
    """The parts of an index line that decide which packages and edges Cargo locks."""

    deps: list[Dependency]
    features: dict[str, list[str]] = {}
    features2: dict[str, list[str]] | None = None
    links: str | None = None


def resolution_key(raw: bytes) -> bytes:
    """A value that two lines share if they differ only in order, in spelling or in what Cargo's resolver ignores."""
    try:
        line = msgspec.json.decode(raw, type=_ResolverInputs)
    except msgspec.DecodeError:
        return b"unreadable"
    dependencies = sorted(
        (
            d.name,
            d.crate,
            d.req,
            d.registry or "",
            bool(d.optional),
            d.default_features is False,
            sorted(d.features or ()),
        )
        for d in (each for each in line.deps if each.kind != "dev")
    )
    features = sorted((name, sorted(values)) for name, values in (line.features | (line.features2 or {})).items())
    return msgspec.json.encode([dependencies, features, line.links])
