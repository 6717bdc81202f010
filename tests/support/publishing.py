"""Crates that real Cargo packages, that a made-up index lists, and that Cargo can download and build."""

import hashlib
import shutil
from contextlib import contextmanager
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_text import in_format, render_lockfile
from tests.support.git_server import running
from tests.support.indexes import git
from tests.support.needs import need_program, need_tool
from tests.support.stores import crate_file

CARGOS = ["1.95", "1.45"]


def find_cargo(version):
    """The first of `CARGOS` stands for whichever current Cargo is installed."""
    return need_program("cargo") if version == CARGOS[0] else need_tool(f"rust-{version}/bin/cargo")


def commit_all(folder):
    """Make `folder` a git repository if it is none, commit everything in it, and return the revision."""
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "Change")
    return git(folder, "rev-parse", "HEAD").decode().strip()


def lock_in_format(project, index, lockfile_format):
    lockfile = parse_lockfile(project.cargo(index, "generate-lockfile"))
    project.lock.write_bytes(render_lockfile(in_format(lockfile, lockfile_format)))
    return project.lock.read_bytes()


def files_of(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


@cache
def _library(name, version, code):
    """The same bytes in every test, so that tests can share what locks its checksum."""
    manifest = f'[package]\nname = "{name}"\nversion = "{version}"\n'.encode()
    return crate_file({"Cargo.toml": manifest, "src/lib.rs": code.encode()}, f"{name}-{version}")


class Registry:
    def __init__(self, index, folder):
        self.index, self.folder, self.downloads = index, folder, []

    def add(self, name, version, data, deps=(), **fields):
        """List `data` as that release, and return its file."""
        file = self.folder / name / version / "download"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        self.index.publish(name, version, deps, cksum=hashlib.sha256(data).hexdigest(), **fields)
        return file

    def release(self, name, version, deps=(), code="", **fields):
        return self.add(name, version, _library(name, version, code), deps, **fields)

    def package(self, project, *flags, cargo="cargo"):
        """The bytes that Cargo packages against the index as it stands, with no lockpoint involved."""
        target = self.folder.with_name("publisher")
        project.cargo(self.index, "package", "--no-verify", "--target-dir", str(target), *flags, cargo=cargo)
        [crate] = target.glob("package/*.crate")
        data = crate.read_bytes()
        shutil.rmtree(target)
        return data


@contextmanager
def serving_registry(index, folder, monkeypatch):
    registry = Registry(index, folder)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            registry.downloads.append(self.path)

    with running(ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))) as server:
        monkeypatch.setenv("LOCKPOINT_DOWNLOAD_URL", server.url)
        index.files["config.json"] = f'{{"dl": "{server.url}"}}'.encode()
        yield registry
