"""The advisories' part of `lockpoint sync` and `lockpoint check`."""

from lockpoint.advisories.repository import NO_ADVISORIES, AdvisoryRepository
from lockpoint.advisories.sources import is_stale
from lockpoint.advisories.store import (
    HEAD_KEY,
    AdvisoryHead,
    StoredAdvisories,
    damaged_objects,
    do_without_advisories,
    sync_advisories,
)
from lockpoint.apps.cli.output import warn
from lockpoint.blobs.base import Blobs
from lockpoint.errors import LockpointError
from lockpoint.git.access import GitAccess
from lockpoint.git_settings import advisory_repository
from lockpoint.times import format_time


def update_advisories(blobs: Blobs, repository: AdvisoryRepository | None, location: str | None) -> AdvisoryHead:
    """A failure is only a warning while the store's advisories are fresh, since audits can still pass."""
    if repository is None:
        head = do_without_advisories(blobs, drop=location == NO_ADVISORIES)
        if head.source:
            warn(f"the store's advisories from {head.source} will go stale. Name them with --advisories.")
        return head
    try:
        head = sync_advisories(blobs, repository)
    except LockpointError as error:
        kept = StoredAdvisories(blobs).head()
        if kept is None or kept.source != repository.name or is_stale(kept, "now"):
            raise LockpointError(error.code, f"{error.message} The index itself is mirrored.") from error
        warn(f"{error.message} Audits go on with those that were current at {format_time(kept.checked)}.")
        return kept
    for problem in head.unreadable:
        warn(f"the advisory {problem}. An audit reports that for each version of its crate.")
    return head


def check_advisories(
    blobs: Blobs, location: str | None, index: str | None, access: GitAccess, repair: bool
) -> dict[str, str]:
    """The advisories' damaged objects. A repair reads the repository that they came from, unless one is named."""
    problems = damaged_objects(blobs)
    if problems and repair:
        head = None if HEAD_KEY in problems else StoredAdvisories(blobs).head()
        if repository := advisory_repository(location or (head.source if head else None), index, access):
            sync_advisories(blobs, repository, repair=True)
        elif location == NO_ADVISORIES:
            do_without_advisories(blobs, drop=True)
        else:
            message = "The store no longer says where its advisories came from. Give --advisories REPO, or `none`."
            raise LockpointError("invalid_request", message)
    return problems
