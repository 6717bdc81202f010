"""Predicting, from the index alone, where Cargo would stray from a lockfile at the lockfile's commit."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from typing import Literal

from msgspec import Struct

from lockpoint.cargo.index_entry import Release, is_wide
from lockpoint.cargo.lockfile import Lockfile, PackageId
from lockpoint.cargo.lockfile_text import source_order_of
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import Version, parse_requirement, parse_version
from lockpoint.errors import PackageName
from lockpoint.history.protocol import CrateState
from lockpoint.recipes.apply import HiddenVersions, rank
from lockpoint.recipes.recipe import CHECKSUM_DIGITS, EdgePin, ExternalPackage, Layout, Recipe, VersionPin, fingerprint
from lockpoint.urls import redact

Reason = Literal["superseded", "yanked", "edge", "duplicate", "verified"]


class Pin(PackageName):
    """A locked version that Cargo would not pick by itself, and the version that it would pick, if known."""

    reason: str  # a `Reason`, or one that a later release adds
    by: str | None


class _WideEdge(Struct, frozen=True):
    """An edge whose requirement is not a plain caret."""

    parent: PackageId
    child: PackageId
    requirement: str


def _version(text: str) -> Version:
    version = parse_version(text)
    assert version, "lockfiles and index lines are checked when they are read"
    return version


@lru_cache(maxsize=1 << 15)
def _matches(requirement: str, version: str) -> bool:
    parsed = parse_requirement(requirement)
    return parsed is not None and parsed.matches(_version(version))


def _assign(requirements: list[str], children: list[PackageId]) -> Iterator[tuple[PackageId, str]]:
    """Guess which requirement led to which version of one crate, since a lockfile does not say.

    The requirements with the fewest matches choose first, and prefer a version that nothing explains yet.
    """
    unexplained = set(children)
    options = {text: [child for child in children if _matches(text, child.version)] for text in requirements}
    for text in sorted(requirements, key=lambda text: len(options[text])):
        if options[text]:
            child = max(options[text], key=lambda each: (each in unexplained, _version(each.version)))
            unexplained.discard(child)
            yield child, text


class _Candidates:
    """Versions of one crate that Cargo could pick, given lowest first."""

    def __init__(self, versions: Iterable[str]) -> None:
        # A requirement matches one unbroken run of the releases, and one of the pre-releases of each x.y.z.
        self._runs: dict[tuple[int, ...], list[str]] = {}
        for text in versions:
            version = _version(text)
            key = version.numbers if version.is_prerelease else ()
            self._runs.setdefault(key, []).append(text)

    def highest(self, requirement: str, locked: str) -> str | None:
        """The highest match that ranks as high as `locked`, which matches too, and is another version."""
        parsed = parse_requirement(requirement) if self._runs else None
        if parsed is None:
            return None
        floor, found = rank(_version(locked)), []
        for key in {(), *(comparator.numbers for comparator in parsed.comparators)} & self._runs.keys():
            run = self._runs[key]
            start = bisect_left(run, floor, key=_version)
            end = bisect_left(run, True, start, key=lambda each: not _matches(requirement, each))
            found += [each for each in run[max(start, end - 2) : end] if each != locked]
        return max(found, key=_version, default=None)


def _by_compatible_range(versions: Iterable[str]) -> dict[tuple[int, ...], _Candidates]:
    return {key: _Candidates(group) for key, group in groupby(versions, lambda each: _version(each).compatible_range)}


class Prediction:
    """The pins that a lockfile needs at `commit`, and the recipe that holds them."""

    def __init__(self, lockfile: Lockfile, crates: Mapping[str, CrateState], commit: str) -> None:
        self._lockfile = lockfile
        self._crates = crates
        self._commit = commit
        self._lines = {p: crates[p.name].releases(p.name, p.version) for p in lockfile.from_crates_io}
        self._releases = {package: self._release(package) for package in self._lines}
        self.yanked = [package for package, release in self._releases.items() if release.yanked]
        self._requirements: defaultdict[PackageId, set[str]] = defaultdict(set)
        self._wide_edges: list[_WideEdge] = []
        self._read_requirements()
        self.pins: list[Pin] = []
        self._versions: set[VersionPin] = set()
        self._edges: set[EdgePin] = set()
        in_view = {}
        with_wide_edges = {edge.child.name for edge in self._wide_edges}
        for name, group in groupby(self._lines, key=lambda package: package.name):
            locked = list(group)
            offered = self._offered(locked, beyond_their_ranges=name in with_wide_edges)
            pinned = self._pin_versions(locked, offered)
            if name in with_wide_edges:
                hidden = HiddenVersions(pinned)
                in_view[name] = _Candidates(sorted({*(v for v in offered if v not in hidden), *pinned}, key=_version))
        for edge in self._wide_edges:
            self._pin_edge(edge, in_view[edge.child.name])

    def _release(self, package: PackageId) -> Release:
        """The package's index line. Of duplicates Cargo takes the last, unless the checksum asks for another."""
        checksum = self._lockfile.packages[package].checksum
        return next(line for line in reversed(self._lines[package]) if checksum in (None, line.checksum))

    def _read_requirements(self) -> None:
        """Note the requirements on each package that has one which is not a plain caret.

        Every plain caret that a version meets picks what a caret on that very version picks. So that one stands in
        for them all, and for what path and git packages require, which the index does not say.
        """
        with_caret: set[PackageId] = set()
        for parent, package in self._lockfile.packages.items():
            release = self._releases.get(parent)
            if release is None or not release.wide:
                with_caret.update(package.dependencies)
                continue
            children = defaultdict(list)
            for child in dict.fromkeys(package.dependencies):
                if child.name not in release.wide:
                    with_caret.add(child)
                elif child.source == CRATES_IO:
                    children[child.name].append(child)
            for name, texts in release.wide.items():
                for child, text in _assign(texts, children[name]):
                    self._requirements[child].add(text)
                    if is_wide(text):
                        self._wide_edges.append(_WideEdge(parent, child, text))
        for child in with_caret.intersection(self._requirements):
            self._requirements[child].add(f"^{child.version}")

    def _offered(self, locked: list[PackageId], beyond_their_ranges: bool) -> list[str]:
        """The crate's unyanked versions, from the lowest locked one up to the end of the highest one's range."""
        lowest = min(locked, key=lambda each: _version(each.version))
        top, offered = max(_version(each.version) for each in locked), []
        for text in self._crates[lowest.name].offered_from(lowest.name, lowest.version):
            version = _version(text)
            if not beyond_their_ranges and version > top and version.compatible_range != top.compatible_range:
                break
            offered.append(text)
        if len(locked) > 1 and not all(line.yanked for line in self._lines[lowest]):
            return sorted([lowest.version, *offered], key=_version)
        return offered

    def _pin_versions(self, locked: list[PackageId], offered: list[str]) -> list[str]:
        """Pin the locked versions of one crate that Cargo would not pick, and return them."""
        rivals, pinned = _by_compatible_range(offered), []
        for package in locked:
            by = None
            if candidates := rivals.get(_version(package.version).compatible_range):
                requirements = self._requirements.get(package) or {f"^{package.version}"}
                found = (candidates.highest(text, package.version) for text in requirements)
                by = max(filter(None, found), key=_version, default=None)
            if len(self._lines[package]) > 1:
                self._pin(package, "duplicate", checksum=self._releases[package].checksum[:CHECKSUM_DIGITS])
            elif self._releases[package].yanked:
                self._pin(package, "yanked")
            elif by:
                self._pin(package, "superseded", by)
            else:
                continue
            pinned.append(package.version)
        if pinned and len(pinned) < len(locked):  # one locked version's pin must not hide another
            hidden = HiddenVersions(pinned)
            for version in {each.version for each in locked if each.version in hidden}.difference(pinned):
                self._versions.add(VersionPin(locked[0].name, version))
                pinned.append(version)
        return pinned

    def _pin(self, package: PackageId, reason: Reason, by: str | None = None, checksum: str = "") -> None:
        self._versions.add(VersionPin(package.name, package.version, checksum))
        self.pins.append({"name": package.name, "version": package.version, "reason": reason, "by": by})

    def _pin_edge(self, edge: _WideEdge, in_view: _Candidates) -> None:
        """Pin an edge whose requirement would reach a higher version among those that the version pins leave."""
        parent, child = edge.parent, edge.child
        best = in_view.highest(edge.requirement, child.version)
        if best and _version(best) > _version(child.version):
            self._edges.add(EdgePin(parent.name, parent.version, child.name, child.version, edge.requirement))
            self.pins.append({"name": child.name, "version": child.version, "reason": "edge", "by": best})

    def recipe(self) -> Recipe:
        lockfile, packages = self._lockfile, dict(self._lockfile.packages)
        for package, release in self._releases.items():
            if packages[package].checksum is None:  # the oldest lockfiles have none, but Cargo writes them
                packages[package] = packages[package]._replace(checksum=release.checksum)
        return Recipe(
            self._commit,
            lockfile.format,
            fingerprint(lockfile._replace(packages=packages)),
            frozenset(self._versions),
            frozenset(self._edges),
            external_packages=frozenset(
                ExternalPackage(each.name, each.version, redact(each.source), package.checksum or "")
                for each, package in packages.items()
                if each.source not in ("", CRATES_IO)
            ),
            unused_patches=frozenset(p._replace(source=redact(p.source)) for p in lockfile.unused_patches if p.source),
            layout=_layout(lockfile),
        )


def _layout(lockfile: Lockfile) -> Layout:
    """Cargo lists the unused patches of two sources in an order that changes from run to run."""
    patches = lockfile.unused_patches
    places = [0] * len(patches)
    for place, position in enumerate(sorted(range(len(patches)), key=patches.__getitem__)):
        places[position] = place
    return Layout(source_order_of(lockfile), tuple(places) if len(patches) > 1 else ())
