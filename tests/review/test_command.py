"""`lockpoint diff` in a git repository, on a change that a stranger may have written."""

import json
import re
import shutil
import subprocess

import pytest

from tests.review.lockfiles import locked, moves
from tests.support.advisories import ids
from tests.support.indexes import git
from tests.support.needs import ROOT, need_tool

GOOD, BETTER, YANKED = (locked(f"acorn 1.0.{patch}") for patch in range(3))
SWAPPED = locked("acorn 1.0.0 git+https://stranger.example/acorn#" + "a" * 40)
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
    app.commit({"fuzz/Cargo.lock": GOOD, "gone/Cargo.lock": locked("birch 1.0.0")})
    app.write({"fuzz/Cargo.lock": YANKED, "fuzz/.cargo-checksum.json": b"", "gone/Cargo.lock": None})
    app.write({"tool/Cargo.lock": BETTER, "vendor/x/Cargo.lock": YANKED, "vendor/x/.cargo-checksum.json": b""})
    reports = app.reports("HEAD", ".", status=1)
    assert {file: moves(each) for file, each in reports.items()} == {
        "fuzz/Cargo.lock": [("acorn", "1.0.0", "1.0.2")],
        "gone/Cargo.lock": [("birch", "1.0.0", None)],
        "tool/Cargo.lock": [("acorn", None, "1.0.1")],
    }
    assert reports["gone/Cargo.lock"]["fixed"] == [] and "deleted" in reports["gone/Cargo.lock"]["warnings"][0]


def test_a_branch_that_is_behind_answers_only_for_its_own_change(app):
    app.commit({"Cargo.lock": YANKED, "lockpoint.toml": EXCUSE})
    git(app.path, "branch", "topic")
    app.commit({"Cargo.lock": BETTER, "lockpoint.toml": None})
    git(app.path, "checkout", "topic")
    app.commit({"README": b""})
    for arguments in (["main"], ["main", "."], ["main", "HEAD"]):
        report = app.reports(*arguments)["Cargo.lock"]
        assert report["changes"] == [] and "merge base" in report["warnings"][0]
    app.diff("main:", status=1)
    app.diff("main", "topic", status=1)
    app.write({"Cargo.lock": locked("acorn 1.0.2", checksums={"acorn": None}), "lockpoint.toml": b"broken"})
    app.diff("main", status=1)


def test_the_policy_is_the_bases_own_although_the_branch_forked_before_it(app):
    app.commit({"lockpoint.toml": EXCUSE})
    git(app.path, "branch", "topic")
    app.commit({"lockpoint.toml": None})
    git(app.path, "checkout", "topic")
    app.write({"Cargo.lock": YANKED})
    app.diff("main", status=1)


def test_a_moved_lockfile_is_compared_with_what_it_was(app):
    app.commit({"Cargo.lock": YANKED})
    app.write({"Cargo.lock": None, "rust/Cargo.lock": YANKED})
    [report] = app.reports("HEAD", ".").values()
    assert (report["changes"], report["warnings"]) == ([], ["This lockfile was moved from Cargo.lock."])
    app.commit({"rust/Cargo.lock": SWAPPED})
    for new in (".", "rust", "HEAD:rust"):
        assert ids(app.reports("HEAD^", new, status=1)["rust/Cargo.lock"]["findings"]) == ["source_changed:acorn@1.0.0"]


@pytest.mark.parametrize(
    "broken",
    [
        YANKED.replace(
            b'version = "1.0.2"\n', b'<<<<<<< a\nversion = "1.0.2"\n=======\nversion = "1.0.1"\n>>>>>>> b\n'
        ),
        YANKED.replace(b' "acorn",', b' "acorn",\n "lost",').replace(b"\n", b"\r\n"),
        YANKED + YANKED[YANKED.index(b"[[package]]") :],
    ],
    ids=["conflict", "lost package", "listed twice"],
)
def test_a_broken_base_can_be_repaired_and_hides_nothing(app, broken):
    app.commit({"Cargo.lock": broken})
    assert "In the new lockfile" in app.diff("HEAD", status=2).stderr
    app.write({"Cargo.lock": YANKED})
    report = app.reports("HEAD")["Cargo.lock"]
    assert report["changes"] == [] and "old lockfile is broken" in report["warnings"][0]
    app.write({"Cargo.lock": SWAPPED})
    assert ids(app.reports("HEAD", status=1)["Cargo.lock"]["findings"]) == ["source_changed:acorn@1.0.0"]


def test_after_an_unreadable_base_every_package_is_judged(app):
    app.commit({"Cargo.lock": b""})
    app.write({"Cargo.lock": YANKED})
    app.diff("HEAD", status=1)


def test_a_submodules_lockfile_is_no_part_of_the_change(app):
    app.write({"library/Cargo.lock": YANKED, "library/.git": b"gitdir: ../.git/modules/library\n"})
    assert list(app.reports("HEAD", ".")) == ["Cargo.lock"]


def test_a_change_cannot_bring_its_own_base(app, monkeypatch):
    app.commit({"rust/Cargo.lock": GOOD})
    git(app.path, "checkout", "-b", "topic")
    app.commit({"Cargo.lock": YANKED})
    git(app.path, "clone", "--bare", ".", "../bare")
    git(app.path.parent / "bare", "branch", "--force", "main", "topic")
    shutil.copytree(app.path.parent / "bare", app.path / "rust", dirs_exist_ok=True)
    app.write({"rust/Cargo.lock": YANKED, "rust/.hg": b""})
    monkeypatch.chdir("rust")
    app.diff("main", status=1)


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
    app.commit({"Cargo.lock": GOOD})
    git(".", "fetch", "--depth=1")
    assert "does not show where HEAD forked" in app.diff("origin/main").stderr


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
