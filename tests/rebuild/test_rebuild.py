"""Real Cargo publishes a crate, the index moves on, and `rebuild` checks the crate against its source."""

import io
import os
import shutil

import pytest

from lockpoint.apps.demo.made_up_index import dependency
from lockpoint.cargo.crate_file import read_contents, replace_member, unpack
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_text import in_format, render_lockfile
from lockpoint.cargo_runner.cargo import Cargo
from lockpoint.cargo_runner.packaging import lockfile_in
from tests.restore.commands import cli
from tests.support.indexes import git
from tests.support.projects import Project
from tests.support.publishing import CARGOS, commit_all, files_of, find_cargo, lock_in_format
from tests.support.stores import crate_file, fails, served


@pytest.fixture
def publish(registry, store):
    """Lists the bytes as app 0.1.0, then a newer `a`, and mirrors both."""

    def publish(data):
        file = registry.add("app", "0.1.0", data)
        file_arrived = registry.index.tip
        registry.release("a", "1.9.0")
        store.sync()
        publish.commit = file_arrived
        return file

    return publish


def with_files(data, change):
    files = {path: entries[0].data for path, entries in read_contents(data).items()}
    return crate_file(change(files))


def best_verdict(cargo):
    """Old Cargo records file times, so no two of its crates need be equal."""
    return {"identical"} if cargo == find_cargo(CARGOS[0]) else {"identical", "same_contents"}


def test_a_root_package_is_rebuilt_and_its_source_is_left_untouched(app, registry, store, publish, cargo, scratch):
    commit_all(app.path)
    crate = publish(registry.package(app, cargo=cargo))
    before = files_of(app.path)
    [result] = cli("rebuild", crate, "--source", app.path, "--store", store.path, "--cargo", cargo, "--json").objects
    found = store.client.find(crate)
    assert result["verdict"] in best_verdict(cargo)
    assert (result["name"], result["version"], result["differences"], result["warnings"]) == ("app", "0.1.0", [], [])
    assert (result["commit"], result["recipe"]) == (found["commit"], found["recipe"])
    assert files_of(app.path) == before and not list(scratch.iterdir()) and registry.downloads == []


@pytest.mark.parametrize(
    ("publisher", "lockfile_format"), [*(("1.95", each) for each in (1, 2, 3, 4)), ("1.45", 1), ("1.45", 2)]
)
@pytest.mark.parametrize("kind", ["app", "member"])
def test_the_lockfile_gets_its_original_format(
    request, index, registry, store, publish, kind, publisher, lockfile_format
):
    project, cargo = request.getfixturevalue(kind), find_cargo(publisher)
    root = getattr(project, "root", project)
    commit_all(root.path)
    lock_in_format(root, index, lockfile_format)
    if publisher == "1.45" and project is not root:  # which starts from a lockfile beside the member, if any
        packaged = parse_lockfile(lockfile_in(registry.package(project, cargo=cargo)))
        project.lock.write_bytes(render_lockfile(in_format(packaged, lockfile_format)))
    crate = publish(registry.package(project, cargo=cargo))
    assert parse_lockfile(lockfile_in(crate.read_bytes())).format == lockfile_format
    git(root.path, "clean", "-xdf")
    result = store.client.rebuild(crate, root.path, cargo)
    assert result.verdict in best_verdict(cargo) and result.warnings == []
    assert result.package == ("." if project is root else "crates/cli")


def test_a_member_is_rebuilt_though_the_workspace_needs_a_later_index(member, index, registry, store, publish, cargo):
    registry.release("late", "1.0.0")
    member.root.depend('late = "1"\n[workspace]\nmembers = ["crates/*"]')
    lock_in_format(member.root, index, 2)
    (member.root.path / ".gitignore").unlink()
    commit_all(member.root.path)
    result = store.client.rebuild(publish(registry.package(member, cargo=cargo)), member.root.path, cargo)
    assert result.verdict in best_verdict(cargo) and result.warnings == []


