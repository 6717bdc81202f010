"""One advisory: reading its file, and which versions it affects."""

import operator
import re
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec import Struct

from lockpoint.cargo.names import CRATES_IO, is_crate_name
from lockpoint.cargo.semver import Comparator, Version, parse_requirement
from lockpoint.cargo.source import is_crates_io
from lockpoint.errors import LockpointError
from lockpoint.toml import parse_toml

MAX_BYTES = 1 << 20

AdvisoryKind = Literal["vulnerable", "malicious", "unmaintained", "unsound", "notice", "advisory_unreadable"]

_FRONT_MATTER = re.compile(r"\s*```toml\s*?\n(.*?)^```[ \t]*\r?$(.*)", re.DOTALL | re.MULTILINE)
_TITLE = re.compile(r"^# +(.*)", re.MULTILINE)
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_ORDERS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "=": operator.eq}


class Period(Struct, frozen=True, array_like=True):
    """A time during which an advisory stood."""

    since: int | None  # None if it was there when the known history starts
    until: int | None = None


class Advisory(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An advisory as it was last worded. A file that cannot be read is one too, and affects every version."""

    id: str
    crate: str
    kind: AdvisoryKind
    title: str
    url: str | None = None
    aliases: tuple[str, ...] = ()
    cvss: str | None = None
    patched: tuple[str, ...] = ()
    unaffected: tuple[str, ...] = ()
    periods: tuple[Period, ...] = ()  # oldest first; none if it was withdrawn from the start

    def period_at(self, time: int | None) -> Period | None:
        """The period in which it stood at `time`, or by default in which it still stands."""
        for each in self.periods:
            has_begun = time is None or each.since is None or each.since <= time
            if has_begun and (each.until is None or (time is not None and time < each.until)):
                return each
        return None

    def affects(self, version: Version) -> bool:
        return not any(_is_within(version, text) for text in (*self.patched, *self.unaffected))


def _satisfies(version: Version, comparator: Comparator) -> bool:
    op, numbers, pre = comparator
    ours, bound = (version.numbers, version.pre), ((*numbers, 0, 0)[:3], pre)
    if op in _ORDERS:
        return bool(_ORDERS[op](ours, bound))
    fixed = min(len(numbers), 2) if op == "~" else next((i + 1 for i, n in enumerate(numbers) if n), len(numbers))
    return ours >= bound and version.numbers[:fixed] == numbers[:fixed]


@lru_cache(maxsize=1 << 15)
def _is_within(version: Version, requirement: str) -> bool:
    """By cargo-audit's rule, which is not Cargo's: plain order, with pre-releases, and a missing number is zero."""
    parsed = parse_requirement(requirement)
    return parsed is not None and all(_satisfies(version, each) for each in parsed.comparators)


class _Versions(Struct):
    patched: tuple[str, ...]
    unaffected: tuple[str, ...] = ()


class _Fields(Struct):
    id: str
    package: str
    url: str | None = None
    aliases: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    cvss: str | None = None
    informational: str | None = None
    source: str = CRATES_IO
    withdrawn: object = None
    # Earlier layouts had these.
    title: str = ""
    yanked: bool = False
    obsolete: bool = False
    patched_versions: tuple[str, ...] | None = None
    unaffected_versions: tuple[str, ...] = ()

    @property
    def kind(self) -> AdvisoryKind:
        if "malicious" in self.categories:
            return "malicious"
        if self.informational is None:
            return "vulnerable"
        known: dict[str, AdvisoryKind] = {"unmaintained": "unmaintained", "unsound": "unsound"}
        return known.get(self.informational, "notice")


class _File(Struct):
    advisory: _Fields
    versions: _Versions | None = None


def _parts(name: str, data: bytes) -> tuple[_File, str]:
    """The TOML, and the Markdown after it."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it has over {MAX_BYTES >> 20} MiB")
    toml, markdown = data.decode("utf-8-sig"), ""
    if not name.endswith(".toml"):
        if not (match := _FRONT_MATTER.match(toml)):
            raise ValueError("it does not start with a fenced block of TOML")
        toml, markdown = match.groups()
    try:
        return msgspec.convert(parse_toml(toml), _File), markdown
    except LockpointError as error:
        raise ValueError("its TOML is too large") from error


def parse_advisory(name: str, data: bytes) -> tuple[Advisory, bool]:
    """The advisory in the file `ID.md` or `ID.toml`, and whether it stands for crates.io. Raises `ValueError`."""
    file, markdown = _parts(name, data)
    fields, versions = file.advisory, file.versions
    if versions is None:
        if fields.patched_versions is None:
            raise ValueError("it has no [versions]")
        versions = _Versions(fields.patched_versions, fields.unaffected_versions)
    if not _ID.fullmatch(fields.id) or not is_crate_name(fields.package):
        raise ValueError("its id or package is not a valid name")
    for text in (*versions.patched, *versions.unaffected):
        if parse_requirement(text) is None or "*" in text:
            raise ValueError(f"{text[:60]!r} is not a range of versions")
    heading = _TITLE.search(markdown)
    advisory = Advisory(
        id=fields.id,
        crate=fields.package,
        kind=fields.kind,
        title=" ".join((heading[1] if heading else fields.title).split())[:500],
        url=fields.url or None,
        aliases=fields.aliases,
        cvss=fields.cvss,
        patched=versions.patched,
        unaffected=versions.unaffected,
    )
    return advisory, not (fields.withdrawn or fields.yanked or fields.obsolete) and is_crates_io(fields.source)
