"""Stores for tests, and the command line as users run it."""

import base64
import io
import os
import re
import signal
import subprocess
import sys
import tarfile
import threading
from collections import deque
from contextlib import contextmanager
from functools import partial

import orjson
import pytest

from lockpoint import Client, LockpointError
from lockpoint.advisories.store import do_without_advisories
from lockpoint.blobs.base import Blobs
from lockpoint.blobs.location import open_blobs
from lockpoint.git.upstream import Upstream
from lockpoint.history.store import StoreHistory
from lockpoint.mirror.sync import Sync, Window
from tests.support.indexes import lockfile

LOCKPOINT = (sys.executable, "-m", "lockpoint")


class Store:
    def __init__(self, path, index, archive=None):
        self.path, self.index, self.archive = str(path), str(index), archive and str(archive)
        self.blobs = open_blobs(self.path)
        self.client = Client(self.path)

    def upstream(self):
        return Upstream(self.index, self.archive)

    def sync(self, blobs=None, **window):
        sync = Sync(blobs or self.blobs, self.upstream())
        sync.run(Window(**window))
        do_without_advisories(blobs or self.blobs, drop=False)  # as `lockpoint sync --index` does
        return sync

    @property
    def head(self):
        return StoreHistory(self.blobs).snapshot().head

    def find(self, *packages, published=None):
        return self.client.find(lockfile(*packages), published)

    def audit(self, source, **options):
        """As of the head, since a made-up index ends long ago."""
        return self.client.audit(source, at="head", **options)

    def commit(self, *packages):
        return self.find(*packages)["commit"]

    def contents(self, keys=None):
        """Every object, or those of `keys` that exist."""
        keys = self.blobs.keys("") if keys is None else keys
        return {key: blob.data for key, blob in zip(keys, self.blobs.get_many(keys), strict=True) if blob}

    def overwrite(self, key, change):
        self.blobs.update([key], lambda _, data: change(data))


class Watched(Blobs):
    """Calls `before(verb, key)` ahead of each single request."""

    def __init__(self, blobs, before):
        self._blobs, self._before = blobs, before

    def _each(self, verb, call, items, key=lambda item: item):
        results = []
        for item in items:
            self._before(verb, key(item))
            results += call([item]) or []
        return results

    def get_many(self, keys):
        return self._each("get", self._blobs.get_many, keys)

    def get_ranges(self, ranges):
        return self._each("get", self._blobs.get_ranges, ranges, lambda part: part.key)

    def put_many(self, writes):
        return self._each("put", self._blobs.put_many, writes, lambda write: write.key)

    def keys(self, prefix, limit=None):
        self._before("list", prefix)
        return self._blobs.keys(prefix, limit)

    def delete(self, keys):
        self._each("delete", self._blobs.delete, keys)


def recording(blobs):
    calls = []
    return Watched(blobs, lambda *call: calls.append(call)), calls


@contextmanager
def fails(code, match=None, culprits=None, remedy=None):
    with pytest.raises(LockpointError, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message
    assert remedy in (None, caught.value.remedy)
    if culprits is not None:
        assert [" ".join(each) for each in caught.value.packages] == culprits


def names(packages):
    return [f"{each['name']} {each['version']}" for each in packages]


def cli(*arguments, status=0, env_extra=None, **options):
    """The finished process, with `objects` for `--json` output."""
    command = [*LOCKPOINT, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env_extra or {}), **options)
    assert result.returncode == status, result.stdout[-2000:] + result.stderr[-2000:]
    assert "Traceback" not in result.stderr
    result.objects = [orjson.loads(line) for line in result.stdout.splitlines()] if "--json" in arguments else None
    return result


@contextmanager
def served(store, *flags, command=LOCKPOINT):
    """The URL of a real `lockpoint serve`."""
    with serve_process(getattr(store, "path", store), *flags, command=command) as process:
        yield process.url


@contextmanager
def serve_process(store, *flags, command=LOCKPOINT):
    command = [*command, "serve", "--port", "0", "--store", str(store), *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = re.search(r"http://\S+", process.stderr.readline())[0]
            threading.Thread(target=deque, args=(process.stderr, 0), daemon=True).start()
            yield process
        finally:
            process.terminate()
            process.wait()


@contextmanager
def interruptible(*arguments):
    """`lockpoint` in a process that heeds SIGINT, which a shell's background jobs and their children ignore."""
    command = [*LOCKPOINT, *arguments]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            yield process
        finally:
            process.kill()


def crate_file(files, top="app-0.1.0"):
    """A lockfile comes with a manifest, as in any real crate."""
    if isinstance(files, dict) and "Cargo.lock" in files:
        files = {"Cargo.toml": b'[package]\nname = "app"\nversion = "0.1.0"\n', **files}
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def api_event(method, path, body=b"", headers=None):
    context = {"stage": "$default", "domainName": "api.example.invalid", "http": {"method": method, "path": path}}
    encoded = {"body": base64.b64encode(body).decode(), "isBase64Encoded": True}
    return {"version": "2.0", "rawPath": path, "headers": headers or {}, "requestContext": context, **encoded}
