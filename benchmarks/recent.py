"""The real index of 2025: a mirror of it, and how fast that is beside another commit of lockpoint."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks.measuring import LOCKPOINT, MIB, Row, ms
from benchmarks.mirroring import sync_all
from benchmarks.queries import process_on_both_releases, serve_on_both_releases
from tests.support.indexes import git
from tests.support.released import Release
from tests.support.stores import Store

NOISE = 1.05  # how much slower a run may be, and still count as no slower
SYNC_ROUNDS = 2


def mirror(folder, index):
    """A store of the index, which is synced once and then kept."""
    store = Store(folder / "recent-store", index)
    if store.client.status()["head"] != git(index, "rev-parse", "master").decode().strip():
        sync_all(store)
    return store


def _row(work, new, old, commit, show):
    return Row(f"Recent: {work}", f"{show(new)} ({commit}: {show(old)})", "No slower", new <= NOISE * old)


def find_beside(store, lockfiles, commit):
    with tempfile.TemporaryDirectory() as folder:
        release = Release(Path(folder), commit)
        process = process_on_both_releases(store, lockfiles * 3, release)
        cold, warm, old_cold, old_warm = serve_on_both_releases(store, lockfiles, release)
    yield _row("`lockpoint find`, whole process", *process, commit, ms)
    yield _row("`POST /v1/find`, nothing cached", cold, old_cold, commit, ms)
    yield _row("`POST /v1/find`, warm shards", warm, old_warm, commit, ms)


def sync_beside(index, commit):
    """The two take turns, so that other load slows both alike."""
    with tempfile.TemporaryDirectory() as folder:
        store, commands = Store(Path(folder, "store"), index), ([LOCKPOINT], Release(Path(folder), commit).command)
        new, old = zip(*([sync_all(store, each) for each in commands] for _ in range(SYNC_ROUNDS)), strict=True)
    times = (median(each.seconds for each in runs) for runs in (new, old))
    yield _row("`sync --all`", *times, commit, "{:.0f} s".format)
    total = max(each.total_bytes for each in new) / MIB
    yield Row("Recent: its memory, all processes together", f"{total:.0f} MiB", "1 GiB", total < 1024)
    peak = max(each.worker_bytes for each in new) / MIB
    yield Row("Recent: the memory of its largest process, without the pack files that it maps", f"{peak:.0f} MiB")
