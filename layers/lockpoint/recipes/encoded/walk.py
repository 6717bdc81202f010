"""The walk through the graph, from the written packages along the requirements in the index.

The encoder and the decoder run this same code. One writes the choices that its plan holds, and the other reads them.
The plan says which index line each package is, and which requirement explains each edge.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lockpoint.recipes.encoded.choices import Choices
from lockpoint.recipes.encoded.graph import Package, Spelling, Style
from lockpoint.recipes.encoded.index import Entry, Index, Line, Range, Requirement, Version
from lockpoint.recipes.encoded.limits import COMPARISONS, EDGES, PACKAGES, Budget, Malformed
from lockpoint.recipes.encoded.outline import WELL_KNOWN, Outline


class Key(NamedTuple):
    """Names a package to the encoder and the decoder alike."""

    name: str
    written: bool
    number: int  # its place among the outline's packages if it is written there, or else among its crate's lines


# An imaginary package that depends on every release that no written package leads to.
UNREACHED = Key("", True, -1)


@dataclass
class Plan:
    """The answer to each question of the walk. The decoder's plan is empty."""

    written: list[Package] = field(default_factory=list)
    taken: dict[tuple[Key, Requirement], Key] = field(default_factory=dict)
    named: dict[Key, list[Key]] = field(default_factory=dict)  # the edges that no requirement explains, sorted
    without_checksum: set[Key] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # of the crates in `named` that no written package is named after


class _Release(NamedTuple):
    line: Line
    entry: Entry


def _find_releases(packages: Iterable[Package], index: Index) -> dict[Package, _Release]:
    """The last line with each package's version and checksum, since Cargo takes the last of duplicate lines."""
    wanted: defaultdict[str, dict[str, Package]] = defaultdict(dict)
    for each in packages:
        wanted[each.name][each.version] = each
    index.load(wanted)
    releases = {}
    for name, by_version in wanted.items():
        for line in reversed(index.lines(name)):
            if (package := by_version.get(line.version)) and package not in releases:
                entry = index.entry(name, line)
                if package.checksum.lower() in ("", entry.checksum):
                    releases[package] = _Release(line, entry)
    return releases


def _reached(starts: Sequence[Package]) -> set[Package]:
    reached, waiting = set(starts), list(starts)
    while waiting:
        found = set(waiting.pop().dependencies) - reached
        reached |= found
        waiting += found
    return reached


def make_plan(packages: Sequence[Package], spelling: Spelling, index: Index) -> Plan:
    # The writer takes the first written package for the root.
    candidates = packages[1:] if Style.ROOT in spelling.style else packages
    releases = _find_releases((each for each in candidates if each.source == spelling.crates_io), index)
    plan = Plan(written=[each for each in packages if each not in releases])
    keys = {each: Key(each.name, True, number) for number, each in enumerate(plan.written)}
    keys |= {each: Key(each.name, False, release.line.number) for each, release in releases.items()}
    plan.without_checksum = {keys[each] for each in releases if not each.checksum}

    for package in packages:
        by_name: defaultdict[str, list[Package]] = defaultdict(list)
        for edge in package.dependencies:
            by_name[edge.name].append(edge)
        unexplained = set(package.dependencies)
        for requirement in releases[package].entry.requirements if package in releases else ():
            fitting = [
                edge
                for edge in by_name[requirement.crate]
                if edge not in releases or requirement.allowed.holds(releases[edge].line.order)
            ]
            if fitting:
                edge = next((each for each in fitting if each in unexplained), fitting[0])
                plan.taken[keys[package], requirement] = keys[edge]
                unexplained.discard(edge)
        plan.named[keys[package]] = sorted(keys[edge] for edge in unexplained)
    plan.named[UNREACHED] = sorted(keys[each] for each in releases.keys() - _reached(plan.written))
    plan.names = {each.name for edges in plan.named.values() for each in edges} - {each.name for each in plan.written}
    return plan


class _Edge(NamedTuple):
    """A dependency whose package is yet to be chosen."""

    parent: Package
    crate: str
    allowed: Range | None  # None if no requirement explains the edge
    outdated: bool  # whether the parent was not its crate's first candidate, which makes the same likely here
    planned: Key | None  # the encoder's answer


