"""The steps of the backfill state machine. Step Functions does the looping, fanning out and retrying.

    plan -> scan (each unit) -> partition -> merge (each unit) -> publish -> plan ...

`plan` says in `next` whether to plan on, to scan or to stop. Jobs live in the store's head, so the
state carries only a job's id and the numbers of its units.
"""

from typing import Literal, TypedDict

from msgspec import convert, to_builtins

from lockpoint.blobs.base import Blobs
from lockpoint.errors import LockpointError
from lockpoint.git.upstream import Upstream
from lockpoint.history.head import CommitRange, Head, Job, read_head
from lockpoint.mirror import jobs
from lockpoint.mirror.merge import Tally
from lockpoint.mirror.survey import older_job, older_ranges
from lockpoint.mirror.sync import Sync, Window
from lockpoint.mirror.work import Work
from lockpoint.times import parse_time

Step = Literal["plan", "scan", "partition", "merge", "publish"]


class State(TypedDict, total=False):
    """What passes between the steps, as JSON."""

    request: object  # the execution's input, as the user gave it
    next: Literal["plan", "scan", "done"]
    surveyed: object  # the older segments that `plan` has found so far
    job: str
    units: list[int]
    unit: int
    oldest: str  # at the end, the store's oldest commit
    complete: bool  # and whether history begins there, and has no gap


class BadBackfillRequest(LockpointError):
    """An input that is not understood. The state machine knows this class by name, and does not retry it."""


def _window(request: object) -> Window:
    match request:
        case {"since": str(since), **rest} if not rest:
            try:
                return Window(since=parse_time(since))
            except LockpointError as error:
                raise BadBackfillRequest(error.code, error.message) from error
        case {"all": bool(everything), **rest} if not rest:
            return Window(everything=everything)
        case {**rest} if not rest:
            return Window()
    raise BadBackfillRequest("invalid_request", 'A backfill takes {}, {"since": "2024-01-01"} or {"all": true}.')


def _start(blobs: Blobs, upstream: Upstream, job: Job, seen: Head, state: State) -> State:
    head = jobs.announce(blobs, job, seen)
    if head.job(job.id) is None:
        return {"request": state["request"], "next": "plan"}
    units = Work(blobs, upstream, head, job).scans_left()
    return {"request": state["request"], "next": "scan", "job": job.id, "units": units}


def plan(blobs: Blobs, upstream: Upstream, state: State) -> State:
    """Find the next job. Each call surveys one segment, so that no call grows with the length of history."""
    window, head = _window(state["request"]), read_head(blobs)
    if not head.segments:
        first = Sync(blobs, upstream).plan_forward(head)
        assert first
        return _start(blobs, upstream, first, head, state)
    found = convert(state.get("surveyed", []), list[CommitRange])
    if found and found[0].segment.number != head.segments[0].number - 1:
        found = []  # another backfill moved the older end
    newer = [*(each.segment for each in reversed(found)), *head.segments]
    if commits := next(older_ranges(upstream, head, newer, window.reach), None):
        return {"request": state["request"], "next": "plan", "surveyed": to_builtins([*found, commits])}
    if found:
        return _start(blobs, upstream, older_job(found, head.segments[0]), head, state)
    jobs.sweep(blobs)
    return {"request": state["request"], "next": "done", "oldest": head.first.id, "complete": head.complete}


def advance(blobs: Blobs, upstream: Upstream, step: Step, state: State) -> tuple[State, Tally]:
    """Run any step but `plan`."""
    head = read_head(blobs)
    job = head.job(state["job"])
    if job is None:  # published already, or replaced: the next `plan` sees which
        return {**state, "units": []}, Tally()
    work = Work(blobs, upstream, head, job)
    if step == "partition":
        return {**state, "units": work.merges_left()}, Tally()
    if step == "publish":
        if work.scans_left() or work.merges_left():
            raise LockpointError("internal_error", "Some units have not finished. Start the backfill again.")
        jobs.publish(blobs, job)
        return {"request": state["request"]}, Tally()
    return {}, {"scan": work.scan, "merge": work.merge}[step](state["unit"])
