"""What happened to a version, worked out from its states."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from lockpoint.cargo.index_entry import Release
from lockpoint.history.model import Commit, VersionState
from lockpoint.history.protocol import Snapshot

EventKind = Literal["present", "published", "yanked", "unyanked", "removed", "replaced"]


class VersionChange(Struct, frozen=True):
    kind: EventKind
    commit: Commit
    exact: bool  # False if it happened at some time before the known history starts
    checksum: str | None = None  # of a release that arrived


def _checksums(releases: Sequence[Release]) -> set[str]:
    return {each.checksum for each in releases}


def changes(states: Sequence[VersionState], snapshot: Snapshot) -> Iterator[VersionChange]:
    """Oldest first. A version that arrives yanked has two changes in one commit.

    Of duplicate index lines, Cargo takes the last, so that one says whether the version is yanked.
    """
    before: Sequence[Release] = ()
    for state in states:
        commit, exact, now = state.since or snapshot.oldest, state.exact, state.releases
        if now and not before:
            yield VersionChange("published" if state.since else "present", commit, exact, now[-1].checksum)
        elif now and _checksums(now) != _checksums(before):
            yield VersionChange("replaced", commit, exact, now[-1].checksum)
        elif before and not now:
            yield VersionChange("removed", commit, exact)
        if now and now[-1].yanked != (bool(before) and before[-1].yanked):
            yield VersionChange("yanked" if now[-1].yanked else "unyanked", commit, exact)
        before = now
