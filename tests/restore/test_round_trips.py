"""Real Cargo writes a lockfile, the index moves on, and a recipe gives the same bytes back."""

import random
import shutil

import pytest

from lockpoint.apps.demo.made_up_index import dependency
from tests.support.indexes import Index, git
from tests.support.needs import need_tool
from tests.support.projects import Project
from tests.support.stores import fails


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "app")


def lock_then_move_on(project, index, dependencies, later):
    """A piecemeal update: `late` comes after what `later` does, so it decides the commit."""
    project.depend(dependencies)
    project.cargo(index, "generate-lockfile")
    later()
    index.publish("late", "1.0.0")
    project.depend(f'late = "1"\n{dependencies}')
    return project.cargo(index, "update", "--workspace")


def in_git(project, branch="master"):
    git(project.path, "init", "--initial-branch", branch)
    git(project.path, "add", ".")
    git(project.path, "commit", "-m", "One")
    return project


def restored(project, store, recipe, cargo="cargo"):
    project.lock.unlink()
    store.client.restore(recipe, project.path, cargo)
    return project.lock.read_bytes()


def assert_round_trip(project, store, pins, cargo="cargo"):
    store.sync()
    original, answer = project.lock.read_bytes(), store.client.find(project.path)
    assert [tuple(pin.values()) for pin in answer["pins"]] == pins
    assert restored(project, store, answer["recipe"], cargo) == original
    return answer


def assert_only_verify_finds_it(project, store, pins):
    store.sync()
    with fails("not_reproduced"):
        store.client.restore(store.client.find(project.path)["recipe"], project.path)
    assert_verify_adds(project, store, pins)


def assert_verify_adds(project, store, pins):
    original, verdict = project.lock.read_bytes(), store.client.verify(project.path)
    assert [f"{pin['name']} {pin['version']}" for pin in verdict.pins if pin["reason"] == "verified"] == pins
    assert verdict.identical and project.lock.read_bytes() == original
    assert restored(project, store, verdict.recipe) == original


@pytest.mark.parametrize(("rust", "version"), [("1.40", 1), ("1.50", 2), ("1.60", 3), ("1.85", 4)])
def test_each_format_comes_back_byte_for_byte(tmp_path, index, store, rust, version):
    project = Project(tmp_path / "app", package=f'rust-version = "{rust}"')
    index.publish("a", "0.9.0")
    index.publish("a", "0.10.0")
    index.publish("b", "1.0.0", [dependency("old", "^0.9", package="a"), dependency("a", "^0.10")])
    lock_then_move_on(project, index, 'b = "1"', lambda: index.publish("a", "0.9.1"))
    assert (f"version = {version}\n" in project.lock.read_text(), "[metadata]" in project.lock.read_text()) == (
        version >= 3,
        version == 1,
    )
    project.head = project.head.replace("rust-version", "# rust-version")  # so that Cargo prefers format 4
    project.depend('late = "1"\nb = "1"')
    assert_round_trip(project, store, [("a", "0.9.0", "superseded", "0.9.1")])


def test_a_lockfile_of_one_resolve_needs_no_pin_and_the_commit_alone_will_do(project, index, store):
    index.publish("a", "1.0.0")
    project.depend('a = "1"')
    original = project.cargo(index, "generate-lockfile")
    index.publish("a", "1.1.0")
    answer = assert_round_trip(project, store, [])
    assert restored(project, store, answer["commit"]) == restored(project, store, answer["committed_at"]) == original
    restored(project, store, index.tip)
    assert project.locked() == ["a 1.1.0"]


def test_a_yanked_locked_version(project, index, store):
    index.publish("a", "1.0.0")
    lock_then_move_on(project, index, 'a = "1"', lambda: index.yank("a", "1.0.0"))
    assert_round_trip(project, store, [("a", "1.0.0", "yanked", None)])


def test_newer_versions_that_cargo_would_not_pick_need_no_pin(project, index, store):
    index.publish("a", "1.0.0")
    index.publish("b", "1.0.0")
    index.publish("p", "1.0.0", [dependency("b", "~1.0")])

    def later():
        index.publish("a", "1.1.0-rc.1")
        index.publish("a", "1.2.0", yanked=True)
        index.publish("a", "2.0.0")
        index.publish("b", "1.1.0")

    lock_then_move_on(project, index, 'a = "1"\np = "1"', later)
    assert_round_trip(project, store, [])


