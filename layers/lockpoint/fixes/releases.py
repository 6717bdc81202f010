"""The index at one commit, as far as a search for fixes has asked for it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TypeVar

import msgspec
from msgspec import Struct

from lockpoint.cargo.index_entry import Dependency
from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO, is_crate_name
from lockpoint.cargo.semver import Version, parse_requirement, parse_version
from lockpoint.history.cache import SizedCache

Key = TypeVar("Key")
Result = TypeVar("Result")


class _Outline(Struct, gc=False):
    name: str
    vers: str
    yanked: bool | None = False
    cksum: str = ""
    pubtime: str | None = None


class _Details(Struct, gc=False):
    deps: list[Dependency] = []
    features: dict[str, list[str]] = {}
    features2: dict[str, list[str]] | None = None
    links: str | None = None


_read_outline = msgspec.json.Decoder(_Outline).decode
_read_details = msgspec.json.Decoder(_Details).decode


@lru_cache(maxsize=1 << 15)
def allows(requirement: str, version: Version) -> bool:
    parsed = parse_requirement(requirement)
    return parsed is not None and parsed.matches(version)


class IndexRelease:
    """One index line. Its dependencies and features are read when they are first needed."""

    def __init__(self, outline: _Outline, version: Version, line: bytes) -> None:
        self.id = PackageId(outline.name, outline.vers, CRATES_IO)
        self.version, self.yanked, self.pubtime = version, bool(outline.yanked), outline.pubtime
        self.checksum, self._line = outline.cksum.lower(), line

    @cached_property
    def _details(self) -> _Details:
        try:
            return _read_details(self._line)
        except msgspec.DecodeError:
            return _Details()

    @property
    def links(self) -> str | None:
        return self._details.links

    @cached_property
    def features(self) -> dict[str, list[str]]:
        return self._details.features | (self._details.features2 or {})

    @cached_property
    def dependencies(self) -> dict[str, list[Dependency]]:
        """By the crate's real name. Only those that Cargo takes from crates.io for a user of this release."""
        found: dict[str, list[Dependency]] = {}
        for each in self._details.deps:
            if each.is_resolved_here:
                found.setdefault(each.crate, []).append(each)
        return found

    def has_feature(self, name: str) -> bool:
        if name in self.features or name in ("default", "") or "/" in name:
            return True
        is_hidden = any(f"dep:{name}" in values for values in self.features.values())
        return not is_hidden and any(each.optional and each.name == name for each in self._details.deps)


CrateReleases = dict[str, IndexRelease]  # by version, lowest first
ReleaseCache = SizedCache[CrateReleases]


def _parse(name: str, content: bytes) -> CrateReleases:
    found = {}
    for line in content.splitlines():
        try:
            outline = _read_outline(line)
        except (ValueError, msgspec.DecodeError, RecursionError):
            continue
        if outline.name == name and (version := parse_version(outline.vers)):
            found[outline.vers] = IndexRelease(outline, version, line)  # of duplicate lines, Cargo takes the last
    return dict(sorted(found.items(), key=lambda item: item[1].version))


class Releases:
    """Crates' releases at `commit`. `read` gives the index file of each lower-case name.

    A read may cost several requests, however many files it brings. So `of` never reads: it notes what it lacks,
    and `complete` reads all of that at once and does the work again.
    """

    def __init__(
        self, commit: str, read: Callable[[Sequence[str]], Iterator[bytes | None]], cache: ReleaseCache
    ) -> None:
        self._commit, self._read, self._cache = commit, read, cache
        self._crates: dict[str, CrateReleases] = {}
        self._lacking: set[str] = set()
        self.misses = 0

    def of(self, name: str) -> CrateReleases | None:
        """None if the crate's file has not been read yet."""
        found = self._crates.get(name)
        if found is None:
            found = self._cache.get((self._commit, name)) if is_crate_name(name) else {}
            if found is None:
                self._lacking.add(name)
                self.misses += 1
                return None
            self._crates[name] = found
        return found

    def get(self, package: PackageId) -> IndexRelease | None:
        return (self.of(package.name) or {}).get(package.version) if package.source == CRATES_IO else None

    def read_lacking(self) -> None:
        names, self._lacking = sorted(self._lacking), set()
        for name, content in zip(names, self._read([name.lower() for name in names]) if names else (), strict=True):
            self._crates[name] = _parse(name, content or b"")
            self._cache.put((self._commit, name), self._crates[name], len(content or b""))


def complete(work: Mapping[Key, Callable[[], Result]], sources: Sequence[Releases]) -> dict[Key, Result]:
    """The result of each piece of work, from a run in which it lacked no file of `sources`."""
    results: dict[Key, Result] = {}
    while len(results) < len(work):
        for source in sources:
            source.read_lacking()
        for key in [key for key in work if key not in results]:
            misses, result = sum(each.misses for each in sources), work[key]()
            if sum(each.misses for each in sources) == misses:
                results[key] = result
    return results
