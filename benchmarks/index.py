"""Cargo resolving about 400 packages through `/index` on a `serve` whose store is in S3, beside the first release."""

import os
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from statistics import median
from unittest.mock import patch

import urllib3

from benchmarks.measuring import MIB, Row
from lockpoint.cargo.lockfile import parse_lockfile
from tests.support.released import FIRST_RELEASE
from tests.support.s3_stand_in import s3_stand_in
from tests.support.stores import LOCKPOINT, served

REAL_PROJECT = "nushell-20200129-dc3370b"  # 413 packages
RUNS = 5


@contextmanager
def _replaying(url):
    """The URL of a server that does no work: it asks `url` once for each path, and then repeats the reply."""

    @cache
    def reply(path):
        found = urllib3.request("GET", url + path, headers={"Accept-Encoding": "gzip"}, decode_content=False)
        headers = "".join(f"{name}: {value}\r\n" for name, value in found.headers.items())
        return f"HTTP/1.1 {found.status} {found.reason}\r\n{headers}\r\n".encode() + found.data

    class Handler(StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                if line.startswith(b"GET "):
                    self.wfile.write(reply(line.split()[1].decode()))

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def _generate_lockfile(project, index_url):
    """How long Cargo runs. Its home is empty each time, so it asks for every file."""
    (project / "Cargo.lock").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as home:
        config = f'[source.crates-io]\nreplace-with = "then"\n[source.then]\nregistry = "sparse+{index_url}/"\n'
        (Path(home) / "config.toml").write_text(config)
        environment = os.environ | {"CARGO_HOME": home}
        started = time.perf_counter()
        result = subprocess.run(["cargo", "generate-lockfile"], cwd=project, env=environment, capture_output=True)
        took = time.perf_counter() - started
    assert result.returncode == 0, result.stderr.decode()
    return took


def _times(s3, command, project, recipe, wanted, with_baseline=True):
    """Cargo's time with a cold server, a warm one, and one that only repeats that one's replies."""

    def timed(url):
        took = _generate_lockfile(project, f"{url}/index/{recipe}")
        assert parse_lockfile((project / "Cargo.lock").read_bytes()).locked_releases == wanted
        return took

    with patch.dict(os.environ, AWS_ENDPOINT_URL=s3.url), served(s3.store, command=command) as url:
        cold, warm = timed(url), timed(url)
        if not with_baseline:
            return cold, warm
        with _replaying(url) as replayed:
            timed(replayed)
            return cold, warm, timed(replayed)


def _measure(store, project, lockfile, release):
    head, answer = store.head, store.client.find(lockfile)
    wanted = parse_lockfile(lockfile).locked_releases
    keys = ["head", head.revisions_key, *store.blobs.keys(head.key("commits", ""))]
    keys += store.blobs.keys(head.key("pages", ""))
    with s3_stand_in(store.contents([*keys, *store.blobs.keys(head.key("lines", ""))])) as s3:
        s3.control(latency=0.02)
        runs = [_times(s3, LOCKPOINT, project, answer["recipe"], wanted) for _ in range(RUNS)]
        first = _times(s3, release.command, project, answer["recipe"], wanted, with_baseline=False)
    size = sum(map(len, store.client.backend.index_files(answer["commit"], list({p.name.lower() for p in wanted}))))
    work = f"`cargo generate-lockfile` of {len(wanted)} packages ({size / MIB:.0f} MiB) through `/index`"
    *times, baseline = map(median, zip(*runs, strict=True))
    for name, took, before, target in zip((f"{work}, cold", "The same, warm"), times, first, (3, 1), strict=True):
        measured = f"{took:.2f} s ({FIRST_RELEASE}: {before:.2f} s)"
        yield Row(name, measured, f"{target} s", took <= target)
    yield Row("Baseline: a server that repeats those replies from memory", f"{baseline:.2f} s")


def real_project(store, data, release):
    with tempfile.TemporaryDirectory() as folder:
        source = data / "lockfiles" / REAL_PROJECT
        project = shutil.copytree(source, Path(folder) / "project", copy_function=shutil.copyfile)
        project.chmod(0o755)
        yield from _measure(store, project, (source / "Cargo.lock").read_bytes(), release)