def test_a_pre_release_and_a_build_twin(project, index, store):
    index.publish("a", "1.0.0-rc.1")
    index.publish("b", "1.0.0+one")
    later = lambda: (index.publish("a", "1.0.0"), index.publish("b", "1.0.0+two"))  # noqa: E731
    lock_then_move_on(project, index, 'a = "1.0.0-rc.1"\nb = "1"', later)
    pins = [("a", "1.0.0-rc.1", "superseded", "1.0.0"), ("b", "1.0.0+one", "superseded", "1.0.0+two")]
    assert_round_trip(project, store, pins)


def test_duplicate_lines(project, index, store):
    index.publish("a", "1.0.0")
    index.publish("late", "1.0.0")
    project.depend('a = "1"\nlate = "1"')
    project.cargo(index, "generate-lockfile")
    index.delete("late")
    other = Index(index.path.with_name("other.git"))
    other.publish("a", "1.0.0")
    other.publish("a", "1.0.0", cksum="f" * 64)
    other.publish("late", "1.0.0")
    store.index = str(other.path)
    assert_round_trip(project, store, [("a", "1.0.0", "duplicate", None)])


def test_a_wide_requirement_in_the_index_that_matches_two_locked_versions(project, index, store):
    index.publish("a", "0.1.0")
    index.publish("p", "1.0.0", [dependency("a", ">= 0.1, < 0.3")])
    project.depend('p = "1"')
    project.cargo(index, "generate-lockfile")
    index.publish("a", "0.2.0")
    index.publish("q", "1.0.0", [dependency("a", "^0.2")])
    project.depend('p = "1"\nq = "1"')
    project.cargo(index, "update", "--workspace")
    assert project.locked() == ["a 0.1.0", "a 0.2.0", "p 1.0.0", "q 1.0.0"]
    assert_round_trip(project, store, [("a", "0.1.0", "edge", "0.2.0")])


def test_a_wide_requirement_in_a_manifest(project, index, store):
    index.publish("a", "0.1.0")
    lock_then_move_on(project, index, 'a = "*"', lambda: [index.publish("a", v) for v in ("0.2.0", "1.0.0")])
    assert_only_verify_finds_it(project, store, ["a 0.1.0"])


def test_a_wide_requirement_in_a_manifest_that_matches_two_locked_versions(project, index, store):
    index.publish("a", "0.1.0")
    index.publish("a", "0.2.0")
    index.publish("q", "1.0.0", [dependency("a", "^0.2")])
    project.depend('a = "0.1"\nq = "1"')
    project.cargo(index, "generate-lockfile")
    project.depend('a = "*"\nq = "1"')
    project.cargo(index, "update", "--workspace", "--locked")
    assert_only_verify_finds_it(project, store, ["a 0.1.0"])


def test_resolver_3_prefers_an_older_version_than_the_locked_one(tmp_path, index, store):
    project = Project(tmp_path / "app", 'a = "1"', 'rust-version = "1.85"\nresolver = "3"')
    index.publish("a", "1.0.0", rust_version="1.60")
    index.publish("a", "1.1.0", rust_version="1.90")
    project.cargo(index, "generate-lockfile")
    assert project.locked() == ["a 1.0.0"]
    assert_round_trip(project, store, [])
    project.cargo(index, "update", "a", "--precise", "1.1.0")
    assert_round_trip(project, store, [])
    assert_verify_adds(project, store, ["a 1.1.0"])


@pytest.mark.parametrize(("old", "branch"), [(False, "a/b"), (False, "master"), (False, "größe"), (True, "next")])
def test_a_git_dependency_keeps_its_revision_after_its_branch_moves(tmp_path, project, index, store, old, branch):
    cargo = need_tool("rust-1.45/bin/cargo") if old else "cargo"
    index.publish("a", "1.0.0")
    library = in_git(Project(tmp_path / "library", 'a = "1"', name="library"), branch)
    project.depend(f'library = {{ git = "{library.path.as_uri()}", branch = "{branch}" }}')
    project.cargo(index, "generate-lockfile", cargo=cargo)
    library.depend('not-published-yet = "1"')
    git(library.path, "commit", "-am", "Two")
    assert_round_trip(project, store, [], cargo)
    assert_round_trip(project, store, [])


