"""A crate's shard: for each version, what the index said of it and from which commit on.

A shard is derived from the crate's lines alone, and holds only what a query needs. The records here are stored
as JSON arrays, so the order of their fields is part of the stored format.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import msgspec
from msgspec import Raw, Struct

from lockpoint.cargo.index_entry import Release, parse_line
from lockpoint.cargo.semver import parse_version
from lockpoint.history.codec import encode, json_of, plain_size
from lockpoint.history.head import Head
from lockpoint.history.model import Commit, Timeline, VersionState
from lockpoint.history.objects.lines import ENCODING, CrateLines

# Stands for the commit of whatever was in the index before the oldest mirrored one.
BASELINE = Commit(-(1 << 52), "", 0)
FOREVER = 1 << 52


class ShardLine(Struct, array_like=True, gc=False):
    """A `Release` without its version."""

    name: str
    checksum: str
    yanked: bool
    wide: dict[str, list[str]]

    def release(self, version: str) -> Release:
        return Release(self.name, version, self.checksum, self.yanked, self.wide)


class ShardEvent(Struct, array_like=True, gc=False):
    """A commit that changed what the index says of one version."""

    position: int
    commit: str
    time: int
    lines: list[ShardLine]  # the version's lines from then on: none once it is removed, several for duplicates


class Span(Struct, frozen=True, gc=False):
    """A time during which a release was in the index."""

    since: Commit
    end: int  # the first position without it


class _EventPosition(Struct, array_like=True, gc=False):
    position: int


_decode_versions = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_commits = msgspec.json.Decoder(list[str]).decode
_decode_events = msgspec.json.Decoder(list[ShardEvent]).decode
_decode_positions = msgspec.json.Decoder(list[_EventPosition]).decode


class Shard:
    """A stored shard, or the absence of one.

    Its JSON is `[KEY,[{VERSION:[EVENT,…],…},[COMMIT,…]]]`, with no spaces. A query wants a few late versions of up to
    a thousand, so the text is searched for the lowest one, and nothing before that is decoded.
    """

    def __init__(self, key: str, data: bytes | None) -> None:
        self._json = b'["",[{},[]]]' if data is None else json_of(key, data)
        self._end = self._json.rindex(b"},[") + 1  # of the versions
        self._late_versions: dict[str, Raw] = {}
        self._events: dict[str, list[ShardEvent]] = {}
        self._first_positions: dict[str, int] = {}
        # The JSON's length without the malformed commits, which are the one part that can shrink.
        self.size = 0 if data is None else self._end + len(b",]]")

    @cached_property
    def _all_versions(self) -> dict[str, Raw]:
        self._late_versions = _decode_versions(memoryview(self._json)[self._json.index(b'",[{') + 3 : self._end])
        return self._late_versions

    @property
    def versions(self) -> Collection[str]:
        """In Cargo's order."""
        return self._all_versions.keys()

    @property
    def malformed(self) -> list[str]:
        """The commits that brought a line that cannot be read."""
        return _decode_commits(self._json[self._end + 1 : -2])

    def _versions_around(self, version: str) -> dict[str, Raw]:
        """The versions that rank as high as `version` or higher, and maybe lower ones. Empty if it is unknown."""
        if "+" in version:  # it ranks as high as the builds before it
            return self._all_versions
        late = self._late_versions
        if version not in late:
            # Only a version's key can match, since a quote inside a string has a backslash before it.
            start = self._json.rfind(b'"%s":[[' % version.encode()) if parse_version(version) else -1
            if start < 0:
                return {}
            late = self._late_versions = _decode_versions(b"{" + self._json[start : self._end])
        return late

    def events(self, version: str) -> list[ShardEvent]:
        """Oldest first. They may reach beyond the head, since a running job writes shards before it moves the head."""
        events = self._events.get(version)
        if events is None:
            if (encoded := self._late_versions.get(version) or self._versions_around(version).get(version)) is None:
                return []
            events = self._events[version] = _decode_events(encoded)
        return events

    def has_event_from(self, at: int) -> bool:
        """Whether any version changed at position `at` or later."""
        return any(_decode_positions(events)[-1].position >= at for events in reversed(self._all_versions.values()))

    def has_event_by(self, at: int) -> bool:
        """Whether any version appeared at position `at` or earlier."""
        return any(_decode_positions(events)[0].position <= at for events in self._all_versions.values())

    def others_from(self, version: str, at: int) -> Iterator[str]:
        """The other versions that had appeared by `at`, from the rank of `version` upwards. `+build` gives no rank."""
        floor, reached, positions = version.partition("+")[0], False, self._first_positions
        for other, events in self._versions_around(version).items():
            reached = reached or other.partition("+")[0] == floor
            if reached and other != version:
                if other not in positions:  # much quicker than decoding the events
                    positions[other] = _decode_positions(events)[0].position
                if positions[other] <= at:
                    yield other

    def spans(self, name: str, version: str, checksum: str | None, head: Head) -> list[Span]:
        """When the release was in the index, within what `head` lists. Without a checksum, any checksum counts."""
        first, spans, since = head.first, [], None
        for event in self.events(version):
            if event.position > head.last.position:
                break
            present = False
            for line in event.lines:
                present |= line.name == name and checksum in (None, line.checksum)
            if present and since is None:
                since = Commit(event.position, event.commit, event.time) if event.position > first.position else first
            elif not present and since is not None:
                if event.position > first.position:
                    spans.append(Span(since, event.position))
                since = None
        return [*spans, Span(since, FOREVER)] if since else spans

    def states(self, version: str, head: Head) -> list[VersionState]:
        """What the index said of the version, oldest first, within what `head` lists."""
        states: list[VersionState] = []
        for event in self.events(version):
            releases, exact = [line.release(version) for line in event.lines], head.is_exact(event.position)
            if event.position <= head.first.position:
                states = [VersionState(since=None, releases=releases, exact=exact)] if releases else []
            elif event.position <= head.last.position:
                since = Commit(event.position, event.commit, event.time)
                states.append(VersionState(since=since, releases=releases, exact=exact))
        return states

    def timeline(self, head: Head) -> Timeline:
        return _Timeline(self, head)


