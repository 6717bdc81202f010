"""The notices on the queue that feeds the watch function, and the mirror's part: announcing what has changed.

A cursor in the store says how far the mirror has announced. It moves only after the notices are sent, so a crash
between the head's move and the sending delays them until the next run, and loses none.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import msgspec
from msgspec import Struct

from lockpoint.blobs.aws import aws_client, aws_errors, unavailable
from lockpoint.blobs.base import Blobs, Write
from lockpoint.history.head import read_head
from lockpoint.history.model import Commit, VersionState
from lockpoint.history.store import StoreHistory, StoreSnapshot
from lockpoint.queries.events import EventKind, changes

_SQS_BATCH = 10

CURSOR_KEY = "announced"
_CRATES_PER_READ = 200
_VERSIONS_PER_NOTICE = 50


class ChangedVersion(Struct, frozen=True):
    name: str  # in lower case
    version: str
    events: list[EventKind]


class VersionsChanged(Struct, frozen=True, tag="versions_changed"):
    """The mirror's head has moved, and these versions changed on the way."""

    head: str
    versions: list[ChangedVersion]


class OlderHistory(Struct, frozen=True, tag="older_history"):
    """A backfill has added history, which may hold a release that was unknown."""


class AnythingChanged(Struct, frozen=True, tag="anything_changed"):
    """The mirror cannot say what changed, as after its first sync or a repair."""


class AuditFile(Struct, frozen=True, tag="audit_file"):
    key: str


Notice = VersionsChanged | OlderHistory | AnythingChanged | AuditFile


class WatchQueue:
    """S3 puts its own notifications on it too."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._client = aws_client("sqs")

    def send(self, notices: Iterable[Notice]) -> int:
        """Send the notices and return their number. If this raises, some of them may have been sent."""
        bodies, sent = (msgspec.json.encode(each).decode() for each in notices), 0
        while batch := list(islice(bodies, _SQS_BATCH)):
            entries = [{"Id": str(number), "MessageBody": body} for number, body in enumerate(batch)]
            with aws_errors("the watch queue"):
                failed = self._client.send_message_batch(QueueUrl=self._url, Entries=entries).get("Failed")
            if failed:  # SQS answers 200 for a batch of which a part failed
                raise unavailable("the watch queue", failed[0]["Code"])
            sent += len(batch)
        return sent


class _Cursor(Struct, frozen=True, kw_only=True):
    generation: str
    repairs: int
    oldest: str
    newest: str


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


def _changed_versions(history: StoreHistory, crates: list[str], since: Commit) -> Iterator[ChangedVersion]:
    for start in range(0, len(crates), _CRATES_PER_READ):
        # A snapshot keeps every shard that it has read, so each batch gets one of its own.
        batch = history.snapshot()
        for name, timeline in batch.timelines(crates[start : start + _CRATES_PER_READ]).items():
            for version, states in timeline.items():
                if _matters_after(states, since):
                    events = [each.kind for each in changes(states, batch) if each.commit.position > since.position]
                    yield ChangedVersion(name, version, events[-10:])


def _notices(history: StoreHistory, snapshot: StoreSnapshot, told: _Cursor | None, now: _Cursor) -> Iterator[Notice]:
    if told is None or (told.generation, told.repairs) != (now.generation, now.repairs):
        yield AnythingChanged()
        return
    if told.oldest != now.oldest:
        yield OlderHistory()
    if told.newest == now.newest:
        return
    crates = snapshot.changed_since(told.newest)
    if crates is None:
        yield AnythingChanged()
        return
    versions = _changed_versions(history, sorted(crates), snapshot.resolve(told.newest))
    while batch := list(islice(versions, _VERSIONS_PER_NOTICE)):
        yield VersionsChanged(now.newest, batch)


def announce(blobs: Blobs, queue: WatchQueue) -> int:
    """Send the notices that are due, and return how many there were."""
    stored = blobs.get(CURSOR_KEY)  # before the head, so that it cannot be ahead of it
    if not read_head(blobs).segments:
        return 0
    history = StoreHistory(blobs)
    snapshot = history.snapshot()
    head, told = snapshot.head, _parse_cursor(stored.data) if stored else None
    now = _Cursor(generation=head.generation, repairs=head.repairs, oldest=head.first.id, newest=head.last.id)
    if told == now:
        return 0
    sent = queue.send(_notices(history, snapshot, told, now))
    # If another run has moved the cursor meanwhile, it has sent what came before, and the next run sends the rest.
    blobs.put_many([Write(CURSOR_KEY, msgspec.json.encode(now), stored)])
    return sent
