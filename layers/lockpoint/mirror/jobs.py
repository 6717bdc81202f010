"""The only changes that are made to the head: announcing, publishing or undoing a job, and noting a repair."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from lockpoint.blobs.base import Blob, Blobs, Write, contended
from lockpoint.history.codec import Damaged, encode
from lockpoint.history.head import KEY, WORK, Head, Job, Segment, read_head
from lockpoint.history.objects.commits import PAGE, PARTITION
from lockpoint.history.objects.lines import CrateLines
from lockpoint.history.objects.scratch import LEASE_KEY, MergedCrate, ScratchKeys, decode_merged, decode_plan
from lockpoint.history.objects.shard import derive_shard
from lockpoint.history.objects.summaries import PARTS, ChangeLog, RevisionTable

_KEYS_PER_READ = 256


def _change_head(blobs: Blobs, change: Callable[[Head], Head]) -> Head:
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
    return seen if seen.job(job.id) else _change_head(blobs, lambda head: _announced(head, job, seen))


def _merged_crates(blobs: Blobs, job: Job) -> dict[str, MergedCrate] | None:
    """What a job's merge units wrote, or None if a marker is lost or does not say."""
    scratch, merged = ScratchKeys(job), {}
    try:
        plan = blobs.get(scratch.plan)
        units = len(decode_plan(scratch.plan, plan.data if plan else b""))
        keys = [scratch.merged(unit, units) for unit in range(units)]
        for key, marker in zip(keys, blobs.get_many(keys), strict=True):
            merged.update(decode_merged(key, marker.data if marker else b""))
    except Damaged:
        return None
    return merged


def _record(blobs: Blobs, job: Job) -> None:
    """Add a finished job to the revision table and the change log. Doing this twice changes nothing."""
    merged = _merged_crates(blobs, job)
    head = read_head(blobs)  # after the markers, which are deleted once the job has left the head
    if head.job(job.id) is None:
        return

    def advanced_table(key: str, data: bytes | None) -> bytes | None:
        try:
            table = RevisionTable(key, data)
            table.advance({name: crate.revision for name, crate in (merged or {}).items()})
            if merged is None or job.kind == "first":
                table.complete_parts = 0 if merged is None else PARTS
        except Damaged:
            return None  # the sync ends by making a new one
        return table.to_bytes()

    def extended_log(key: str, data: bytes | None) -> bytes | None:
        log, start, end = ChangeLog.from_bytes(key, data), head.last.position, job.segments[-1].last.position
        if log and log.until >= end:
            return None
        if merged is None:
            return ChangeLog(end, end, {}).to_bytes(key)
        if log is None or log.until != start:  # it was lost, or an older copy was put back
            log = ChangeLog(start, start, {})
        return log.extended(end, {name: crate.changed_at for name, crate in merged.items()}).to_bytes(key)

    blobs.update([head.revisions_key], advanced_table)
    if job.kind == "newer":
        blobs.update([head.changes_key], extended_log)


def _published(head: Head, job: Job) -> Head:
    if head.job(job.id) is None:
        return head
    if job.kind == "older":
        return replace(head, segments=[*job.segments, *head.segments], older=None)
    return replace(head, segments=[*head.segments[:-1], *job.segments], newer=None)


def publish(blobs: Blobs, job: Job) -> Head:
    """Make a finished job's history visible to readers."""
    _record(blobs, job)
    head = _change_head(blobs, lambda head: _published(head, job))
    sweep(blobs)
    return head


def note_repair(blobs: Blobs, oldest: Segment) -> Head:
    """Empty every reader's cache. `oldest` is the oldest segment as git has it."""

    def repaired(head: Head) -> Head:
        segments = [replace(s, previous=oldest.previous) if s.root == oldest.root else s for s in head.segments]
        return replace(head, segments=segments, repairs=head.repairs + 1)

    return _change_head(blobs, repaired)


def sweep(blobs: Blobs) -> None:
    """Delete the scratch of jobs that have ended. Listing comes first, so a job that starts meanwhile is safe."""
    if keys := [key for key in blobs.keys(WORK) if key != LEASE_KEY]:
        running = tuple(ScratchKeys(job).prefix for job in read_head(blobs).jobs)
        blobs.delete([key for key in keys if not key.startswith(running)])


def _cut_at_head(blobs: Blobs, head: Head, key: str, stored: Blob) -> Iterator[Write]:
    """The writes that drop what lies beyond the head. A shard comes before the lines that show the need for it."""
    _, kind, name = key.split("/")
    last = head.last.position
    if kind == "commits":
        positions = {commit: at for commit, at in PARTITION.read(key, stored.data).items() if at <= last}
        yield Write(key, encode(key, positions), stored)
    elif kind == "pages":
        entries = {commit: each for commit, each in PAGE.read(key, stored.data).items() if each.position <= last}
        yield Write(key, encode(key, entries), stored)
    else:
        lines, shard_key = CrateLines.from_bytes(key, stored.data), head.key("shards", name)
        if any(at > last for at, _ in lines.edits):
            lines.edits = {place: edit for place, edit in lines.edits.items() if edit.position <= last}
            yield Write(shard_key, derive_shard(shard_key, name, lines).data, blobs.get(shard_key))
            yield Write(key, lines.to_bytes(), stored)


def undo_newer_job(blobs: Blobs, head: Head) -> None:
    """Take back what a job wrote, once git has lost its commits. It is safe to run again, and beside another sync."""
    job = head.newer
    keys = [key for kind in ("pages", "commits", "lines") for key in blobs.keys(f"{head.generation}/{kind}/")]
    for start in range(0, len(keys), _KEYS_PER_READ):
        batch = keys[start : start + _KEYS_PER_READ]
        found = [(key, stored) for key, stored in zip(batch, blobs.get_many(batch), strict=True) if stored]
        writes = [write for key, stored in found for write in _cut_at_head(blobs, head, key, stored)]
        if read_head(blobs).newer != job:  # then what was read may be the next job's work
            return
        for write in writes:
            if (write.replaces is None or write.data != write.replaces.data) and not blobs.put_many([write])[0]:
                raise contended(write.key)
    # It counts as a repair, since readers may have cached what the job wrote.
    _change_head(blobs, lambda now: replace(now, newer=None, repairs=now.repairs + 1) if now.newer == job else now)
