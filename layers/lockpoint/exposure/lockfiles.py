"""Reading thousands of revisions of a lockfile, each of which shares nearly all of its entries with the last.

Each distinct `[[package]]` entry is read once. A file that is not laid out exactly as Cargo writes it goes to the
full reader, which accepts it or says what is wrong.
"""

import re
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter

from msgspec import Struct

from lockpoint.cargo.lockfile import MAX_BYTES, PackageId, parse_lockfile
from lockpoint.cargo.names import CRATES_IO, is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.cargo.source import is_crates_io, split_revision
from lockpoint.inputs.inventory import Inventory, path_to

_TEXT = r"[ !#-\[\]-~]"  # what a TOML string holds with no escape
_PACKAGE = re.compile(
    rf'name = "({_TEXT}+)"\nversion = "({_TEXT}+)"\n(?:source = "({_TEXT}+)"\n)?(?:checksum = "([0-9a-f]{{64}})"\n)?'
    rf'(?:dependencies = \[\n((?: "{_TEXT}+",\n)*)\]\n)?\n*'
)
_CHECKSUM = re.compile(rf'^"checksum ({_TEXT}+)" = "(?:([0-9a-f]{{64}})|<none>)"\n', re.MULTILINE)
_PREAMBLE = re.compile(rb"(?:#[ -~]*\n)*(?:version = [34]\n)?\n?")
_RELEASE = re.compile(
    rb'^name = "([\w+-]+)"\s+version = "([\w.+-]+)"\s+source = "([!-~]+)"(?:\s+checksum = "(\w+)")?', re.MULTILINE
)


class Entry(Struct, frozen=True, eq=False, gc=False):
    """One locked package."""

    id: PackageId
    checksum: str | None
    dependencies: tuple[str, ...]  # each is a spelling of another entry
    spellings: tuple[str, ...]


def _entry(package: PackageId, checksum: str | None, dependencies: tuple[str, ...]) -> Entry:
    short = f"{package.name} {package.version}"
    full = f"{short} ({split_revision(package.source)[0]})"
    return Entry(package, checksum and checksum.lower(), dependencies, (package.name, short, full))


@dataclass(frozen=True)
class LockedGraph:
    """What depends on what in one lockfile."""

    entries: tuple[Entry, ...]

    @cached_property
    def edges(self) -> dict[PackageId, list[PackageId]]:
        # A path package has no source to tell it from its namesakes, so the shorter spellings are its.
        by_source = sorted(self.entries, key=lambda each: not each.id.source)
        named = {text: each.id for each in by_source for text in each.spellings}
        return {each.id: [named[text] for text in each.dependencies] for each in self.entries}

    @cached_property
    def _dependents(self) -> dict[PackageId, PackageId | None]:
        workspace = [each.id for each in self.entries if not each.id.source]
        return Inventory(kind="lockfile", releases={}, edges=self.edges, workspace=workspace).dependents()

    def path_to(self, package: PackageId) -> tuple[str, ...]:
        """The names on a shortest path from the workspace, down to `package` itself."""
        return (*path_to(package, self._dependents), package.name)


class LockfileReader:
    def __init__(self) -> None:
        self._last: set[Entry] = set()
        self._pieces: dict[bytes, Entry] = {}
        self._entries: dict[tuple[PackageId, str | None, tuple[str, ...]], Entry] = {}

    def _shared(self, package: PackageId, checksum: str | None, dependencies: tuple[str, ...]) -> Entry:
        key = package, checksum, dependencies
        return self._entries.get(key) or self._entries.setdefault(key, _entry(*key))

    def _parse(self, text: bytes) -> Entry:
        if (match := _PACKAGE.fullmatch(text.decode())) is None:
            raise ValueError("an unusual entry")
        name, version, source, checksum, dependencies = match.groups("")
        if (source != CRATES_IO and is_crates_io(source)) or not is_crate_name(name) or not parse_version(version):
            raise ValueError("an unusual package")
        spellings = tuple(map(sys.intern, dependencies.split('"')[1::2]))
        entry = self._pieces[text] = self._shared(PackageId(name, version, source), checksum or None, spellings)
        return entry

    def _with_checksums(self, entries: list[Entry], metadata: bytes) -> list[Entry]:
        """Format 1 lists them after the last package."""
        if _CHECKSUM.sub("", text := metadata.decode()):
            raise ValueError("unusual metadata")
        checksums = dict(_CHECKSUM.findall(text))
        return [self._shared(e.id, checksums.get(e.spellings[-1]) or e.checksum, e.dependencies) for e in entries]

    def _has_every_dependency(self, entries: set[Entry]) -> bool:
        """Checks only what differs from the last file that had."""
        gained, lost = entries - self._last, self._last - entries
        spellings = set(chain.from_iterable(map(attrgetter("spellings"), entries)))
        is_whole = all(spellings.issuperset(each.dependencies) for each in gained)
        if is_whole and (gone := {text for each in lost for text in each.spellings} - spellings):
            is_whole = all(map(gone.isdisjoint, map(attrgetter("dependencies"), entries)))
        self._last = entries if is_whole else self._last
        return is_whole

    def _read_in_pieces(self, data: bytes) -> tuple[Entry, ...]:
        """Raises `ValueError` for anything but a whole file as Cargo writes it."""
        preamble, *pieces, last = (data.replace(b"\r\n", b"\n") if b"\r" in data else data).split(b"[[package]]\n")
        if len(data) > MAX_BYTES or not _PREAMBLE.fullmatch(preamble):
            raise ValueError("an unusual start")
        last, _, metadata = last.partition(b"\n[metadata]\n")
        entries = [self._pieces.get(each) or self._parse(each) for each in (*pieces, last)]
        entries = self._with_checksums(entries, metadata) if metadata else entries
        lacks_checksum = entries[-1].id.source == CRATES_IO and not entries[-1].checksum
        if lacks_checksum or all(each.id.source for each in entries) or not self._has_every_dependency(set(entries)):
            raise ValueError("it may be cut off")
        return tuple(entries)

    def salvage(self, data: bytes) -> tuple[Entry, ...]:
        """The crates.io releases that can still be made out in a file that `read` refuses."""
        found = ([part.decode() for part in parts] for parts in _RELEASE.findall(data[:MAX_BYTES]))
        return tuple(
            self._shared(PackageId(name, version, CRATES_IO), checksum or None, ())
            for name, version, source, checksum in found
            if is_crates_io(source)
        )

    def read(self, data: bytes) -> tuple[Entry, ...]:
        try:
            return self._read_in_pieces(data)
        except ValueError:
            lockfile = parse_lockfile(data)
        spelled = {each: _entry(each, None, ()).spellings[-1] for each in lockfile.packages}
        return tuple(
            self._shared(each, package.checksum, tuple(spelled[edge] for edge in package.dependencies))
            for each, package in lockfile.packages.items()
        )
