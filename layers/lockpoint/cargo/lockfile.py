"""Cargo.lock, formats 1 to 4, as a graph of packages."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from lockpoint.cargo.names import CRATES_IO, is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.cargo.source import Source, is_crates_io, parse_source, split_revision
from lockpoint.errors import LockpointError
from lockpoint.toml import parse_toml
from lockpoint.urls import redact

MAX_BYTES = 4 << 20
MAX_PACKAGES = 10_000
# A dependency may be a bare name that stands for a long source, so a small file can describe a huge graph.
MAX_GRAPH_CHARACTERS = 16 << 20

_TOP_KEYS = {"version", "package", "root", "metadata", "patch"}
_LOCAL_NAME = re.compile(r"[\w+-]{1,256}")  # outside a registry, Cargo allows any script's letters
_SOURCE = re.compile(r"(?:registry|sparse|git|path)\+\S{1,2000}")
_MAX_REFERENCE_LENGTH = 2600  # the longest name, version and source
_CHECKSUM = re.compile(r"[0-9a-fA-F]{64}")
_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_AGAIN = "Restore it from version control, or have Cargo write it again."
_NAMED_IN_MESSAGE = 20


class PackageId(NamedTuple):
    name: str
    version: str
    source: str  # empty for a path package

    def __str__(self) -> str:
        where = f" ({redact(self.source)})" if self.source not in ("", CRATES_IO) else ""
        return f"{self.name} {self.version}{where}"


class Package(NamedTuple):
    checksum: str | None
    dependencies: tuple[PackageId, ...] = ()
    replace: PackageId | None = None


class Lockfile(NamedTuple):
    """A parsed Cargo.lock.

    A package from crates.io has the source `CRATES_IO`, whichever of its URLs the file names. To Cargo the sparse URL
    is another source, so one release can be listed under both. The sparse entry then keeps its own source.
    """

    format: int
    packages: dict[PackageId, Package]
    unused_patches: tuple[PackageId, ...] = ()
    spellings: Mapping[PackageId, str] = {}  # the source in the file, where it is not the id's

    @property
    def from_crates_io(self) -> list[PackageId]:
        return sorted(each for each in self.packages if each.source == CRATES_IO)

    @property
    def locked_releases(self) -> dict[PackageId, str | None]:
        """The checksum of each crates.io package, in order."""
        return {each: self.packages[each].checksum for each in self.from_crates_io}

    def renamed(self, names: Mapping[PackageId, PackageId]) -> "Lockfile":
        """The same graph, with other ids for some packages."""
        if not names:
            return self
        packages = {
            names.get(each, each): Package(
                package.checksum,
                tuple(names.get(edge, edge) for edge in package.dependencies),
                package.replace and names.get(package.replace, package.replace),
            )
            for each, package in self.packages.items()
        }
        patches = tuple(names.get(each, each) for each in self.unused_patches)
        return self._replace(packages=packages, unused_patches=patches)

    def as_written(self) -> "Lockfile":
        """The same graph, with each package's source as the file spells it."""
        names = {each: each._replace(source=source) for each, source in self.spellings.items()}
        return self.renamed(names)._replace(spellings={})


class _Entry(Struct, forbid_unknown_fields=True, gc=False):
    """A `[[package]]` table. Its values are checked one by one, so that an error can name every package at fault."""

    name: object = ""
    version: object = ""
    source: object = ""
    checksum: object = None
    dependencies: object = []
    replace: object = None


class _Problem(Struct, frozen=True):
    name: str
    version: str
    why: str


def _invalid(message: str, culprits: Iterable[tuple[str, str]] = ()) -> LockpointError:
    return LockpointError("invalid_lockfile", message, culprits)


def _excerpt(value: object) -> str:
    """The start of a value of any size, without credentials."""
    if isinstance(value, list | dict):
        return "[...]" if isinstance(value, list) else "{...}"
    return redact(str(value))[:80]


def _problem(entry: _Entry, why: str) -> _Problem:
    return _Problem(_excerpt(entry.name), _excerpt(entry.version), why)


def _refuse(problems: list[_Problem]) -> None:
    if problems:
        listed = "; ".join(f"{each.name!r} {each.version!r} {each.why}" for each in problems[:_NAMED_IN_MESSAGE])
        if len(problems) > _NAMED_IN_MESSAGE:
            listed += f"; and {len(problems) - _NAMED_IN_MESSAGE:,} more"
        culprits = dict.fromkeys((each.name, each.version) for each in problems)
        raise _invalid(f"This Cargo.lock is broken: {listed}. {_AGAIN}", culprits)


