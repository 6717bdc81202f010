"""`lockpoint sync` and `lockpoint check`: the commands that read git, and what they say while they work."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from operator import length_hint
from typing import Never, TypeVar

import click
from tqdm import tqdm

from lockpoint.advisories.store import expect_advisories
from lockpoint.apps.cli import options
from lockpoint.apps.cli.advisories import check_advisories, update_advisories
from lockpoint.apps.cli.output import note, print_json, reporting, warn
from lockpoint.apps.cli.status import describe_status
from lockpoint.blobs.location import open_blobs
from lockpoint.client import moment_text
from lockpoint.errors import first_few
from lockpoint.git.commits import UNNAMED_COMMIT
from lockpoint.git.upstream import CRATES_IO_INDEX, Upstream
from lockpoint.git_settings import advisory_repository, git_access, open_upstream
from lockpoint.history.codec import damaged
from lockpoint.history.head import Head, Job, Segment, read_head
from lockpoint.history.store import StoreHistory
from lockpoint.mirror.check import Check
from lockpoint.mirror.merge import Tally
from lockpoint.mirror.pool import Pool
from lockpoint.mirror.sync import Phase, Runner, Sync, Window, in_process
from lockpoint.mirror.work import Work
from lockpoint.queries.moment import describe_database
from lockpoint.text import counted
from lockpoint.times import format_time, parse_time

# The index of 2020 cost 1.4 kB a commit. Today's has wider folders and longer files.
_LEAST_BYTES_A_COMMIT, _MOST_BYTES_A_COMMIT = 1_400, 5_000
_LARGE_FETCH_COMMITS = 2_000
_QUIET_SECONDS = 1  # a step that ends sooner shows no progress
_LOG_SECONDS = 10  # between reports outside a terminal
_PHASES = {"scan": "Reading commits", "merge": "Writing shards"}
_UNITS_FORMAT = "{desc}: {n_fmt} of {total_fmt} units{postfix}, {elapsed} so far, {remaining} left"


Item = TypeVar("Item")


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

    def __init__(self, upstream: Upstream, runner: Runner = in_process) -> None:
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

    def each(self, items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
        bar = self._show(label, _UNITS_FORMAT, total or length_hint(items))
        for item in items:
            yield item
            bar.update()
        self.close()

    def run_units(self, work: Work, phase: Phase, units: list[int]) -> Iterator[Tally]:
        return self.each(self._runner(work, phase, units), f"{_PHASES[phase]} ({work.job.kind} history)", len(units))

    def pace(self, parts: range) -> Iterator[int]:
        note("Comparing every crate with git to complete the store's revision table. This is needed only once.")
        return self.each(parts, "Comparing crates")

    def say_end(self) -> None:
        if not self._upstream.is_local:
            note(f"Fetched {_size(self._upstream.session.bytes_received)} from git.")


_allow_unfiltered = options.option(
    "--allow-unfiltered", is_flag=True, help="Go on with a git server that has no partial fetches. It sends far more."
)


def _missing_history(oldest: Segment) -> str:

    why = f"its last commit, {oldest.previous}, is in neither the index nor the archive"
    if oldest.previous == UNNAMED_COMMIT:
        why = f"the squash {oldest.root} does not say which commit it replaces"
    return f"history before {format_time(oldest.root_time)} is not available: {why}."


@click.command()
@options.store
@options.index
@options.archive
@options.advisories
@_allow_unfiltered
@options.option("--since", metavar="DATE", help="Also mirror older segments, back to this date's.")
@options.option("--all", "everything", is_flag=True, help="Also mirror every older segment that is available.")
@options.option("--until", metavar="DATE", help="Stop at this date's segment. On an empty store, mirror only it.")
@options.option("--jobs", type=click.IntRange(1), help="Worker processes. Default: one a core, at most 8.")
@options.as_json
def sync(
    store: str,
    index: str | None,
    archive: str | None,
    advisories: str | None,
    allow_unfiltered: bool,
    since: str | None,
    everything: bool,
    until: str | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Bring the store up to date with the index's git history, and with the advisories.

    A segment is the history between two squashes of the index. An empty store gets the live one.
    Ctrl-C is safe: run the command again to continue.
    """

    if since and everything:
        raise click.UsageError("--since and --all exclude each other.")
    with reporting(as_json):
        start, end = (parse_time(moment_text(each)) if each else None for each in (since, until))
        window = Window(start, end, everything)
        blobs, upstream = open_blobs(store), open_upstream(index, archive, git_access(allow_unfiltered))
        if repository := advisory_repository(advisories, index, upstream.session.access):
            expect_advisories(blobs, repository)
        pool = Pool(store, upstream, jobs or min(os.cpu_count() or 1, 8))
        with closing(pool), closing(SyncProgress(upstream, pool)) as progress:
            run = Sync(blobs, upstream, progress.run_units, progress.say_plan, pace=progress.pace)
            run.fills_in_one_job, earlier = upstream.is_local, read_head(blobs)
            progress.say_start(earlier, window)
            head = run.run(window)
            progress.say_end()
        for crate, commit in dict.fromkeys(run.tally.malformed):
            warn(f"malformed index line for {crate} at {commit or 'the first root'}: kept, but it names no release.")
        for gap in head.gaps:
            if gap not in earlier.gaps:
                warn(f"history {gap} is in neither the index nor the archive. Answers in that gap are not exact.")
        if not head.reaches_start and head.first.time > window.reach:
            warn(_missing_history(head.segments[0]))
        database = describe_database(update_advisories(blobs, repository, advisories))
        if run.out_of_date:
            raise damaged(first_few([head.key("lines", crate) for crate in run.out_of_date]), "it differs from git")
        report = StoreHistory(blobs).status()
        if as_json:
            print_json({**report, "new_commits": run.commits, "writes": run.tally.writes, "advisories": database})
        else:
            click.echo(describe_status(report))
            note(f"The advisories are from {database['at']}." if database else "This store has no advisories.")