def test_a_root_that_is_no_default_member_is_still_the_one_packaged(tmp_path, registry, store, publish, cargo):
    root = Project(tmp_path / "root", '[workspace]\nmembers = ["other"]\ndefault-members = ["other"]')
    Project(root.path / "other", name="other")
    crate = publish(registry.package(root, *(["-p", "app"] if cargo == find_cargo(CARGOS[0]) else []), cargo=cargo))
    assert store.client.rebuild(crate, root.path, cargo).verdict in best_verdict(cargo)


def test_a_source_that_cargo_cannot_package_lowers_no_verdict(tmp_path, app, packaged, store, publish):
    crate, source = publish(packaged), tmp_path / "source"
    shutil.copytree(app.path, source / "app")
    (source / "Cargo.toml").write_text('[workspace]\nmembers = ["app", "absent"]\n')
    result = store.client.rebuild(crate, source)
    assert (result.verdict, result.lockfile) == ("equivalent", "reproduced")


def test_with_no_cargo_only_the_lockfile_goes_unchecked(app, packaged, store, publish, monkeypatch):
    crate = publish(packaged)
    monkeypatch.setenv("PATH", "")
    result = store.client.rebuild(crate, app.path)
    assert (result.verdict, result.lockfile, result.cargo) == ("equivalent", "not_checked", None)
    assert "there is no Cargo" in result.warnings[-1]
    with fails("invalid_request", "Cannot find"):
        store.client.rebuild(crate, app.path, "named-cargo")


def test_a_crate_with_no_lockfile_takes_the_moment_of_its_own_arrival(tmp_path, registry, store, publish, cargo):
    library = Project(tmp_path / "library", 'a = "1"')
    commit_all(library.path)
    flags = ["--exclude-lockfile"] if cargo == find_cargo(CARGOS[0]) else []
    crate = publish(registry.package(library, *flags, cargo=cargo))
    assert lockfile_in(crate.read_bytes()) is None
    result = store.client.rebuild(crate, library.path, cargo)
    assert (result.commit, result.recipe, result.warnings) == (publish.commit, None, [])
    assert result.verdict in best_verdict(cargo)


def test_a_lockfile_that_only_this_cargo_adds_is_left_out(app, registry, store, publish):
    cargo = find_cargo("1.45")
    data = with_files(registry.package(app, cargo=cargo), lambda f: {p: f[p] for p in f if p != "Cargo.lock"})
    result = store.client.rebuild(publish(data), app.path, cargo)
    assert (result.verdict, result.lockfile) == ("same_contents", None)


def test_a_lockfile_with_no_dependencies_keeps_its_format(app, registry, store, publish, cargo):
    app.depend("")
    result = store.client.rebuild(publish(registry.package(app, cargo=cargo)), app.path, cargo)
    assert (result.commit, result.recipe) == (publish.commit, None) and result.verdict in best_verdict(cargo)


def test_a_tampered_file_is_a_checksum_mismatch(tmp_path, app, registry, store, publish, cargo):
    crate = publish(registry.package(app, cargo=cargo))
    tampered = tmp_path / "app-0.1.0.crate"
    tampered.write_bytes(with_files(crate.read_bytes(), lambda files: files | {"build.rs": b"fn main() {}"}))
    result = cli("rebuild", tampered, "--store", store.path, "--cargo", cargo, "--json", cwd=app.path, status=1)
    assert result.objects[0]["error"]["code"] == "checksum_mismatch"


def test_a_changed_source_is_shown_as_a_diff(app, registry, store, publish, cargo):
    published_from = commit_all(app.path)
    crate = publish(registry.package(app, cargo=cargo))
    (app.path / "src" / "lib.rs").write_text("pub fn added() {}\n")
    result = cli("rebuild", crate, "--store", store.path, "--cargo", cargo, cwd=app.path, status=1)
    assert "--- rebuilt/src/lib.rs\n+++ published/src/lib.rs\n@@ -1 +0,0 @@\n-pub fn added() {}\n" in result.stdout
    assert "uncommitted changes: src/lib.rs." in result.stderr
    revision = commit_all(app.path)
    result = store.client.rebuild(crate, app.path, cargo)
    assert (result.verdict, result.differences) == ("different", ["src/lib.rs"])
    assert result.warnings == [
        f"The crate was published from revision {published_from}, but the checkout is at {revision}."
    ]


