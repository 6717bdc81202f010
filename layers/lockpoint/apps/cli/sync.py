"""`lockpoint sync` and `lockpoint check`: the commands that read git."""

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import click

from lockpoint.apps.cli import options
from lockpoint.apps.cli.output import print_json, reporting, warn
from lockpoint.errors import first_few
from lockpoint.times import format_time, parse_time

if TYPE_CHECKING:
    from lockpoint.history.head import Segment

Item = TypeVar("Item")

_allow_unfiltered = options.option(
    "--allow-unfiltered", is_flag=True, help="Go on with a git server that has no partial fetches. It sends far more."
)


def _progress(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    from tqdm import tqdm

    yield from tqdm(items, desc=label, total=total, unit=" units", delay=1, mininterval=1)


def _missing_history(oldest: "Segment") -> str:
    from lockpoint.git.commits import UNNAMED_COMMIT

    why = f"its last commit, {oldest.previous}, is in neither the index nor the archive"
    if oldest.previous == UNNAMED_COMMIT:
        why = f"the squash {oldest.root} does not say which commit it replaces"
    return f"history before {format_time(oldest.root_time)} is not available: {why}."


@click.command()
@options.store
@options.index
@options.archive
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
    allow_unfiltered: bool,
    since: str | None,
    everything: bool,
    until: str | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Bring the store up to date with the index's git history.

    A segment is the history between two squashes of the index. An empty store gets the live one.
    Ctrl-C is safe: run the command again to continue.
    """
    from contextlib import closing

    from lockpoint.apps.cli.status import describe_status
    from lockpoint.apps.cli.sync_progress import SyncProgress
    from lockpoint.blobs.location import open_blobs
    from lockpoint.git_settings import git_access, open_upstream
    from lockpoint.history.codec import damaged
    from lockpoint.history.head import read_head
    from lockpoint.history.status import status
    from lockpoint.mirror.pool import Pool
    from lockpoint.mirror.sync import Sync, Window

    if since and everything:
        raise click.UsageError("--since and --all exclude each other.")
    with reporting(as_json):
        window = Window(parse_time(since) if since else None, parse_time(until) if until else None, everything)
        blobs, upstream = open_blobs(store), open_upstream(index, archive, git_access(allow_unfiltered))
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
        if run.out_of_date:
            raise damaged(first_few([head.key("lines", crate) for crate in run.out_of_date]), "it differs from git")
        report = status(run.blobs)
        if as_json:
            print_json({**report, "new_commits": run.commits, "writes": run.tally.writes})
        else:
            click.echo(describe_status(report))


@click.command()
@options.store
@options.index
@options.archive
@_allow_unfiltered
@options.option("--all", "everything", is_flag=True, help="Compare every commit and crate, not a sample.")
@options.option("--repair", is_flag=True, help="Compare everything, and write again whatever differs.")
@options.as_json
def check(
    store: str,
    index: str | None,
    archive: str | None,
    allow_unfiltered: bool,
    everything: bool,
    repair: bool,
    as_json: bool,
) -> None:
    """Compare the store with the index's git history."""
    from lockpoint.apps.cli.sync_progress import say_wait
    from lockpoint.blobs.location import open_blobs
    from lockpoint.git_settings import git_access, open_upstream
    from lockpoint.mirror.check import Check

    with reporting(as_json):
        upstream = open_upstream(index, archive, git_access(allow_unfiltered))
        upstream.session.on_wait = say_wait
        run = Check(open_blobs(store), upstream, _progress)
        if everything or repair:
            run.everything(repair)
        else:
            run.sample()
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
