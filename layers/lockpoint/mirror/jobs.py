"""The only changes that are made to the head: announcing, publishing or dropping a job, and noting a repair."""

from collections.abc import Callable

from msgspec.structs import replace

from lockpoint.blobs.base import Blobs
from lockpoint.history.head import KEY, WORK, Head, Job, Segment, read_head
from lockpoint.history.scratch import job_id_of
from lockpoint.mirror import lease
from lockpoint.mirror.summaries import record_job


def change_head(blobs: Blobs, change: Callable[[Head], Head]) -> Head:
    """Apply `change` to the stored head, and return the result."""
    results = []

    def merge(_: str, data: bytes | None) -> bytes | None:
        head = Head.from_bytes(data)
        results.append(change(head))
        return results[-1].to_bytes() if results[-1] != head else None

    blobs.update([KEY], merge)
    return results[-1]


def _announced(head: Head, job: Job, seen: Head) -> Head:
    if job.kind == "first":
        return Head(job.id, [], newer=job) if head == seen else head
    if job.kind == "newer":
        # It never replaces an unfinished job, whose writes would become visible once the head passed them.
        fits = head.newer is None and head.segments[-1] == seen.segments[-1]
        return replace(head, newer=job) if fits else head
    fits = head.first.id == job.ranges[-1].segment.root and head.older == seen.older
    return replace(head, older=job) if fits else head


def announce(blobs: Blobs, job: Job, seen: Head) -> Head:
    """Put `job`, planned from the head `seen`, in the head, unless another sync got there first."""
    return seen if seen.job(job.id) else change_head(blobs, lambda head: _announced(head, job, seen))


def _published(head: Head, job: Job) -> Head:
    if head.job(job.id) is None:
        return head
    if job.kind == "older":
        return replace(head, segments=[*job.segments, *head.segments], older=None)
    return replace(head, segments=[*head.segments[:-1], *job.segments], newer=None)


def publish(blobs: Blobs, job: Job) -> Head:
    """Make a finished job's history visible to readers."""
    record_job(blobs, job)
    head = change_head(blobs, lambda head: _published(head, job))
    sweep(blobs)
    return head


def drop_newer_job(blobs: Blobs, job: Job | None) -> None:
    """It counts as a repair, since readers may have cached what the job wrote."""
    change_head(blobs, lambda head: replace(head, newer=None, repairs=head.repairs + 1) if head.newer == job else head)


def note_repair(blobs: Blobs, oldest: Segment) -> Head:
    """Empty every reader's cache. `oldest` is the oldest segment as git has it."""

    def repaired(head: Head) -> Head:
        segments = [replace(s, previous=oldest.previous) if s.root == oldest.root else s for s in head.segments]
        return replace(head, segments=segments, repairs=head.repairs + 1)

    return change_head(blobs, repaired)


def sweep(blobs: Blobs) -> None:
    """Delete the scratch of jobs that have ended. Listing comes first, so a job that starts meanwhile is safe."""
    if keys := [key for key in blobs.keys(WORK) if key != lease.KEY]:
        running = {job.id for job in read_head(blobs).jobs}
        blobs.delete([key for key in keys if job_id_of(key) not in running])
