"""Commits, and runs of commits in which each is the first parent of the next."""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from lockpoint.cargo.lockfile import PackageId
from lockpoint.direct.objects import Objects, object_id
from lockpoint.git.commits import parse_commit
from lockpoint.git.failures import GitFailure
from lockpoint.git.upstream import Place
from lockpoint.history.model import Commit

# crates.io's messages quote `name#version`, and since April 2023 only `name`.
_SUBJECT = re.compile(rb"\n\n\w+ (?:crate|package) `([\w-]+(?:#[^`\n]+)?)`\n?\Z")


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


def index_commit(content: bytes, place: Place) -> IndexCommit:
    """The id is worked out from the content, so no field can be wrong for it."""
    commit_id, subject = object_id("commits", content), _SUBJECT.search(content)
    parsed = parse_commit(commit_id, content)
    return IndexCommit(commit_id, parsed.tree, parsed.parent, parsed.time, subject[1] if subject else b"", place)


def read_commits(objects: Objects, places: Mapping[str, Place]) -> list[IndexCommit]:
    """In the order of `places`."""
    contents = dict(objects.read("commits", places))
    return [index_commit(contents[each], place) for each, place in places.items()]


def checked_range(contents: Sequence[bytes], first: IndexCommit | None, last: IndexCommit) -> list[IndexCommit]:
    """The commits from `first`, or from the root, up to `last`, given the contents of those after `first`.

    Raises unless each one is the first parent of the next.
    """
    commits = [index_commit(content, last.place) for content in contents]
    parents, ids = [each.parent for each in commits], [first.id if first else None, *(each.id for each in commits)]
    if ids != [*parents, last.id]:
        raise GitFailure(f"The first parents of {last.id} do not lead to {ids[0] or 'a root'}, as the server said.")
    return [first, *commits] if first else commits


def mentions(commits: Sequence[IndexCommit], packages: Iterable[PackageId]) -> list[int]:
    """The indexes of the commits whose messages name one of `packages`, newest first.

    Of the messages that name one version, only the first counts. The others are yanks.
    """
    wanted = {text.encode() for each in packages for text in (each.name, f"{each.name}#{each.version}")}
    found = []
    for index, commit in enumerate(commits):
        if commit.subject in wanted:
            found.append(index)
            if b"#" in commit.subject:
                wanted.remove(commit.subject)
    return found[::-1]
