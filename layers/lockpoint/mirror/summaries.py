"""Adding a finished job to the revision table and the change log, just before the head moves."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from lockpoint.blobs.base import Blob, Blobs
from lockpoint.history.changes import ChangeLog, changes_key
from lockpoint.history.codec import Damaged
from lockpoint.history.head import Job, read_head
from lockpoint.history.revisions import PARTS, RevisionTable, revisions_key
from lockpoint.history.scratch import MergedCrate, ScratchKeys, decode_merged, decode_plan

Markers = Mapping[str, Blob | None]


def _merged_crates(markers: Markers) -> Iterator[Mapping[str, MergedCrate] | None]:
    """What each merge unit wrote, or None for a unit whose marker does not say."""
    for key, blob in markers.items():
        try:
            yield decode_merged(key, blob.data) if blob else None
        except Damaged:
            yield None


def _advanced_table(key: str, data: bytes | None, markers: Markers, is_first: bool) -> bytes:
    table, units = RevisionTable(key, data), list(_merged_crates(markers))
    for crates in filter(None, units):
        table.advance({name: crate.revision for name, crate in crates.items()})
    if None in units:
        table.complete_parts = 0
    elif is_first:
        table.complete_parts = PARTS
    return table.to_bytes()


def _extended_log(key: str, data: bytes | None, markers: Markers, start: int, end: int) -> bytes | None:
    log = ChangeLog.from_bytes(key, data)
    if log and log.until >= end:
        return None
    if log is None or log.until != start:  # some sync has moved the head without writing the log
        log = ChangeLog(start, start, {})
    changed: dict[str, int] = {}
    for crates in _merged_crates(markers):
        if crates is None:
            return ChangeLog(end, end, {}).to_bytes(key)
        changed |= {name: crate.changed_at for name, crate in crates.items()}
    return log.extended(end, changed).to_bytes(key)


def record_job(blobs: Blobs, job: Job) -> None:
    """Doing this twice changes nothing. Neither does doing it for a job that has left the head."""
    scratch = ScratchKeys(job)
    plan, units = blobs.get(scratch.plan), 0
    with suppress(Damaged):
        units = len(decode_plan(scratch.plan, plan.data)) if plan else 0
    keys = [scratch.merged(unit, units) for unit in range(units)]
    markers = dict(zip(keys, blobs.get_many(keys), strict=True))
    head = read_head(blobs)  # after the markers, which are deleted once the job has left the head
    if units == 0 or head.job(job.id) is None:
        return

    def merge(key: str, data: bytes | None) -> bytes | None:
        if key == changes_key(head):
            return _extended_log(key, data, markers, head.last.position, job.segments[-1].last.position)
        try:
            return _advanced_table(key, data, markers, job.kind == "first")
        except Damaged:
            return None  # the sync ends by making a new one

    blobs.update([revisions_key(head), *([changes_key(head)] if job.kind == "newer" else [])], merge)
