"""When a build of a repository's default branch would have taken a release, had it not kept to its lockfile."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError, first_few
from lockpoint.exposure.commits import LOCKFILE, ProjectHistory
from lockpoint.exposure.lockfiles import Entry, LockedGraph
from lockpoint.exposure.periods import Periods, joined
from lockpoint.exposure.releases import KnownReleases, Need
from lockpoint.exposure.resolving import Resolution, Taken
from lockpoint.exposure.workspaces import Via, Workspace, WorkspaceReader
from lockpoint.fixes.releases import allows
from lockpoint.times import format_time

Key = TypeVar("Key", bound=Hashable)


class _Times(Generic[Key]):
    """When each of some things held. It is told of the newest times first."""

    def __init__(self) -> None:
        self._periods = defaultdict[Key, list[tuple[int, int]]](list)

    def add(self, keys: Iterable[Key], periods: Periods) -> None:
        for key in keys:
            known = self._periods[key]
            for start, end in reversed(periods):
                known.append((start, known.pop()[1] if known and known[-1][0] == end else end))

    def all(self) -> dict[Key, Periods]:
        return {key: joined(periods) for key, periods in self._periods.items()}


class _Project:
    """What one workspace asked for, over time."""

    def __init__(self, known: KnownReleases) -> None:
        self._known = known
        self.needs = _Times[tuple[Need, Via]]()
        self.patches = _Times[tuple[str, str | None]]()
        self.updates = _Times[tuple[str, tuple[str, ...], Via]]()  # a locked crate, and its dependents' requirements
        self.unknowns = _Times[str]()

    def _requirements(self, dependent: PackageId, package: PackageId, workspace: Workspace) -> list[str]:
        """What `dependent` asks of a locked package. If that is not known, any compatible release is taken to do."""
        if dependent.source == CRATES_IO:
            release = next((each for each in self._known.of(dependent.name) if each.version == dependent.version), None)
            stated = self._known.requirements(release, package.name) if release else []
        elif not dependent.source and dependent.name in workspace.packages:
            stated = [
                n.requirement for n, via in workspace.needs if (n.crate, via[-1]) == (package.name, dependent.name)
            ]
            if not stated:  # the lockfile is behind the manifest
                return []
        else:
            stated = []
        version = parse_version(package.version)
        return [each for each in stated or [f"^{package.version}"] if version and allows(each, version)]

    def _updates(
        self, graph: LockedGraph, workspace: Workspace, crates: Collection[str]
    ) -> Iterator[tuple[str, tuple[str, ...], Via]]:
        """What `cargo update -p` has to satisfy, for each locked package of these crates."""
        for package in (each.id for each in graph.entries if each.id.name in crates and each.id.source == CRATES_IO):
            dependents = [each for each, children in graph.edges.items() if package in children]
            stated = {each: found for each in dependents if (found := self._requirements(each, package, workspace))}
            if stated:
                requirements = tuple(sorted({each for found in stated.values() for each in found}))
                yield package.name, requirements, min(map(graph.path_to, stated), key=len)

    def add(self, workspace: Workspace, entries: tuple[Entry, ...], crates: Collection[str], periods: Periods) -> None:
        """Note one state of the workspace, with the entries of its lockfile if it has one."""
        self.needs.add(workspace.needs, periods)
        if not entries:
            self.patches.add(workspace.patches, periods)
            self.unknowns.add(workspace.unknowns, periods)
            return
        graph, patched = LockedGraph(entries), {crate for crate, _ in workspace.patches}
        others = [each.id for each in entries if each.id.source != CRATES_IO]
        self.patches.add({(each.name, each.version) for each in others if each.name in patched}, periods)
        self.updates.add(set(self._updates(graph, workspace, crates)), periods)
        # The lockfile stands in for the manifests that are not at hand, such as a git dependency's.
        unread = [each for each in others if each.source or each.name not in workspace.packages]
        edges = [(parent, child) for parent in unread for child in graph.edges[parent] if child.source == CRATES_IO]
        self.needs.add({(Need(c.name, f"^{c.version}"), graph.path_to(parent)) for parent, c in edges}, periods)


def _not_judged(path: str, unknowns: Mapping[str, Periods]) -> LockpointError:
    periods = joined(period for each in unknowns.values() for period in each)
    return LockpointError(
        "not_judged",
        f"At times between {format_time(periods[0][0])} and {format_time(periods[-1][1] - 1)} there was no usable "
        f"{path}, and {first_few(sorted(unknowns), 3, '; ')}. So a build may have taken more than is known.",
    )


def would_take(
    history: ProjectHistory,
    lockfiles: Mapping[str, tuple[Entry, ...]],
    known: KnownReleases,
    crates: Collection[str],
    during: Periods,
    report: Callable[[LockpointError], None],
) -> Iterator[tuple[str, Taken]]:
    """What a fresh resolution, or an update of one of `crates`, would have taken, with the lockfile's path."""
    reader, projects = WorkspaceReader(history.repository.blob), defaultdict[str, _Project](lambda: _Project(known))
    for periods, files in history.default_branch_states(during):
        for folder, workspace in reader.workspaces(files).items():
            path = posixpath.join(folder, LOCKFILE)
            projects[path].add(workspace, lockfiles.get(files.get(path, ""), ()), crates, periods)
    for path, project in sorted(projects.items()):
        resolution = Resolution(known, during, project.patches.all())
        yield from ((path, each) for each in resolution.run(project.needs.all()))
        for (crate, requirements, via), periods in project.updates.all().items():
            yield from ((path, Taken(*each, via)) for each in resolution.highest(crate, requirements, periods))
        if unknowns := project.unknowns.all():
            report(_not_judged(path, unknowns))
        if not resolution.is_settled:
            message = f"The requirements behind {path} conflict too often to tell what a build would have taken."
            report(LockpointError("not_judged", message))
