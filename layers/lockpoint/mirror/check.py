"""Comparing a store with the git history, and repairing it.

Git's trees name every file's content by hash, so comparing needs no file from git; only repairing does.
"""

import random
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from lockpoint.blobs.base import Blobs
from lockpoint.blobs.sqlite import SqliteBlobs
from lockpoint.errors import LockpointError, Remedy
from lockpoint.git.upstream import Place, Upstream
from lockpoint.history.codec import Damaged
from lockpoint.history.head import KEY, WORK, Job, ScanUnit, Segment, position, segment_number
from lockpoint.history.model import Commit
from lockpoint.history.objects.commits import (
    PAGE,
    PAGE_SIZE,
    PARTITION,
    CommitMap,
    Entry,
    page_entries,
    page_key,
    partition_entries,
)
from lockpoint.history.objects.lines import CrateLines
from lockpoint.history.objects.scratch import Change, crate_of, is_listing
from lockpoint.history.objects.summaries import OUT_OF_DATE, PARTS, Revision, RevisionTable
from lockpoint.history.store import StoreHistory
from lockpoint.mirror import compare
from lockpoint.mirror.jobs import note_repair
from lockpoint.mirror.merge import read_crates, write_crates
from lockpoint.mirror.scan import scan
from lockpoint.mirror.survey import survey
from lockpoint.mirror.work import Work

SAMPLE_COMMITS = 300
SAMPLE_CRATES = 1_000

Progress = Callable[[Sequence[int], str], Iterable[int]]


