"""What a stack has stored about releases' sources. docs/watching.md explains how it gets there."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, NamedTuple, Protocol

from msgspec import Meta

from lockpoint.cargo.lockfile import PackageId
from lockpoint.errors import PackageName
from lockpoint.history.model import Time
from lockpoint.queries.findings import LockedRelease

DIFFERENT = "different"


class CrateFile(NamedTuple):
    """A verdict is about one file, so it says nothing of a release that was replaced."""

    name: str
    version: str
    checksum: str


class SourceVerdict(PackageName):
    checksum: str
    verdict: Annotated[
        str, Meta(description="Later releases may add verdicts.", examples=["equivalent", DIFFERENT, "unverified"])
    ]
    reason: Annotated[str | None, Meta(description="Why it is unverified.")]
    repository: Annotated[str | None, Meta(description="The publisher's own claim.")]
    revision: str | None
    package: Annotated[str | None, Meta(description="Its folder in the source.")]
    differences: Annotated[list[str], Meta(description="Paths in the crate. Each list ends after 100.")]
    manifest_keys: list[str]
    explanations: list[str]
    warnings: list[str]
    build_script: bool
    proc_macro: bool
    checked_at: Time


class SourceVerdicts(Protocol):
    def get(self, files: Collection[CrateFile]) -> Mapping[CrateFile, SourceVerdict]:
        """The verdicts of those that today's comparison has checked. A failed read raises."""


def crate_file(release: LockedRelease) -> CrateFile | None:
    """For an input with no checksums, the index's file, or its last if the release was removed."""
    line = release.current_line
    checksum = line.checksum if line else release.checksum or next(reversed(release.index_checksums), None)
    return CrateFile(release.package.name, release.package.version, checksum) if checksum else None


def verdicts_of(verdicts: SourceVerdicts, releases: Iterable[LockedRelease]) -> dict[PackageId, SourceVerdict]:
    packages = {file: each.package for each in releases if (file := crate_file(each))}
    found = verdicts.get(packages)
    return {package: found[file] for file, package in packages.items() if file in found}
