"""What `lockpoint sync` says while it works: the cost ahead, the bytes fetched and the time left."""

import sys
from collections.abc import Iterator
from typing import Never

from tqdm import tqdm

from lockpoint.apps.cli.output import note
from lockpoint.git.upstream import CRATES_IO_INDEX, Upstream
from lockpoint.history.head import Head, Job
from lockpoint.mirror.merge import Tally
from lockpoint.mirror.sync import Phase, Runner, Window
from lockpoint.mirror.work import Work
from lockpoint.text import counted

# The index of 2020 cost 1.4 kB a commit. Today's has wider folders and longer files.
_LEAST_BYTES_A_COMMIT, _MOST_BYTES_A_COMMIT = 1_400, 5_000
_LARGE_FETCH_COMMITS = 2_000
_QUIET_SECONDS = 1  # a step that ends sooner shows no progress
_LOG_SECONDS = 10  # between reports outside a terminal
_PHASES = {"scan": "Reading commits", "merge": "Writing shards"}
_UNITS_FORMAT = "{desc}: {n_fmt} of {total_fmt} units{postfix}, {elapsed} so far, {remaining} left"


def _size(count: float) -> str:
    return str(tqdm.format_sizeof(count, "B"))


def say_wait(seconds: float, reason: str) -> None:
    tqdm.write(f"{reason} Trying again in {max(seconds, 1):.0f} s.", file=sys.stderr)


def crates_io_cost(head: Head, window: Window) -> str | None:
    """A rough cost of mirroring crates.io's own index, which is known before any commit is listed."""
    if head.segments and head.reaches_start:
        return None
    if window.everything:
        cost = "All of crates.io's history is about 11 GiB to fetch, and takes hours."
    elif not head.segments or window.reach < head.first.time:
        cost = "Each segment of crates.io's history is up to 2 GB to fetch, and takes up to half an hour."
    else:
        return None
    return f"{cost} Ctrl-C is safe. For a few lockfiles, `lockpoint find --direct` needs no mirror."


class SyncProgress:
    """Reports a sync's progress on stderr. Outside a terminal it reports seldom, so that a log stays short."""

    def __init__(self, upstream: Upstream, runner: Runner) -> None:
        self._upstream = upstream
        self._runner = runner
        self._bar: tqdm[Never] | None = None
        self._has_said_a_plan = False
        upstream.session.on_wait, upstream.session.on_bytes = say_wait, self._show_bytes

    def _show_bytes(self, _: int) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(f"{_size(self._upstream.session.bytes_received)} fetched", refresh=False)
            self._bar.update(0)

    def _show(self, label: str, layout: str, total: int | None = None) -> "tqdm[Never]":
        self.close()
        interval = 1 if sys.stderr.isatty() else _LOG_SECONDS
        self._bar = tqdm(
            desc=label,
            total=total,
            bar_format=layout,
            delay=_QUIET_SECONDS,
            mininterval=interval,
            miniters=0,
            smoothing=0,
        )
        return self._bar

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def say_start(self, head: Head, window: Window) -> None:
        if self._upstream.locations.live == CRATES_IO_INDEX and (cost := crates_io_cost(head, window)):
            note(cost)
        note("Looking for new history...")
        if not self._upstream.is_local:
            self._show("Listing commits", "{desc}{postfix}, {elapsed} so far")

    def say_plan(self, planned: list[Job]) -> None:
        self.close()
        if not planned:
            if not self._has_said_a_plan:  # a sync plans again after it has finished an interrupted job
                note("Nothing new.")
            return
        self._has_said_a_plan = True
        segments = sum(len(job.segments) for job in planned)
        commits = sum(job.commits for job in planned)
        note(f"Fetching {counted(segments, 'segment')}: {commits:,} commits.")
        if commits >= _LARGE_FETCH_COMMITS and not self._upstream.is_local:
            files = ", and every crate's file once" if planned[0].kind == "first" else ""
            least, most = _size(commits * _LEAST_BYTES_A_COMMIT), _size(commits * _MOST_BYTES_A_COMMIT)
            note(f"Expect to download {least} to {most}{files}.")

    def run_units(self, work: Work, phase: Phase, units: list[int]) -> Iterator[Tally]:
        bar = self._show(f"{_PHASES[phase]} ({work.job.kind} history)", _UNITS_FORMAT, len(units))
        for tally in self._runner(work, phase, units):
            bar.update()
            yield tally
        self.close()

    def pace(self, parts: range) -> Iterator[int]:
        note("Comparing every crate with git to complete the store's revision table. This is needed only once.")
        bar = self._show("Comparing crates", _UNITS_FORMAT, len(parts))
        for part in parts:
            yield part
            bar.update()
        self.close()

    def say_end(self) -> None:
        if not self._upstream.is_local:
            note(f"Fetched {_size(self._upstream.session.bytes_received)} from git.")
