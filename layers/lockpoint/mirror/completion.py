"""Completing a revision table that an earlier release left unfinished, or that was lost or damaged.

An object may be out of date already, so each crate is compared with git's file at the head before it is listed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from lockpoint.blobs.base import Blobs
from lockpoint.git.upstream import Place, Upstream
from lockpoint.history.codec import Damaged, damaged
from lockpoint.history.head import Head
from lockpoint.history.objects.lines import CrateLines, blob_id
from lockpoint.history.objects.scratch import crate_of
from lockpoint.history.objects.shard import Shard, derive_shard
from lockpoint.history.objects.summaries import OUT_OF_DATE, PARTS, Revision, RevisionTable, part_of
from lockpoint.mirror.compare import each_crate, stored_crates
from lockpoint.mirror.jobs import note_repair
from lockpoint.mirror.merge import write_crates
from lockpoint.mirror.scan import list_files

Pace = Callable[[range], Iterable[int]]  # hands out the parts: it may show progress, or raise when time is up
_Files = dict[str, str | None]  # git's id for each of a crate's paths


def _with_part(part: int, revisions: dict[str, Revision], key: str, data: bytes | None) -> bytes:
    table = RevisionTable.sound_or_empty(key, data)
    table.advance(revisions)
    if table.complete_parts == part:
        table.complete_parts = part + 1
    return table.to_bytes()


@dataclass
class Completion:
    """Leaves in `out_of_date` the crates that need a repair, which queries refuse from then on."""

    blobs: Blobs
    upstream: Upstream
    head: Head
    out_of_date: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._key = self.head.revisions_key
        stored = self.blobs.get(self._key)
        self._table = RevisionTable.sound_or_empty(self._key, stored.data if stored else None)
        self._has_met_damage = False
        self.parts_left = range(self._table.complete_parts, PARTS)

    def _files_at_head(self, place: Place) -> dict[str, _Files]:
        files = defaultdict[str, _Files](dict, {crate: {} for crate in stored_crates(self.blobs, self.head)})
        for file in list_files(self.upstream, self.head.last, place):
            files[crate_of(file)][file.path] = file.new
        self.upstream.forget()
        return files

    def _revision(self, crate: str, files: _Files, shard: bytes | None, stored: bytes | None) -> Revision:
        """Raises `Damaged` unless the lines are git's. A shard that differs from them is derived again."""
        key, listed = self.head.key("shards", crate), self._table.get(crate)
        lines = CrateLines.from_bytes(self.head.key("lines", crate), stored)
        at_head = {path: blob_id(content) for path, content in lines.files_at(self.head.last.position).items()}
        if at_head != files or lines.size < listed.lines:
            raise damaged(lines.key, "it is out of date")
        with suppress(Damaged):
            revision = Revision(lines.size, Shard(key, shard).size)
            if revision == listed or derive_shard(key, crate, lines).data == shard:
                return revision
        self._has_met_damage = True
        _, written = write_crates(self.blobs, self.head, {crate: CrateLines(lines.key)})
        return written[crate].revision

    def _revisions(self, crates: list[str], files: dict[str, _Files]) -> dict[str, Revision]:
        revisions = {}
        for crate, shard, lines in each_crate(self.blobs, self.head, crates):
            try:
                revisions[crate] = self._revision(crate, files[crate], shard, lines)
            except Damaged:
                revisions[crate], self._has_met_damage = OUT_OF_DATE, True
                self.out_of_date.append(crate)
        return revisions

    def run(self, pace: Pace) -> Head:
        """Each part is saved as it ends, so the next sync goes on from there. Returns the head as it is afterwards."""
        head, oldest = self.head, self.head.segments[0]
        archived = self.upstream.is_archived(head.last.id)
        if archived is None:  # this copy of the index lags behind the store
            return head
        # lockpoint 0.1 knew one wording of a squash, and took a root with any other for the start of history.
        if head.reaches_start and self.upstream.is_archived(oldest.root) is not None:
            oldest = replace(oldest, previous=self.upstream.squashed_tip(oldest.root))
            if oldest.previous:
                head = note_repair(self.blobs, oldest)
        files = self._files_at_head(Place(archived))
        for part in pace(self.parts_left):
            revisions = self._revisions([crate for crate in files if part_of(crate) == part], files)
            self.blobs.update([self._key], partial(_with_part, part, revisions))
            if self._has_met_damage or part == PARTS - 1:  # readers have cached the old table, and maybe the damage
                head, self._has_met_damage = note_repair(self.blobs, oldest), False
        return head