@click.command()
@options.store
@options.index
@options.archive
@options.advisories
@_allow_unfiltered
@options.option("--all", "everything", is_flag=True, help="Compare every commit and crate, not a sample.")
@options.option("--repair", is_flag=True, help="Compare everything, and write again whatever differs.")
@options.as_json
def check(
    store: str,
    index: str | None,
    archive: str | None,
    advisories: str | None,
    allow_unfiltered: bool,
    everything: bool,
    repair: bool,
    as_json: bool,
) -> None:
    """Compare the store with the index's git history."""

    with reporting(as_json):
        upstream = open_upstream(index, archive, git_access(allow_unfiltered))
        with closing(SyncProgress(upstream)) as progress:
            run = Check(open_blobs(store), upstream, progress.each)
            if everything or repair:
                run.everything(repair)
            else:
                run.sample()
        run.differences |= check_advisories(run.blobs, advisories, index, upstream.session.access, repair)
        lost = [{"root": each.root, "tip": each.tip} for each in run.lost.values()]
        for each in lost:
            warn(f"git has lost the commits from {each['root']} to {each['tip']}, so they were not compared.")
        if as_json:
            differences = [{"key": key, "problem": problem} for key, problem in run.differences.items()]
            report = {"crates": run.crates, "commits": run.commits, "differences": differences, "repaired": repair}
            print_json({**report, "lost": lost})
        else:
            for key, problem in run.differences.items():
                click.echo(f"{key}: {problem}")
            advice = ("; repaired" if repair else "; run `lockpoint check --repair`") if run.differences else ""
            click.echo(
                f"Compared {run.crates:,} crates and {run.commits:,} commits: {len(run.differences)} differ{advice}."
            )
        if run.differences and not repair:
            raise click.exceptions.Exit(1)
