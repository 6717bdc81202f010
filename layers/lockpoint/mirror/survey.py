"""Working out, from commits alone, which ranges of commits a job must read."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from lockpoint.errors import LockpointError, Remedy
from lockpoint.git.upstream import Place, Upstream
from lockpoint.history.head import Boundary, CommitRange, Head, Job, Segment
from lockpoint.history.objects.commits import PAGE_SIZE
from lockpoint.history.store import StoreSnapshot
from lockpoint.mirror.scan import is_same_index
from lockpoint.times import format_time

COMMITS_PER_UNIT = 10_000


def survey(upstream: Upstream, tip: str, archived: bool, number: int, known: Segment | None = None) -> CommitRange:
    """Walk back from `tip` to its root, or to the tip of `known` if that comes first."""
    cursor = known.tip if known else None
    ids, times = bytearray(), array("q")  # newest first, and packed: a segment can have 400,000 commits
    commit: str | None = tip
    if tip != cursor:
        upstream.load_history(tip, cursor, archived)
    while commit and commit != cursor:
        if cursor and not upstream.holds(commit):  # it is older than the store's head, so history has forked
            upstream.load_history(commit, None, archived)
        ids += bytes.fromhex(commit)
        _, commit, time = upstream.commit(commit)
        times.append(time)
    if known and commit:
        segment, start = known, known.distance
    else:
        root, time = ids[-20:].hex(), times.pop()
        segment, start = Segment.of_root(number, root, time, upstream.squashed_tip(root)), 0
    upstream.forget()

    end = start + len(times)
    earliest_times = list(segment.earliest_times)
    for distance, time in enumerate(reversed(times), start + 1):
        page = distance // PAGE_SIZE
        earliest_times[page:] = [min([time, *earliest_times[page:]])]
    distances = [*range(start + COMMITS_PER_UNIT, end, COMMITS_PER_UNIT), end] if times else []
    boundaries = [Boundary(start, segment.tip)]
    boundaries += [Boundary(each, ids[(end - each) * 20 : (end - each + 1) * 20].hex()) for each in distances]
    tip_time = times[0] if times else segment.tip_time
    grown = replace(segment, tip=tip, tip_time=tip_time, distance=end, earliest_times=earliest_times)
    return CommitRange(segment=grown, boundaries=boundaries, includes_root=segment is not known, archived=archived)


class _Branch(NamedTuple):
    time: int
    tip: str
    archived: bool


def _snapshot_branches(upstream: Upstream) -> list[_Branch]:
    """Newest first."""
    tips = upstream.snapshot_tips()
    upstream.load("commits", [(tip, Place(archived)) for tip, archived in tips.items()])
    return sorted((_Branch(upstream.commit(tip).time, tip, archived) for tip, archived in tips.items()), reverse=True)


def _survey_across_gap(
    upstream: Upstream, branches: list[_Branch], newer: Sequence[Segment], known: Segment | None = None
) -> CommitRange | None:
    """Survey the last of `branches` to end before the segments `newer`. Across a gap, only clocks can order them."""
    roots, tips = {each.root for each in newer}, {each.tip for each in newer}
    earlier = [each for each in branches if each.time <= newer[0].root_time and each.tip not in roots | tips]
    for _, tied in groupby(earlier, lambda each: each.time):
        found = [survey(upstream, each.tip, each.archived, newer[0].number - 1, known) for each in tied]
        # An aborted squash leaves a branch in the middle of a segment.
        found = [each for each in found if each.segment.root not in roots and each.segment.previous not in tips]
        replaced = {each.segment.previous for each in found}
        if found:
            return max(found, key=lambda each: (each.segment.tip not in replaced, each.segment.distance))
    return None


def survey_before(upstream: Upstream, newer: Sequence[Segment]) -> CommitRange | None:
    """Survey the segment before these, or if it is lost, the nearest that a branch has. None if there is none."""
    previous = newer[0].previous
    if previous is None:
        return None
    if (archived := upstream.is_archived(previous)) is None:
        return _survey_across_gap(upstream, _snapshot_branches(upstream), newer)
    return survey(upstream, previous, archived, newer[0].number - 1)


def _numbered(commits: CommitRange, number: int) -> CommitRange:
    return replace(commits, segment=replace(commits.segment, number=number))


def plan_first(upstream: Upstream, until: int | None) -> Job:
    """The job that fills an empty store with the live segment, or with the one that holds `until`."""
    tip, archived = upstream.live_tip(), False
    # The tips' times tell where to start, which spares walking every newer segment.
    if until is not None and (later := [each for each in _snapshot_branches(upstream) if each.time >= until]):
        _, tip, archived = later[-1]
    commits = survey(upstream, tip, archived, 0)
    newer = [commits.segment]
    while until is not None and commits.segment.root_time > until:
        older = survey_before(upstream, newer)
        if older is None:
            start = format_time(commits.segment.root_time)
            message = f"The history of {format_time(until)} is not available. The oldest that is starts at {start}."
            raise LockpointError("unknown_commit", message)
        commits, newer = older, [older.segment, *newer]
    return Job("first", [_numbered(commits, 0)], until)


def _rewritten(known: Segment) -> LockpointError:
    message = (
        f"The index no longer leads back to the mirror's head, {known.tip}, and no squash explains it. "
        "The store is unchanged. If history really was rewritten, sync into a new store."
    )
    return LockpointError("history_rewritten", message, remedy=Remedy.CHECK_INDEX)


def _survey_before_lost_squash(upstream: Upstream, stored: StoreSnapshot, ranges: list[CommitRange]) -> CommitRange:
    """What comes before `ranges`, whose first root replaced a lost commit: a branch, or else the store's own head."""
    known, first = stored.head.segments[-1], ranges[0]
    # No hash ties the two sides of a gap together, so make sure that this is not an old copy, or another index.
    is_later = first.segment.root_time >= known.root_time and ranges[-1].segment.tip_time >= known.tip_time
    if not is_later or not is_same_index(upstream, stored, first.segment.first, Place(first.archived)):
        raise _rewritten(known)
    branches = [
        branch
        for branch in _snapshot_branches(upstream)
        if branch.time >= known.tip_time and stored.commits.position_of(branch.tip) is None
    ]
    found = _survey_across_gap(upstream, branches, [each.segment for each in ranges], known)
    if found and not (found.includes_root and found.segment.root == known.root):
        return found
    return survey(upstream, known.tip, False, 0, known)


