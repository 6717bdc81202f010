"""A job's units of work. Each can run anywhere, in any order within its phase, and more than once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from lockpoint.blobs.base import Blobs, ByteRange
from lockpoint.errors import LockpointError
from lockpoint.git.upstream import Place, Upstream
from lockpoint.history.codec import Damaged, Decoder, Value, encode
from lockpoint.history.head import CommitRange, Head, Job, ScanUnit, Segment, segment_number
from lockpoint.history.model import Commit
from lockpoint.history.objects.commits import PAGE, PARTITION, CommitMap, Entry, page_entries, partition_entries
from lockpoint.history.objects.scratch import (
    Change,
    Marker,
    MergedCrate,
    Notes,
    NotesPart,
    ScratchKeys,
    decode_plan,
    decode_scanned,
    finished_units,
    pack_notes,
    unpack_notes,
)
from lockpoint.history.store import StoreHistory, StoreSnapshot
from lockpoint.mirror.merge import Tally, read_crates, write_crates
from lockpoint.mirror.scan import fill_in_stored_side, scan, scan_against_store

NOTES_PER_UNIT = 8_000


class WorkGone(LockpointError):
    """A job's scratch objects are gone, as they are once another sync has published or replaced the job."""


def work_gone() -> WorkGone:
    return WorkGone("store_unavailable", "Another sync took over this one's work. Run it again.")


@dataclass(frozen=True)
class Work:
    """Runs one job's units. They pass their results to each other through scratch objects in `blobs`."""

    blobs: Blobs
    upstream: Upstream
    head: Head
    job: Job

    def place(self, at: int) -> Place:
        number = segment_number(at)
        return Place(True) if self._ranges[number].archived else Place(False, number)

    @cached_property
    def _ranges(self) -> dict[int, CommitRange]:
        return {each.segment.number: each for each in self.job.ranges}

    @property
    def _stored(self) -> StoreSnapshot:
        return StoreHistory(self.blobs).snapshot_at(self.head)

    @property
    def _keys(self) -> ScratchKeys:
        return ScratchKeys(self.job)

    def _save(self, key: str, value: object) -> None:
        self.blobs.update([key], lambda *_: encode(key, value))

    @contextmanager
    def _reading_scratch(self) -> Iterator[None]:
        """If any of it is lost or damaged, delete the markers too, so that the next try starts afresh."""
        try:
            yield
        except Damaged as error:
            self.blobs.delete(self.blobs.keys(self._keys.prefix))
            raise work_gone() from error

    def _load(self, keys: Sequence[str], decode: Decoder[Value]) -> list[Value]:
        with self._reading_scratch():
            blobs = self.blobs.get_many(keys)
            return [decode(key, blob.data if blob else b"") for key, blob in zip(keys, blobs, strict=True)]

    def _plan(self) -> list[list[NotesPart]]:
        return self._load([self._keys.plan], decode_plan)[0]

    def _unfinished(self, marker: Marker, count: int) -> list[int]:
        finished = finished_units(self.blobs.keys(self._keys.markers(marker)))
        return [unit for unit in range(count) if unit not in finished]

    def _add_entries(self, layout: CommitMap[Entry], entries: Mapping[str, Mapping[str, Entry]]) -> int:
        return self.blobs.update(list(entries), lambda key, data: layout.extended(key, data, entries[key]))

    def scans_left(self) -> list[int]:
        return self._unfinished("scanned", len(self.job.scan_units))

    def _has_lost_side(self, unit: ScanUnit, segment: Segment) -> bool:
        """Whether the unit joins a root to an end of the store that git has lost, or may lose at any time."""
        if self.job.kind == "newer" and (unit.commit, unit.before) == (segment.root, self.head.last.id):
            return segment.previous != unit.before or self.upstream.is_archived(self.head.last.id) is None
        if self.job.kind == "older" and unit.commit == self.head.first.id:
            return self.upstream.is_archived(unit.commit) is None
        return False

    def _scan(self, unit: ScanUnit) -> tuple[list[Commit], Iterator[Change]]:
        segment = self._ranges[segment_number(unit.position)].segment
        if unit.before and self._has_lost_side(unit, segment):
            changes = scan_against_store(self.upstream, self._stored, segment.first, unit.before, self.place)
            return [segment.first], changes
        return scan(self.upstream, unit, self.place)

    def scan(self, unit: int) -> Tally:
        commits, changes = self._scan(self.job.scan_units[unit])
        key = self._keys.notes(unit)
        data, slots = pack_notes(key, commits, changes)
        self.upstream.forget()
        writes = self._add_entries(PAGE, page_entries(self.head, commits))
        self.blobs.update([key], lambda *_: data)
        self._save(self._keys.scanned(unit), slots)
        return Tally(writes=writes)

    def _share_out_slots(self) -> list[list[NotesPart]]:
        """Divide the slots by how much they hold, so that even a commit to every crate is spread over many units."""
        parts, sizes = defaultdict[int, list[NotesPart]](list), defaultdict[int, int](int)
        markers = [self._keys.scanned(unit) for unit in range(len(self.job.scan_units))]
        for scan_unit, slots in enumerate(self._load(markers, decode_scanned)):
            for slot in slots:
                parts[slot.number].append(NotesPart(scan_unit, slot.start, slot.end))
                sizes[slot.number] += slot.notes
        units: list[dict[int, NotesPart]] = []
        load = NOTES_PER_UNIT
        for number in sorted(parts):
            if load >= NOTES_PER_UNIT:
                units.append({})
                load = 0
            for part in parts[number]:  # slots are stored in order, so a unit reads one range of each scan's notes
                units[-1].setdefault(part.scan_unit, part).end = part.end
            load += sizes[number]
        return [list(unit.values()) for unit in units]

    def merges_left(self) -> list[int]:
        """Plan the merge units, and return the unfinished ones. Every scan must be done."""
        plan = self._share_out_slots()
        # An earlier plan stays, since markers refer to its units.
        self.blobs.update([self._keys.plan], lambda key, earlier: earlier or encode(key, plan))
        return self._unfinished("merged", len(self._plan()))

    def notes(self, unit: int) -> tuple[Notes, int]:
        """A merge unit's input, and how many such units there are."""
        plan = self._plan()
        ranges = [ByteRange(self._keys.notes(part.scan_unit), part.start, part.end) for part in plan[unit]]
        with self._reading_scratch():
            parts = zip(ranges, self.blobs.get_ranges(ranges), strict=True)
            return unpack_notes((part.key, data or b"lost") for part, data in parts), len(plan)

    def merge(self, unit: int) -> Tally:
        notes, count = self.notes(unit)
        tally = Tally(writes=self._add_entries(PARTITION, partition_entries(self.head, notes.positions)))
        merged: dict[str, MergedCrate] = {}
        changes, held = fill_in_stored_side(self._stored, notes.changes) if self.head.segments else (notes.changes, {})
        for batch in read_crates(self.upstream, self.head, changes, self.place, held):
            written, crates = write_crates(self.blobs, self.head, batch)
            tally.add(written)
            merged |= crates
        self._save(self._keys.merged(unit, count), merged)
        return tally
