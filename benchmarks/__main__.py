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
    large,
    limits,
    looking_back,
    mirroring,
    queries,
    source_checks,
    sources,
    today,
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
        "scheduled": lambda: mirroring.scheduled_runs(store, ""),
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
        "large": lambda: large.ten_times(folder, store, synced(), lockfiles),
        "large-backfill": lambda: backfill.into_folder(large.registry(folder, store).index, "Large"),
        "large-direct": lambda: direct.on_the_large_registry(large.registry(folder, store).index),
        "recent-direct": lambda: direct.on_the_recent_index(Store(*arguments.recent[:2]), arguments.recent[2]),
        "today": lambda: today.query_rows(folder, release()),
        "today-encode": lambda: encoding.all_rows(today.registry(folder), today.lockfiles(folder).values(), "Today: "),
        "today-backfill": lambda: backfill.into_folder(today.repository(folder), "Today"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(parts)}; the slow ones: {' '.join(slow_parts)}")
    parser.add_argument("--repository", type=Path, help="a full clone of nushell/nushell, for the part `exposure`")
    parser.add_argument(
        "--recent",
        type=Path,
        nargs=3,
        metavar=("STORE", "INDEX", "PROJECTS"),
        help="a mirror of the index of 2025, that index, and a folder of projects, for the part `recent-direct`",
    )
    arguments = parser.parse_args()
    chosen = arguments.parts or list(parts)
    if "exposure" in chosen and not arguments.repository:
        parser.error("the part `exposure` needs --repository")
    if "recent-direct" in chosen and not arguments.recent:
        parser.error("the part `recent-direct` needs --recent")
    parts |= slow_parts
    if not lockfiles or not parts.keys() >= set(chosen):
        parser.error(f"no such part, or no real index history in {DATA}")
    isolate()
    logger.setLevel("WARNING")
    needs_the_index = not set(chosen) <= {"sources", "verdicts", "recent-direct"}
    if needs_the_index and not (folder / "index.git").exists():
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "clone", "--mirror", str(DATA / "crates-io-index-2020.bundle"), "index.git")
    if {"sync", "large"} & set(chosen) or (needs_the_index and not (folder / "store").exists()):
        synced()
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    missed = False
    for row in (row for part in chosen for row in parts[part]()):
        print(row, flush=True)
        missed |= row.met is False
    return missed


if __name__ == "__main__":
    sys.exit(main())
