"""Every speed target beside its baseline, as a Markdown table. Exits with 1 if one is missed."""

import argparse
import sys
from functools import cache
from pathlib import Path

from benchmarks import (
    audit,
    backfill,
    direct,
    encoding,
    function,
    index,
    limits,
    looking_back,
    mirroring,
    queries,
    recent,
    source_checks,
    sources,
)
from lockpoint.apps.telemetry import logger
from tests.support.indexes import git
from tests.support.isolation import isolate
from tests.support.needs import DATA, ROOT
from tests.support.released import Release
from tests.support.stores import Store


def main():
    folder = ROOT / ".cache" / "benchmarks"
    store = Store(folder / "store", folder / "index.git")
    lockfiles = [file.read_bytes() for file in sorted(DATA.glob("lockfiles/*/Cargo.lock"))]
    synced = cache(lambda: mirroring.sync_all(store))
    release = cache(lambda: Release(folder / "first-release"))
    parts = {
        "sync": lambda: mirroring.sync_against_git(store, synced(), release()),
        "chains": lambda: mirroring.delta_chains(release()),
        "scheduled": lambda: mirroring.scheduled_runs(store),
        "serve": lambda: queries.serve_against_git(store, lockfiles, release()),
        "process": lambda: queries.whole_process(store, lockfiles, release()),
        "function": lambda: function.query_function(store, function.of_500_crates(lockfiles), release()),
        "index": lambda: index.real_project(store, DATA, release()),
        "direct": lambda: direct.on_the_real_history(store.index),
        "recipes": lambda: queries.recipe_sizes(store, lockfiles),
        "audit": lambda: audit.many_lockfiles(store, lockfiles),
        "watched": audit.many_watched,
        "sboms": lambda: audit.reading(store),
        "encode": lambda: encoding.all_rows(store, lockfiles),
        "refusals": lambda: limits.refusals(store),
        "crowds": lambda: limits.crowds(store, lockfiles),
        "load": lambda: limits.load(store, lockfiles),
    }
    slow_parts = {
        "sources": lambda: sources.of_a_lockfile(sources.data_folder()),
        "stack-sources": lambda: source_checks.in_the_stack(sources.data_folder()),
        "verdicts": lambda: sources.verdicts(sources.data_folder()),
        "exposure": lambda: looking_back.exposure(store, arguments.repository),
        "bisect": lambda: looking_back.bisect(store, DATA),
        "backfill": lambda: backfill.into_s3(store),
    }
    recent_store = cache(lambda: recent.mirror(folder, arguments.recent[0]))
    recent_files = cache(lambda: sorted(arguments.recent[1].glob("*/Cargo.lock")))
    recent_lockfiles = cache(lambda: [file.read_bytes() for file in recent_files()])
    recent_parts = {
        "recent-direct": lambda: direct.on_the_recent_index(recent_store(), recent_files()),
        "recent-find": lambda: recent.find_beside(recent_store(), recent_lockfiles(), arguments.beside),
        "recent-sync": lambda: recent.sync_beside(arguments.recent[0], arguments.beside),
        "recent-function": lambda: function.query_function(
            recent_store(), function.of_500_crates(recent_lockfiles()), release(), "Recent: "
        ),
        "recent-encode": lambda: encoding.sizes_and_times(recent_store(), recent_lockfiles(), "Recent: "),
        "recent-scheduled": lambda: mirroring.scheduled_runs(recent_store(), " on the recent index"),
        "recent-backfill": lambda: backfill.into_folder(arguments.recent[0], "Recent"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(parts)}; the slow ones: {' '.join(slow_parts)}")
    parser.add_argument("--repository", type=Path, help="a full clone of nushell/nushell, for the part `exposure`")
    parser.add_argument(
        "--recent",
        type=lambda path: Path(path).resolve(),
        nargs=2,
        metavar=("INDEX", "PROJECTS"),
        help=f"the real index of 2025, and a folder of its time's PROJECT-*/Cargo.lock, for: {' '.join(recent_parts)}",
    )
    parser.add_argument("--beside", default="HEAD", help="the commit that recent-find and recent-sync compare with")
    arguments = parser.parse_args()
    chosen = arguments.parts or list(parts)
    if "exposure" in chosen and not arguments.repository:
        parser.error("the part `exposure` needs --repository")
    if recent_parts.keys() & chosen and not (arguments.recent and recent_files()):
        parser.error("those parts need --recent, with at least one project")
    parts |= slow_parts | recent_parts
    if not lockfiles or not parts.keys() >= set(chosen):
        parser.error(f"no such part, or no real index history in {DATA}")
    isolate()
    logger.setLevel("WARNING")
    needs_the_index = not set(chosen) <= {"sources", "verdicts", *recent_parts}
    if needs_the_index and not (folder / "index.git").exists():
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "clone", "--mirror", str(DATA / "crates-io-index-2020.bundle"), "index.git")
    if "sync" in chosen or (needs_the_index and not (folder / "store").exists()):
        synced()
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    missed = False
    for row in (row for part in chosen for row in parts[part]()):
        print(row, flush=True)
        missed |= row.met is False
    return missed


if __name__ == "__main__":
    sys.exit(main())
