"""`lockpoint rebuild` of a lockfile of real crates, against `git http-backend` with a delay before each reply.

LOCKPOINT_TEST_SOURCES names a folder with `crates/NAME-VERSION.crate`, and with `repositories/OWNER/NAME`, a clone of
each crate's repository on GitHub. Nothing in them is built.
"""

import gzip
import hashlib
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch
from urllib.parse import unquote

from benchmarks.measuring import LOCKPOINT, Row, listed, seconds, watched
from lockpoint.cargo.names import CRATES_IO
from lockpoint.git.access import GitAccess
from lockpoint.sources.check import check_against_repository
from lockpoint.sources.hosts import Hosts
from lockpoint.sources.published import read_published
from lockpoint.sources.repository import Repositories
from tests.support.git_server import Reply, git_server

CRATES = 200
DELAY_SECONDS = 0.05
GITHUB = "https://github.com/"


def data_folder():
    return Path(os.environ.get("LOCKPOINT_TEST_SOURCES") or sys.exit(__doc__)).resolve()


def _release(file):
    published = read_published(file.read_bytes())
    return published.name, published.version


@contextmanager
def _served(files, data, delay):
    """The server, and a scratch folder with a lockfile of the crates. lockpoint's settings lead to both."""
    releases = {_release(file): file for file in files}
    with git_server(data / "repositories", delay=delay) as server, tempfile.TemporaryDirectory() as temporary:

        def download(request):
            if request.headers.get("Content-Encoding") == "gzip":  # as a clone's long requests are
                request.body = gzip.decompress(request.body)
            _, top, *release, _ = unquote(request.path).split("/")
            return Reply(200, releases[tuple(release)].read_bytes()) if top == "crates" else None

        scratch, server.inject = Path(temporary), download
        packages = (
            f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = "{CRATES_IO}"\n'
            f'checksum = "{hashlib.sha256(file.read_bytes()).hexdigest()}"\n'
            for (name, version), file in releases.items()
        )
        needs = json.dumps([" ".join(each) for each in releases])
        project = f'[[package]]\nname = "project"\nversion = "0.1.0"\ndependencies = {needs}\n'
        (scratch / "Cargo.lock").write_text("version = 3\n" + project + "".join(packages))
        (scratch / "gitconfig").write_text(f'[url "{server.url}/"]\ninsteadOf = {GITHUB}\n')
        settings = {"GIT_CONFIG_GLOBAL": "gitconfig", "XDG_CACHE_HOME": "cache", "CARGO_HOME": "cargo"}
        settings = {name: str(scratch / path) for name, path in settings.items()}
        with patch.dict(os.environ, settings, LOCKPOINT_DOWNLOAD_URL=f"{server.url}/crates"):
            yield server, scratch


def _results(scratch):
    done = subprocess.run([LOCKPOINT, "rebuild", scratch / "Cargo.lock", "--json"], capture_output=True)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode in (0, 1) and results, done.stderr
    return results


def _repositories(results):
    return len({each["repository"].lower() for each in results})


def _processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _clone_and_package(results, scratch):
    """Cargo runs outside the clones, whose settings could name programs. Returns how many crates it packaged."""

    def run(*command):
        return subprocess.run(command, cwd=scratch, capture_output=True).returncode == 0

    packaged = 0
    for result in results:
        clone = scratch / "clones" / result["repository"].removeprefix(GITHUB)
        if not clone.exists():
            run("git", "clone", "--no-checkout", result["repository"], clone)
        if result["revision"] and run("git", "-C", clone, "checkout", "--force", result["revision"]):
            manifest, flags = clone / result["package"] / "Cargo.toml", ["--offline", "--exclude-lockfile"]
            packaged += run(
                "cargo", "package", "--no-verify", *flags, "--manifest-path", manifest, "-p", result["name"]
            )
    return packaged


def _fetched_alone(file, server):
    server.reset()
    hosts = Hosts(GitAccess(requests_per_second=1000), [(GITHUB, f"{server.url}/")])
    check_against_repository(read_published(file.read_bytes()), Repositories(hosts))
    hosts.close()
    return server.bytes_sent


def of_a_lockfile(data):
    """One version each of crates that are picked at random, at the default rate of requests."""
    by_name = {_release(file)[0]: file for file in sorted(data.glob("crates/*.crate"))}
    files = random.Random(0).sample(list(by_name.values()), CRATES)
    with _served(files, data, DELAY_SECONDS) as (server, scratch), patch.dict(os.environ, LOCKPOINT_GIT_RATE=""):
        before = _processor_seconds()
        cold = watched(LOCKPOINT, "rebuild", scratch / "Cargo.lock", statuses=(0, 1))
        to_git = sum(not each.path.startswith("/crates/") for each in server.log)
        work = f"`rebuild` of {CRATES} crates, nothing cached"
        yield Row(work, f"{cold.seconds:.1f} s", "30 s", cold.seconds <= 30)
        yield Row(f"{work}: memory", f"{cold.total_bytes / 1e6:.0f} MB", "500 MB", cold.total_bytes <= 500e6)
        yield Row(f"{work}: traffic", f"{to_git} requests to git, and {server.bytes_sent / 1e6:.0f} MB with the crates")
        yield Row(f"{work}: processor time, with git's server", f"{_processor_seconds() - before:.1f} s")

        server.reset()
        warm = seconds(watched, LOCKPOINT, "rebuild", scratch / "Cargo.lock", statuses=(0, 1))
        met = warm <= 2 and not server.requests
        yield Row("The same again", f"{warm:.2f} s, {server.requests} requests", "2 s, and no request", met)

        results, packaged, before = _results(scratch), [], _processor_seconds()
        baseline = seconds(lambda: packaged.append(_clone_and_package(results, scratch)))
        yield Row(
            f"Cloning {_repositories(results)} repositories and running `cargo package`, in turn",
            f"{baseline:.0f} s, {_processor_seconds() - before:.0f} s of processor time, "
            f"{server.bytes_sent / 1e6:.0f} MB, {packaged[0]} packaged",
        )
        yield Row(
            f"{work}: against that", f"{baseline / cold.seconds:.1f} times as fast", "10", baseline >= 10 * cold.seconds
        )

        server.delay = 0
        sizes = [_fetched_alone(file, server) / 1000 for file in files]
        measured = f"median {median(sizes):.0f} kB, at most {max(sizes):,.0f}"
        yield Row("Fetched from git for one crate alone", measured, "median 300 kB", median(sizes) <= 300)


def verdicts(data):
    with _served(sorted(data.glob("crates/*.crate")), data, 0) as (_, scratch):
        results = _results(scratch)
    counts = Counter(" ".join(filter(None, (each["verdict"], each["reason"]))) for each in results)
    yield Row(f"`rebuild` of {len(results)} crates of {_repositories(results)} repositories", listed(counts))
