"""Git objects by id, from the cache or else in one fetch for each repository."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from lockpoint.direct.cache import Cache
from lockpoint.git.commits import parse_commit
from lockpoint.git.packs import id_of
from lockpoint.git.upstream import Place, Upstream
from lockpoint.history.model import Commit

# crates.io's messages quote `name#version`, and since April 2023 only `name`.
_SUBJECT = re.compile(rb"\n\n\w+ (?:crate|package) `([\w-]+(?:#[^`\n]+)?)`\n?\Z")

Kind = Literal["commits", "trees", "blobs"]
_KIND_NUMBERS = {"commits": 1, "trees": 2, "blobs": 3}


class IndexCommit(Struct, frozen=True, gc=False):
    """A commit of the index, and where to fetch its files."""

    id: str
    tree: str
    parent: str | None
    time: int
    subject: bytes  # what the message quotes, if it speaks of one crate and of nothing else
    place: Place

    @property
    def public(self) -> Commit:
        """A search never counts all commits, so the time stands in for the position."""
        return Commit(position=self.time, id=self.id, time=self.time)


def index_commit(content: bytes, place: Place, checked_id: str | None = None) -> IndexCommit:
    """Unless the content was checked against an id, that is worked out, so no field can be wrong for it."""
    commit_id, subject = checked_id or object_id("commits", content), _SUBJECT.search(content)
    parsed = parse_commit(commit_id, content)
    return IndexCommit(commit_id, parsed.tree, parsed.parent, parsed.time, subject[1] if subject else b"", place)


def object_id(kind: Kind, content: bytes) -> str:
    return id_of(_KIND_NUMBERS[kind], content).hex()


class Objects:
    def __init__(self, upstream: Upstream, cache: Cache) -> None:
        self._upstream = upstream
        self._cache = cache

    def read(self, kind: Kind, wanted: Mapping[str, Place]) -> Iterator[tuple[str, bytes]]:
        """Each object's id and content, in any order. They come one at a time, since a file can be 11 MB."""
        missing = dict(wanted)
        for cached, content in self._cache.get_many(wanted):
            if object_id(kind, content) == cached:
                del missing[cached]
                yield cached, content
        self._upstream.load(kind, missing.items())
        for fetched in missing:
            content = self._upstream.read(fetched)
            self._cache.put(fetched, content)
            yield fetched, content
        self._upstream.forget()
        self._cache.save()

    def keep(self, kind: Kind, content: bytes) -> None:
        """Cache an object that is known without `read`."""
        self._cache.put(object_id(kind, content), content)

    def commits(self, places: Mapping[str, Place]) -> list[IndexCommit]:
        """In the order of `places`."""
        contents = dict(self.read("commits", places))
        return [index_commit(contents[each], place) for each, place in places.items()]
