"""Taking back what an unfinished job wrote beyond the head, once git has lost the commits that would finish it."""

from collections.abc import Iterator

from lockpoint.blobs.base import Blob, Blobs, Write, contended
from lockpoint.history.codec import encode
from lockpoint.history.commits import PAGE, PARTITION
from lockpoint.history.head import Head, read_head
from lockpoint.history.lines import CrateLines
from lockpoint.history.shard import derive_shard
from lockpoint.mirror.jobs import drop_newer_job

_KEYS_PER_READ = 256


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
    """Leave the store as if the job had never been announced. It is safe to run again, and beside another sync."""
    keys = [key for kind in ("pages", "commits", "lines") for key in blobs.keys(f"{head.generation}/{kind}/")]
    for start in range(0, len(keys), _KEYS_PER_READ):
        batch = keys[start : start + _KEYS_PER_READ]
        found = [(key, stored) for key, stored in zip(batch, blobs.get_many(batch), strict=True) if stored]
        writes = [write for key, stored in found for write in _cut_at_head(blobs, head, key, stored)]
        if read_head(blobs).newer != head.newer:  # then what was read may be the next job's work
            return
        for write in writes:
            if (write.replaces is None or write.data != write.replaces.data) and not blobs.put_many([write])[0]:
                raise contended(write.key)
    drop_newer_job(blobs, head.newer)
