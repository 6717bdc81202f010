"""The index at an encoded lockfile's commit, with its versions and requirements, as format 1 reads them.

A requirement only has to narrow down the candidates, so it is a plain range and a little wider than Cargo's.
Only the lines of locked releases are parsed as JSON.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
import zstandard
from msgspec import Struct

from lockpoint.recipes.encoded.limits import ENTRY_BYTES, INDEX_BYTES, INDEX_FILES, INDEX_LINES, INDEX_READS, Budget

Numbers = tuple[int, ...]
Identifiers = tuple[tuple[int, int, str], ...]

_NUMBER = r"([0-9]{1,20})"
_LABEL = r"([0-9A-Za-z.-]{1,256})"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_LABEL})?(?:\+{_LABEL})?")
_COMPARATOR = re.compile(rf"(>=|<=|[=<>~^]|){_NUMBER}(?:\.{_NUMBER})?(?:\.{_NUMBER})?(\.[*xX]|-|)")
_FINAL: Identifiers = ((2, 0, ""),)  # sorts after every pre-release
_BEYOND_ALL = (10**21,)


class Version(NamedTuple):
    """Tuple order is the order of versions."""

    numbers: Numbers
    pre: Identifiers
    build: Identifiers


class Range(NamedTuple):
    start: Numbers = ()
    stop: Numbers = _BEYOND_ALL  # the first that is left out
    prereleases: bool = True

    def holds(self, version: Version) -> bool:
        return self.start <= version.numbers < self.stop and (self.prereleases or version.pre == _FINAL)


def _identifiers(text: str) -> Identifiers:
    return tuple((0, int(part), part) if part.isdigit() else (1, 0, part) for part in text.split("."))


@lru_cache(maxsize=1 << 13)
def parse_version(text: str) -> Version | None:
    match = _VERSION.fullmatch(text)
    if match is None:
        return None
    major, minor, patch, pre, build = match.groups()
    numbers = int(major), int(minor), int(patch)
    return Version(numbers, _identifiers(pre) if pre else _FINAL, _identifiers(build) if build else ())


def _after(numbers: Numbers) -> Numbers:
    """The lowest numbers above all that start with `numbers`."""
    return *numbers[:-1], numbers[-1] + 1


def _comparator_range(text: str) -> Range:
    match = _COMPARATOR.match(text)
    if match is None:
        return Range()
    operator, *written, suffix = match.groups()
    numbers = tuple(int(number) for number in written if number)
    match operator or ("=" if suffix.startswith(".") else "^"):
        case "^":
            fixed = next((place + 1 for place, number in enumerate(numbers) if number), len(numbers))
            return Range(numbers, _after(numbers[:fixed]))
        case "~":
            return Range(numbers, _after(numbers[:2]))
        case "=":
            return Range(numbers, _after(numbers))
        case ">" if suffix != "-":
            return Range(start=_after(numbers))
        case ">" | ">=":
            return Range(start=numbers)
        case "<" if suffix != "-":
            return Range(stop=numbers)
        case _:
            return Range(stop=_after(numbers))


@lru_cache(maxsize=1 << 13)
def parse_range(requirement: str) -> Range:
    """The versions that a requirement allows. A comparator that cannot be read allows all."""
    ranges = [_comparator_range(part) for part in requirement.replace(" ", "").split(",")]
    return Range(max(each.start for each in ranges), min(each.stop for each in ranges), "-" in requirement)


# Takes lower-case crate names, and gives each one's index file or None.
ReadFiles = Callable[[Sequence[str]], Iterable[bytes | None]]

_CRATE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_+-]{0,127}")
_VERSION_FIELD = re.compile(rb'"vers" *: *"([0-9A-Za-z.+-]{5,256})"')
_YANKED = b'"yanked":true'
_CHECKSUM = re.compile(r"[0-9a-f]{64}")


class Requirement(NamedTuple):
    crate: str
    allowed: Range
    optional: bool


class Entry(Struct, frozen=True, kw_only=True):
    checksum: str  # empty if the line has none
    requirements: list[Requirement]


class Line(Struct, frozen=True, gc=False):
    """A line that names a version, and where it is in its file."""

    number: int  # among such lines
    version: str
    order: Version
    yanked: bool
    start: int
    end: int


class _Dependency(Struct, gc=False):
    name: str
    req: str
    optional: bool | None = None
    kind: str | None = None
    package: str | None = None


class _Fields(Struct, gc=False):
    cksum: str
    deps: list[_Dependency | str] | None = None  # in 2014 a dependency was a string


_read_fields = msgspec.json.Decoder(_Fields).decode


def _parse_entry(text: bytes) -> Entry:
    """The checksum and the distinct requirements, without those for development. A malformed line has neither."""
    try:
        fields = _read_fields(text.decode(errors="replace"))
    except (msgspec.DecodeError, RecursionError):
        return Entry(checksum="", requirements=[])
    optional: dict[tuple[str, Range], bool] = {}
    for each in fields.deps or ():
        if isinstance(each, _Dependency) and each.kind != "dev":
            key = each.package or each.name, parse_range(each.req)
            optional[key] = optional.get(key, True) and bool(each.optional)
    checksum = fields.cksum.lower()
    return Entry(
        checksum=checksum if _CHECKSUM.fullmatch(checksum) else "",
        requirements=sorted(Requirement(crate, allowed, flag) for (crate, allowed), flag in optional.items()),
    )


def _scan(content: bytes) -> list[Line]:
    lines: list[Line] = []
    start = 0
    for text in content.split(b"\n"):
        if (field := _VERSION_FIELD.search(text)) and (order := parse_version(version := field[1].decode())):
            lines.append(Line(len(lines), version, order, _YANKED in text, start, start + len(text)))
        start += len(text) + 1
    return lines


class _CrateFile:
    """One crate's index file. It stays compressed, since some have many megabytes and only a line or two is needed."""

    def __init__(self, content: bytes, compressor: zstandard.ZstdCompressor) -> None:
        self.size, self.lines = len(content), _scan(content)
        # Copied, since the compressor's result keeps a buffer as large as its input.
        self._compressed = bytes(memoryview(compressor.compress(content)))
        self._entries: dict[int, Entry] = {}

    def entry(self, line: Line) -> Entry:
        if line.number not in self._entries:
            self._entries[line.number] = _parse_entry(zstandard.decompress(self._compressed)[line.start : line.end])
        return self._entries[line.number]


