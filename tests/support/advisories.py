"""A made-up advisory database in a real git repository, and what cargo-audit finds with one."""

import atexit
import json
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import tomli_w

from lockpoint.advisories.store import sync_advisories
from lockpoint.apps.demo.made_up_index import START
from lockpoint.git_settings import advisory_repository, git_access
from tests.support.indexes import git
from tests.support.needs import need_tool


def advisory_text(id, crate, patched=(), unaffected=(), title="Something is wrong", **fields):
    """A file in today's layout. `fields` go under `[advisory]`."""
    document = {
        "advisory": {"id": id, "package": crate, "date": "2019-01-01", **fields},
        "versions": {"patched": list(patched), "unaffected": list(unaffected)},
    }
    return f"```toml\n{tomli_w.dumps(document)}```\n\n# {title}\n\nA description.\n"


class AdvisoryDb:
    """Each change is one commit, an hour after the last, unless `at` gives its time. `time` is the last one's."""

    def __init__(self, path):
        self.path, self.time = path, START
        path.mkdir(parents=True)
        git(path, "init", "--initial-branch=main")
        self.write({"README.md": "Advisories"}, at=START)

    def write(self, files, at=None):
        """Commit these files. None deletes one."""
        for name, content in files.items():
            (file := self.path / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.time = at or self.time + 3600
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{self.time} +0000")
        git(self.path, "add", "--all")
        git(self.path, "commit", "--allow-empty", "--message=Update", env=os.environ | dates)
        return self.time

    def add(self, id, crate, *patched, at=None, **fields):
        """Add an advisory, or word it again."""
        return self.write({f"crates/{crate}/{id}.md": advisory_text(id, crate, patched, **fields)}, at)

    @property
    def tip(self):
        return git(self.path, "rev-parse", "HEAD").decode().strip()

    def sync(self, blobs, **options):
        return sync_advisories(blobs, advisory_repository(str(self.path), None, git_access()), **options)


@cache
def _cargo_audit_home():
    home = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, home)
    Path(home, "audit.toml").write_text("[yanked]\nenabled = false\nupdate_index = false\n")
    return home


def cargo_audit_command(database, lockfile):
    """It needs no network."""
    flags = ["--no-fetch", "--stale", "--db", database, "--file", lockfile, "--json"]
    return ["env", f"CARGO_HOME={_cargo_audit_home()}", need_tool("checkers/bin/cargo-audit"), "audit", *flags]


def found_by_cargo_audit(database, lockfile):
    """Less the project's own packages, which cargo-audit 0.22.1 takes for their namesakes on crates.io."""
    done = subprocess.run(cargo_audit_command(database, lockfile), capture_output=True, text=True)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    lists = {"finding": report["vulnerabilities"]["list"], **report["warnings"]}
    return {
        (kind, each["package"]["name"], each["package"]["version"], each["advisory"]["id"])
        for kind, found in lists.items()
        for each in found
        if each["package"]["source"]
    }


def advisories_in(report):
    """An audit's advisories, as `found_by_cargo_audit` gives them."""
    found = [("finding", each) for each in report["findings"]] + [(each["kind"], each) for each in report["notices"]]
    return {(kind, each["name"], each["version"], each["advisory"]["id"]) for kind, each in found if "advisory" in each}


def ids(findings):
    return [each["id"] for each in findings]