def test_the_same_files_at_another_revision_give_a_warning(app, registry, store, publish):
    commit_all(app.path)
    crate = publish(registry.package(app))
    commit_all(app.path)
    result = store.client.rebuild(crate, app.path)
    assert result.verdict == "same_contents" and "but the checkout is at" in result.warnings[0]


def test_a_source_without_git_is_packaged_as_it_is(app, registry, store, publish):
    (app.path / ".gitignore").unlink()
    commit_all(app.path)
    crate = publish(registry.package(app))
    shutil.rmtree(app.path / ".git")
    result = store.client.rebuild(crate, app.path)
    assert result.verdict == "same_contents" and "not a git checkout" in result.warnings[0]


@pytest.mark.parametrize(
    ("path", "content"),
    [("build.rs", b"fn main() {}\n"), (".cargo_vcs_info.json", b'{"git": null, "payload": "x"}'), ("../b-1/x", b"")],
)
def test_a_file_that_the_publisher_added_is_a_difference(app, packaged, store, publish, path, content):
    crate = publish(with_files(packaged, lambda files: files | {path: content}))
    result = store.client.rebuild(crate, app.path)
    assert (result.verdict, result.differences) == ("different", [path])


def test_the_published_lockfile_is_not_simply_copied(app, registry, store, publish, cargo):
    """Its publisher slipped in a dependency that no manifest asks for."""
    registry.release("evil", "1.0.0")
    honest = registry.package(app, cargo=cargo)
    app.depend('a = "1"\nevil = "1"')
    crate = publish(replace_member(honest, "Cargo.lock", lockfile_in(registry.package(app, cargo=cargo))))
    app.depend('a = "1"')
    result = store.client.rebuild(crate, app.path, cargo)
    assert (result.verdict, result.differences) == ("different", ["Cargo.lock"])
    assert result.lockfile == "different" and "evil" in result.explanations[0]


def test_a_committed_lockfile_counts_as_source_and_an_ignored_one_does_not(app, index, registry, store, publish, cargo):
    old = app.cargo(index, "generate-lockfile", cargo=cargo)
    registry.release("a", "1.1.0")
    app.cargo(index, "update", cargo=cargo)
    commit_all(app.path)
    crate = publish(registry.package(app, cargo=cargo))
    app.lock.write_bytes(old)
    assert store.client.rebuild(crate, app.path, cargo).differences == []
    git(app.path, "add", "--force", "Cargo.lock")
    commit_all(app.path)
    result = store.client.rebuild(crate, app.path, cargo)
    assert result.differences == ["Cargo.lock"] and "a 1.1.0 in place of 1.0.0" in result.explanations[0]


@pytest.mark.parametrize(("lockfile_format", "is_old"), [(3, False), (3, True), (4, True)])
def test_a_member_must_follow_the_workspaces_committed_lockfile_since_cargo_1_68(
    member, index, registry, store, publish, monkeypatch, lockfile_format, is_old
):
    if is_old:
        monkeypatch.setattr("lockpoint.rebuild.lockfiles._CARGO_1_68", 2**40)
    lock_in_format(member.root, index, lockfile_format)
    committed = member.root.lock.read_bytes()
    registry.release("a", "1.1.0")
    lock_in_format(member.root, index, lockfile_format)
    (member.root.path / ".gitignore").unlink()
    commit_all(member.root.path)
    crate = publish(registry.package(member))
    member.root.lock.write_bytes(committed)
    commit_all(member.root.path)
    result = store.client.rebuild(crate, member.root.path)
    if is_old and lockfile_format == 3:
        assert result.passed and "before 1.68" in result.warnings[-1]
    else:
        assert (result.verdict, result.differences) == ("different", ["Cargo.lock"])


