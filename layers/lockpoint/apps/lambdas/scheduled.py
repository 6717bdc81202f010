"""The scheduled mirror: one run that follows the index for as long as it has time."""

import time
from collections.abc import Callable
from contextlib import suppress

from lockpoint.advisories.repository import NO_ADVISORIES
from lockpoint.advisories.store import do_without_advisories, sync_advisories
from lockpoint.apps.telemetry import emit_metrics, recorded
from lockpoint.blobs.base import Blobs
from lockpoint.git.access import GitAccess
from lockpoint.git.upstream import Upstream
from lockpoint.git_settings import advisory_repository
from lockpoint.history.head import read_head
from lockpoint.mirror.timed_sync import TimedSync

_ADVISORY_SECONDS = 60  # the most that waiting for their repository may take from the index


def run_mirror(
    blobs: Blobs, upstream: Upstream, seconds_left: Callable[[], float], fill: Callable[[], None] | None
) -> dict[str, object]:
    """Sync the store, and return the run's log record. If the store is empty, `fill` is called instead, if given."""
    timed = TimedSync(blobs, upstream, seconds_left)
    sync = timed.sync
    with recorded("mirror") as report:
        head = read_head(blobs)
        report["from"] = head.last.id if head.segments else None
        try:
            if fill and not head.segments:
                fill()
                report["outcome"] = "filling"
            else:
                report["outcome"] = timed.run()
                head = read_head(blobs)
        finally:
            report.update(head=head.last.id if head.segments else None, commits=sync.commits, **sync.tally.summary())
            report.update(git_requests=upstream.session.requests, git_bytes=upstream.session.bytes_received)
            age = {"MirrorAgeSeconds": max(time.time() - head.last.time, 0)} if head.segments else {}
            emit_metrics({"CommitsMirrored": sync.commits, "MalformedLines": len(sync.tally.malformed), **age})
    return report


def run_advisories(blobs: Blobs, location: str, index: str, access: GitAccess) -> None:
    """Mirror the advisories. A failure is logged, and reports no age. It does not stop the index's mirror."""
    deadline = time.monotonic() + _ADVISORY_SECONDS
    repository = advisory_repository(location or None, index or None, access)
    with suppress(Exception), recorded("advisories") as report:
        if repository is None:
            head = do_without_advisories(blobs, drop=location == NO_ADVISORIES)
        else:
            repository.upstream.session.seconds_left = lambda: deadline - time.monotonic()
            head = sync_advisories(blobs, repository)
        report.update(outcome="synced" if repository else "none", commit=head.commit, unreadable=head.unreadable)
        emit_metrics({"AdvisoriesAgeSeconds": max(time.time() - head.checked, 0) if head.source else 0})
