"""What a job's units leave for each other under `work/JOB/`. It is deleted when the job ends.

| `notes/UNIT`          | The files that a scan unit's commits changed, sorted into slots by crate |
| `scanned/UNIT`        | Marks a finished scan unit, and says where each slot is in its notes     |
| `plan`                | The parts of the notes that each merge unit reads                        |
| `merged/UNIT-of-ALL`  | Marks a finished merge unit, and says how it left each of its crates     |

A merge unit reads just its own slots of each scan's notes, with one ranged request.
The records here are stored as JSON arrays, so the order of their fields is part of the stored format.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from lockpoint.blobs.base import BlobReader
from lockpoint.history.codec import Decoder, encode
from lockpoint.history.head import WORK, Job
from lockpoint.history.model import Commit, JobProgress
from lockpoint.history.objects.commits import PARTITIONS, partition_of
from lockpoint.history.objects.summaries import Revision

LEASE_KEY = f"{WORK}lease"  # among the scratch objects, which are all that the functions may delete

Marker = Literal["scanned", "merged"]


class Slot(Struct, frozen=True, array_like=True, gc=False):
    """One slot's bytes in a scan unit's notes."""

    number: int
    start: int
    end: int
    notes: int


class NotesPart(Struct, array_like=True, gc=False):
    """The bytes of one scan unit's notes that a merge unit reads."""

    scan_unit: int
    start: int
    end: int


class MergedCrate(Struct, frozen=True, array_like=True, gc=False):
    revision: Revision
    changed_at: int  # the position of its shard's newest event


decode_scanned = Decoder(list[Slot])
decode_plan = Decoder(list[list[NotesPart]])
decode_merged = Decoder(dict[str, MergedCrate])


class ScratchKeys:
    def __init__(self, job: Job) -> None:
        self.prefix = f"{WORK}{job.id}/"
        self.plan = f"{self.prefix}plan"

    def notes(self, unit: int) -> str:
        return f"{self.prefix}notes/{unit}"

    def scanned(self, unit: int) -> str:
        return f"{self.prefix}scanned/{unit}"

    def merged(self, unit: int, units: int) -> str:
        return f"{self.prefix}merged/{unit}-of-{units}"

    def markers(self, kind: Marker) -> str:
        """The prefix of that kind's keys."""
        return f"{self.prefix}{kind}/"


def finished_units(markers: Iterable[str]) -> set[int]:
    return {int(key.rpartition("/")[2].partition("-")[0]) for key in markers}


def job_progress(blobs: BlobReader, job: Job) -> JobProgress:
    """Counts the markers that finished units leave."""
    scratch = ScratchKeys(job)
    keys = blobs.keys(scratch.prefix)
    done, total = sum(key.startswith(scratch.markers("scanned")) for key in keys), len(job.scan_units)
    if merged := [key for key in keys if key.startswith(scratch.markers("merged"))]:
        done, total = len(merged), int(merged[0].rpartition("-")[2])
    return JobProgress(
        kind=job.kind, segments=len(job.segments), phase="merge" if merged else "scan", done=done, total=total
    )


class Change(Struct, frozen=True, order=True, gc=False):
    """The ids of the object at `path` before and after a commit. None means that nothing is there."""

    path: str
    commit: Commit
    old: str | None
    new: str | None


def crate_of(change: Change) -> str:
    return change.path.rpartition("/")[2].lower()


def is_listing(change: Change) -> bool:
    """Whether it only records what a file holds at a position, and not what a commit did to the file."""
    return not change.commit.id


class Notes(NamedTuple):
    positions: dict[str, int]  # by commit
    changes: dict[str, list[Change]]  # by crate


class _Note(Struct, array_like=True, gc=False):
    """A stored note. A change has every field. A commit has only the first two, and its id is the name."""

    name: str
    position: int
    commit: str | None = None
    time: int = 0
    old: str | None = None
    new: str | None = None


_decode = Decoder(list[_Note])
_LENGTH_BYTES = 4  # before each slot's frame


def pack_notes(key: str, commits: Iterable[Commit], changes: Iterable[Change]) -> tuple[bytes, list[Slot]]:
    """The scratch object for a unit's notes, and where each slot lies in it."""
    texts: defaultdict[int, bytearray] = defaultdict(bytearray)  # as JSON at once: one commit can touch every crate
    to_json = msgspec.json.Encoder().encode
    for commit in commits:
        texts[partition_of(commit.id)] += to_json((commit.id, commit.position)) + b",\n"
    for change in changes:
        commit = change.commit
        note = _Note(change.path, commit.position, commit.id, commit.time, change.old, change.new)
        texts[zlib.crc32(crate_of(change).encode()) % PARTITIONS] += to_json(note) + b",\n"
    data, slots = bytearray(), []
    for number in sorted(texts):
        text, start = texts.pop(number), len(data)
        frame = encode(key, msgspec.Raw(b"[" + text.removesuffix(b",\n") + b"]"))
        data += len(frame).to_bytes(_LENGTH_BYTES) + frame
        slots.append(Slot(number=number, start=start, end=len(data), notes=text.count(b"\n")))
    return bytes(data), slots


def _notes_in(key: str, data: bytes) -> Iterator[_Note]:
    end = 0
    while end < len(data):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start])
        yield from _decode(key, data[start:end])


def unpack_notes(parts: Iterable[tuple[str, bytes]]) -> Notes:
    """Each part is the key of a unit's notes, and the bytes of some whole slots in them."""
    notes = Notes({}, defaultdict(list))
    for key, data in parts:
        for note in _notes_in(key, data):
            if note.commit is None:
                notes.positions[note.name] = note.position
            else:
                change = Change(note.name, Commit(note.position, note.commit, note.time), note.old, note.new)
                notes.changes[crate_of(change)].append(change)
    return notes
