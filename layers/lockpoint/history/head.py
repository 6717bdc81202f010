"""The head: the one object that says which history the store holds, and what is being added to it.

A position is one integer: a segment's number in the high bits and the distance from its root in the
low ones. The first segment that a store mirrors has number 0 and older ones have negative numbers,
so positions order commits and never change. They mean nothing outside their store.

The records here are stored as JSON arrays, so the order of their fields is part of the stored format.
"""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Literal

import msgspec
from msgspec import Struct

from lockpoint.blobs.base import BlobReader
from lockpoint.errors import LockpointError
from lockpoint.history.codec import Damaged, Decoder, encode
from lockpoint.history.model import Commit
from lockpoint.times import format_time

KEY = "head"
WORK = "work/"
_DISTANCE_BITS = 32


def position(segment: int, distance: int) -> int:
    return (segment << _DISTANCE_BITS) + distance


def segment_number(at: int) -> int:
    return at >> _DISTANCE_BITS


class Segment(Struct, frozen=True, array_like=True, kw_only=True):
    """The first-parent history between two squashes, or as much of it as is mirrored."""

    number: int
    root: str
    root_time: int
    previous: str | None  # the commit that the root says it replaced, or None where history begins
    tip: str
    tip_time: int
    distance: int  # from the root to the tip
    earliest_times: list[int]  # the earliest commit time on each page of commits

    @classmethod
    def of_root(cls, number: int, root: str, time: int, previous: str | None) -> "Segment":
        """A segment that holds only its root."""
        return cls(
            number=number,
            root=root,
            root_time=time,
            previous=previous,
            tip=root,
            tip_time=time,
            distance=0,
            earliest_times=[time],
        )

    @property
    def first(self) -> Commit:
        return Commit(position(self.number, 0), self.root, self.root_time)

    @property
    def last(self) -> Commit:
        return Commit(position(self.number, self.distance), self.tip, self.tip_time)


class Gap(Struct, frozen=True):
    """History that no repository had: whatever happened after one segment's tip and before the next one's root."""

    after: Commit
    before: Commit

    def __str__(self) -> str:
        return f"between {format_time(self.after.time)} and {format_time(self.before.time)}"


def gaps_between(segments: Sequence[Segment]) -> list[Gap]:
    return [Gap(older.last, newer.first) for older, newer in pairwise(segments) if newer.previous != older.tip]


class Boundary(Struct, frozen=True, array_like=True):
    """A commit at which one unit of work ends and the next begins."""

    distance: int
    commit: str


class CommitRange(Struct, frozen=True, array_like=True, kw_only=True):
    """The commits of one segment that a job reads: those after the first boundary, up to the last."""

    segment: Segment
    boundaries: list[Boundary]
    includes_root: bool
    archived: bool  # whether the commits are in the archive, and not in the index's own repository

    @property
    def commits(self) -> int:
        return self.boundaries[-1].distance - self.boundaries[0].distance + self.includes_root


class ScanUnit(Struct, frozen=True, kw_only=True):
    """`size` commits that end at `commit`, each to be compared with the one before it."""

    position: int
    commit: str
    size: int
    before: str | None  # what the first of them is compared with; None for the oldest root

    @classmethod
    def listing(cls, commit: Commit) -> "ScanUnit":
        """A unit of size 0, which asks for a list of every file at `commit`."""
        return cls(position=commit.position, commit=commit.id, size=0, before=None)


