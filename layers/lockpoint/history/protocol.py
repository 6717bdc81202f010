"""How queries read the history of the index, from a store or straight from git."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from lockpoint.blobs.base import BlobReader
from lockpoint.cargo.index_entry import Release
from lockpoint.history.model import Commit, Located, LockedChecksums, Status, Timeline


class CrateState(Protocol):
    """One crate's index file at one commit. Names match exactly, as they do in Cargo."""

    def releases(self, name: str, version: str) -> list[Release]:
        """The version's index lines, in the file's order."""

    def offered_from(self, name: str, version: str) -> Iterator[str]:
        """The other unyanked versions that rank as high as `version` or higher, lowest first."""


class Snapshot(Protocol):
    """The history up to one head, which stays the same while the index moves on.

    A failed read raises, and never passes for absence.
    """

    @property
    def method(self) -> str:
        """How replies name this source."""

    @property
    def newest(self) -> Commit: ...

    @property
    def oldest(self) -> Commit: ...

    @property
    def complete(self) -> bool:
        """Whether the history reaches back to the index's first commit."""

    def earliest(self, releases: LockedChecksums, published: int | None = None, with_complete: bool = False) -> Located:
        """The earliest commit that holds all of `releases`, which may not be empty.

        The rest are hints: a time near the answer, and whether the caller will read `complete` next.
        """

    def resolve(self, moment: str) -> Commit:
        """The commit that an id, an abbreviated id, a time or a date names."""

    def crates_at(self, commit: Commit, names: Iterable[str]) -> Mapping[str, CrateState]: ...

    def index_files(self, crates: Sequence[str], commit: Commit) -> list[bytes | None]:
        """Each lower-case crate's index file, or None if the crate did not exist at `commit`."""

    def each_index_file(self, crates: Sequence[str], commit: Commit) -> Iterator[bytes | None]:
        """As `index_files`, but it expands each file only when it is asked for, since some have many megabytes."""

    def known_releases(self, names: Iterable[str]) -> Mapping[str, list[Release]]:
        """Each crate's index lines, whatever the case of its name: the newest commit's, and any earlier ones known."""


class MirrorSnapshot(Snapshot, Protocol):
    """A snapshot that has seen every commit."""

    def some_crates(self, count: int) -> list[str]:
        """The lower-case names of up to `count` crates that the index has had."""

    def file_changes(self, crates: Sequence[str]) -> Iterator[set[Commit]]:
        """For each lower-case crate, the commits that changed its index file in any way."""

    def timelines(self, names: Iterable[str]) -> Mapping[str, Timeline]:
        """All that happened to each crate, whatever the case of its name. Empty for a crate that never existed."""


class History(Protocol):
    def snapshot(self) -> Snapshot: ...


class MirrorHistory(History, Protocol):
    @property
    def blobs(self) -> BlobReader:
        """Its store, which also holds the advisories."""

    def snapshot(self) -> MirrorSnapshot: ...

    def status(self) -> Status: ...
