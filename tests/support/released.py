"""Earlier releases of lockpoint, taken from this repository's history, to test compatibility against."""

import atexit
import functools
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.indexes import git
from tests.support.needs import ROOT, need

FIRST_RELEASE = "c9690d0"  # store format 1, recipe format lp1, and the GitLab cache's items
SECOND_RELEASE = "8f760e3"  # the revision table, the change log, lp2, lk1, the watch table and the search's cache


class Release:
    """The release's files in `folder`. Its libraries are today's."""

    def __init__(self, folder, commit=FIRST_RELEASE):
        known = subprocess.run(["git", "-C", ROOT, "cat-file", "-e", commit], capture_output=True).returncode == 0
        need(known, f"this checkout's history lacks the release {commit}")
        self.folder = folder
        archive = git(ROOT, "archive", commit, ":!docs", ":!tests")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            for member in filter(tarfile.TarInfo.isfile, files):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(files.extractfile(member).read())
        self.command = ["env", f"PYTHONPATH={folder / 'layers'}", sys.executable, "-m", "lockpoint"]

    def run(self, *arguments, status=0, env_extra=None, **options):
        command, environment = [*self.command, *map(str, arguments)], os.environ | (env_extra or {})
        result = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
        assert result.returncode == status, result.stdout[-2000:] + result.stderr[-2000:]
        return result


@functools.cache
def released(commit):
    """The release, unpacked once for the whole run. Tests must not change its files."""
    folder = Path(tempfile.mkdtemp(prefix=f"lockpoint-{commit}-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Release(folder, commit)