@dataclass
class Check:
    """One run of `sample` or `everything`, which leaves its findings in `differences`."""

    blobs: Blobs
    upstream: Upstream
    progress: Progress = lambda units, _label: units
    differences: dict[str, str] = field(default_factory=dict)  # by key
    lost: dict[int, Segment] = field(default_factory=dict)  # by number: git no longer has them to compare with
    crates: int = 0
    commits: int = 0

    def __post_init__(self) -> None:
        self._snapshot = StoreHistory(self.blobs).snapshot()
        self._head = self._snapshot.head
        # Read before any crate, so that a sync under way cannot put the table ahead of them.
        self._table_key = self._head.revisions_key
        stored = self.blobs.get(self._table_key)
        self._table = RevisionTable.sound_or_empty(self._table_key, stored.data if stored else None)
        if stored and self._table.is_blank:
            self.differences[self._table_key] = "damaged"

    def _archived(self, segment: Segment) -> bool | None:
        """None for a segment that git has lost. A missing one that may only have moved to an archive is an error."""
        archived = self.upstream.is_archived(segment.tip)
        if archived is None:
            has_archive = self.upstream.locations.archive is not None
            is_before_gap = any(gap.after == segment.last for gap in self._head.gaps)
            if segment.number >= self._head.segments[-1].number or not (has_archive or is_before_gap):
                message = f"Commit {segment.tip} is in neither the index nor the archive."
                remedy = Remedy.CHECK_INDEX if has_archive else Remedy.NAME_ARCHIVE
                raise LockpointError("upstream_unavailable", message, remedy=remedy)
            self.lost[segment.number] = segment
        return archived

    def _compare_entries(
        self,
        layout: CommitMap[Entry],
        expected: Mapping[str, Mapping[str, Entry]],
        position_of: Callable[[Entry], int],
        repair: bool,
    ) -> None:
        for key, blob in zip(expected, self.blobs.get_many(list(expected)), strict=True):
            try:
                stored = layout.read(key, blob.data if blob else None)
            except Damaged:
                self.differences[key] = "damaged"
                continue
            for commit, entry in expected[key].items():
                if self._head.holds(position_of(entry)) and stored.get(commit) != entry:
                    self.differences[key] = f"commit {commit} is missing or misplaced" if blob else "missing"
                    break

        def mend(key: str, data: bytes | None) -> bytes:
            try:
                return layout.extended(key, data, expected[key])
            except Damaged:
                return layout.extended(key, None, expected[key])

        if repair:
            self.blobs.update([key for key in expected if key in self.differences], mend)

    def _compare_pages(self, commits: Iterable[Commit], repair: bool) -> None:
        self._compare_entries(PAGE, page_entries(self._head, commits), lambda entry: entry.position, repair)

    def _compare_partitions(self, positions: Mapping[str, int], repair: bool) -> None:
        self.commits += len(positions)
        self._compare_entries(PARTITION, partition_entries(self._head, positions), lambda at: at, repair)

    def _compare_crates(self, changes: Mapping[str, list[Change]], whole: compare.Extent | None) -> dict[str, Revision]:
        """Returns the revision of each crate that has no difference."""
        sound = {}
        for crate, shard, lines in compare.each_crate(self.blobs, self._head, sorted(changes)):
            self.crates += 1
            found = compare.compare_crate(self._head, crate, changes[crate], shard=shard, lines=lines, whole=whole)
            if isinstance(found, compare.StoreDifference):
                self.differences[found.key] = found.problem
            else:
                sound[crate] = found
                if found.latest(self._table.get(crate)) != found:
                    self.differences[self._table_key] = f"it expects more of {crate} than the store has"
        return sound

    def _compare_start(self, previous: str | None) -> None:
        """lockpoint 0.1 knew one wording of a squash, and took a root with any other for the start of history."""
        if self._head.reaches_start and previous is not None:
            self.differences[KEY] = f"it says that history starts at {self._head.first.id}, which is a squash"

    def _sample_run(self, segment: Segment, chance: random.Random) -> ScanUnit | None:
        """Some commits in a row, taken from the store's pages. Scanning them shows whether git agrees."""
        at = position(segment.number, chance.randint(0, segment.distance))
        try:
            page = self._snapshot.commits.page(at)
        except Damaged:
            self.differences[page_key(self._head, at)] = "missing or damaged"
            return None
        start = chance.randint(0, max(len(page) - SAMPLE_COMMITS - 1, 0))
        before, *run = page[start : start + SAMPLE_COMMITS + 1]
        return ScanUnit(position=run[-1].position, commit=run[-1].id, size=len(run), before=before.id) if run else None

    def sample(self, seed: int | None = None) -> None:
        """Compare a run of commits from each of a few segments, and some of the crates at the head."""
        chance, head = random.Random(seed), self._head
        segments = {s.number: s for s in (*chance.sample(head.segments, min(3, len(head.segments))), head.segments[-1])}
        places = {n: archived for n, segment in segments.items() if (archived := self._archived(segment)) is not None}
        runs = [self._sample_run(segments[number], chance) for number in places]
        if head.reaches_start and self.upstream.is_archived(head.first.id) is not None:
            self._compare_start(self.upstream.squashed_tip(head.first.id))
        changes: dict[str, list[Change]] = {}
        for unit in (ScanUnit.listing(head.last), *filter(None, runs)):
            commits, found = scan(self.upstream, unit, lambda at: Place(places[segment_number(at)]))
            picked = list(found)
            for change in picked if unit.size else chance.sample(picked, min(SAMPLE_CRATES, len(picked))):
                changes.setdefault(crate_of(change), []).append(change)
            self.upstream.forget()
            self._compare_pages(commits, repair=False)
            self._compare_partitions({commit.id: commit.position for commit in commits}, repair=False)
        self._compare_crates(changes, whole=None)

    def _whole_history(self, with_jobs: bool) -> Job:
        segments = {segment.number: segment for segment in self._head.segments}
        segments |= {segment.number: segment for job in self._head.jobs if with_jobs for segment in job.segments}
        places = [(segment, self._archived(segment)) for _, segment in sorted(segments.items())]
        return Job("first", [survey(self.upstream, s.tip, place, s.number) for s, place in places if place is not None])

    def _compare_lost_commits(self, repair: bool) -> None:
        """The pages are all that is left of these commits, so the partitions are compared with them."""
        for segment in self.lost.values():
            for at in range(segment.first.position, segment.last.position + 1, PAGE_SIZE):
                try:
                    positions = {commit.id: commit.position for commit in self._snapshot.commits.page(at)}
                except Damaged as error:
                    raise compare.beyond_repair(page_key(self._head, at)) from error
                self._compare_entries(PARTITION, partition_entries(self._head, positions), lambda at: at, repair)

    def _compare_and_repair(self, changes: Mapping[str, list[Change]], work: Work, repair: bool) -> dict[str, Revision]:
        """Returns the revision of each crate that is now sound."""
        segments, listings = work.job.segments, [unit.position for unit in work.job.scan_units if unit.size == 0]
        extent = compare.Extent(segments[0].first.position, segments[-1].last.position, self.lost, listings)
        revisions = self._compare_crates(changes, extent)

        def rebuild(stored: bytes | None, from_git: CrateLines) -> CrateLines:
            crate = from_git.key.rpartition("/")[2]
            lines = compare.rebuilt_lines(extent, changes[crate], stored, from_git)
            if self.lost and lines.size < self._table.get(crate).lines < OUT_OF_DATE.lines:
                raise compare.beyond_repair(lines.key)
            return lines

        if repair:
            # Only the listing at position 0 is stored. Any other serves to prove the result.
            wrong = {
                crate: [each for each in changes[crate] if not is_listing(each) or each.commit.position == 0]
                for crate in changes.keys() - revisions.keys()
            }
            for batch in read_crates(self.upstream, self._head, wrong, work.place, held={}):
                _, written = write_crates(self.blobs, self._head, batch, rebuild)
                revisions |= {crate: each.revision for crate, each in written.items()}
        return revisions

    def everything(self, repair: bool) -> None:
        """Compare every commit and crate, by running a first sync's scans into a scratch store."""
        # A repair covers unfinished jobs too: what they wrote to a damaged object must not be lost with it.
        job, table = self._whole_history(with_jobs=repair), RevisionTable(self._table_key, None)
        if job.segments[0].root == self._head.first.id:
            self._compare_start(job.segments[0].previous)
        self._compare_lost_commits(repair)
        with tempfile.TemporaryDirectory(prefix="lockpoint-") as folder:
            scratch = SqliteBlobs(folder)
            work = Work(scratch, self.upstream, self._head, job)
            for unit in self.progress(work.scans_left(), "Reading commits"):
                work.scan(unit)
            for key in scratch.keys(self._head.key("pages", "")):
                page = scratch.get(key)
                entries = PAGE.read(key, page.data if page else None)
                self._compare_pages((Commit(e.position, commit, e.time) for commit, e in entries.items()), repair)
            not_in_git, units = (
                {*compare.stored_crates(self.blobs, self._head), *self._table.crates()},
                work.merges_left(),
            )
            for unit in self.progress(units, "Comparing crates"):
                notes, _ = work.notes(unit)
                self._compare_partitions(notes.positions, repair)
                not_in_git -= notes.changes.keys()
                table.advance(self._compare_and_repair(notes.changes, work, repair))
            table.advance(self._compare_and_repair({crate: [] for crate in not_in_git}, work, repair))
        if repair:
            self.blobs.delete(self.blobs.keys(WORK))  # unfinished jobs start again, in case their scratch is damaged
            table.complete_parts = PARTS
            self.blobs.update([self._table_key], lambda *_: table.to_bytes())
            # This empties every reader's cache, even if a repair that was cut short has left nothing to do.
            note_repair(self.blobs, job.segments[0])
