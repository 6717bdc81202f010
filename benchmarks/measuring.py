"""Timing, memory and the table of results."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.load import memory

LOCKPOINT = str(Path(sys.executable).with_name("lockpoint"))
MIB = 1 << 20


class Row(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool | None = None  # None for a baseline or a count

    def __str__(self):
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"| {self.work} | {self.measured} | {self.target} | {verdict} |"


def seconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


def ms(value):
    return f"{value * 1000:,.0f} ms" if value >= 0.1 else f"{value * 1000:.1f} ms"


def listed(counts):
    return ", ".join(f"{count:,} {verb}" for verb, count in sorted(counts.items()))


class Run(NamedTuple):
    seconds: float
    total_bytes: int  # the peak of all processes' resident memory together
    worker_bytes: int  # the peak of any one process's own memory, without the pack files that it maps


def watched(*command, statuses=(0,)):
    started, total, worker = time.perf_counter(), 0, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # one of them has just ended
                tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
                family = [process.pid, *(child for task in tasks for child in task.read_text().split())]
                total = max(total, sum(memory(pid, "VmRSS") for pid in family))
                worker = max(worker, *(memory(pid, "RssAnon") for pid in family))
            time.sleep(0.05)
    assert process.returncode in statuses, command
    return Run(time.perf_counter() - started, total, worker)
