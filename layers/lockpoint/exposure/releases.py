"""What the mirror knows of the crates that a search meets: when each release was live, and what it depends on.

Only those crates are read, so no list of all the registry's removals is needed.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec import Struct

from lockpoint.cargo.features import enabled_by
from lockpoint.cargo.index_entry import Dependency, dependencies_of
from lockpoint.cargo.index_file import IndexFile
from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo.semver import Version, parse_version
from lockpoint.errors import LockpointError
from lockpoint.exposure.periods import FOREVER, Periods, joined, without
from lockpoint.fixes.releases import allows
from lockpoint.queries.history import HISTORY, Event, HistoryRequest
from lockpoint.queries.question import Backend, LocalBackend
from lockpoint.times import parse_time

_THREADS = 16
_FILES_PER_READ = 50


class Need(NamedTuple):
    """What a package asks of a crate on crates.io."""

    crate: str
    requirement: str
    features: frozenset[str] = frozenset()


@dataclass(eq=False, slots=True)
class Release:
    """One version with one checksum. Its stays may be empty, if it came after the moment that is judged."""

    name: str
    version: str
    parsed: Version
    checksum: str
    commit: str  # one that has it
    exact: bool  # False if it came before the mirror starts, or in a gap
    stays: list[tuple[int, int]] = field(default_factory=list)
    offered: Periods = ()  # when it was live and not yanked
    gone: str | None = None  # `removed` or `replaced`


class _Features(Struct):
    features: dict[str, list[str]] | None = None
    features2: dict[str, list[str]] | None = None


class _Line(NamedTuple):
    dependencies: list[Dependency]
    features: dict[str, list[str]]


def _releases(name: str, events: Sequence[Event], until: int) -> list[Release]:
    """Highest first."""
    releases: dict[tuple[str, str], Release] = {}
    live: dict[str, Release] = {}
    yanks: dict[str, list[tuple[int, int]]] = {}
    for event in events:
        version, kind, time = event["version"], event["event"], parse_time(event["at"])
        arrived = None
        if "checksum" in event and (parsed := parse_version(version)):
            release = Release(name, version, parsed, event["checksum"], event["commit"], "exact" not in event)
            arrived = releases.setdefault((version, release.checksum), release)
        if time > until or (arrived and arrived is live.get(version)):
            continue
        if kind in ("unyanked", "removed") and (yanked := yanks.get(version)) and yanked[-1][1] == FOREVER:
            yanked[-1] = yanked[-1][0], time
        elif kind == "yanked":
            yanks.setdefault(version, []).append((time, FOREVER))
        if kind in ("removed", "replaced") and (left := live.pop(version, None)):
            left.stays[-1], left.gone = (left.stays[-1][0], time), kind
        if arrived:
            live[version], arrived.gone = arrived, None
            arrived.stays.append((time, FOREVER))
    for each in releases.values():
        each.offered = without(joined(each.stays), joined(yanks.get(each.version, ())))
    return sorted(releases.values(), key=lambda each: each.parsed, reverse=True)


class KnownReleases:
    """The index's history up to `commit`, which stands for the time `until`."""

    def __init__(self, backend: Backend, commit: str, until: int) -> None:
        self._backend, self._commit, self._until = backend, commit, until
        self._crates: dict[str, list[Release]] = {}
        self._matching: dict[tuple[str, str], list[Release]] = {}
        self._files: dict[tuple[str, str], IndexFile] = {}
        self._lines: dict[Release, _Line] = {}
        self._needs: dict[tuple[Release, str | None], list[Need]] = {}

    def _ask(self, name: str) -> list[Release]:
        try:
            history = self._backend.ask(HISTORY, HistoryRequest(name=name)) if is_crate_name(name) else None
        except LockpointError as error:
            if error.code != "unknown_crate":
                raise
            history = None
        return _releases(history["name"], history["events"], self._until) if history else []

    def load(self, names: Iterable[str]) -> None:
        missing = sorted(set(names) - self._crates.keys())
        with ThreadPoolExecutor(_THREADS) as pool:
            each = map if isinstance(self._backend, LocalBackend) else pool.map
            self._crates.update(zip(missing, each(self._ask, missing), strict=True))

    def of(self, name: str) -> list[Release]:
        """Highest first. A name with `-` for `_`, or the reverse, finds the crate too."""
        if name not in self._crates:
            self._crates[name] = self._ask(name)
        return self._crates[name]

    def matching(self, name: str, requirement: str) -> list[Release]:
        """The releases that a requirement allows and that were ever on offer, highest first."""
        if (name, requirement) not in self._matching:
            allowed = (each for each in self.of(name) if each.offered and allows(requirement, each.parsed))
            self._matching[name, requirement] = list(allowed)
        return self._matching[name, requirement]

    def _load_files(self, commit: str, releases: Iterable[Release]) -> None:
        missing = sorted({crate for each in releases if (commit, crate := each.name.lower()) not in self._files})
        for start in range(0, len(missing), _FILES_PER_READ):
            batch = missing[start : start + _FILES_PER_READ]
            for crate, content in zip(batch, self._backend.index_files(commit, batch), strict=True):
                self._files[commit, crate] = IndexFile(content or b"")

    def load_lines(self, releases: Iterable[Release]) -> None:
        """Read ahead, in batches, what `needs` will want."""
        self._load_files(self._commit, releases)

    def _line(self, release: Release) -> _Line:
        if release not in self._lines:
            commit = self._commit if release.stays and not release.gone else release.commit
            self._load_files(commit, [release])
            raw = (self._files[commit, release.name.lower()].lines(release.version) or [b"{}"])[-1]
            try:
                tables = msgspec.json.decode(raw, type=_Features)
            except msgspec.DecodeError:
                tables = _Features()
            self._lines[release] = _Line(dependencies_of(raw), (tables.features or {}) | (tables.features2 or {}))
        return self._lines[release]

    def requirements(self, release: Release, crate: str) -> list[str]:
        return [each.req for each in self._line(release).dependencies if each.crate == crate]

    def needs(self, release: Release, feature: str | None) -> list[Need]:
        """What one feature adds, or with None what the release always needs."""
        if (release, feature) not in self._needs:
            dependencies, table = self._line(release)
            always = {each.name: set[str]() for each in dependencies}
            asked = always if feature is None else enabled_by(table, [feature])
            self._needs[release, feature] = [
                Need(each.crate, each.req, frozenset({*(each.features or ()), *asked[each.name], *_default(each)}))
                for each in dependencies
                if each.name in asked and not (feature is None and each.optional)
            ]
        return self._needs[release, feature]


def _default(dependency: Dependency) -> list[str]:
    return [] if dependency.default_features is False else ["default"]