def test_a_version_that_the_manifest_has_outgrown_contradicts_nothing(app, app_lockfile, registry, store, publish):
    stale = app.lock.read_bytes()
    registry.release("a", "1.1.0")
    app.depend('a = "1.1"')
    crate = publish(registry.package(app))
    app.lock.write_bytes(stale)
    (app.path / ".gitignore").unlink()
    commit_all(app.path)
    assert store.client.rebuild(crate, app.path).passed


def test_a_recipe_that_needs_more_pins_is_tightened(app, index, registry, store, publish):
    app.depend('a = ">=1"')
    app.cargo(index, "generate-lockfile")
    registry.release("a", "2.0.0")
    registry.release("b", "1.0.0")
    app.depend('a = ">=1"\nb = "1"')
    commit_all(app.path)
    crate = publish(registry.package(app))
    result = store.client.rebuild(crate, app.path)
    assert result.verdict == "identical" and result.recipe != store.client.find(crate)["recipe"]


@pytest.mark.parametrize(("publisher", "rebuilder"), [CARGOS, CARGOS[::-1]])
def test_another_cargos_manifest_is_equivalent(app, index, registry, store, publish, publisher, rebuilder):
    app.depend('a = "1"\n[profile.bench]\ndebug = true')
    lock_in_format(app, index, 2)
    commit_all(app.path)
    crate = publish(registry.package(app, cargo=find_cargo(publisher)))
    result = store.client.rebuild(crate, app.path, find_cargo(rebuilder))
    assert result.verdict == "equivalent"
    assert result.lockfile == ("reproduced" if rebuilder == CARGOS[0] else "not_checked")  # too new for 1.45


def test_nothing_in_the_source_is_run(tmp_path, app, registry, store, publish):
    ran = tmp_path / "ran"
    (app.path / "build.rs").write_text(f'fn main() {{ std::fs::write("{ran}", "").unwrap(); }}')
    manifest = (app.path / "Cargo.toml").read_text().replace("[package]", '[package]\ninclude = ["*.rs"]')
    (app.path / "Cargo.toml").write_text(manifest)
    crate = publish(registry.package(app))
    (tmp_path / "wrapper").write_text(f'#!/bin/sh\ntouch "{ran}"\nexec "$@"\n')
    (tmp_path / "wrapper").chmod(0o755)
    (app.path / ".cargo").mkdir()
    (app.path / ".cargo" / "config.toml").write_text(f'[build]\nrustc-wrapper = "{tmp_path / "wrapper"}"\n')
    (app.path / "rust-toolchain.toml").write_text('[toolchain]\npath = "/absent"\n')
    result = cli("rebuild", crate, "--store", store.path, "--json", cwd=app.path)
    assert result.objects[0]["verdict"] == "identical" and not ran.exists()


def test_a_link_out_of_the_source_is_neither_shown_nor_an_explanation(tmp_path, app, registry, store, publish):
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "key").write_text("not-for-the-log\n")
    (app.path / "published").symlink_to(tmp_path / "private" / "key")
    (app.path / "relative").symlink_to("src/main.rs")
    (app.path / "absolute").symlink_to(app.path / "src" / "main.rs")
    commit_all(app.path)
    crate = publish(registry.package(app))
    (tmp_path / "private" / "other").write_text("never-published\n")
    (app.path / "src" / "up").symlink_to("..")
    for name, target in {
        "file": tmp_path / "private" / "other",
        "folder": tmp_path / "private",
        "climbing": "../" * 30 + str(tmp_path / "private" / "other"),
        "chained": "src/up/../" + "../" * 30 + str(tmp_path / "private" / "other"),
    }.items():
        (app.path / name).symlink_to(target)
    commit_all(app.path)
    result = store.client.rebuild(crate, app.path)
    assert result.differences == ["absolute", "published"] and "never-published" not in repr(result)


