"""Made-up repositories behind `git http-backend`, and crates that are written by hand."""

import hashlib
import json
from pathlib import PurePath

from lockpoint.git.access import GitAccess
from lockpoint.sources.check import check_against_folder, check_against_repository
from lockpoint.sources.downloads import Release
from lockpoint.sources.hosts import Hosts
from lockpoint.sources.published import read_published
from lockpoint.sources.repository import Repositories
from tests.support.indexes import git
from tests.support.stores import crate_file

HOST = "https://forge.example/acme"


def manifest(name="tool", version="1.0.0", more="", repository=f"{HOST}/tool"):
    return f'[package]\nname = "{name}"\nversion = "{version}"\nrepository = "{repository}"\n{more}\n'


FILES = {"Cargo.toml": manifest(), "src/lib.rs": "pub fn one() {}\n"}


def write(folder, files):
    """A value is a file's text, a `PurePath` for a link, or None to delete the file."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, PurePath):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content.encode())
    return folder


def crate(files=FILES, revision=None, folder="", dirty=False):
    """What an old Cargo would publish of a plain package. A file whose text is None is left out."""
    files = {"Cargo.toml.orig": files["Cargo.toml"], **files}
    if revision:
        record = {"git": {"sha1": revision} | ({"dirty": True} if dirty else {}), "path_in_vcs": folder}
        files.setdefault(".cargo_vcs_info.json", json.dumps(record, indent=2))
    return crate_file({path: text.encode() for path, text in files.items() if text is not None}, "tool-1.0.0")


def release_of(data, name="tool", version="1.0.0"):
    return Release(name, version, hashlib.sha256(data).hexdigest())


def against_folder(data, folder):
    return check_against_folder(read_published(data), folder).result


def no_look_ups(host):
    raise AssertionError(f"{host} was looked up")


class Repo:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        return git(self.path, *arguments).decode().strip()

    def commit(self, files=FILES, submodules=()):
        write(self.path, files)
        self.git("add", "--all")
        for path, revision in dict(submodules).items():
            (self.path / path).mkdir(parents=True, exist_ok=True)
            self.git("update-index", "--add", "--cacheinfo", f"160000,{revision},{path}")
        self.git("commit", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")

    def commit_in_a_fork(self, files):
        """As GitHub serves it: by its id, and from a pull request's ref."""
        self.git("checkout", "--detach")
        revision = self.commit(files)
        self.git("update-ref", "refs/pull/1/head", revision)
        self.git("checkout", "main")
        return revision


class World:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.rewrites = [(f"{HOST}/", f"{server.url}/")]
        self.repo = self.new_repo("tool")

    def new_repo(self, name):
        return Repo(self.folder / name)

    def hosts(self, resolver=no_look_ups, **access):
        return Hosts(GitAccess(requests_per_second=10_000, **access), self.rewrites, resolver=resolver)

    def check(self, data, **options):
        return check_against_repository(read_published(data), Repositories(self.hosts(**options))).result