class _Timeline(Mapping[str, list[VersionState]]):
    """Decodes a version when it is asked for, since an audit wants one of a thousand."""

    def __init__(self, shard: Shard, head: Head) -> None:
        self._shard = shard
        self._head = head

    def __getitem__(self, version: str) -> list[VersionState]:
        if states := self._shard.states(version, self._head):
            return states
        raise KeyError(version)

    def __iter__(self) -> Iterator[str]:
        return (version for version in self._shard.versions if version in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return any(self)


def _lines_at(events: list[ShardEvent], at: int) -> list[ShardLine]:
    for event in reversed(events):
        if event.position <= at:
            return event.lines
    return []


class ShardAt:
    """A shard's crate as it was at one position."""

    def __init__(self, shard: Shard, at: int) -> None:
        self._shard = shard
        self._at = at

    def releases(self, name: str, version: str) -> list[Release]:
        return [line.release(version) for line in _lines_at(self._shard.events(version), self._at) if line.name == name]

    def offered_from(self, name: str, version: str) -> Iterator[str]:
        shard, at = self._shard, self._at
        for other in shard.others_from(version, at):
            for line in _lines_at(shard.events(other), at):
                if line.name == name and not line.yanked:
                    yield other
                    break


class DerivedShard(Struct, frozen=True, kw_only=True):
    """A shard that is ready to be stored."""

    data: bytes
    size: int  # as `Shard.size` will give it
    changed_at: int  # the position of its newest event
    malformed: list[str]


def derive_shard(key: str, crate: str, history: CrateLines) -> DerivedShard:
    parsed: dict[str, Release | None] = {"": None}
    texts: dict[str, list[str]] = {}  # every line that a version has had
    versions: dict[str, list[ShardEvent]] = {}
    malformed: dict[str, None] = {}
    changed_at = BASELINE.position
    for state in history.replay():
        commit, files = state.commit or BASELINE, state.files
        current: dict[str, list[ShardLine]] = {}
        for text in state.touched:
            if text not in parsed:
                parsed[text] = release = parse_line(crate, text.encode(ENCODING))
                if release:
                    texts.setdefault(release.version, []).append(text)
                elif text.strip():
                    malformed[commit.id] = None
            if release := parsed[text]:
                current[release.version] = []
        wanted = {text for version in current for text in texts[version]}
        for path in sorted(files):
            for text in filter(wanted.__contains__, files[path]):
                release = parsed[text]
                assert release
                current[release.version].append(ShardLine(release.name, release.checksum, release.yanked, release.wide))
        for version, lines in current.items():
            events = versions.setdefault(version, [])
            if lines != (events[-1].lines if events else []):
                events.append(ShardEvent(commit.position, commit.id, commit.time, lines))
                changed_at = commit.position
    ordered = sorted(versions, key=lambda version: (parse_version(version), version))
    commits = list(malformed)
    data = encode(key, [{version: versions[version] for version in ordered}, commits])
    size = plain_size(data) - len(msgspec.json.encode(commits))
    return DerivedShard(data=data, size=size, changed_at=changed_at, malformed=commits)
