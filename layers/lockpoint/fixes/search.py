"""The fix for one finding, and the shortest list of commands that fixes the most."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Annotated, NotRequired, Protocol, TypedDict

from msgspec import Meta

from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.errors import PackageName
from lockpoint.fixes.releases import IndexRelease, allows
from lockpoint.fixes.update import Graph, Need, Refusal, Requirements, Update, reached, try_update, version_of

_RELEASES_TO_TRY = 3  # a later release seldom needs less than an earlier one
_MAX_DEPTH = 4  # how far up a chain of dependents the list of commands goes

Wanted = Callable[[IndexRelease], bool]


class Blocker(PackageName):
    requires: Annotated[str | None, Meta(description="Null if the dependent's manifest was not at hand.")]
    first_allowing: Annotated[str | None, Meta(description="The dependent's first release that would not block.")]
    manifest: NotRequired[Annotated[str, Meta(description="For the project's own package, beside the lockfile.")]]
    line: NotRequired[int]
    dependency: NotRequired[Annotated[str, Meta(description="If `requires` is about a crate that the fix needs.")]]


class Fix(TypedDict):
    version: str
    command: Annotated[list[str] | None, Meta(description="Null if Cargo would refuse the update.")]
    blocked_by: list[Blocker]


class Avoid(TypedDict):
    """The suspicious release that a plain `cargo update` would move to."""

    version: str
    reasons: list[str]


class Judge(Protocol):
    def is_clean(self, release: IndexRelease) -> bool:
        """Whether the release would have no finding."""

    def is_settled(self, release: IndexRelease) -> bool:
        """Whether it has been in the index for long enough to be recommended, and is not suspicious."""

    def suspicion(self, release: IndexRelease) -> list[str]:
        """Why it looks like a takeover, if it does."""


class Fixer:
    """Searches for fixes in one lockfile. Call its methods through `releases.complete`."""

    def __init__(self, graph: Graph, requirements: Requirements, judge: Judge) -> None:
        self._graph, self._requirements, self._judge = graph, requirements, judge
        self._releases = requirements.releases
        self._known_others: dict[tuple[PackageId, bool], list[IndexRelease]] = {}

    def _is_good(self, release: IndexRelease) -> bool:
        return not release.yanked and self._judge.is_clean(release) and self._judge.is_settled(release)

    def _others(self, package: PackageId, *, later: bool = True) -> list[IndexRelease]:
        """The unyanked releases on one side of a package, nearest first. Pre-releases only follow a pre-release."""
        if (package, later) not in self._known_others:
            if (releases := self._releases.of(package.name)) is None:
                return []
            version = version_of(package)
            rank = version[:4]  # without the build
            self._known_others[package, later] = [
                each
                for each in (releases.values() if later else reversed(releases.values()))
                if (each.version[:4] > rank if later else each.version[:4] < rank)
                and not each.yanked
                and (not each.version.is_prerelease or version.is_prerelease)
            ]
        return self._known_others[package, later]

    def _update(self, graph: Graph, package: PackageId, wanted: Wanted, may_go_back: bool) -> Update | None:
        """The smallest upgrade that Cargo would accept, or else the smallest step back."""
        for later in (True, False) if may_go_back else (True,):
            if not any(map(wanted, others := self._others(package, later=later))):
                continue
            for need in self._requirements.on(graph, package):
                others = list(filter(need.allows, others))
            for release in islice(filter(wanted, others), _RELEASES_TO_TRY):
                outcome = try_update(graph, self._requirements, package, release)
                if isinstance(outcome, Update) and not self._brings_a_suspicious_release(graph, outcome):
                    return outcome
        return None

    def _brings_a_suspicious_release(self, graph: Graph, update: Update) -> bool:
        """Cargo takes the newest release of whatever else the update needs."""
        arrivals = (self._releases.get(each) for each in update.graph.edges.keys() - graph.edges.keys())
        return any(self._judge.suspicion(each) for each in arrivals if each)

    def to_avoid(self, package: PackageId) -> Avoid | None:
        needs = self._requirements.on(self._graph, package)
        newest = next((each for each in reversed(self._others(package)) if all(n.allows(each) for n in needs)), None)
        reasons = self._judge.suspicion(newest) if newest else []
        return Avoid(version=newest.id.version, reasons=reasons) if newest and reasons else None

    def _command(self, graph: Graph, update: Update) -> list[str]:
        """Cargo applies `--precise` to the first package, and only frees the others.

        Where an earlier command may have moved a package, only its compatible range is named, as in `syn@1`.
        """
        command = ["cargo", "update"]
        for each in (update.package, *update.freed):
            version = version_of(each)
            may_have_moved = each not in self._graph.edges or (graph is not self._graph and each != update.package)
            is_loose = may_have_moved and not version.is_prerelease
            spec = f"{each.name}@{'.'.join(map(str, version.compatible_range)) if is_loose else each.version}"
            has_namesake = any(other.source != CRATES_IO for other in graph.by_name[each.name])
            command += ["-p", f"{CRATES_IO}#{spec}" if has_namesake else spec]
        return [*command, "--precise", update.to.version]

    def _unblocking(self, crate: str, goals: Sequence[IndexRelease]) -> Wanted:
        """Tells whether a dependent's release allows one of `goals`, or does without the crate."""
        verdicts: dict[str, bool] = {}

        def allows_a_goal(requirement: str) -> bool:
            if requirement not in verdicts:
                verdicts[requirement] = any(allows(requirement, each.version) for each in goals)
            return verdicts[requirement]

        return lambda release: all(allows_a_goal(each.req) for each in release.dependencies.get(crate, ()))

    def _blocker(self, need: Need, dependent: PackageId, goals: Sequence[IndexRelease]) -> Blocker:
        unblocks = self._unblocking(need.package.name, goals)
        later = self._others(dependent) if dependent.source == CRATES_IO else ()
        first = next((each.id.version for each in later if unblocks(each) and self._judge.is_settled(each)), None)
        blocker = Blocker(
            name=dependent.name, version=dependent.version, requires=need.requirement, first_allowing=first
        )
        if need.declared:
            blocker["manifest"], blocker["line"] = need.declared.manifest, need.declared.line
        return blocker

    def fix(self, package: PackageId, clears: Wanted, may_go_back: bool) -> Fix | None:
        """The way to the nearest release that `clears` a finding, and has none of its own."""

        def wanted(release: IndexRelease) -> bool:
            return clears(release) and self._is_good(release)

        graph = self._graph
        if update := self._update(graph, package, wanted, may_go_back):
            return Fix(version=update.to.version, command=self._command(graph, update), blocked_by=[])
        if not (goals := list(filter(wanted, self._others(package)))):
            return None
        unmet = [(each, goals) for each in self._requirements.on(graph, package) if not each.allows(goals[0])]
        if not unmet:
            if not isinstance(outcome := try_update(graph, self._requirements, package, goals[0]), Refusal):
                return None  # it would bring a suspicious release with it
            unmet = [(need, [release, *self._others(release.id)]) for need, release in outcome.unmet]
        blockers = {}
        for need, releases in unmet:
            if need.dependent:
                blocker = blockers[need._replace(features=())] = self._blocker(need, need.dependent, releases)
                if need.package.name != package.name:
                    blocker["dependency"] = need.package.name
        return Fix(version=goals[0].id.version, command=None, blocked_by=list(blockers.values()))

    def _steps(
        self, graph: Graph, package: PackageId, wanted: Wanted, may_go_back: bool = False, depth: int = 0
    ) -> list[Update] | None:
        """The updates that rid the lockfile of `package`: its own, after those of the dependents that block it."""
        if update := self._update(graph, package, wanted, may_go_back):
            return [update]
        if depth == _MAX_DEPTH or not (goals := list(filter(wanted, self._others(package)))):
            return None
        needs = self._requirements.on(graph, package)
        blocking = [each.dependent for each in needs if each.dependent and not any(map(each.allows, goals))]
        if not blocking or any(each.source != CRATES_IO for each in blocking):
            return None
        unblocks, steps = self._unblocking(package.name, goals), list[Update]()
        for dependent in dict.fromkeys(blocking):
            if dependent in graph.edges:
                more = self._steps(graph, dependent, lambda r: unblocks(r) and self._is_good(r), depth=depth + 1)
                if more is None:
                    return None
                steps, graph = steps + more, more[-1].graph
        if package not in graph.edges:
            return steps
        update = self._update(graph, package, wanted, may_go_back)
        return [*steps, update] if update else None

    def _ended(self, graph: Graph, troubled: Iterable[PackageId]) -> set[PackageId]:
        """The troubled packages that are gone from `graph`, with nothing bad in their place."""

        def arrivals(name: str) -> Iterator[IndexRelease | None]:
            return (self._releases.get(each) for each in graph.by_name.get(name, ()) if each not in self._graph.edges)

        gone = (each for each in troubled if each not in graph.edges)
        return {each for each in gone if all(release and self._is_good(release) for release in arrivals(each.name))}

    def _is_foreseeable(self, steps: Sequence[Update]) -> bool:
        """Where new crates come and other packages move too, Cargo may well choose other versions."""
        arrivals = steps[-1].graph.edges.keys() - self._graph.edges.keys() - {each.to for each in steps}
        return len({each.name in self._graph.by_name for each in arrivals}) < 2

    def commands(
        self, troubled: Sequence[PackageId], may_go_back: Collection[PackageId]
    ) -> tuple[list[list[str]], set[PackageId]]:
        """Commands to run in order, and the troubled packages that they rid the lockfile of.

        One update often ends several findings. So this picks the update that ends the most, again and again. It runs
        dependencies first, since updating a package can move them from the versions that later commands name.
        """

        @cache
        def steps_for(graph: Graph, package: PackageId) -> list[Update]:
            return self._steps(graph, package, self._is_good, package in may_go_back) or []

        alone = {each: steps for each in troubled if (steps := steps_for(self._graph, each))}
        ends = {
            each: self._ended(steps[-1].graph, troubled if self._is_foreseeable(steps) else [each])
            for each, steps in alone.items()
        }
        chosen, left = [], set[PackageId]().union(*ends.values())
        while left:
            chosen.append(max(ends, key=lambda each: len(ends[each] & left) / len(alone[each])))
            left -= ends[chosen[-1]]
        chosen.sort(key=lambda each: len(reached(self._graph.edges, [alone[each][0].package])))
        graph, commands = self._graph, []
        for package in dict.fromkeys([*chosen, *alone]):
            steps = steps_for(graph, package) if package in graph.edges else []
            if steps and len(self._ended(steps[-1].graph, troubled)) > len(self._ended(graph, troubled)):
                for update in steps:
                    commands.append(self._command(graph, update))
                    graph = update.graph
        return commands, self._ended(graph, troubled)
