"""What `exposure` answers. docs/looking-back.md explains the fields."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

from lockpoint.errors import LockpointError, PackageName

Live = TypedDict("Live", {"from": str, "until": str | None, "exact": NotRequired[bool]})
WouldResolve = TypedDict("WouldResolve", {"path": str, "from": str, "until": str | None, "via": list[str]})


def shown(path: str | Path) -> str:
    """A path or a ref's name as text that JSON can hold, whatever bytes it has."""
    return os.fsencode(path).decode(errors="replace")


class CommitAt(TypedDict):
    commit: str
    at: str


class Locked(CommitAt):
    path: str


class Range(TypedDict):
    """Commits that follow one another, and all lock the release."""

    path: str
    first: CommitAt
    last: CommitAt
    commits: int
    ended_by: CommitAt | None  # the latest commit that dropped the release
    branches: list[str]  # those whose history has any of the commits
    still_on: list[str]  # the branches that lock it now
    tags: list[str]  # those that lock it


class Exposure(PackageName):
    """One release in one repository, or in Cargo's cache."""

    repository: str | None
    reasons: list[str]  # `removed`, `replaced`, `named`, or an advisory's id
    live: list[Live] | None  # None with no mirror, as is `would_resolve`
    locked: list[Locked]
    ranges: list[Range]
    uncommitted: list[str]  # lockfiles on disk that have it, and that no commit has
    would_resolve: list[WouldResolve] | None
    cached: NotRequired[str]


@dataclass(frozen=True)
class Unchecked:
    """Something that could not be searched or judged."""

    repository: str | None
    error: LockpointError


@dataclass(frozen=True, kw_only=True)
class ExposureReport:
    """Finding nothing is a pass only if `unchecked` is empty too."""

    exposures: list[Exposure]
    unchecked: list[Unchecked]
    warnings: list[str]
    repositories: list[str]
    commits: int
    lockfiles: int  # distinct ones
    since: str | None  # the part of the index's history that was known, or None with no mirror
    at: str | None