@pytest.mark.parametrize(
    "lines",
    [
        'members = ["app", "{private}"]',
        'members = ["app", ".*/.*/*"]',
        'members = ["app", "in*"]',
        'members = ["app"]\n[patch.crates-io]\na = {{ path = "{private}" }}',
        'members = ["app"]\n[patch.crates-io]\na = {{ git = "file://{private}" }}',
        'members = ["app"]\n[patch.crates-io]\na = {{ git = "{url}/a" }}',
    ],
)
def test_a_manifest_cannot_lead_cargo_out_of_the_source(tmp_path, app, packaged, store, publish, monkeypatch, lines):
    crate, private, source = publish(packaged), Project(tmp_path / "private"), tmp_path / "source"
    shutil.copytree(app.path, source / "app")
    Project(source / "inner", f'private = {{ path = "{private.path}" }}', name="inner")
    lines = lines.format(private=private.path, url=os.environ["LOCKPOINT_DOWNLOAD_URL"])
    (source / "Cargo.toml").write_text(f"[workspace]\n{lines}")
    read, workspace = [], Cargo.workspace
    monkeypatch.setattr(Cargo, "workspace", lambda *given: read.append(given[2:]) or workspace(*given))
    assert store.client.rebuild(crate, source).verdict == "equivalent"
    assert read == [()]  # only the crate, for its lockfile


def test_the_lockfile_that_cargos_setting_names_is_left_alone(tmp_path, app, packaged, store, publish, monkeypatch):
    crate = publish(packaged)
    (tmp_path / "Cargo.lock").write_text("mine")
    for name, value in {"UNSTABLE_LOCKFILE_PATH": "true", "RESOLVER_LOCKFILE_PATH": f"{tmp_path}/Cargo.lock"}.items():
        monkeypatch.setenv(f"CARGO_{name}", value)
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    assert store.client.rebuild(crate, app.path).verdict == "identical"
    assert (tmp_path / "Cargo.lock").read_text() == "mine"


def test_a_linked_worktree_and_a_linked_lockfile_stay_untouched(tmp_path, app, index, registry, store, publish):
    app.cargo(index, "generate-lockfile")
    app.lock.rename(tmp_path / "shared.lock")
    app.lock.symlink_to(tmp_path / "shared.lock")
    git(app.path, "init")
    git(app.path, "add", "--force", "Cargo.lock")
    commit_all(app.path)
    crate = publish(registry.package(app))
    (tmp_path / "shared.lock").write_text("version = 4\n")
    git(app.path, "worktree", "add", str(tmp_path / "linked"))
    before = files_of(app.path, tmp_path / "linked")
    result = store.client.rebuild(crate, tmp_path / "linked")
    assert (result.differences, result.warnings) == ([], [])
    assert files_of(app.path, tmp_path / "linked") == before


def test_it_works_through_a_url_and_with_no_mirror(app, index, registry, store, publish):
    registry.release("b", "1.0.0", [dependency("a", "^1")])
    app.depend('b = "1"')
    crate = publish(registry.package(app))
    with served(store) as url:
        for history in (["--url", url], ["--direct", "--index", index.path]):
            assert cli("rebuild", crate, *history, cwd=app.path).stdout.startswith("Identical")


def test_a_wrong_file_or_source_is_named(tmp_path, app, packaged, registry, store, publish):
    crate, other = publish(packaged), Project(tmp_path / "other", name="other")
    unpack(io.BytesIO(packaged), other.path / "vendor" / "app")
    with fails("invalid_request", r"no valid Cargo\.toml for a package named app"):
        store.client.rebuild(crate, other.path)
    with fails("invalid_request", "not a Cargo.toml or a folder"):
        store.client.rebuild(crate, tmp_path / "absent")
    with fails("invalid_lockfile"):
        store.client.rebuild(app.path / "Cargo.toml", app.path)
    (tmp_path / "unlisted.crate").write_bytes(registry.package(other))
    with fails("unknown_version"):
        store.client.rebuild(tmp_path / "unlisted.crate", other.path)
