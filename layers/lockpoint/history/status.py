"""What a store holds, and how far along its jobs are."""

import time
from typing import Literal

from lockpoint.blobs.base import BlobReader
from lockpoint.history.head import Job, read_head
from lockpoint.history.model import Commit, JobProgress, MissingHistory, Status
from lockpoint.history.scratch import ScratchKeys, merge_unit_count
from lockpoint.times import format_time


def _progress(blobs: BlobReader, job: Job) -> JobProgress:
    """Counts the markers that finished units leave."""
    scratch = ScratchKeys(job)
    keys = blobs.keys(scratch.prefix)
    scanned = [key for key in keys if key.startswith(scratch.markers("scanned"))]
    merged = [key for key in keys if key.startswith(scratch.markers("merged"))]
    phase: Literal["scan", "merge"]
    if merged:
        phase, done, total = "merge", len(merged), merge_unit_count(merged[0])
    else:
        phase, done, total = "scan", len(scanned), len(job.scan_units)
    return {"kind": job.kind, "segments": len(job.segments), "phase": phase, "done": done, "total": total}


def _missing(after: Commit, before: Commit) -> MissingHistory:
    after_at, before_at = format_time(after.time), format_time(before.time)
    return {"after": after.id, "after_at": after_at, "before": before.id, "before_at": before_at}


def status(blobs: BlobReader) -> Status:
    head = read_head(blobs)
    first, last = (head.first, head.last) if head.segments else (None, None)
    report: Status = {
        "head": last.id if last else None,
        "head_at": format_time(last.time) if last else None,
        "age_seconds": int(time.time()) - last.time if last else None,
        "oldest": first.id if first else None,
        "oldest_at": format_time(first.time) if first else None,
        "complete": bool(first) and head.complete,
        "segments": len(head.segments),
        "commits": head.commits,
        "jobs": [_progress(blobs, job) for job in head.jobs],
    }
    if head.gaps:
        report["gaps"] = [_missing(gap.after, gap.before) for gap in head.gaps]
    return report
