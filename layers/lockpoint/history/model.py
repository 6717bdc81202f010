"""What any source of history says, however it holds it."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

from msgspec import Meta, Struct

from lockpoint.cargo.index_entry import Release
from lockpoint.cargo.lockfile import PackageId
from lockpoint.errors import LockpointError
from lockpoint.times import looks_like_time, parse_time

CommitId = Annotated[str, Meta(pattern="^[0-9a-f]{40}$")]
Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]

# The crates.io releases that an input names, each with its checksum if the input has one.
LockedChecksums = Mapping[PackageId, str | None]


def looks_like_commit(text: str) -> bool:
    """Whether `text` is a commit's id, or its first 7 digits or more."""
    return re.fullmatch("[0-9a-fA-F]{7,40}", text) is not None


def parse_moment(text: str) -> int | str:
    """A time or a date in seconds, or else the lower-case digits of a commit's id."""
    if looks_like_time(text):
        return parse_time(text)
    if not looks_like_commit(text):
        message = f"{text[:60]!r} is not a time, a date, or a commit id of 7 to 40 hexadecimal digits."
        raise LockpointError("invalid_request", message)
    return text.lower()


class Commit(NamedTuple):
    """A commit of the index. Its position orders it among the commits of one snapshot, and means nothing else."""

    position: int
    id: str
    time: int


class Located(Struct, frozen=True, kw_only=True):
    """The earliest commit that holds some releases."""

    commit: Commit
    exact: bool  # False if the true commit may be older
    doubt: str | None = None  # why it is not exact, unless the known history merely starts there
    # The commit since which each release has been there without a break. It lists at least those that arrived
    # in `commit`, and leaves out those whose arrival the source does not know.
    arrivals: Mapping[PackageId, Commit]
    # Those that the newest commit lacks, each with its crate's timeline, if the source knows when they left.
    gone: Mapping[PackageId, "Timeline"] = {}
    warnings: tuple[str, ...] = ()


class VersionState(Struct, frozen=True, kw_only=True):
    """What the index said of one version, from a commit until the version's next state."""

    since: Commit | None  # None if it said so when the known history starts
    releases: list[Release]  # one for each index line: none once the version is removed, several for duplicates
    exact: bool = True  # False if it began earlier: before the known history starts, or in a gap that ends at `since`


# The states of each version that a crate has had, oldest first. Versions are in Cargo's order.
Timeline = Mapping[str, list[VersionState]]


class JobProgress(TypedDict):
    kind: str
    segments: int
    phase: Literal["scan", "merge"]
    done: int
    total: int


class MissingHistory(TypedDict):
    """A gap: no repository had the commits between these two."""

    after: CommitId
    after_at: Time
    before: CommitId
    before_at: Time


class Status(TypedDict):
    """What is mirrored. On an empty store, the commits and times are null."""

    head: CommitId | None
    head_at: Time | None
    age_seconds: int | None
    oldest: CommitId | None
    oldest_at: Time | None
    complete: Annotated[bool, Meta(description="Whether it reaches back to the index's first commit, with no gap.")]
    segments: int
    commits: int
    jobs: Annotated[list[JobProgress], Meta(description="History on its way into the store.")]
    gaps: NotRequired[Annotated[list[MissingHistory], Meta(description="Oldest first. Left out if there are none.")]]
