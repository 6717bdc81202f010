"""The earliest commit that holds every locked release."""

from collections.abc import Iterable, Mapping, Sequence

from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import Code, LockpointError, Remedy, first_few
from lockpoint.history.head import Head
from lockpoint.history.model import Commit, LockedChecksums
from lockpoint.history.objects.shard import FOREVER, Shard, Span
from lockpoint.times import format_time

Presence = Mapping[PackageId, Sequence[Span]]  # when each release was in the index


def _error(
    code: Code, message: str, culprits: Iterable[PackageId], head: Head, remedy: Remedy | None = None
) -> LockpointError:
    """An error about `culprits`. On an incomplete mirror it says where history starts, and suggests older history."""
    if not head.reaches_start and code != "mirror_behind":
        message += f" Only history since {format_time(head.first.time)} is mirrored."
        remedy = remedy or Remedy.OLDER_HISTORY
    if head.gaps and code != "mirror_behind":
        message += f" The index's history {first_few(head.gaps)} is lost."
    return LockpointError(code, message, [(each.name, each.version) for each in culprits], remedy=remedy)


def unknown_versions(absent: LockedChecksums, shards: Mapping[str, Shard], head: Head) -> list[PackageId]:
    """The releases whose version the index never had, with any checksum."""
    return [each for each in absent if not shards[each.name].spans(each.name, each.version, None, head)]


def _looks_newer(package: PackageId, shard: Shard) -> bool:
    """Whether the mirror knows the crate, and no version of it that is compatible with this one and higher."""
    wanted = parse_version(package.version)
    known = [version for version in map(parse_version, shard.versions) if version]
    if wanted is None or not known:
        return False
    return not any(each.compatible_range == wanted.compatible_range and each > wanted for each in known)


def _both_checksums(package: PackageId, locked: str | None, shard: Shard, head: Head) -> str:
    releases = [release for state in shard.states(package.version, head) for release in state.releases]
    known = dict.fromkeys(release.checksum for release in releases if release.name == package.name)
    return f"{package} has {locked} in the lockfile, but {' or '.join(known)} in the index"


def absence_error(
    absent: LockedChecksums, shards: Mapping[str, Shard], head: Head, published: int | None
) -> LockpointError:
    """The error for releases that were never in the mirrored history."""
    unknown = unknown_versions(absent, shards, head)
    head_at = format_time(head.last.time)
    if unknown and published is not None and published > head.last.time:
        message = f"The mirror ends at {head_at}, before the publish time, and lacks {first_few(unknown)}."
        return _error("mirror_behind", message, unknown, head, Remedy.NEWER_HISTORY)
    if unknown:
        message = f"Never in the mirrored history, which ends at {head_at}: {first_few(unknown)}."
        if unreadable := sorted({each.name for each in unknown if shards[each.name].malformed}):
            message += f" The index has had malformed lines for {first_few(unreadable)}, which count as no release."
        # Older history helps only with a release that was deleted before the mirror starts, which is rare.
        newer = head.reaches_start or any(_looks_newer(each, shards[each.name]) for each in unknown)
        return _error(
            "unknown_version", message, unknown, head, Remedy.NEWER_HISTORY if newer else Remedy.OTHER_HISTORY
        )
    details = [_both_checksums(each, checksum, shards[each.name], head) for each, checksum in absent.items()]
    message = (
        f"The index never had the lockfile's checksum: {first_few(details, separator='; ')}. "
        "Find out why before you trust this lockfile."
    )
    return _error("checksum_mismatch", message, absent, head)


def _never_together(spans: Presence) -> list[PackageId]:
    """Packages that were deleted before another was published, and the ones published after.

    If there are none, the packages that left the index and came back.
    """
    last_arrival = max(each[0].since.position for each in spans.values())
    first_end = min(each[-1].end for each in spans.values())
    apart = [p for p, each in spans.items() if each[-1].end <= last_arrival or each[0].since.position >= first_end]
    return apart or [
        p
        for p, each in spans.items()
        if each[0].since.position == last_arrival or len(each) > 1 or each[-1].end == first_end
    ]


def earliest(spans: Presence, head: Head) -> Commit:
    """The first commit at which all the releases are present. Each must have at least one span."""
    candidate = max([head.first, *(each[0].since for each in spans.values())])
    interrupted = [each for each in spans.values() if each[0].end != FOREVER]  # the others are there from then on
    while True:
        ahead = [next((s.since for s in each if s.end > candidate.position), None) for each in interrupted]
        if None in ahead:
            culprits = _never_together(spans)
            message = (
                f"No commit holds all of {first_few(culprits)}: one was deleted before another was published. "
                "Update the deleted one."
            )
            raise _error("never_together", message, culprits, head)
        latest = max(filter(None, ahead), default=candidate)
        if latest.position <= candidate.position:
            return candidate
        candidate = latest
