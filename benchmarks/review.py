"""`lockpoint diff` on real changes and the real recent index. Run `python -m benchmarks.review --help`."""

import argparse
import compileall
import csv
import hashlib
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median
from unittest.mock import patch
from urllib.parse import unquote

from benchmarks.measuring import LOCKPOINT, Row, listed
from lockpoint import Client, LockpointError
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import parse_version
from lockpoint.queries.suspicion import RECENT_SECONDS
from lockpoint.sources.published import read_published
from lockpoint.times import format_time, parse_time
from tests.support.git_server import Reply, git_server
from tests.support.isolation import isolate
from tests.support.needs import ROOT

PACKAGES = 20
DELAY_SECONDS = 0.05


def _changes(folder):
    with (folder / "changes.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [row | {side: folder / "lockfiles" / row[side] for side in ("old", "new")} for row in rows]


def _is_readable(change):
    """A bad merge sometimes leaves a lockfile that names a package which it does not list."""
    with suppress(LockpointError):
        return all(parse_lockfile(change[side].read_bytes()) for side in ("old", "new"))
    return False


def rate(paths):
    """A change in the history's first 30 days can hide a sign, so the later ones are also counted alone."""
    changes = [each for each in _changes(paths.changes) if paths.set in (None, each["set"])]
    count, changes = len(changes), list(filter(_is_readable, changes))
    yield Row("Changes that are refused, since a lockfile is broken", f"{count - len(changes)} of {count}")
    for advisories, label in ((paths.advisories, "with advisories"), ("none", "with none")):
        with Client(paths.store, advisories=advisories) as client:
            seen_whole = parse_time(client.status()["oldest_at"]) + RECENT_SECONDS
            groups = defaultdict(list)
            for each in changes:
                report = client.diff(
                    each["old"].read_bytes(), each["new"].read_bytes(), at=format_time(int(each["time"]))
                )
                groups[each["set"]].append(report)
                if int(each["time"]) >= seen_whole:
                    groups[f"{each['set']}, after the first 30 days"].append(report)
        for name, reports in groups.items():
            found = [[f["id"] for f in each["findings"] if f["kind"] == "suspicious"] for each in reports]
            count, moved = sum(map(bool, found)), sum(bool(each["changes"]) for each in reports)
            releases = sum(each["packages"] for each in reports)
            which = "".join(f"; {each.partition(':')[2]}" for each in sorted(set().union(*found)))
            measured = f"{count} of {len(reports)} ({moved} move a package, {releases:,} new releases){which}"
            yield Row(f"Suspicious changes, {label}: {name}", measured, "1 in 100", count * 100 <= moved)
            if "," not in name:
                kinds = (kind for each in reports for kind in {f["kind"] for f in each["findings"] + each["notices"]})
                yield Row(f"Changes with each kind, {label}: {name}", listed(Counter(kinds)))


def _run(*arguments):
    """The report, the wall time and the processor time of one `lockpoint diff`."""
    started = time.perf_counter()
    with subprocess.Popen(
        [LOCKPOINT, "diff", *map(str, arguments), "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), output
    return json.loads(output), time.perf_counter() - started, usage.ru_utime + usage.ru_stime


def on_a_mirror(paths):
    """The smallest real change that has 20 new releases. The store should hold the advisories."""
    changes = list(filter(_is_readable, _changes(paths.changes)))
    sides = ([parse_lockfile(each[side].read_bytes()).from_crates_io for side in ("old", "new")] for each in changes)
    sizes = [len(set(new) - set(old)) for old, new in sides]
    size, change = min(
        ((n, each) for n, each in zip(sizes, changes, strict=True) if n >= PACKAGES), key=lambda pair: pair[0]
    )
    runs = [_run(change["old"], change["new"], "--store", paths.store, "--at", "head") for _ in range(7)]
    wall, processor = (median(each[n] for each in runs) for n in (1, 2))
    advisories = "with" if runs[0][0]["advisories"] else "without"
    work = f"`diff` of {size} new releases in {change['repository']} on a mirror {advisories} advisories"
    yield Row(work, f"{wall:.2f} s, {processor:.2f} s of processor time", "0.5 s", wall <= 0.5)


def _upgrades(paths):
    """The two newest releases of crates that are picked at random among those that have two at hand."""
    by_name = defaultdict(dict)
    for file in sorted(paths.sources.glob("crates/*.crate")):
        published = read_published(file.read_bytes())
        by_name[published.name][published.version] = file
    with Client(paths.store) as client:
        head = client.status()["head"]
        for name, content in zip(
            by_name, client.backend.index_files(head, [each.lower() for each in by_name]), strict=True
        ):
            by_name[name] = {
                v: file
                for v, file in by_name[name].items()
                if f'"{v}"'.encode() in (content or b"") and _checksum(file).encode() in content
            }
    names = random.Random(0).sample([name for name, files in by_name.items() if len(files) > 1], PACKAGES)
    return {name: [(v, by_name[name][v]) for v in sorted(by_name[name], key=parse_version)[-2:]] for name in names}


def _checksum(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _lockfile(releases):
    packages = (
        f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = "{CRATES_IO}"\nchecksum = "{_checksum(file)}"\n'
        for name, (version, file) in releases.items()
    )
    return 'version = 3\n[[package]]\nname = "app"\nversion = "0.1.0"\n' + "".join(packages)


def with_no_mirror(paths):
    """Nothing is cached. This index has no `pubtime`, so ages cost a look at an earlier commit."""
    upgrades = _upgrades(paths)
    crates = {(name, version): file for name, pair in upgrades.items() for version, file in pair}
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        (scratch / "served").mkdir()
        for name, path in (
            ("index", paths.index),
            ("advisories", paths.advisories),
            ("github", paths.sources / "repositories"),
        ):
            (scratch / "served" / name).symlink_to(path.resolve())
        for number, side in enumerate(("old.lock", "new.lock")):
            (scratch / side).write_text(_lockfile({name: pair[number] for name, pair in upgrades.items()}))
        with git_server(scratch / "served", delay=DELAY_SECONDS) as server:

            def download(request):
                _, top, *release, _ = unquote(request.path).split("/")
                return Reply(200, crates[tuple(release)].read_bytes()) if top == "crates" else None

            server.inject = download
            (scratch / "gitconfig").write_text(f'[url "{server.url}/github/"]\ninsteadOf = https://github.com/\n')
            settings = {"GIT_CONFIG_GLOBAL": "gitconfig", "XDG_CACHE_HOME": "cache", "CARGO_HOME": "cargo"}
            settings = {name: str(scratch / path) for name, path in settings.items()}
            places = ["--index", f"{server.url}/index", "--advisories", f"{server.url}/advisories"]
            with patch.dict(os.environ, settings, LOCKPOINT_DOWNLOAD_URL=f"{server.url}/crates", LOCKPOINT_GIT_RATE=""):
                for work, target in (("nothing cached", 15), ("again", None)):
                    server.reset()
                    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                    sides = (scratch / "old.lock", scratch / "new.lock")
                    report, wall, processor = _run(*sides, "--direct", *places, "--sources", "--at", "head")
                    of_git = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before - processor
                    parts = listed(Counter(f"for {each.path.split('/')[1]}" for each in server.log))
                    measured = (
                        f"{wall:.1f} s; {processor:.1f} s of processor time, and {of_git:.1f} s in git's server; "
                        f"{server.requests} requests ({parts}); {server.bytes_sent / 1e6:.1f} MB; "
                        f"{listed(Counter(each['verdict'] for each in report['changes']))}"
                    )
                    work = f"`diff --sources` of {len(report['changes'])} upgrades with no mirror, {work}"
                    yield Row(work, measured, *((f"{target} s", wall <= target) if target else ()))


def main():
    parts = {"rate": rate, "mirror": on_a_mirror, "direct": with_no_mirror}
    parser = argparse.ArgumentParser(description="The targets of `lockpoint diff`. Exits with 1 if one is missed.")
    for name, what in {
        "store": "a mirror of the index",
        "index": "its git repository",
        "advisories": "a clone of RustSec's advisory-db",
        "changes": "a folder with changes.tsv (set, repository, commit, time, old, new), and those files in lockfiles/",
        "sources": "a folder with crates/NAME-VERSION.crate, and clones from GitHub as repositories/OWNER/NAME",
    }.items():
        parser.add_argument(f"--{name}", type=Path, required=True, help=what)
    parser.add_argument("--set", help="judge only the changes of this set")
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    paths = parser.parse_args()
    isolate()
    compileall.compile_dir(ROOT / "layers", quiet=1)  # as installing does
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    missed = False
    for row in (row for part in paths.part or parts for row in parts[part](paths)):
        print(row, flush=True)
        missed |= row.met is False
    return missed


if __name__ == "__main__":
    sys.exit(main())