def plan_newer(upstream: Upstream, stored: StoreSnapshot, tip: str, until: int | None) -> Job | None:
    """The job that takes the store from its head to `tip`, across any number of squashes and gaps."""
    known = stored.head.segments[-1]
    roots = {segment.root for segment in stored.head.segments}
    ranges = [survey(upstream, tip, False, 0, known)]
    while ranges[0].includes_root:
        previous = ranges[0].segment.previous
        if previous is None or ranges[0].segment.root in roots:
            raise _rewritten(known)
        archived = upstream.is_archived(previous) if previous != known.tip else False
        if archived is None:
            ranges.insert(0, _survey_before_lost_squash(upstream, stored, ranges))
        else:
            ranges.insert(0, survey(upstream, previous, archived, 0, known))
    ranges = [_numbered(commits, known.number + index) for index, commits in enumerate(ranges)]
    while until is not None and len(ranges) > 1 and ranges[-2].segment.tip_time >= until:
        ranges.pop()
    return Job("newer", ranges) if ranges[-1].segment.tip != known.tip else None


def older_ranges(upstream: Upstream, head: Head, newer: Sequence[Segment], since: float) -> Iterator[CommitRange]:
    """The segments before `newer`, newest first, back to the one that holds `since`."""
    surveyed = {commits.segment.number: commits for commits in head.older.ranges[:-1]} if head.older else {}
    while newer[0].root_time > since:
        commits = surveyed.get(newer[0].number - 1)
        if commits is None or commits.segment.tip != newer[0].previous:  # what lay in a gap may have turned up
            commits = survey_before(upstream, newer)
        if commits is None:
            return
        yield commits
        newer = [commits.segment, *newer]


def older_job(ranges: list[CommitRange], joins: Segment) -> Job:
    """The job that adds `ranges`, given newest first, before the segment `joins`.

    It also compares the root of `joins` with the tip that the root replaced.
    """
    bare = Segment.of_root(joins.number, joins.root, joins.root_time, joins.previous)
    root = CommitRange(segment=bare, boundaries=[Boundary(0, joins.root)], includes_root=True, archived=False)
    return Job("older", [*reversed(ranges), root])


def joined_job(first: Job, older: Job) -> Job:
    """One job that does the work of an empty store's first job and of the older job that would follow it."""
    return Job("first", [*older.ranges[:-1], *first.ranges], first.until)
