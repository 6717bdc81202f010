"""`audit` with real advisories: against cargo-audit, against Cargo, and for speed. Exits with 1 if a target is missed.

--store mirrors --index, the history of 2020, and --recent-store mirrors --recent-index. Both gain the advisories.
--recent-lockfiles has lockfiles of the recent index's time, each in a folder.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.measuring import LOCKPOINT, Row
from lockpoint import Client
from lockpoint.advisories.store import sync_advisories
from lockpoint.blobs.location import open_blobs
from lockpoint.git_settings import advisory_repository, git_access
from tests.support.advisories import advisories_in, cargo_audit_command, found_by_cargo_audit
from tests.support.git_server import git_server
from tests.support.indexes import git
from tests.support.isolation import isolate
from tests.support.needs import DATA, ROOT

DELAY_SECONDS = 0.05


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float  # of memory, at the peak

    def __str__(self):
        return f"{self.seconds:.2f} s ({self.processor_seconds:.2f} s of processor time)"


def _cost(*command, **environment):
    """Of a program that exits with 0, or with 1 for a finding."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (0, 1), command
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def _median(costs):
    return Cost(*map(median, zip(*costs, strict=True)))


def _real_lockfiles():
    return sorted([*DATA.glob("lockfiles/*/Cargo.lock"), *DATA.glob("modern/*/Cargo.lock")])


def agreement(given):
    client, files, same, total = Client(given.store), _real_lockfiles(), 0, 0
    for file in files:
        ours, theirs = advisories_in(client.audit(file, at="head")), found_by_cargo_audit(given.checkout, file)
        same, total = same + (ours == theirs), total + len(theirs)
        if ours != theirs:
            print(f"{file}: only ours: {ours - theirs}; only cargo-audit's: {theirs - ours}", file=sys.stderr)
    measured = f"{same} of {len(files)} the same, with {total:,} advisories and notices"
    yield Row("Real lockfiles, against cargo-audit", measured, "all", same == len(files))


def _cargo_home(folder, index):
    """A home in which crates.io is the index's newest commit, with no lockpoint involved."""
    (registry := folder / "registry" / "index").mkdir(parents=True)
    with subprocess.Popen(["git", "-C", index, "archive", "master"], stdout=subprocess.PIPE) as archive:
        subprocess.run(["tar", "-x", "-C", registry], stdin=archive.stdout, check=True)
    replacement = f'[source.crates-io]\nreplace-with = "then"\n[source.then]\nlocal-registry = "{registry.parent}"\n'
    (folder / "config.toml").write_text(replacement)
    return {**os.environ, "CARGO_HOME": str(folder)}


def _fault(client, original, project, home, commands, ids):
    """What goes wrong when the commands run on a fresh copy of the lockfile, if anything."""
    shutil.copyfile(original, project / "Cargo.lock")
    for command in commands:
        done = subprocess.run(command, cwd=project, env=home, capture_output=True, text=True)
        if done.returncode:
            return f"Cargo refused `{' '.join(command)}`: {done.stderr}"
    after = client.audit(project, at="head")
    left = [*after["findings"], *after["notices"]]
    advisories = {(each["name"], each["advisory"]["id"], each["version"]) for each in left if "advisory" in each}
    for each in ids:
        if any(other["id"] == each["id"] for other in left):
            return f"{each['id']} stayed after {commands}"
        moved_to = {version for name, id, version in advisories if (name, id) == (each["name"], _advisory_id(each))}
        if any(f'name = "{each["name"]}"\nversion = "{v}"' not in original.read_text() for v in moved_to):
            return f"{each['id']} came back in {moved_to} after {commands}"
    return None


def _advisory_id(finding):
    return finding.get("advisory", {}).get("id")


def _fixes(given, label, store, index):
    """Each command alone, and then each project's list."""
    client, faults = Client(store), {"commands": [], "lists": []}
    manifests = sorted(DATA.glob("lockfiles/*/Cargo.toml"))[:: given.every]
    listed = fixed = found = 0
    with tempfile.TemporaryDirectory() as folder:
        home = _cargo_home(Path(folder), index)
        for manifest in manifests:
            project, original = Path(folder, manifest.parent.name), manifest.with_name("Cargo.lock")
            shutil.copytree(manifest.parent, project, copy_function=shutil.copyfile)
            for each in project.rglob("Cargo.toml"):
                each.parent.chmod(0o755)
                each.with_name("lib.rs").touch()
            report, trials = client.audit(project, at="head"), {}
            for each in (*report["findings"], *report["notices"]):
                if each["fix"] and each["fix"]["command"]:
                    trials.setdefault(tuple(each["fix"]["command"]), []).append(each)
            faults["commands"] += [_fault(client, original, project, home, [each], trials[each]) for each in trials]
            plan = report["plan"]
            ended = [each for each in report["findings"] if each["id"] in plan["fixes"]]
            faults["lists"].append(_fault(client, original, project, home, plan["commands"], ended))
            listed, fixed, found = listed + len(plan["commands"]), fixed + len(ended), found + len(report["findings"])
            for fault in filter(
                None, [*faults["commands"][len(faults["commands"]) - len(trials) :], faults["lists"][-1]]
            ):
                print(f"{project.name}: {fault}", file=sys.stderr)
    for what, outcomes in faults.items():
        measured = f"{outcomes.count(None):,} of {len(outcomes):,} accepted, with the findings gone"
        measured += f"; {listed:,} commands end {fixed:,} of {found:,} findings" if what == "lists" else ""
        yield Row(f"Fix {what}, on {len(manifests)} real projects{label}", measured, "all", not any(outcomes))