def _document(data: bytes) -> Mapping[str, object]:
    if len(data) > MAX_BYTES:
        raise LockpointError("too_large", f"A lockfile may have at most {MAX_BYTES >> 20} MiB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _invalid("This file is not UTF-8 text. Send a Cargo.lock saved as UTF-8, or a .crate.") from error
    if "\n" not in text and "[[package]]" in text:
        raise _invalid("This lockfile has lost its line feeds. With curl, send it by --data-binary, not --data.")
    try:
        document = parse_toml(text)
    except ValueError as error:
        if conflict := _CONFLICT.search(text):
            line = text.count("\n", 0, conflict.start()) + 1
            raise _invalid(f"Line {line} is a merge conflict marker. Resolve the conflict first.") from error
        raise _invalid(f"This is not a Cargo.lock, since it is not TOML: {redact(str(error))[:200]}.") from error
    if not document:
        raise _invalid("This file is empty. Send a Cargo.lock or a .crate.")
    return document


def _table(document: Mapping[str, object], key: str) -> Mapping[str, object]:
    table = document.get(key, {})
    if not isinstance(table, dict):
        raise _invalid(f"This Cargo.lock is broken: `{key}` must be a table. {_AGAIN}")
    return table


def _check_count(tables: Collection[object]) -> None:
    if len(tables) > MAX_PACKAGES:
        raise LockpointError("too_large", f"A lockfile may have at most {MAX_PACKAGES:,} packages.")


def _entries(document: Mapping[str, object]) -> list[_Entry]:
    tables = document.get("package", [])
    if isinstance(tables, dict) or "workspace" in document or "dependencies" in document:
        raise _invalid("This looks like a manifest, such as Cargo.toml. Send the Cargo.lock beside it.")
    if isinstance(tables, list) and "root" in document:
        tables = [document["root"], *tables]
    if not tables or not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise _invalid("This is not a Cargo.lock: it has no [[package]] entries.")
    _check_count(tables)
    foreign = (document.keys() - _TOP_KEYS) | set().union(*tables).difference(_Entry.__struct_fields__)
    if not any("source" in each for each in tables):  # then only its other tables can tell whose file this is
        foreign |= _table(document, "metadata").keys() | _table(document, "patch").keys() - {"unused"}
    if foreign := {key for key in foreign if not key.startswith("checksum ")}:
        keys = ", ".join(repr(_excerpt(key)) for key in sorted(foreign)[:5])
        raise _invalid(f"This is not a Cargo.lock, but maybe another tool's lockfile: Cargo never writes {keys}.")
    if (version := document.get("version", 3)) not in (3, 4):
        found = repr(_excerpt(version)) if isinstance(version, str) else _excerpt(version)
        raise _invalid(f"This lockfile says `version = {found}`. lockpoint reads Cargo's formats 1 to 4.")
    return msgspec.convert(tables, list[_Entry])


def _identify(name: object, version: object, source: object) -> PackageId | str:
    """The id as the file spells it, or what is wrong with it."""
    if not isinstance(source, str) or (source not in (CRATES_IO, "") and not _SOURCE.fullmatch(source)):
        return "has a source that Cargo never writes"
    is_name = is_crate_name if source and is_crates_io(source) else _LOCAL_NAME.fullmatch
    if not isinstance(name, str) or not is_name(name):
        return "has a name that is not a valid crate name"
    if not isinstance(version, str) or parse_version(version) is None:
        return "has no valid version"
    return PackageId(name, version, source)


def _by_id(entries: list[_Entry]) -> dict[PackageId, _Entry]:
    by_id, problems = {}, []
    for entry in entries:
        found = _identify(entry.name, entry.version, entry.source)
        if isinstance(found, str):
            problems.append(_problem(entry, found))
        elif found in by_id:
            problems.append(_problem(entry, "is listed twice"))
        else:
            by_id[found] = entry
    _refuse(problems)
    return by_id


class _References:
    """Resolves `name`, `name version` and `name version (source)` to the one package that each can mean."""

    def __init__(self, ids: Collection[PackageId]) -> None:
        self._ids = ids
        self._by_source: dict[tuple[str, Source], PackageId | None] = {}
        self._known: dict[str, PackageId | None] = {}  # None for a text that is ambiguous
        for each in ids:
            short = f"{each.name} {each.version}"
            for text in (each.name, short, f"{short} ({split_revision(each.source)[0]})"):
                self._known[text] = None if text in self._known else each
        # A path package has no source to tell it from its namesakes.
        self._known.update((f"{each.name} {each.version}", each) for each in ids if not each.source)

    def _index_sources(self) -> None:
        """Where no package has a reference's very source, one from `master`, or from crates.io's other URL, will do."""
        fallbacks: dict[tuple[str, Source], PackageId | None] = {}
        for each in self._ids:
            short, source = f"{each.name} {each.version}", parse_source(each.source).identity
            self._by_source[short, source] = None if (short, source) in self._by_source else each
            fallbacks[short, parse_source(CRATES_IO) if is_crates_io(each.source) else source.without_master()] = each
        self._by_source = fallbacks | self._by_source

    def resolve(self, text: object) -> PackageId | None:
        if not isinstance(text, str) or len(text) > _MAX_REFERENCE_LENGTH:
            return None
        if text not in self._known:
            if not self._by_source:
                self._index_sources()
            short, _, source = text.removesuffix(")").partition(" (")
            readings = [parse_source(source, has_revision=False), parse_source(source)] if source else []
            readings += [parse_source(CRATES_IO)] if is_crates_io(source) else []
            self._known[text] = next(filter(None, (self._by_source.get((short, r.identity)) for r in readings)), None)
        return self._known[text]


def _package(entry: _Entry, checksum: object, references: _References) -> Package | str:
    """The entry with its edges resolved, or what is wrong with it."""
    if checksum is not None and not (isinstance(checksum, str) and _CHECKSUM.fullmatch(checksum)):
        return "has a checksum that is not a SHA-256"
    if not isinstance(entry.dependencies, list):
        return "has `dependencies` that are not a list"
    edges = []
    for text in entry.dependencies if entry.replace is None else [*entry.dependencies, entry.replace]:
        if (edge := references.resolve(text)) is None:  # as in a cut-off file, whose answer could be too early
            return f"depends on {_excerpt(text)!r}, which is not listed exactly once"
        edges.append(edge)
    replace = None if entry.replace is None else edges.pop()
    return Package(checksum.lower() if checksum else None, tuple(edges), replace)


def _packages(by_id: dict[PackageId, _Entry], metadata: Mapping[str, object]) -> dict[PackageId, Package]:
    references = _References(by_id)
    rows = {key.removeprefix("checksum "): value for key, value in metadata.items() if key.startswith("checksum ")}
    _check_count(rows)
    checksums = {references.resolve(text): value for text, value in rows.items() if value != "<none>"}
    packages, problems = {}, []
    for each, entry in by_id.items():
        package = _package(entry, checksums.get(each) if entry.checksum is None else entry.checksum, references)
        if isinstance(package, str):
            problems.append(_problem(entry, package))
        else:
            packages[each] = package
    _refuse(problems)
    size = sum(len(e.name) + len(e.version) + len(e.source) for p in packages.values() for e in p.dependencies)
    if size > MAX_GRAPH_CHARACTERS:
        message = f"A lockfile's dependencies, written out in full, may take at most {MAX_GRAPH_CHARACTERS >> 20} MiB."
        raise LockpointError("too_large", message)
    return packages


def _unused_patches(document: Mapping[str, object]) -> tuple[PackageId, ...]:
    tables = _table(document, "patch").get("unused")
    tables = [each for each in tables if isinstance(each, dict)] if isinstance(tables, list) else []
    _check_count(tables)
    patches = (_identify(each.get("name"), each.get("version"), each.get("source", "")) for each in tables)
    return tuple(each for each in patches if not isinstance(each, str))


def _format(document: Mapping[str, object], entries: list[_Entry]) -> int:
    """Formats 1 and 2 have no `version`. Only 2 has inline checksums and dependencies by bare name."""
    if "version" in document:
        return 3 if document["version"] == 3 else 4
    texts = (text for entry in entries if isinstance(entry.dependencies, list) for text in entry.dependencies)
    return 2 if any(entry.checksum for entry in entries) or any(" " not in text for text in texts) else 1


def _with_one_crates_io(lockfile: Lockfile) -> Lockfile:
    """Give `CRATES_IO` to the packages that name crates.io by another URL."""
    others = [each for each in lockfile.packages if each.source not in (CRATES_IO, "") and is_crates_io(each.source)]
    names, problems = {}, []
    taken = dict(lockfile.packages) if others else {}
    for each in sorted(others):  # which puts `registry+` before `sparse+`
        usual, package = each._replace(source=CRATES_IO), lockfile.packages[each]
        if usual not in taken:
            names[each], taken[usual] = usual, package
        elif not each.source.startswith("sparse+"):
            problems.append(_Problem(each.name, each.version, "is listed twice"))
        elif package.checksum != taken[usual].checksum:
            problems.append(_Problem(each.name, each.version, "is listed twice, with two checksums"))
    _refuse(problems)
    spellings = {usual: each.source for each, usual in names.items()}
    return lockfile.renamed(names)._replace(spellings=spellings)


def parse_lockfile(data: bytes) -> Lockfile:
    document = _document(data)
    entries = _entries(document)
    packages = _packages(_by_id(entries), _table(document, "metadata"))
    return _with_one_crates_io(Lockfile(_format(document, entries), packages, _unused_patches(document)))
