"""A project's git repository, whose commits have chosen times."""

import os

from lockpoint.apps.demo.made_up_index import START, made_up_checksum
from lockpoint.cargo.names import CRATES_IO
from tests.support.indexes import git


def manifest(dependencies="", name="app"):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\n[dependencies]\n{dependencies}\n'


def locking(graph):
    """A lockfile from each `"name version"` and the names that it depends on. A bare name is a path package."""
    text = "version = 3\n"
    for package, dependencies in graph.items():
        name, _, version = package.partition(" ")
        text += f'\n[[package]]\nname = "{name}"\nversion = "{version or "0.1.0"}"\n'
        if version:
            text += f'source = "{CRATES_IO}"\nchecksum = "{made_up_checksum(name, version)}"\n'
        if dependencies:
            text += "dependencies = [\n" + "".join(f' "{each}",\n' for each in dependencies.split()) + "]\n"
    return text


class Repository:
    def __init__(self, path):
        self.path, self.time = path, START
        path.mkdir(parents=True, exist_ok=True)
        git(path, "init", "--initial-branch=main")

    def git(self, *arguments):
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{self.time} +0000")
        return git(self.path, *arguments, env=os.environ | dates).decode().strip()

    def commit(self, files, at=None):
        """By default a second after the last. None deletes a file."""
        self.time = at or self.time + 1
        for name, content in files.items():
            (file := self.path / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")