class Walk:
    def __init__(self, outline: Outline, index: Index, choices: Choices, plan: Plan) -> None:
        self._index, self._choices, self._plan = index, choices, plan
        self._source = outline.spelling.crates_io
        self._packages = {
            Key(each.name, True, number): Package(each.name, each.version, each.source, each.checksum)
            for number, each in enumerate(outline.written)
        }
        self._written: dict[str, list[Key]] = {}
        for key in self._packages:
            self._written.setdefault(key.name, []).append(key)
        self._written_ranks = {key: rank for keys in self._written.values() for rank, key in enumerate(keys)}
        self._crates = outline.names + [name for name in WELL_KNOWN if choices.flag("known", name in plan.names)]
        self._names = sorted({*self._crates, *self._written})
        self._places = {name: place for place, name in enumerate(self._names)}
        self._chosen: defaultdict[str, dict[Key, Version]] = defaultdict(dict)
        self._last_taken: dict[str, bool] = {}  # by crate, when it was last optional
        self._wanted: set[str] = set()
        self._queue: deque[_Edge] = deque()
        self._edges, self._comparisons = Budget(EDGES), Budget(COMPARISONS)

    def run(self) -> list[Package]:
        """Every package with its dependencies, the written ones first."""
        for key, package in self._packages.items():
            self._follow_names(key, package)
        self._follow_names(UNREACHED, Package("", ""))
        self._index.load(self._crates)
        while self._queue:
            if not self._index.is_loaded(self._queue[0].crate):
                self._index.load({edge.crate for edge in self._queue})
            edge = self._queue.popleft()
            edge.parent.dependencies.append(self._choose_release(edge))
        return list(self._packages.values())

    def _follow_names(self, key: Key, package: Package) -> None:
        """Follow the edges that no requirement explains. Each is a step forward in the sorted list of names."""
        planned = iter(edges := self._plan.named.get(key, []))
        place = 0
        for _ in range(self._choices.number(("edges", key.written), len(edges))):
            target = next(planned, None)
            place += self._choices.number("step", self._places[target.name] - place if target else 0)
            if place >= len(self._names):
                raise Malformed
            self._follow(_Edge(package, self._names[place], None, False, target))

    def _follow_requirements(self, key: Key, package: Package, requirements: list[Requirement], outdated: bool) -> None:
        previous = None
        for requirement in requirements:
            crate, target = requirement.crate, self._plan.taken.get((key, requirement))
            if requirement.optional:
                context = "optional", crate in self._wanted, self._last_taken.get(crate), previous
                taken = previous = self._last_taken[crate] = self._choices.flag(context, target is not None)
            else:
                taken = self._choices.flag("required", target is not None)
            if taken:
                self._follow(_Edge(package, crate, requirement.allowed, outdated, target))

    def _follow(self, edge: _Edge) -> None:
        """Settle an edge to a written package at once, and queue one to a release."""
        self._edges.spend(1)
        self._wanted.add(edge.crate)
        namesakes, planned = self._written.get(edge.crate), edge.planned
        if namesakes and self._choices.flag("written", planned in self._written_ranks):
            key = self._choices.pick("namesake", namesakes, self._written_ranks[planned] if planned else 0)
            edge.parent.dependencies.append(self._packages[key])
        else:
            self._queue.append(edge)

    def _choose_release(self, edge: _Edge) -> Package:
        """A release that the walk has met before, or else a new one: unyanked first, then highest, then latest."""
        allowed, chosen, planned = edge.allowed or Range(), self._chosen[edge.crate], edge.planned
        self._comparisons.spend(len(chosen))
        fitting = [key for key, version in chosen.items() if allowed.holds(version)]
        if fitting and self._choices.flag(("again", edge.allowed is None), planned in chosen):
            return self._packages[self._choices.pick("chosen", fitting, fitting.index(planned) if planned else 0)]

        lines, taken = self._index.lines(edge.crate), {key.number for key in chosen}
        self._comparisons.spend(len(lines))
        candidates = [line for line in lines if allowed.holds(line.order) and line.number not in taken]
        candidates.sort(key=lambda line: (not line.yanked, line.order, line.number), reverse=True)
        context = "rank", None if edge.allowed is None else edge.outdated
        line = self._choices.pick(context, candidates, candidates.index(lines[planned.number]) if planned else 0)
        return self._add_release(edge.crate, line, line is not candidates[0] if len(candidates) > 1 else edge.outdated)

    def _add_release(self, crate: str, line: Line, outdated: bool) -> Package:
        key, entry = Key(crate, False, line.number), self._index.entry(crate, line)
        has_checksum = self._choices.flag("checksum", key not in self._plan.without_checksum)
        package = Package(crate, line.version, self._source, entry.checksum if has_checksum else "")
        self._packages[key], self._chosen[crate][key] = package, line.order
        PACKAGES.check(len(self._packages))
        self._follow_requirements(key, package, entry.requirements, outdated)
        self._follow_names(key, package)
        return package