class Index:
    """One pass over the index, within the limits."""

    def __init__(self, read: ReadFiles, files: dict[str, _CrateFile] | None = None) -> None:
        self._read = read
        self._files = files or {}
        self._loaded: set[str] = set()
        self._reads, self._lines, self._entry_bytes = Budget(INDEX_READS), Budget(INDEX_LINES), Budget(ENTRY_BYTES)
        self._loaded_bytes, self._unpacked_bytes = Budget(INDEX_BYTES), Budget(INDEX_BYTES)

    def again(self) -> "Index":
        """Another pass. It reuses the files read so far, but counts them as a new decoder would."""
        return Index(self._read, self._files)

    def is_loaded(self, name: str) -> bool:
        return name.lower() in self._loaded or not _CRATE_NAME.fullmatch(name)

    def load(self, names: Iterable[str]) -> None:
        """Read these crates' files together."""
        self._reads.spend(1)
        crates = {name.lower() for name in names if not self.is_loaded(name)}
        self._loaded |= crates
        INDEX_FILES.check(len(self._loaded))
        missing = sorted(crates - self._files.keys())
        for crate in crates.difference(missing):
            self._count(self._files[crate])
        compressor = zstandard.ZstdCompressor(level=1)
        for crate, content in zip(missing, self._read(missing) if missing else (), strict=True):
            self._files[crate] = _CrateFile(content or b"", compressor)
            self._count(self._files[crate])

    def _count(self, file: _CrateFile) -> None:
        self._loaded_bytes.spend(file.size)
        self._lines.spend(len(file.lines))

    def lines(self, name: str) -> list[Line]:
        """The lines of a loaded crate, in the file's order. There are none if the index has no such crate."""
        return self._files[name.lower()].lines if _CRATE_NAME.fullmatch(name) else []

    def entry(self, name: str, line: Line) -> Entry:
        file = self._files[name.lower()]
        self._unpacked_bytes.spend(file.size)
        self._entry_bytes.spend(line.end - line.start)
        return file.entry(line)