class Job(Struct, frozen=True, array_like=True):
    """History on its way into the store. It is announced in the head before any of it is written."""

    kind: Literal["first", "newer", "older"]
    ranges: list[CommitRange]
    until: int | None = None  # the time that a first job was asked to stop at

    @property
    def id(self) -> str:
        extent = [(each.segment.number, each.boundaries, each.includes_root) for each in self.ranges]
        return hashlib.sha256(msgspec.json.encode([self.kind, extent])).hexdigest()[:16]

    @property
    def segments(self) -> list[Segment]:
        """The segments that the job adds or extends. An older job also reads the root of the one that it joins."""
        return [each.segment for each in (self.ranges[:-1] if self.kind == "older" else self.ranges)]

    @property
    def commits(self) -> int:
        return sum(each.commits for each in self.ranges) - (self.kind == "older")

    @property
    def scan_units(self) -> list[ScanUnit]:
        units = []
        tips = {each.segment.number: each.segment.tip for each in self.ranges}
        for each in self.ranges:
            segment, previous = each.segment, tips.get(each.segment.number - 1)
            if each.includes_root:
                units.append(ScanUnit(position=segment.first.position, commit=segment.root, size=1, before=previous))
            # A check leaves out the segments that git has lost, and starts afresh after each.
            if self.kind == "first" and (segment.number == 0 or (segment.number > 0 and previous is None)):
                units.append(ScanUnit.listing(segment.first))
            for start, end in pairwise(each.boundaries):
                at, size = position(segment.number, end.distance), end.distance - start.distance
                units.append(ScanUnit(position=at, commit=end.commit, size=size, before=start.commit))
        return units


class Head(Struct, frozen=True, array_like=True, dict=True):
    """The segments that a store holds, and the jobs that are adding newer or older ones."""

    # The first job's id. Every other key starts with it, so what an abandoned first job wrote is never read.
    generation: str
    segments: list[Segment]
    repairs: int = 0
    newer: Job | None = None
    older: Job | None = None

    @cached_property
    def first(self) -> Commit:
        return self.segments[0].first

    @cached_property
    def last(self) -> Commit:
        return self.segments[-1].last

    @property
    def reaches_start(self) -> bool:
        """Whether the oldest commit is the index's first."""
        return self.segments[0].previous is None

    @cached_property
    def gaps(self) -> list[Gap]:
        return gaps_between(self.segments)

    @property
    def complete(self) -> bool:
        return self.reaches_start and not self.gaps

    def is_exact(self, at: int) -> bool:
        """Whether what first shows at a position happened there, and not in history that the store lacks."""
        if at <= self.first.position:
            return self.reaches_start
        return all(gap.before.position != at for gap in self.gaps)

    @property
    def jobs(self) -> list[Job]:
        return [job for job in (self.newer, self.older) if job]

    @property
    def commits(self) -> int:
        return sum(segment.distance + 1 for segment in self.segments)

    @cached_property
    def epoch(self) -> str:
        """Stays the same while only newer commits are added. A backfill, a repair or a new store changes it."""
        return f"{self.generation} {self.first.id} {self.repairs}"

    def segment_at(self, at: int) -> Segment:
        return self.segments[segment_number(at) - self.segments[0].number]

    def job(self, job_id: str) -> Job | None:
        return next((job for job in self.jobs if job.id == job_id), None)

    def holds(self, at: int) -> bool:
        return bool(self.segments) and self.first.position <= at <= self.last.position

    def key(self, kind: Literal["shards", "lines", "commits", "pages"], name: str | int) -> str:
        return f"{self.generation}/{kind}/{name}"

    @property
    def revisions_key(self) -> str:
        return f"{self.generation}/revisions"

    @property
    def changes_key(self) -> str:
        return f"{self.generation}/changes"

    def to_bytes(self) -> bytes:
        has_gap = self.gaps or any(gaps_between([each.segment for each in job.ranges]) for job in self.jobs)
        return encode(KEY, self, version=2 if has_gap else 1)

    @classmethod
    def from_bytes(cls, data: bytes | None) -> "Head":
        if data is None:
            return cls("", [])
        try:
            return _decode(KEY, data)
        except Damaged as error:
            message = "The store's head is damaged. Restore it from a backup, or sync into a new store."
            raise LockpointError("store_unavailable", message) from error


_decode = Decoder(Head)


def read_head(blobs: BlobReader) -> Head:
    blob = blobs.get(KEY)
    return Head.from_bytes(blob.data if blob else None)
