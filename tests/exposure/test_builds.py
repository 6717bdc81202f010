"""When a build without a lockfile would have taken a release."""

import random

import pytest

from lockpoint.apps.demo.made_up_index import dependency
from lockpoint.times import format_time, parse_time
from tests.support.indexes import git
from tests.support.needs import need_program
from tests.support.projects import Project
from tests.support.repositories import Repository, locking, manifest


def taken(store, repo, **options):
    report = store.client.exposure(repo.path, at="head", **options)
    assert report.unchecked == []
    return {f"{each['name']} {each['version']}": each["would_resolve"] for each in report.exposures}


def test_the_default_branch_is_judged_as_it_stood(store, repo, live, tmp_path):
    since = parse_time(live["from"])
    repo.commit({"Cargo.toml": manifest('acorn = "=1.0.0"')})
    repo.commit({"Cargo.toml": manifest('acorn = "1"')}, at=since + 100)
    repo.commit({"README": "no change"}, at=since + 150)
    repo.commit({"Cargo.toml": manifest()}, at=since + 200)
    git(tmp_path, "clone", repo.path, "clone")
    clone = Repository(tmp_path / "clone")
    clone.git("switch", "-c", "feature", "HEAD~3")
    clone.commit({"Cargo.toml": manifest('acorn = "1"')})
    times = {"from": format_time(since + 100), "until": format_time(since + 200)}
    assert taken(store, clone) == {"acorn 1.0.1": [{"path": "Cargo.lock", **times, "via": ["app"]}]}


def test_a_takeover_reaches_a_crate_that_no_lockfile_names(store, index, repo):
    index.publish("quiet", "1.0.0")
    index.publish("evil", "0.1.0")
    index.publish("quiet", "1.0.1", [dependency("evil", "^0.1")])
    since = index.time
    index.delete("evil")
    until = index.time
    index.commit()
    store.sync()
    repo.commit({"Cargo.toml": manifest('quiet = "1"'), "Cargo.lock": locking({"app": "quiet", "quiet 1.0.0": ""})})
    times = {"from": format_time(since), "until": format_time(until)}
    assert taken(store, repo) == {"evil 0.1.0": [{"path": "Cargo.lock", **times, "via": ["app", "quiet"]}]}


def test_updating_one_crate_counts_though_a_fresh_resolution_would_drop_it(store, index, repo):
    index.publish("acorn", "1.0.0")
    index.publish("oak", "1.0.0", [dependency("acorn", "^1")])
    index.publish("oak", "1.1.0")
    index.publish("acorn", "1.0.1")
    index.delete("acorn", "1.0.1")
    store.sync()
    lockfile = locking({"acorn 1.0.0": "", "app": "oak", "oak 1.0.0": "acorn"})
    repo.commit({"Cargo.toml": manifest('oak = "1"'), "Cargo.lock": lockfile}, at=index.time - 7200)
    assert [each["via"] for each in taken(store, repo)["acorn 1.0.1"]] == [["app", "oak"]]


@pytest.mark.parametrize("is_gap", [False, True])
def test_a_build_in_history_that_the_mirror_lacks_is_not_judged(store, index, repo, tmp_path, is_gap):
    index.publish("acorn", "1.0.0")
    if is_gap:
        store.sync()
    index.publish("acorn", "1.0.1")
    index.delete("acorn", "1.0.1")
    lost = index.tip
    index.squash()
    git(index.path, "branch", "-D", f"snapshot-{lost[:8]}")
    git(index.path, "prune")
    index.publish("acorn", "1.0.2")
    store.sync()
    repo.commit({"Cargo.toml": manifest('acorn = "1"')})
    for crates in ([], ["acorn"], ["acorn@1.0.0"]):
        [gap] = store.client.exposure(repo.path, at="head", crates=crates).unchecked
        assert gap.error.code == "not_judged" and "lacks history" in gap.error.message
    assert list(taken(store, repo, crates=["acorn@1.0.2"])) == ["acorn 1.0.2"]
    later = Repository(tmp_path / "later")
    later.commit({"Cargo.toml": manifest('acorn = "1"')}, at=index.time)
    assert taken(store, later) == {}