def fixes(given):
    return _fixes(given, "", given.store, given.index)


def later_fixes(given):
    """Five years on, far more findings have a fix, and an update moves much else."""
    return _fixes(given, " and the recent index", given.recent_store, given.recent_index)


def _count(lockfile):
    return lockfile.read_text().count('source = "registry+')


def without_a_mirror(given):
    """This index has no `pubtime`, so ages take a second look at it. A neglected lockfile's fixes need other crates."""
    file = min(
        (each for each in sorted(given.recent_lockfiles.glob("*/Cargo.lock")) if _count(each) >= 400), key=_count
    )
    [neglected] = DATA.glob("modern/zola-2022*/Cargo.lock")
    with tempfile.TemporaryDirectory() as root, git_server(root, delay=DELAY_SECONDS) as server:
        Path(root, "index").symlink_to(given.recent_index.resolve())
        Path(root, "advisories").symlink_to(given.checkout)
        sources = ["--index", f"{server.url}/index", "--advisories", f"{server.url}/advisories"]
        runs = [(file, "", []), (file, "", ["--at", "head", "--min-age", "7d"]), (neglected, " of 2022", [])]
        for number, (lockfile, age, flags) in enumerate(runs):
            for state in ("nothing cached", "again"):
                server.reset()
                cost = _cost(LOCKPOINT, "audit", lockfile, *sources, *flags, XDG_CACHE_HOME=f"{root}/cache-{number}")
                work = f"`{' '.join(['audit', *flags])}` of {_count(lockfile)} packages{age} with no mirror, {state}"
                measured = f"{cost}, {server.requests} requests, {server.bytes_sent / 1e6:.1f} MB fetched"
                met = cost.seconds <= 5 and server.requests <= 15 and cost.megabytes <= 200
                target = ("5 s, 15 requests, 200 MB", met) if state != "again" else ()
                yield Row(work, f"{measured}, {cost.megabytes:.0f} MB of memory", *target)


def _beside_cargo_audit(given, label, store, files):
    pairs = [
        (
            _cost(LOCKPOINT, "audit", each, "--at", "head", "--store", store),
            _cost(*cargo_audit_command(given.checkout, each)),
        )
        for each in files
    ]
    ours, theirs = (_median(costs) for costs in zip(*pairs, strict=True))
    measured = f"{ours}, at most {max(cost.seconds for cost, _ in pairs):.2f} s; cargo-audit {theirs}"
    return Row(f"One lockfile {label} with its fixes, median of {len(files)}", measured, "0.5 s", ours.seconds <= 0.5)


def one_lockfile(given):
    files = sorted(DATA.glob("lockfiles/*/Cargo.lock"))[:: given.every]
    yield _beside_cargo_audit(given, "of 2020", given.store, files)
    files = sorted(given.recent_lockfiles.glob("*/Cargo.lock"))[:: given.every]
    yield _beside_cargo_audit(given, "of 2025", given.recent_store, files)


def many_lockfiles(given):
    """The real projects over and over, each copy parsed and judged anew."""
    with tempfile.TemporaryDirectory() as folder:
        for number, file in enumerate(islice(cycle(sorted(DATA.glob("lockfiles/*/Cargo.lock"))), 1_000 // given.every)):
            shutil.copytree(file.parent, project := Path(folder, f"project-{number}"), copy_function=shutil.copyfile)
            (project / "Cargo.lock").write_bytes(file.read_bytes() + b"# copy %d\n" % number)
        ours = _cost(LOCKPOINT, "audit", folder, "--at", "head", "--store", given.store, "--json")
        each = [_cost(*cargo_audit_command(given.checkout, file)) for file in Path(folder).glob("*/Cargo.lock")]
    theirs = Cost(*map(sum, zip(*each, strict=True)))
    measured = f"{ours}; cargo-audit {theirs}: {theirs.seconds / ours.seconds:.1f} times"
    yield Row(f"{len(each):,} lockfiles", measured, "4 times as fast", theirs.seconds >= 4 * ours.seconds)


PARTS = {
    "agreement": agreement,
    "fixes": fixes,
    "later-fixes": later_fixes,
    "direct": without_a_mirror,
    "one": one_lockfile,
    "many": many_lockfiles,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("advisories", type=Path, help="a clone of rustsec/advisory-db")
    parser.add_argument("--store", required=True)
    parser.add_argument("--index", type=Path, required=True)
    parser.add_argument("--recent-index", type=Path, required=True)
    parser.add_argument("--recent-lockfiles", type=Path, required=True)
    parser.add_argument(
        "--recent-store", required=True, help="a mirror of the recent index, which gains the advisories"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--every", type=int, default=1, help="take only every nth lockfile, for a quick look")
    given = parser.parse_args()
    isolate()
    compileall.compile_dir(ROOT / "layers", quiet=1)  # as an installation does
    for store in (given.store, given.recent_store):
        sync_advisories(open_blobs(store), advisory_repository(str(given.advisories), None, git_access()))
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        given.checkout = Path(folder, "advisory-db")
        git(".", "clone", "--single-branch", "--no-local", str(given.advisories), str(given.checkout))
        for row in (row for part in given.parts for row in PARTS[part](given)):
            print(row, flush=True)
            missed |= row.met is False
    return missed


if __name__ == "__main__":
    sys.exit(main())
