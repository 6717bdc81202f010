"""The mirror's part in watching: announcing what has changed in the index and in the advisories.

A cursor in the store says how far the mirror has announced. It moves only after the notices are sent, so a crash
between the head's move and the sending delays them until the next run, and loses none.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import msgspec
from msgspec import Struct

from lockpoint.advisories.store import Advisories, StoredAdvisories
from lockpoint.blobs.base import Blobs, Write
from lockpoint.cargo.semver import parse_version
from lockpoint.history.head import read_head
from lockpoint.history.model import Commit, Timeline, VersionState
from lockpoint.history.store import StoreHistory, StoreSnapshot
from lockpoint.queries.events import changes
from lockpoint.times import DAY
from lockpoint.watch.notices import (
    AdvisoriesChanged,
    AnythingChanged,
    ChangedVersion,
    ChecksChanged,
    Notice,
    OlderHistory,
    VersionsChanged,
    WatchQueue,
)
from lockpoint.watch.source_table import method_for

CURSOR_KEY = "announced"
_CRATES_PER_READ = 200
_VERSIONS_PER_NOTICE = 50
_AFFECTED_PER_NOTICE = 500


class _Cursor(Struct, frozen=True, kw_only=True):
    generation: str
    repairs: int
    oldest: str
    newest: str
    # Release 0.2 wrote none of these.
    advisories: str | None = None  # their repository, once it has been synced
    revision: int = 0  # of the advisories
    sources: str | None = None  # the method of the source checks, and the day


def _parse_cursor(data: bytes) -> _Cursor | None:
    try:
        return msgspec.json.decode(data, type=_Cursor)
    except msgspec.DecodeError:
        return None


def _matters_after(states: Sequence[VersionState], since: Commit) -> bool:
    """Whether anything that an audit looks at has changed. A corrected requirement, say, does not count."""
    before: list[tuple[str, str, bool]] = []
    for state in states:
        now = [(each.name, each.checksum, each.yanked) for each in state.releases]
        if now != before and state.since and state.since.position > since.position:
            return True
        before = now
    return False


def _timelines(history: StoreHistory, crates: list[str]) -> Iterator[tuple[str, Timeline, StoreSnapshot]]:
    for start in range(0, len(crates), _CRATES_PER_READ):
        # A snapshot keeps every shard that it has read, so each batch gets one of its own.
        batch = history.snapshot()
        for name, timeline in batch.timelines(crates[start : start + _CRATES_PER_READ]).items():
            yield name, timeline, batch


def _changed_versions(history: StoreHistory, crates: list[str], since: Commit) -> Iterator[ChangedVersion]:
    for name, timeline, snapshot in _timelines(history, crates):
        for version, states in timeline.items():
            if _matters_after(states, since):
                events = [each.kind for each in changes(states, snapshot) if each.commit.position > since.position]
                yield ChangedVersion(name, version, events[-10:])


def _advisory_notices(history: StoreHistory, advisories: Advisories, revision: int) -> Iterator[Notice]:
    crates = sorted(advisories.changed_since(revision))
    of_crates = advisories.of_crates(crates)
    for name, timeline, _ in _timelines(history, crates):
        standing = [each for each in of_crates[name] if each.period_at(None)]
        parsed = ((text, parse_version(text)) for text in timeline)
        affected = [text for text, version in parsed if version and any(each.affects(version) for each in standing)]
        for start in range(0, len(affected) or 1, _AFFECTED_PER_NOTICE):
            yield AdvisoriesChanged(name, affected[start : start + _AFFECTED_PER_NOTICE])


def _notices(
    history: StoreHistory, snapshot: StoreSnapshot, advisories: Advisories | None, told: _Cursor | None, now: _Cursor
) -> Iterator[Notice]:
    if told and ((told.advisories, told.sources) != (now.advisories, now.sources) or told.revision > now.revision):
        yield ChecksChanged()
        return
    if told is None or (told.generation, told.repairs) != (now.generation, now.repairs):
        yield AnythingChanged()
        return
    if told.oldest != now.oldest:
        yield OlderHistory()
    if told.newest != now.newest:
        if (crates := snapshot.changed_since(told.newest)) is None:
            yield AnythingChanged()
            return
        versions = _changed_versions(history, sorted(crates), snapshot.resolve(told.newest))
        while batch := list(islice(versions, _VERSIONS_PER_NOTICE)):
            yield VersionsChanged(now.newest, batch)
    if advisories:
        yield from _advisory_notices(history, advisories, told.revision)


def _synced_advisories(blobs: Blobs) -> Advisories | None:
    stored = StoredAdvisories(blobs)
    head = stored.head()
    return Advisories(stored, head) if head and head.commit else None


def announce(blobs: Blobs, queue: WatchQueue, source_hosts: Collection[str] = ()) -> int:
    """Send the notices that are due, and return how many there were. `source_hosts` are set if sources are checked."""
    stored = blobs.get(CURSOR_KEY)  # before the heads, so that it cannot be ahead of them
    if not read_head(blobs).segments:
        return 0
    history, advisories = StoreHistory(blobs), _synced_advisories(blobs)
    snapshot = history.snapshot()
    head, told = snapshot.head, _parse_cursor(stored.data) if stored else None
    now = _Cursor(
        generation=head.generation,
        repairs=head.repairs,
        oldest=head.first.id,
        newest=head.last.id,
        advisories=advisories.head.source if advisories else None,
        revision=advisories.head.revision if advisories else 0,
        sources=f"{method_for(source_hosts)} {time.time() // DAY:.0f}" if source_hosts else None,
    )
    if told == now:
        return 0
    sent = queue.send(_notices(history, snapshot, advisories, told, now))
    # If another run has moved the cursor meanwhile, it has sent what came before, and the next run sends the rest.
    blobs.put_many([Write(CURSOR_KEY, msgspec.json.encode(now), stored)])
    return sent
