"""What every kind of input comes down to: the packages that it names, and what depends on what."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from lockpoint.cargo.lockfile import Lockfile, PackageId
from lockpoint.cargo.lockfile_checks import cut_off_warnings
from lockpoint.cargo.names import CRATES_IO
from lockpoint.errors import first_few
from lockpoint.history.model import LockedChecksums

_MAX_VIA = 50  # a chain of n packages would otherwise make a reply of n * n names

InputKind = Literal["lockfile", "crate", "cyclonedx", "spdx", "auditable"]


class Inventory(Struct, frozen=True, kw_only=True):
    kind: InputKind
    releases: LockedChecksums  # the crates.io packages, in order
    others: Sequence[PackageId] = ()  # path, git and other registries' packages, in order
    edges: Mapping[PackageId, Sequence[PackageId]] = {}
    workspace: Sequence[PackageId] = ()
    # Releases that count as crates.io's by name and version alone, since the input gives no source or checksum.
    assumed: frozenset[PackageId] = frozenset()
    warnings: Sequence[str] = ()
    lockfile: Lockfile | None = None  # only a lockfile can have a recipe

    def with_crate(self, crate: "Inventory") -> "Inventory":
        """A lockfile's packages, and the release of the `.crate` that holds it, which is a path package in there."""
        own = {each._replace(source="") for each in crate.releases}
        releases = dict(sorted({**self.releases, **crate.releases}.items()))
        return replace(self, releases=releases, others=[each for each in self.others if each not in own])

    def without_crate(self) -> "Inventory":
        """What `find` looks for. A `.crate` was published after its lockfile was written."""
        return inventory_of(self.lockfile) if self.lockfile else self

    def dependents(self) -> dict[PackageId, PackageId | None]:
        """For each package that the workspace reaches, the one before it on a shortest path."""
        reached: dict[PackageId, PackageId | None] = dict.fromkeys(self.workspace)
        waiting = deque(reached)
        while waiting:
            parent = waiting.popleft()
            for child in self.edges.get(parent, ()):
                if child not in reached:
                    reached[child] = parent
                    waiting.append(child)
        return reached


def path_to(package: PackageId, dependents: Mapping[PackageId, PackageId | None]) -> list[str]:
    """The names of the packages by which the workspace reaches `package`."""
    path: list[str] = []
    parent = dependents.get(package)
    while parent and len(path) < _MAX_VIA:
        path.append(parent.name)
        parent = dependents[parent]
    return path[::-1]


def inventory_of(lockfile: Lockfile) -> Inventory:
    others = sorted(each for each in lockfile.packages if each.source != CRATES_IO)
    return Inventory(
        kind="lockfile",
        releases=lockfile.locked_releases,
        others=others,
        edges={
            each: (*package.dependencies, package.replace) if package.replace else package.dependencies
            for each, package in lockfile.packages.items()
        },
        workspace=[each for each in others if not each.source],
        warnings=cut_off_warnings(lockfile),
        lockfile=lockfile,
    )


def listing(packages: Iterable[PackageId]) -> str:
    """The first few packages, without their sources, for a message."""
    return first_few(f"{each.name} {each.version}" for each in packages)
