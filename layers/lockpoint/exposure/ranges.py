"""Grouping the commits that lock a release into unbroken ranges."""

import re
from collections.abc import Iterator, Sequence

from lockpoint.exposure.commits import ProjectHistory
from lockpoint.exposure.report import CommitAt, Range, shown
from lockpoint.git.project import ProjectCommit
from lockpoint.times import format_time


def describe_commit(commit: ProjectCommit) -> CommitAt:
    return {"commit": commit.id, "at": format_time(commit.time)}


def _connected(history: ProjectHistory, holders: Sequence[ProjectCommit]) -> Iterator[list[ProjectCommit]]:
    left = {each.id for each in holders}
    for start in holders:
        if start.id in left:
            left.remove(start.id)
            group = [start]
            for commit in group:
                neighbours = left.intersection([*commit.parents, *(each.id for each in history.children[commit.id])])
                left -= neighbours
                group += [history.commits[each] for each in neighbours]
            yield group


def _short(ref: str) -> str:
    return shown(re.sub("^refs/(heads/|remotes/|tags/)?", "", ref))


def ranges_of(history: ProjectHistory, path: str, holders: Sequence[ProjectCommit]) -> Iterator[Range]:
    """`holders` are all the commits whose lockfile at `path` has the release."""
    for group in _connected(history, holders):
        group.sort(key=history.age_order)
        ids, refs = {each.id for each in group}, history.refs_containing(group)
        ends = [child for each in group for child in history.children[each.id] if child.id not in ids]
        current = [ref for ref in refs if history.tips[ref] in ids]
        yield {
            "path": shown(path),
            "first": describe_commit(group[0]),
            "last": describe_commit(group[-1]),
            "commits": len(group),
            "ended_by": describe_commit(max(ends, key=history.age_order)) if ends else None,
            "branches": [_short(ref) for ref in refs if not ref.startswith("refs/tags/")],
            "still_on": [_short(ref) for ref in current if not ref.startswith("refs/tags/")],
            "tags": [_short(ref) for ref in current if ref.startswith("refs/tags/")],
        }
