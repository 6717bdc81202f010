"""What differs between the packages of two lockfiles."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.semver import Version, parse_version


class PackageChange(NamedTuple):
    """One package that took another's place, or was added or dropped."""

    name: str
    old: PackageId | None
    new: PackageId | None


def _version(package: PackageId) -> Version:
    version = parse_version(package.version)
    assert version  # the reader of lockfiles has checked it
    return version


# How a dropped package finds the one that took its place, closest first.
_LIKENESSES: tuple[Callable[[PackageId], Hashable], ...] = (
    lambda each: (each.name, each.version),
    lambda each: (each.name, _version(each).compatible_range),
    lambda each: each.name,
)


def changed_packages(old: Iterable[PackageId], new: Iterable[PackageId]) -> list[PackageChange]:
    """By name and version. Of several versions of a crate, compatible ones pair up first, and then the highest."""
    before, after = set(old), set(new)
    dropped, added, changes = before - after, after - before, []
    for likeness in _LIKENESSES:
        successors = defaultdict(list)
        for each in sorted(added, key=lambda each: (_version(each), each)):
            successors[likeness(each)].append(each)
        for each in sorted(dropped, key=lambda each: (_version(each), each), reverse=True):
            if alike := successors[likeness(each)]:
                changes.append(PackageChange(each.name, each, successor := alike.pop()))
                dropped.remove(each)
                added.remove(successor)
    changes += [PackageChange(each.name, each, None) for each in dropped]
    changes += [PackageChange(each.name, None, each) for each in added]
    return sorted(changes, key=lambda change: (change.name, [(_version(each), each) for each in change[1:] if each]))
