"""The moment as of which releases are judged, with the index and the advisories of that moment."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypedDict

from lockpoint.advisories.advisory import Advisory
from lockpoint.advisories.sources import AdvisorySource, NoAdvisories, When
from lockpoint.advisories.store import Advisories, AdvisoryHead
from lockpoint.errors import LockpointError, Remedy
from lockpoint.fixes.releases import ReleaseCache, Releases
from lockpoint.history.model import Commit, CommitId, Time, parse_moment
from lockpoint.history.protocol import MirrorSnapshot, Snapshot
from lockpoint.queries.answer import Mirror, describe_mirror
from lockpoint.queries.context import Context
from lockpoint.queries.verdicts import SourceVerdicts
from lockpoint.times import DAY, format_time

HEAD = "head"  # as a moment: the newest commit that the history has, however old


class AdvisoryDatabase(TypedDict):
    """The newest commit of the advisories' repository."""

    commit: CommitId
    at: Time


def describe_database(head: AdvisoryHead | None) -> AdvisoryDatabase | None:
    return {"commit": head.commit, "at": format_time(head.time)} if head and head.commit else None


@dataclass(frozen=True, kw_only=True)
class Moment:
    snapshot: Snapshot
    mirror: MirrorSnapshot | None  # the same snapshot, if it is a mirror's
    commit: Commit
    time: int
    now: int  # the time up to which ages count. With git it may be later, since git shows that nothing has happened
    advisories: Advisories | None
    advisories_at: int | None  # None for the newest
    cache: ReleaseCache
    verdicts: SourceVerdicts | None = None  # a file's contents never change, so these hold for every moment

    def standing_advisories(self, names: Iterable[str]) -> Mapping[str, list[Advisory]]:
        found = self.advisories.of_crates(names) if self.advisories else {}
        return {name: [each for each in found[name] if each.period_at(self.advisories_at)] for name in found}

    def releases(self, commit: Commit) -> Releases:
        return Releases(commit.id, lambda crates: self.snapshot.each_index_file(crates, commit), self.cache)

    def describe_history(self) -> Mirror:
        if self.mirror:
            return describe_mirror(self.mirror)
        head = self.snapshot.newest
        return {"head": head.id, "head_at": format_time(head.time), "complete": False}


def _refuse_if_stale(head: Commit, wanted: int) -> None:
    if wanted > head.time + DAY:
        message = (
            f"The known history ends at {format_time(head.time)}, over 24 hours before {format_time(wanted)}, "
            "so a later yank or removal would be missed. To judge as of that end all the same, use `--at head`."
        )
        raise LockpointError("mirror_stale", message, remedy=Remedy.NEWER_HISTORY)


def _moment(
    context: Context, snapshot: Snapshot, mirror: MirrorSnapshot | None, source: AdvisorySource, at: str | None
) -> Moment:
    """A mirror's head stands in for a later time, or for now, but only for a day."""
    commit = snapshot.newest
    when: When
    if at and at.lower() == HEAD:
        when, wanted = "head", commit.time
    elif not at:
        when, wanted = "now", max(int(time.time()), commit.time)
    elif isinstance(named := parse_moment(at), str):
        commit = snapshot.resolve(named)
        when = wanted = commit.time
    else:
        when = wanted = named
        commit = snapshot.resolve(at) if named < commit.time else commit
    if mirror:
        _refuse_if_stale(snapshot.newest, wanted)
    judged = min(wanted, max(snapshot.newest.time, commit.time))
    return Moment(
        snapshot=snapshot,
        mirror=mirror,
        commit=commit,
        time=judged,
        now=judged if mirror else wanted,
        advisories=source.advisories(when),
        advisories_at=when if isinstance(when, int) else None,
        cache=context.releases,
        verdicts=context.verdicts,
    )


def open_moment(context: Context, at: str | None, advisories: AdvisorySource | None = None) -> Moment:
    """The moment that `at` names, or now. Where git can answer, an empty or stale mirror is passed over for it."""
    try:
        mirror = context.mirror.snapshot()
        return _moment(context, mirror, mirror, advisories or context.advisories, at)
    except LockpointError as error:
        if context.git is None or error.code not in ("mirror_empty", "mirror_needed", "mirror_stale"):
            raise
        git = context.git
    return _moment(context, git().snapshot(), None, advisories or context.git_advisories() or NoAdvisories(), at)
