"""How long an answer takes."""

import compileall
import subprocess
import sys
from bisect import bisect_left
from statistics import median

import urllib3

from benchmarks.measuring import Row, ms, seconds
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.names import index_path
from tests.support.indexes import git
from tests.support.needs import ROOT
from tests.support.released import FIRST_RELEASE
from tests.support.stores import LOCKPOINT, served

BRANCHES = ["snapshot-2020-03-25", "master"]


def search_git(repository, lockfile):
    """The baseline: list the commits, and bisect for each package."""
    commits = [c for b in BRANCHES for c in git(repository, "rev-list", "--first-parent", "--reverse", b).split()]
    command = ["git", "-C", repository, "cat-file", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:

        def holds(commit, package):
            cat.stdin.write(commit + f":{index_path(package.name)}\n".encode())
            cat.stdin.flush()
            size = cat.stdout.readline().split()[-1]
            return size.isdigit() and f'"vers":"{package.version}"'.encode() in cat.stdout.read(int(size) + 1)

        packages = parse_lockfile(lockfile).from_crates_io
        return commits[max(bisect_left(commits, True, key=lambda c, p=p: holds(c, p)) for p in packages)].decode()


def _post(url, lockfile):
    reply = urllib3.request("POST", f"{url}/v1/find", body=lockfile)
    assert reply.json()["recipe"]
    return reply.json()["commit"]


def _first_and_second_request(store, lockfile, command):
    with served(store, command=command) as url:
        return [seconds(_post, url, lockfile) for _ in range(2)]


def _medians(rows):
    return [median(column) for column in zip(*rows, strict=True)]


def _beside(new, old):
    return f"{ms(new)} ({FIRST_RELEASE}: {ms(old)})"


def serve_on_both_releases(store, lockfiles, release):
    """Medians of the first and second request, for this release and then the other. Each lockfile gets a new server.

    The releases take turns, so that other load slows both alike.
    """
    return _medians(
        [took for command in (LOCKPOINT, release.command) for took in _first_and_second_request(store, file, command)]
        for file in lockfiles
    )


def serve_against_git(store, lockfiles, release):
    cold, warm, old_cold, old_warm = serve_on_both_releases(store, lockfiles, release)
    found = []
    baseline = median(seconds(lambda f=file: found.append(search_git(store.index, f))) for file in lockfiles)
    assert found == [store.client.find(file)["commit"] for file in lockfiles]
    yield Row("Baseline: `git rev-list` and a bisection for each package", ms(baseline))
    faster = f"{_beside(cold, old_cold)}, {baseline / cold:.0f} times faster than the baseline"
    yield Row("`POST /v1/find`, nothing cached", faster, "30 ms, 20 times", cold <= min(0.03, baseline / 20))
    yield Row("`POST /v1/find`, warm shards", _beside(warm, old_warm), "20 ms", warm <= 0.02)


def process_on_both_releases(store, lockfiles, release):
    """The median time of `lockpoint find`, for this release and then the other."""
    for root in (ROOT, release.folder):  # as pip does, and PYTHONDONTWRITEBYTECODE may have prevented
        compileall.compile_dir(root / "layers", quiet=1)

    def run(command, file):
        arguments = [*command, "find", "--store", store.path, "-"]
        return seconds(subprocess.run, arguments, input=file, check=True, capture_output=True)

    return _medians([run(command, file) for command in (LOCKPOINT, release.command)] for file in lockfiles)


def whole_process(store, lockfiles, release):
    took, old = process_on_both_releases(store, lockfiles, release)
    bare = median(seconds(subprocess.run, [sys.executable, "-c", ""]) for _ in range(9))
    measured, met = f"{_beside(took, old)}; bare Python: {ms(bare)}", took <= 0.3
    yield Row("`lockpoint find`, whole process", measured, "300 ms", met)


def recipe_sizes(store, lockfiles):
    answers = [store.client.find(file) for file in lockfiles]
    lengths = [len(answer["recipe"]) for answer in answers]
    shares = [length / len(file) for length, file in zip(lengths, lockfiles, strict=True)]
    packages = [answer["packages"] for answer in answers]
    yield Row(
        f"crates.io packages in {len(lockfiles)} lockfiles", f"median {median(packages):.0f}, most {max(packages)}"
    )
    for name, pick, target in (("Median", median, 0.005), ("Largest", max, 0.02)):
        measured = f"{pick(shares):.2%} of its lockfile; {pick(lengths):,.0f} characters"
        yield Row(f"{name} recipe", measured, f"{target:.1%}", pick(shares) < target)
