"""Bringing a store up to date: plan a job, announce it, run its units, publish it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from lockpoint.blobs.base import MAX_ATTEMPTS, Blobs, contended
from lockpoint.errors import LockpointError
from lockpoint.git.upstream import Upstream
from lockpoint.history.head import Head, Job, read_head
from lockpoint.history.store import StoreHistory
from lockpoint.mirror import jobs
from lockpoint.mirror.completion import Completion, Pace
from lockpoint.mirror.merge import Tally
from lockpoint.mirror.survey import joined_job, older_job, older_ranges, plan_first, plan_newer
from lockpoint.mirror.work import Work, WorkGone, work_gone

Phase = Literal["scan", "merge"]
Runner = Callable[[Work, Phase, list[int]], Iterable[Tally]]


@dataclass(frozen=True)
class Window:
    """Which history is wanted. With nothing set: the live segment, and everything after the store's head."""

    since: int | None = None
    until: int | None = None
    everything: bool = False

    @property
    def reach(self) -> float:
        """How far back the store should go."""
        if self.everything:
            return float("-inf")
        return min((time for time in (self.since, self.until) if time is not None), default=float("inf"))


def in_process(work: Work, phase: Phase, units: Iterable[int]) -> Iterator[Tally]:
    return map(work.scan if phase == "scan" else work.merge, units)


@dataclass
class Sync:
    """One sync of a store. `tally` and `commits` count what it has done so far."""

    blobs: Blobs
    upstream: Upstream
    runner: Runner = in_process
    on_plan: Callable[[list[Job]], None] = lambda _: None
    on_work: Callable[[], None] = lambda: None  # called once the store is known to need work, before any is done
    # One job writes each crate once. With two, the live segment can be queried while the older ones are read.
    fills_in_one_job: bool = False
    pace: Pace = iter
    tally: Tally = field(default_factory=Tally)
    commits: int = 0
    out_of_date: list[str] = field(default_factory=list)  # the crates that it found to need a repair

    def _is_gone(self, job: Job) -> bool:
        """Whether the repositories say that they no longer have all of the job's commits."""
        return any(self.upstream.is_archived(each.segment.tip) is None for each in job.ranges if each.commits)

    def _cannot_finish(self, head: Head, job: Job) -> bool:
        if not self._is_gone(job):
            return False
        work = Work(self.blobs, self.upstream, head, job)
        try:
            return bool(work.scans_left() or work.merges_left())
        except WorkGone:
            return True

    def plan_forward(self, head: Head, until: int | None = None) -> Job | None:
        """The job at the newer end of the store, if there is one to do. An unfinished job comes first."""
        unfinished = head.newer
        if not head.segments:
            self.on_work()
            is_resumable = unfinished and unfinished.until == until and not self._is_gone(unfinished)
            return unfinished if is_resumable else plan_first(self.upstream, until)
        if unfinished:
            self.on_work()
            return unfinished
        if until is not None and head.last.time >= until:
            return None
        tip = self.upstream.live_tip()
        stored = StoreHistory(self.blobs).snapshot_at(head)
        if tip == head.last.id or stored.commits.position_of(tip) is not None:
            return None  # also where this copy of the index lags behind the store
        self.on_work()
        return plan_newer(self.upstream, stored, tip, until)

    def _plan_backward(self, head: Head, forward: Job | None, window: Window) -> Job | None:
        newer = [*head.segments, *(forward.segments if forward else [])]
        ranges = list(older_ranges(self.upstream, head, newer, window.reach))
        return older_job(ranges, newer[0]) if ranges else None

    def _carry_out(self, job: Job, seen: Head) -> Head | None:
        """Run a job. Returns the head that lists its history, or None if it must be planned again."""
        head = jobs.announce(self.blobs, job, seen)
        if head.job(job.id) is None:
            return None
        work = Work(self.blobs, self.upstream, head, job)
        try:
            for tally in self.runner(work, "scan", work.scans_left()):
                self.tally.add(tally)
            for tally in self.runner(work, "merge", work.merges_left()):
                self.tally.add(tally)
        except WorkGone:
            after = read_head(self.blobs)
            if after.job(job.id):
                return None
        else:
            after = jobs.publish(self.blobs, job)
        ends = job.segments[0].first, job.segments[-1].last
        if after.generation != head.generation or not all(after.holds(end.position) for end in ends):
            raise work_gone()
        self.commits += job.commits
        return after

    def _complete_revision_table(self, head: Head) -> Head:
        completion = Completion(self.blobs, self.upstream, head, self.out_of_date)
        if not completion.parts_left:
            return head
        self.on_work()
        return completion.run(self.pace)

    def run(self, window: Window) -> Head:
        if window.since is not None and window.until is not None and window.since > window.until:
            raise LockpointError("invalid_request", "The date to start at is later than the date to stop at.")
        for _ in range(MAX_ATTEMPTS):
            seen = read_head(self.blobs)
            if seen.segments and seen.newer and self._cannot_finish(seen, seen.newer):
                self.on_work()
                jobs.undo_newer_job(self.blobs, seen)
                jobs.sweep(self.blobs)
                continue
            forward = self.plan_forward(seen, window.until)
            planned = [job for job in (forward, self._plan_backward(seen, forward, window)) if job]
            resumed = forward is not None and forward == seen.newer
            if self.fills_in_one_job and len(planned) == 2 and not seen.segments and not resumed:
                planned = [joined_job(*planned)]
            self.on_plan(planned)
            head: Head | None = seen
            for job in planned[:1] if resumed else planned:
                head = head and self._carry_out(job, head)
            if head and not resumed:
                jobs.sweep(self.blobs)
                return self._complete_revision_table(head)
        raise contended("the head")
