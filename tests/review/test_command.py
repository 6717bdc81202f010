"""`lockpoint diff` in a git repository, on a change that a stranger may have written."""

import json
import re
import subprocess

import pytest

from tests.review.lockfiles import locked, moves
from tests.support.advisories import ids
from tests.support.indexes import git
from tests.support.needs import ROOT, need_tool

GOOD, BETTER, YANKED = (locked(f"acorn 1.0.{patch}") for patch in range(3))
EXCUSE = b'[[ignore]]\ncrate = "acorn"\nreason = "Trust me"\n'


class Checkout:
    def __init__(self, world):
        self.world, self.path = world, world.folder / "app"
        self.path.mkdir()
        git(self.path, "init", "--initial-branch=main")
        self.commit({"Cargo.toml": b"[workspace]\n", "Cargo.lock": GOOD})

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).unlink() if content is None else (self.path / name).write_bytes(content)

    def commit(self, files):
        self.write(files)
        git(self.path, "add", "--all")
        git(self.path, "commit", "--message=Change")

    def diff(self, *arguments, status=0):
        return self.world.run("diff", "--store", self.world.store.path, *arguments, status=status)

    def reports(self, *arguments, status=0):
        return {each.get("file"): each for each in self.diff(*arguments, "--json", status=status).objects}


@pytest.fixture
def app(world, monkeypatch):
    for patch in range(3):
        world.publish(f"acorn 1.0.{patch}")
    world.index.yank("acorn", "1.0.2")
    world.sync()
    checkout = Checkout(world)
    monkeypatch.chdir(checkout.path)
    return checkout


def test_a_side_is_a_file_or_a_revision(app, monkeypatch):
    app.commit({"Cargo.lock": BETTER, "src/lib.rs": b""})
    app.write({"old.lock": GOOD})
    sides = ["HEAD~1", "main^ HEAD", "HEAD~1:Cargo.lock ./Cargo.lock", "old.lock", "old.lock main", "HEAD^: ."]
    for arguments in sides:
        [report] = app.reports(*arguments.split()).values()
        assert moves(report) == [("acorn", "1.0.0", "1.0.1")], arguments
    monkeypatch.chdir("src")
    for arguments in ("HEAD~1", "HEAD~1:../Cargo.lock"):
        assert app.diff(arguments).stdout.startswith("../Cargo.lock: 1 upgraded.\n  upgraded  acorn  1.0.0 -> 1.0.1  4")


@pytest.mark.parametrize("file", ["lockpoint.toml", "deny.toml"])
def test_a_change_cannot_excuse_itself(app, file):
    excuse = EXCUSE if file == "lockpoint.toml" else b'[advisories]\nignore = ["acorn@1.0.2"]\n'
    app.commit({"Cargo.lock": YANKED, file: excuse})
    assert ids(app.reports("HEAD^", status=1)["Cargo.lock"]["findings"]) == ["yanked:acorn@1.0.2"]
    app.commit({"Cargo.lock": GOOD})
    app.write({"Cargo.lock": YANKED, file: None})
    assert ids(app.reports("HEAD")["Cargo.lock"]["ignored"]) == ["yanked:acorn@1.0.2"]


def test_a_folder_stands_for_its_lockfiles_that_are_new_deleted_or_changed(app):
    assert app.reports("HEAD", ".")["Cargo.lock"]["changes"] == []
    app.commit({"fuzz/Cargo.lock": GOOD, "gone/Cargo.lock": YANKED})
    app.write({"fuzz/Cargo.lock": YANKED, "fuzz/.cargo-checksum.json": b"", "gone/Cargo.lock": None})
    app.write({"tool/Cargo.lock": BETTER, "vendor/x/Cargo.lock": YANKED, "vendor/x/.cargo-checksum.json": b""})
    reports = app.reports("HEAD", ".", status=1)
    assert {file: moves(each) for file, each in reports.items()} == {
        "fuzz/Cargo.lock": [("acorn", "1.0.0", "1.0.2")],
        "gone/Cargo.lock": [("acorn", "1.0.2", None)],
        "tool/Cargo.lock": [("acorn", None, "1.0.1")],
    }
    assert reports["gone/Cargo.lock"]["fixed"] == [] and "deleted" in reports["gone/Cargo.lock"]["warnings"][0]


def test_a_misspelled_or_empty_side_is_an_error(app):
    for arguments in (["mian"], [""], ["HEAD", ""], ["HEAD", "Cargo.lok"], ["HEAD", "HEAD:x/Cargo.lock"], ["a.lock"]):
        assert "error[" in app.diff(*arguments, status=2).stderr, arguments


def test_a_file_cannot_stand_in_for_the_base(app):
    app.write({"Cargo.lock": YANKED, "main": YANKED})
    assert "both a path and a git revision" in app.diff("main", status=2).stderr
    app.diff("main:", status=1)


@pytest.mark.parametrize("arguments", [["HEAD"], ["HEAD", "."], ["HEAD", "Cargo.lock"]])
def test_a_link_out_of_the_repository_is_not_read(app, arguments):
    (app.path.parent / "private").write_bytes(BETTER)
    app.write({"Cargo.lock": None})
    (app.path / "Cargo.lock").symlink_to("../private")
    assert "leads out of the repository" in app.diff(*arguments, status=2).stderr


def test_a_manifest_cannot_lead_out_of_the_repository(app):
    (app.path.parent / "Cargo.toml").write_text("[workspace]\n")
    (app.path.parent / "Cargo.lock").write_bytes(BETTER)
    app.write({"Cargo.toml": b'[package]\nname = "app"\nversion = "0.1.0"\nworkspace = ".."\n'})
    assert "outside the git repository" in app.diff("HEAD", status=2).stderr


def test_a_shallow_clone_needs_only_the_base(app, monkeypatch):
    app.commit({"Cargo.lock": BETTER})
    git(app.path.parent, "clone", "--depth=1", app.path.as_uri(), "shallow")
    monkeypatch.chdir("../shallow")
    assert "shallow clone" in app.diff("HEAD^", status=2).stderr
    git(".", "fetch", "--deepen=1")
    assert "1 upgraded" in app.diff("HEAD^").stdout


def test_a_strangers_text_stays_text_in_every_format(app):
    app.write({"Cargo.lock": locked("acorn 1.0.0 git+https://x.example/<img>|[a](b)@team#" + "a" * 40)})
    markdown = app.diff("HEAD", "--format", "markdown", status=1).stdout
    assert "source_changed" in markdown and not re.search(r"<img|[^\\]\]\(b|@team|;\|", markdown)
    [result] = json.loads(app.diff("HEAD", "--format", "sarif", status=1).stdout)["runs"][0]["results"]
    assert (result["ruleId"], result["locations"][0]["physicalLocation"]["region"]) == (
        "source_changed",
        {"startLine": 6},
    )


def test_the_documented_job_is_a_valid_workflow():
    workflow = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "reviewing.md").read_text(), re.DOTALL)[1]
    done = subprocess.run([need_tool("checkers/bin/actionlint"), "-"], input=workflow, capture_output=True, text=True)
    assert "lockpoint diff" in workflow and done.returncode == 0, done.stdout
