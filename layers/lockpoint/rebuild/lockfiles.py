"""Checking the Cargo.lock in a crate. Cargo ignores it in a dependency, but `cargo install --locked` builds from it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from lockpoint.cargo.lockfile import Lockfile, PackageId, parse_lockfile
from lockpoint.cargo.manifest import Manifest, parse_manifest
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import parse_requirement, parse_version
from lockpoint.errors import LockpointError
from lockpoint.queries.answer import Answer
from lockpoint.sources.package import Package
from lockpoint.sources.published import LOCKFILE, MANIFEST, Published
from lockpoint.sources.trees import join
from lockpoint.times import parse_time

_CARGO_1_68 = parse_time("2023-03-09")


def _allows_both(manifest: Manifest, first: PackageId, second: PackageId) -> bool:
    versions = [parse_version(first.version), parse_version(second.version)]
    written = (each.table.version or "*" for each in manifest.dependencies() if each.crate == first.name)
    requirements = filter(None, map(parse_requirement, written))
    return any(all(version and each.matches(version) for version in versions) for each in requirements)


def _changes(published: Lockfile, committed: Lockfile, manifest: Manifest) -> Iterator[str]:
    """Cargo keeps a committed version unless a new requirement rules it out.

    That can come from the crate's own manifest, or from a dependent that the committed lockfile does not have.
    """
    dependents = defaultdict(list)
    for each, package in published.packages.items():
        for dependency in package.dependencies:
            dependents[dependency].append(each)

    def as_committed(each: PackageId) -> PackageId | None:
        """A member of the workspace is a path there, and a release in the crate."""
        return next((same for same in (each, each._replace(source="")) if same in committed.packages), None)

    for each, checksum in published.locked_releases.items():
        if each in committed.packages and committed.packages[each].checksum not in (None, checksum):
            yield f"{each} has another checksum"
        known = {dependent: same for dependent in dependents[each] if (same := as_committed(dependent))}
        if as_committed(each) or len(known) < len(dependents[each]):
            continue
        replaced = {
            old.version
            for dependent, same in known.items()
            for old in committed.packages[same].dependencies
            if (old.name, old.source) == (each.name, CRATES_IO)
            and old not in published.packages[dependent].dependencies
            and all(other.source or _allows_both(manifest, old, each) for other in known)
        }
        if replaced:
            yield f"{each} in place of {min(replaced)}"


def contradictions(published: Published, package: Package) -> list[str]:
    """Where the crate's lockfile has not kept what the source's lockfile has, if the source has one."""
    if file := package.tree.file(join(package.root.folder, LOCKFILE)):
        committed = package.tree.read(file)
        with suppress(LockpointError, ValueError):  # Cargo would not have started from one that it cannot read
            manifest = parse_manifest(published.files[MANIFEST])
            return list(_changes(parse_lockfile(published.files[LOCKFILE]), parse_lockfile(committed), manifest))
    return []


def why_not_binding(published: Published, package: Package, arrival: Answer) -> str | None:
    """Why the publisher's Cargo may not have started from the source's lockfile."""
    if package.tree.revision is None:
        return "Without git, nothing shows whether that file was committed."
    is_old = parse_time(arrival["committed_at"] or "") < _CARGO_1_68
    may_be_old = not arrival["exact"] and "autobins" not in published.manifest["package"]  # 1.80 always writes that
    if package.root is not package and (is_old or may_be_old) and parse_lockfile(published.files[LOCKFILE]).format < 4:
        return "Cargo before 1.68 ignored it for a workspace member."
    return None
