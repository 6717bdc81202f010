"""Running a job's units on this machine's cores."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.sharedctypes import Synchronized

from lockpoint.blobs.base import Blobs
from lockpoint.blobs.location import open_blobs
from lockpoint.errors import LockpointError, Remedy
from lockpoint.git.access import GitAccess
from lockpoint.git.upstream import Locations, Upstream
from lockpoint.history.head import Head, Job
from lockpoint.mirror.merge import Tally
from lockpoint.mirror.sync import Phase, in_process
from lockpoint.mirror.work import Work
from lockpoint.workers import end_with_parent

_FEWEST_COMMITS_FOR_WORKERS = 2_000
_REPORT_SECONDS = 0.5


@dataclass
class _Worker:
    """What a worker process needs to open the store and the index for itself, and to report on its fetches."""

    store: str
    locations: Locations
    access: GitAccess
    unreported_bytes: "Synchronized[int]"
    on_wait: Callable[[float, str], object]

    @cached_property
    def blobs(self) -> Blobs:
        return open_blobs(self.store)

    @cached_property
    def upstream(self) -> Upstream:
        upstream = Upstream(*self.locations, self.access)
        upstream.session.on_bytes, upstream.session.on_wait = self._count_bytes, self.on_wait
        return upstream

    def _count_bytes(self, count: int) -> None:
        with self.unreported_bytes.get_lock():
            self.unreported_bytes.value += count


_worker: _Worker


def _start_worker(worker: _Worker) -> None:
    global _worker
    _worker = worker
    end_with_parent()


def _run(head: Head, job: Job, phase: Phase, unit: int) -> Tally:
    return next(in_process(Work(_worker.blobs, _worker.upstream, head, job), phase, [unit]))


class Pool:
    """A `Runner` with worker processes, which start only when a phase is large enough to repay them.

    The workers share the request rate of `upstream`. Its session counts their bytes, and they call its `on_wait`,
    which must therefore be a function that can be pickled.
    """

    def __init__(self, store: str, upstream: Upstream, workers: int) -> None:
        self._store = store
        self._upstream = upstream
        self._workers = workers
        self._executor: ProcessPoolExecutor | None = None

    def _start(self) -> ProcessPoolExecutor:
        context, session = multiprocessing.get_context("spawn"), self._upstream.session
        self._unreported_bytes = context.Value("q")
        access = session.access.shared_among(self._workers)
        worker = _Worker(self._store, self._upstream.locations, access, self._unreported_bytes, session.on_wait)
        return ProcessPoolExecutor(self._workers, context, _start_worker, (worker,))

    def _report_bytes(self) -> None:
        lock = self._unreported_bytes.get_lock()
        if lock.acquire(timeout=_REPORT_SECONDS):  # a worker that was killed may have left it locked
            count, self._unreported_bytes.value = self._unreported_bytes.value, 0
            lock.release()
            self._upstream.session.count_bytes(count)

    def __call__(self, work: Work, phase: Phase, units: list[int]) -> Iterator[Tally]:
        is_small = len(units) <= 1 or (phase == "scan" and work.job.commits < _FEWEST_COMMITS_FOR_WORKERS)
        if self._workers == 1 or is_small:
            yield from in_process(work, phase, units)
            return
        self._executor = self._executor or self._start()
        try:
            waiting = {self._executor.submit(_run, work.head, work.job, phase, unit) for unit in units}
            while waiting:
                finished, waiting = wait(waiting, _REPORT_SECONDS, FIRST_COMPLETED)
                self._report_bytes()
                yield from (future.result() for future in finished)
        except BrokenProcessPool as error:
            message = "A worker was killed, maybe for lack of memory. The work that was finished is kept."
            raise LockpointError("internal_error", message, remedy=Remedy.FEWER_WORKERS) from error

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
