"""Auditing many files on this machine's cores."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

from lockpoint.backends import SourceSettings
from lockpoint.client import Client
from lockpoint.errors import LockpointError
from lockpoint.queries.report import Audit
from lockpoint.workers import end_with_parent

_MOST_WORKERS = 4  # each has caches of its own
_FILES_A_TASK = 8

Judge = Callable[[Client, str], Audit | LockpointError]

_client: Client


def _start_worker(source: SourceSettings) -> None:
    global _client
    end_with_parent()
    _client = Client(source.store, index=source.index, archive=source.archive, advisories=source.advisories)


def _judge(judge: Judge, file: str) -> Audit | LockpointError:
    return judge(_client, file)


def audit_on_workers(source: SourceSettings, judge: Judge, files: Sequence[str]) -> Iterator[Audit | LockpointError]:
    """Each file's audit on the store of `source`, in order. `judge` must be a function that can be pickled."""
    workers, context = min(os.cpu_count() or 1, _MOST_WORKERS), multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (replace(source, progress=None),))
    try:
        yield from pool.map(partial(_judge, judge), files, chunksize=_FILES_A_TASK)
    finally:
        pool.shutdown(cancel_futures=True)
