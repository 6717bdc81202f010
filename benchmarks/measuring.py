"""Timing, memory and the table of results."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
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
    processor_seconds: float
    total_bytes: int  # the peak of all processes' resident memory together
    worker_bytes: int  # the peak of any one process's own memory, without the pack files that it maps
    output: bytes


def watched(*command, statuses=(0,)):
    started, total, worker = time.perf_counter(), 0, 0
    with TemporaryFile() as output, subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(OSError, IndexError):  # one of them has just ended
                tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
                family = [process.pid, *(child for task in tasks for child in task.read_text().split())]
                total = max(total, sum(memory(pid, "VmRSS") for pid in family))
                worker = max(worker, *(memory(pid, "RssAnon") for pid in family))
            time.sleep(0.02)
        _, status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode in statuses, command
        output.seek(0)
        return Run(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, total, worker, output.read())
