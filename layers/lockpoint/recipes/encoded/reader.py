"""Reads the graph and the spelling of a file that is known to be a valid lockfile.

What this leaves out or gets wrong, such as `replace` and `[[patch.unused]]`, ends up in the delta.
"""

import codecs
import re
from collections import Counter
from functools import cached_property
from itertools import pairwise

import msgspec
from msgspec import Struct

from lockpoint.recipes.encoded.graph import CRATES_IO, Package, Spelling, Style
from lockpoint.recipes.encoded.limits import EDGES
from lockpoint.recipes.encoded.writer import HEADER, full_reference, sorted_places
from lockpoint.toml import parse_toml

_CRATES_IO = re.compile(rf"{re.escape(CRATES_IO)}(\.git)?/?|sparse\+https://index\.crates\.io/", re.IGNORECASE)
_UNWRITABLE = re.compile(r'[\x00-\x20"]')
_ORDERS = (Style(0), Style.GIT_FIRST, Style.DEPENDENCIES_BY_VERSION, Style.GIT_FIRST | Style.DEPENDENCIES_BY_VERSION)


class _Entry(Struct):
    name: str
    version: str
    source: str = ""
    checksum: str = ""
    dependencies: list[str] = []


class _Document(Struct, dict=True):
    version: float | None = None
    root: _Entry | None = None
    package: list[_Entry] = []
    metadata: dict[str, object] = {}

    @property
    def entries(self) -> list[_Entry]:
        return [self.root, *self.package] if self.root else self.package

    @cached_property
    def format(self) -> int:
        if self.version:
            return 4 if self.version >= 4 else 3
        bare_names = any(" " not in text for each in self.entries for text in each.dependencies)
        return 2 if bare_names or any(each.checksum for each in self.entries) else 1


def _writable(text: str) -> str:
    """`text` without the characters that separate the fields of an outline."""
    return _UNWRITABLE.sub("%", text)


def _packages(document: _Document) -> list[Package]:
    packages = [
        Package(_writable(each.name), _writable(each.version), _writable(each.source), _writable(each.checksum))
        for each in document.entries
    ]
    by_reference: dict[str, Package] = {}
    for each in sorted(
        packages, key=lambda package: bool(package.source)
    ):  # `name version` is the path package, if any
        for reference in (each.name, f"{each.name} {each.version}", full_reference(each, document.format)):
            by_reference.setdefault(reference, each)

    def resolve(reference: str) -> Package | None:
        return by_reference.get(reference) or by_reference.get(reference.partition(" (")[0])

    for package, entry in zip(packages, document.entries, strict=True):
        package.dependencies = list(dict.fromkeys(filter(None, map(resolve, entry.dependencies))))
    for key, value in document.metadata.items():
        owner = resolve(key.removeprefix("checksum "))
        if owner and not owner.checksum and isinstance(value, str) and value != "<none>":
            owner.checksum = _writable(value)
    return packages


def _order(packages: list[Package]) -> Style:
    """The way of sorting that the file departs from least."""
    entries = list(pairwise(packages))
    edges = [pair for each in packages for pair in pairwise(each.dependencies)]

    def departures(style: Style) -> int:
        count = 0
        for pairs, as_dependencies in ((entries, False), (edges, True)):
            places = sorted_places(packages, style, as_dependencies=as_dependencies)
            count += sum(places[first] > places[second] for first, second in pairs)
        return count

    return min(_ORDERS, key=departures)


def _style(data: bytes, document: _Document) -> Style:
    seen = {
        Style.NO_HEADER: HEADER[0].encode() not in data,
        Style.CRLF: 2 * data.count(b"\r\n") > data.count(b"\n"),
        Style.BYTE_ORDER_MARK: data.startswith(codecs.BOM_UTF8),
        Style.ROOT: document.root is not None,
        Style.NO_METADATA: document.format == 1 and not document.metadata,
    }
    return Style(sum(flag for flag, applies in seen.items() if applies))


def read_graph(data: bytes) -> tuple[list[Package], Spelling]:
    """The packages in the file's order, and how the file spells them."""
    document = msgspec.convert(parse_toml(data.decode("utf-8-sig")), _Document)
    EDGES.check(sum(len(each.dependencies) for each in document.entries))
    packages = _packages(document)
    sources = Counter(each.source for each in packages if _CRATES_IO.fullmatch(each.source))
    crates_io = max(sources, key=sources.__getitem__, default=CRATES_IO)
    style = _style(data, document) | _order(packages)
    return packages, Spelling(format=document.format, style=style, crates_io=crates_io)