WORKSPACE = '[workspace]\nmembers = ["crates/*"]\nexclude = ["apart"]\n[workspace.dependencies]\nacorn = "1"\n'
FORK = '[package]\nname = "acorn"\nversion = "1.0.0"\n'
OPTIONAL = manifest('acorn = { version = "1", optional = true }', "lib")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Cargo.toml": WORKSPACE, "crates/a/Cargo.toml": manifest("acorn.workspace = true", "a")}, ["Cargo.lock a"]),
        ({"Cargo.toml": WORKSPACE, "crates/a/Cargo.toml": manifest("", "a")}, []),
        ({"Cargo.toml": WORKSPACE, "apart/Cargo.toml": OPTIONAL}, ["apart/Cargo.lock lib"]),
        (
            {"Cargo.toml": manifest('[dev-dependencies]\nnut = { package = "acorn", version = "1" }')},
            ["Cargo.lock app"],
        ),
        ({"Cargo.toml": manifest('lib.path = "lib"'), "lib/Cargo.toml": OPTIONAL}, ["lib/Cargo.lock lib"]),
        (
            {"Cargo.toml": manifest('lib = { path = "lib", features = ["acorn"] }'), "lib/Cargo.toml": OPTIONAL},
            ["Cargo.lock app lib", "lib/Cargo.lock lib"],
        ),
        ({"Cargo.toml": manifest('acorn = "1"\n[patch.crates-io]\nacorn.path = "fork"'), "fork/Cargo.toml": FORK}, []),
        ({"vendor/lib/Cargo.toml": OPTIONAL, "vendor/lib/.cargo-checksum.json": "{}"}, []),
        ({"Cargo.lock": locking({"acorn 1.0.0": "", "app": "acorn"})}, ["Cargo.lock app"]),
    ],
)
def test_manifests_are_read_as_cargo_reads_them(store, repo, live, files, expected):
    repo.commit(files)
    assert [" ".join([each["path"], *each["via"]]) for each in taken(store, repo).get("acorn 1.0.1", ())] == expected


@pytest.mark.parametrize(
    "text", [manifest('x.git = "https://example.invalid/x"'), manifest('x.path = "../x"'), "[oops"]
)
def test_what_only_a_lockfile_could_tell_is_not_judged(store, repo, live, text):
    repo.commit({"Cargo.toml": text})
    report = store.client.exposure(repo.path, at="head")
    assert (report.exposures, [each.error.code for each in report.unchecked]) == ([], ["not_judged"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_it_agrees_with_real_cargo_at_every_commit(store, index, tmp_path, seed):
    need_program("cargo")
    choose, crates, releases = random.Random(seed), ["a", "b", "c", "d", "e"], []
    project = Project(tmp_path / "app", 'a = { version = "1", features = ["x"] }\nb = "1"\nd = "<1.2"')
    Repository(project.path).commit({".gitignore": "Cargo.lock"})

    def publish(name):
        later = crates[crates.index(name) + 1 :]
        deps = [
            dependency(each, choose.choice(["^1", "^1", "^1.1", "^1.2"]) if releases[4:] else "^1", optional=flag)
            for each, flag in zip(choose.sample(later, min(2, len(later))), (True, False), strict=False)
        ]
        releases.append((name, f"1.{sum(each == name for each, _ in releases)}.0"))
        index.publish(*releases[-1], deps, features={"x": [each["name"] for each in deps[:1]]})

    index.publish("a", "0.1.0")
    for name in ("e", "d", "c", "b"):
        publish(name)
    index.publish("a", "1.0.0", features={"x": []})
    releases.append(("a", "1.0.0"))
    expected = {}
    for _ in range(12):
        if choose.random() < 0.2 and releases[5:]:
            index.yank(*choose.choice(releases[5:]))
        else:
            publish(choose.choice(crates))
        project.cargo(index, "generate-lockfile")
        expected[format_time(index.time)] = set(project.locked())
    project.lock.unlink()
    store.sync()
    found = taken(store, project, crates=crates)
    for at, locked in expected.items():
        assert locked == {
            release for release, times in found.items() for t in times if t["from"] <= at < (t["until"] or "9")
        }, at