def test_old_cargo_sees_what_a_git_patch_needs(tmp_path, project, index, store):
    cargo = need_tool("rust-1.45/bin/cargo")
    index.publish("a", "0.1.0")
    index.publish("z", "1.0.0")
    patch = in_git(Project(tmp_path / "patch", 'z = "1"', name="a"))
    project.depend(f'a = "0.1"\n[patch.crates-io]\na = {{ git = "{patch.path.as_uri()}" }}')
    original = project.cargo(index, "generate-lockfile", cargo=cargo)
    assert_round_trip(project, store, [], cargo)
    assert restored(project, store, index.tip, cargo) == original and project.locked() == ["z 1.0.0"]


def test_an_unused_git_patch_stays_unused_after_its_branch_moves(tmp_path, project, index, store, monkeypatch):
    index.publish("a", "1.0.0")
    patch = in_git(Project(tmp_path / "patch", name="a"))
    project.depend(f'a = "1"\n[patch.crates-io]\na = {{ git = "{patch.path.as_uri()}" }}')
    project.cargo(index, "generate-lockfile")
    (patch.path / "Cargo.toml").write_text(patch.head.replace("0.1.0", "1.0.1"))
    git(patch.path, "commit", "-am", "Two")
    assert_round_trip(project, store, [])
    shutil.rmtree(patch.path)
    monkeypatch.setenv("CARGO_NET_RETRY", "0")
    with fails("upstream_unavailable"):
        store.client.verify(project.path)


def test_a_virtual_workspace_of_every_folder_is_restored_from_a_member(tmp_path, index, store):
    index.publish("a", "1.0.0")
    member = Project(tmp_path / "workspace" / "member", 'a = "1"')
    (member.path.parent / "Cargo.toml").write_text('[workspace]\nmembers = ["*"]\n')
    member.lock = member.path.parent / "Cargo.lock"
    original = member.cargo(index, "generate-lockfile")
    store.sync()
    assert restored(member, store, store.client.find(original)["recipe"]) == original


def test_a_patch_a_path_dependency_outside_and_an_unused_patch(tmp_path, project, index, store):
    index.publish("a", "1.0.0")
    index.publish("patched", "0.1.0")
    index.publish("p", "1.0.0", [dependency("patched", "^0.1")])
    Project(tmp_path / "patched", 'a = "1"', name="patched")
    Project(tmp_path / "unused", name="unused")
    patches = 'p = "1"\n[patch.crates-io]\npatched = { path = "../patched" }\nunused = { path = "../unused" }'
    assert b"[[patch.unused]]" in lock_then_move_on(project, index, patches, lambda: index.publish("a", "1.0.1"))
    for cargo in ("cargo", need_tool("rust-1.45/bin/cargo")):
        assert_round_trip(project, store, [("a", "1.0.0", "superseded", "1.0.1")], cargo)


@pytest.mark.parametrize("seed", range(6))
def test_random_piecemeal_lockfiles_come_back_from_the_predicted_recipe(project, index, store, seed):
    chance = random.Random(seed)
    crates, versions, wanted = list("abcdef"), {}, {}
    for name in reversed(crates * 5):
        major, minor = versions.get(name, [(0, 1)])[-1]
        versions.setdefault(name, []).append(chance.choice([(major, minor + 1), (major + 1, 0)]))
        deps = []
        for other in chance.sample(crates, 3):
            if other > name:
                low = "{}.{}".format(*chance.choice(versions[other]))
                deps.append(dependency(other, chance.choice([f"^{low}", f">={low}", "*"])))
        index.publish(name, "{}.{}.0".format(*versions[name][-1]), deps)
        if chance.random() < 0.3:
            wanted.setdefault(name, "{}.{}".format(*versions[name][-1]))
            project.depend("".join(f'{each} = "{req}"\n' for each, req in wanted.items()))
            project.cargo(index, "update", "--workspace")
    store.sync()
    original = project.lock.read_bytes()
    assert restored(project, store, store.client.find(original)["recipe"]) == original
