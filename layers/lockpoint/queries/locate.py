"""Locating the earliest commit that holds some releases, and explaining why there is none."""

from collections.abc import Iterator, Sequence

from lockpoint.cargo.index_entry import Release
from lockpoint.cargo.lockfile_checks import build_twin_note
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError
from lockpoint.history.model import Located, LockedChecksums
from lockpoint.history.protocol import Snapshot
from lockpoint.queries.spelling import likely_spellings

_MAX_EXPLAINED = 20  # how many packages are worth further reads to explain


def _is_later(version: str, releases: Sequence[Release]) -> bool:
    """Whether `version` could be a next release: it is higher than all that the crate has had in its range."""
    wanted, known = parse_version(version), filter(None, (parse_version(each.version) for each in releases))
    if not wanted or not releases:
        return False
    return all(each < wanted for each in known if each.compatible_range == wanted.compatible_range)


def _respelled(snapshot: Snapshot, name: str, version: str) -> str | None:
    """The other name under which the index has had this version."""
    known = snapshot.known_releases(likely_spellings(name)).values()
    return next((each.name for releases in known for each in releases if each.version == version), None)


def _likely_cause(snapshot: Snapshot, unknown: Sequence[tuple[str, str]], total: int) -> str:
    for name, version in unknown if len(unknown) <= _MAX_EXPLAINED else ():
        if spelling := _respelled(snapshot, name, version):
            return f"The name {name} is misspelled: the index has {spelling}, and Cargo matches names exactly."
    known = snapshot.known_releases({name for name, _ in unknown})
    if any(_is_later(version, known[name]) for name, version in unknown):
        return f"This lockfile looks newer than the mirror, which lacks {len(unknown):,} of its {total:,} packages."
    name, version = unknown[0]
    if not known[name]:
        return f"The mirror knows no crate named {name}: the name is misspelled, or the crate is new."
    deleted = "" if snapshot.complete else ", or was deleted before the mirrored history starts"
    return f"{name} {version} looks mistyped{deleted}, since the mirror has later versions of that crate."


def _twin_notes(snapshot: Snapshot, releases: LockedChecksums, mismatched: Sequence[tuple[str, str]]) -> Iterator[str]:
    packages = [each for each in releases if (each.name, each.version) in mismatched]
    known = snapshot.known_releases({each.name for each in packages})
    return (build_twin_note(each, releases[each], known[each.name]) for each in packages)


def locate(
    snapshot: Snapshot, releases: LockedChecksums, published: int | None = None, with_complete: bool = False
) -> Located:
    """As `Snapshot.earliest`, with an error that names its likely cause."""
    try:
        return snapshot.earliest(releases, published, with_complete)
    except LockpointError as error:
        if error.code == "unknown_version":
            sentences = [_likely_cause(snapshot, error.packages, len(releases)), error.message]
        elif error.code in ("checksum_mismatch", "mirror_needed") and error.packages:
            sentences = [error.message, *_twin_notes(snapshot, releases, error.packages[:_MAX_EXPLAINED])]
        else:
            raise
        message = " ".join(filter(None, sentences))
        raise LockpointError(error.code, message, error.packages, remedy=error.remedy) from error
