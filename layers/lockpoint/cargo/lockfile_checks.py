"""Signs that a lockfile, although it can be read, is not as Cargo should have left it."""

from collections import defaultdict
from collections.abc import Iterable

from lockpoint.cargo.index_entry import Release
from lockpoint.cargo.lockfile import Lockfile, PackageId
from lockpoint.cargo.semver import parse_version
from lockpoint.cargo.source import parse_source
from lockpoint.errors import LockpointError

CUT_OFF = "It was cut off, or is not Cargo's. Restore it from version control, or have Cargo write it again."
_TOO_EARLY = "If it was cut off, the true commit may be later."


def cut_off_warnings(lockfile: Lockfile) -> list[str]:
    """Warnings for a file that may have lost its end. Packages are sorted by name, and format 1 ends in checksums."""
    warnings = []
    if all(each.source for each in lockfile.packages):
        warnings.append(f"This lockfile has no workspace package, and Cargo always writes one. {_TOO_EARLY}")
    checksums = lockfile.locked_releases.values()
    if checksums and not any(checksums):
        warnings.append(
            "This lockfile has no checksums, so its packages were matched by name and version alone. "
            f"Cargo has written checksums since 2016. {_TOO_EARLY}"
        )
    return warnings


def check_whole(lockfile: Lockfile, *, says_generated: bool) -> None:
    """Refuse a file that ends before its workspace's packages. Cargo locks nothing that the workspace does not need.

    A file written by hand may leave the edges out, if it lists the project first.
    """
    workspace = [package for each, package in lockfile.packages.items() if not each.source]
    if len(workspace) == len(lockfile.packages) or any(each.dependencies for each in workspace):
        return
    if says_generated or next(iter(lockfile.packages)).source:
        message = f"This lockfile has no workspace package that needs the others. {CUT_OFF}"
        raise LockpointError("invalid_lockfile", message)


def unneeded(lockfile: Lockfile) -> list[PackageId]:
    """The packages that no path package leads to."""
    waiting = [each for each in lockfile.packages if not each.source]
    if lockfile.format <= 2:  # where an edge to the branch `master` cannot be told from one to the default branch
        waiting += (each for each in lockfile.packages if parse_source(each.source).names_master)
    reached = set(waiting)
    while waiting:
        package = lockfile.packages[waiting.pop()]
        found = {edge for edge in (*package.dependencies, package.replace) if edge} - reached
        reached |= found
        waiting += found
    return sorted(lockfile.packages.keys() - reached)


def clashing(packages: Iterable[PackageId]) -> list[PackageId]:
    """The packages that share a crate, a source and a compatible range with another. Cargo never locks two such."""
    groups = defaultdict(list)
    for each in packages:
        if each.source and (version := parse_version(each.version)):
            groups[each.name, each.source, version.compatible_range].append(each)
    return sorted(each for group in groups.values() if len(group) > 1 for each in group)


def build_twin_note(package: PackageId, checksum: str | None, releases: Iterable[Release]) -> str:
    """A sentence for a package that is locked with its twin's checksum, or else nothing.

    `releases` are any that the package's crate has had.
    """
    number = package.version.partition("+")[0]
    for twin in releases:
        is_twin = twin.version != package.version and twin.version.partition("+")[0] == number
        if is_twin and twin.name == package.name and twin.checksum == checksum:
            return (
                f"The checksum locked for {package} is that of {twin.name} {twin.version}. Old Cargo mixes up versions "
                "that differ only in `+build`, so this need not be tampering. Update that package to mend it."
            )
    return ""
