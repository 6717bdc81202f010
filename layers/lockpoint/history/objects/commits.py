"""The two kinds of object that list commits. Writers only ever add to them.

A partition gives the positions of the commits whose ids start alike. A page gives the position and time of
`PAGE_SIZE` commits in a row.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from msgspec import Struct

from lockpoint.history.codec import Decoder, encode
from lockpoint.history.head import Head
from lockpoint.history.model import Commit

PAGE_SIZE = 4096
PARTITIONS = 1024

Entry = TypeVar("Entry")


class PageEntry(Struct, frozen=True, array_like=True, gc=False):
    position: int
    time: int


class CommitMap(Struct, Generic[Entry], frozen=True):
    """The format of an object that has one entry for each commit id."""

    _decode: Decoder[dict[str, Entry]]

    def read(self, key: str, data: bytes | None) -> dict[str, Entry]:
        return {} if data is None else self._decode(key, data)

    def extended(self, key: str, data: bytes | None, entries: Mapping[str, Entry]) -> bytes:
        return encode(key, dict(sorted({**self.read(key, data), **entries}.items())))


PARTITION = CommitMap(Decoder(dict[str, int]))
PAGE = CommitMap(Decoder(dict[str, PageEntry]))


def partition_of(commit: str) -> int:
    return int(commit[:4], 16) % PARTITIONS


def partition_key(head: Head, commit: str) -> str:
    return head.key("commits", partition_of(commit))


def page_key(head: Head, at: int) -> str:
    return head.key("pages", at // PAGE_SIZE)


def partition_entries(head: Head, positions: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """The entries for these commits, by the key of their partition."""
    entries: dict[str, dict[str, int]] = defaultdict(dict)
    for commit, at in positions.items():
        entries[partition_key(head, commit)][commit] = at
    return entries


def page_entries(head: Head, commits: Iterable[Commit]) -> dict[str, dict[str, PageEntry]]:
    """The entries for these commits, by the key of their page."""
    entries: dict[str, dict[str, PageEntry]] = defaultdict(dict)
    for commit in commits:
        entries[page_key(head, commit.position)][commit.id] = PageEntry(commit.position, commit.time)
    return entries
