"""Finding a release in commits, on disk and in Cargo's cache."""

import hashlib
import os

import pytest

from lockpoint import Client
from lockpoint.apps.demo.made_up_index import made_up_checksum, release_line
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_text import in_format, render_lockfile
from lockpoint.cargo.names import index_path
from lockpoint.errors import LockpointError
from lockpoint.exposure.lockfiles import LockfileReader
from lockpoint.times import format_time
from tests.support.advisories import AdvisoryDb
from tests.support.indexes import git
from tests.support.needs import need_data
from tests.support.released import FIRST_RELEASE, SECOND_RELEASE, released
from tests.support.repositories import Repository, locking, manifest
from tests.support.stores import Store, cli, fails, names, served

GOOD = locking({"acorn 1.0.0": "", "app": "acorn"})
BAD = locking({"acorn 1.0.1": "", "app": "acorn"})


def search(store, *folders, **options):
    return store.client.exposure(*folders, at="head", **options)


def locked(exposure):
    return {(each["commit"], each["path"]) for each in exposure["locked"]}


def errors(report):
    return [each.error.code for each in report.unchecked]


def test_every_branch_tag_and_lockfile_is_searched(store, repo, live, tmp_path):
    start = repo.commit({"Cargo.lock": GOOD})
    repo.git("switch", "-c", "side")
    brought = repo.commit({"Cargo.lock": BAD})
    edited = repo.commit({"Cargo.lock": BAD + "# edited\n"})
    repo.git("switch", "main")
    repo.commit({"README": "unrelated"})
    repo.git("merge", "--no-ff", "side")
    merge = repo.git("rev-parse", "HEAD")
    fixed = repo.commit({"Cargo.lock": GOOD})
    repo.git("switch", "--detach", start)
    tagged = repo.commit({"tools/dépôt/Cargo.lock": BAD.replace("\n", "\r\n")})
    repo.git("tag", "-a", "-m", "Release", "v1")
    repo.git("tag", "of-a-tree", "HEAD^{tree}")
    repo.git("switch", "main")
    repo.git("worktree", "add", tmp_path / "src" / "second", "side")
    git(tmp_path / "src", "clone", "--bare", repo.path, "deep/copy.git")

    report = search(store, tmp_path / "src")
    assert [each["repository"] for each in report.exposures] == [str(repo.path), str(tmp_path / "src/deep/copy.git")]
    assert (report.unchecked, report.lockfiles) == ([], 4)
    for exposure in report.exposures:
        assert (names([exposure]), exposure["live"], exposure["reasons"]) == (["acorn 1.0.1"], [live], ["removed"])
        assert locked(exposure) == {(brought, "Cargo.lock"), (edited, "Cargo.lock"), (tagged, "tools/dépôt/Cargo.lock")}
        root, tools = exposure["ranges"]
        assert [root[end]["commit"] for end in ("first", "last", "ended_by")] == [brought, merge, fixed]
        assert (root["commits"], root["branches"], root["still_on"]) == (3, ["main", "side"], ["side"])
        assert (tools["branches"], tools["tags"], tools["ended_by"]) == ([], ["v1"], None)


def test_the_command_prints_a_report_and_gives_the_same_through_a_url(store, repo, live):
    repo.commit({"Cargo.toml": manifest('acorn = "1"'), "Cargo.lock": GOOD})
    bad = repo.commit({"Cargo.lock": BAD})
    text = cli("exposure", "--store", store.path, "--at", "head", cwd=repo.path, status=1).stdout
    assert f"locked in Cargo.lock by 1 commit: {bad[:10]} ({format_time(repo.time)})" in text
    assert "STILL LOCKED on: main" in text and "via app -> acorn" in text
    assert f"would have taken it from {live['from']} until {live['until']}" in text
    with served(store) as url:
        remote = cli("exposure", repo.path, "--url", url, "--at", "head", "--json", status=1).objects
    assert remote == search(store, repo.path).exposures


def test_a_clean_repository_passes_only_on_a_fresh_mirror(store, repo, live):
    repo.commit({"Cargo.toml": manifest('acorn = "=1.0.0"'), "Cargo.lock": GOOD})
    assert "No exposure found." in cli("exposure", repo.path, "--store", store.path, "--at", "head").stdout
    [error] = cli("exposure", repo.path, "--store", store.path, "--json", status=3).objects
    assert error["error"]["code"] == "mirror_stale"


def test_what_cannot_be_searched_is_no_pass(store, repo, live, tmp_path):
    repo.commit({"Cargo.lock": BAD})
    repo.commit({"Cargo.lock": None})
    repo.git("config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--depth=1", repo.path.as_uri(), "shallow")
    git(tmp_path, "clone", "--bare", "--filter=blob:none", repo.path.as_uri(), "partial")
    assert "shallow" in cli("exposure", tmp_path / "shallow", "--store", store.path, "--at", "head", status=3).stderr
    assert errors(search(store, tmp_path / "partial")) == ["history_incomplete"]
    (tmp_path / "empty").mkdir()
    assert errors(search(store, tmp_path / "empty")) == ["invalid_request"]
    (tmp_path / "empty" / ".git").write_text("gitdir: gone")
    assert errors(search(store, tmp_path / "empty")) == ["invalid_request"]

    git(tmp_path, "init", "--object-format=sha256", "newer")
    git(tmp_path / "newer", "commit", "--allow-empty", "--message=Start")
    assert "SHA-256" in search(store, tmp_path / "newer").unchecked[0].error.message

    broken = repo.commit({"Cargo.lock": f"<<<<<<< HEAD\n{BAD}=======\n{GOOD}>>>>>>> side\n"})
    report = search(store, repo.path)
    assert errors(report)[0] == "invalid_lockfile" and (broken, "Cargo.lock") in locked(report.exposures[0])
    assert broken[:10] in report.unchecked[0].error.message
    (repo.path / ".git/refs/heads/lost").write_text("not an id\n")
    assert "refs/heads/lost" in search(store, repo.path).unchecked[0].error.message


def test_stashes_and_pull_requests_are_searched(store, repo, live):
    start = repo.commit({"Cargo.lock": GOOD})
    repo.git("update-ref", "refs/pull/7/head", repo.commit({"Cargo.lock": BAD}))
    repo.git("reset", "--hard", start)
    for text in (BAD, GOOD + "# edited\n"):
        (repo.path / "Cargo.lock").write_text(text)
        repo.git("stash")
    [exposure] = search(store, repo.path).exposures
    assert sorted(each["still_on"] for each in exposure["ranges"]) == [["pull/7/head"], ["stash@{1}"]]


def test_a_linked_work_tree_shows_all_that_its_repository_has(store, repo, live, tmp_path):
    repo.commit({"Cargo.lock": GOOD})
    repo.commit({"README": ""})
    git(tmp_path, "clone", "--depth=1", repo.path.as_uri(), "clone")
    clone = Repository(tmp_path / "clone")
    clone.git("worktree", "add", tmp_path / "linked")
    clone.git("switch", "--detach")
    detached = clone.commit({"Cargo.lock": BAD})
    report = search(store, tmp_path / "linked")
    assert [locked(each) for each in report.exposures] == [{(detached, "Cargo.lock")}]
    assert "shallow" in report.unchecked[0].error.message


def test_a_submodule_is_searched_or_is_no_pass(store, repo, live, tmp_path):
    Repository(tmp_path / "tool").commit({"Cargo.lock": BAD})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "tool", "tool")
    repo.commit({})
    report = search(store, repo.path)
    assert ([each["repository"] for each in report.exposures], errors(report)) == ([str(repo.path / "tool")], [])
    repo.git("submodule", "deinit", "--all")
    assert errors(search(store, repo.path)) == ["history_incomplete"]


def test_nothing_below_a_named_folder_is_passed_over(store, repo, live, tmp_path):
    src = repo.path.parent
    repo.commit({".gitignore": "Cargo.lock", "a/Cargo.lock": BAD, "b/Cargo.lock": GOOD})
    [exposure] = search(store, repo.path / "a", repo.path / "b").exposures
    assert exposure["uncommitted"] == [str(repo.path / "a/Cargo.lock")]

    Repository(tmp_path / "disk" / "far").commit({"Cargo.lock": BAD})
    for name, target in {"work": tmp_path / "disk", "up": tmp_path, "loop": src}.items():
        (src / name).symlink_to(target)
    for name in ("plain/Cargo.lock", "unpacked/Cargo.lock", "unpacked/.cargo-ok"):
        (src / name).parent.mkdir(exist_ok=True)
        (src / name).write_text(BAD)
    report = search(store, src)
    assert [each["repository"] for each in report.exposures] == [str(src), str(repo.path), str(src / "work/far")]
    assert (report.exposures[0]["uncommitted"], errors(report)) == ([str(src / "plain/Cargo.lock")], [])


@pytest.mark.slow
@pytest.mark.parametrize("release", [FIRST_RELEASE, SECOND_RELEASE])
def test_a_store_of_an_earlier_release_gives_the_same(store, index, repo, live, tmp_path, release):
    old = Store(tmp_path / "old", index.path)
    released(release).run("sync", "--index", old.index, "--store", old.path)
    repo.commit({"Cargo.toml": manifest('acorn = "1"'), "Cargo.lock": BAD})
    report = search(old, repo.path)
    assert report == search(store, repo.path) and report.exposures[0]["would_resolve"]


def test_an_oversized_lockfile_is_refused_before_it_is_unpacked(store, repo, live):
    for last in (b"a", b"b"):
        repo.commit({"Cargo.lock": b"# a comment\n" * 800_000 + last})
    repo.commit({"Cargo.lock": None})
    for _ in ("loose", "whole in a pack, and as a delta"):
        messages = [each.error.message for each in search(store, repo.path).unchecked]
        assert sum("over 8 MiB" in each for each in messages) == 2
        repo.git("gc")


def test_no_program_that_a_repository_names_is_run(store, repo, live, tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    script.chmod(0o755)
    files = {".cargo/config.toml": f'[build]\nrustc = "{script}"\n', ".gitattributes": "* filter=x diff=x\n"}
    repo.commit(
        {"Cargo.toml": manifest('acorn = "1"'), "rust-toolchain.toml": f'toolchain.path = "{tmp_path}"', **files}
    )
    for name in ("core.fsmonitor", "core.pager", "filter.x.smudge", "filter.x.clean", "diff.x.textconv"):
        repo.git("config", name, str(script))
    assert cli("exposure", "--store", store.path, "--at", "head", "--json", cwd=repo.path, status=1).objects
    assert not (tmp_path / "ran").exists()


def test_a_crate_or_a_version_can_be_named(store, repo, live):
    repo.commit({"Cargo.lock": GOOD}, at=2_000_000_000)
    repo.commit({"Cargo.lock": BAD})
    assert names(search(store, repo.path, crates=["Acorn"]).exposures) == ["acorn 1.0.0", "acorn 1.0.1"]
    [exposure] = search(store, repo.path, crates=["acorn@1.0.0"]).exposures
    assert exposure["live"][0]["until"] is None
    assert errors(search(store, repo.path, crates=["acron"])) == ["not_judged"]
    with fails("invalid_request"):
        search(store, repo.path, crates=["acorn@1"])
    assert store.client.exposure(repo.path, at=live["from"]).exposures == []


def test_with_no_mirror_lockfiles_are_searched_but_only_direct_can_pass(repo, index, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repo.commit({"Cargo.lock": BAD})
    report = Client(index=index.path).exposure(repo.path, crates=["acorn@1.0.1"])
    assert [(each["live"], each["would_resolve"], len(each["locked"])) for each in report.exposures] == [
        (None, None, 1)
    ]
    assert errors(report) == ["mirror_needed"]
    assert errors(Client(direct=True, index=index.path).exposure(repo.path, crates=["other"])) == []
    with fails("mirror_needed"):
        Client(direct=True, index=index.path).exposure(repo.path)


def test_a_release_that_came_back_counts_only_with_a_checksum_that_is_gone(store, index, repo):
    for name in ("same", "other"):
        index.publish(name, "1.0.0")
        index.delete(name)
    index.publish("same", "1.0.0")
    index.publish("other", "1.0.0", cksum="1" * 64)
    store.sync()
    old = locking({"app": "other same", "other 1.0.0": "", "same 1.0.0": ""})
    first = repo.commit({"Cargo.lock": old}, at=index.time + 1)
    repo.commit({"Cargo.lock": old.replace(made_up_checksum("other", "1.0.0"), "1" * 64)})
    [exposure] = search(store, repo.path).exposures
    assert (exposure["name"], locked(exposure)) == ("other", {(first, "Cargo.lock")})


def test_a_release_removed_before_the_mirror_starts_is_no_pass(store, index, repo, cargo_home):
    index.publish("acorn", "1.0.1")
    index.delete("acorn")
    index.squash()
    store.sync()
    (cached := cargo_home / "registry/cache/index.crates.io-0/acorn-1.0.1.crate").parent.mkdir(parents=True)
    cached.touch()
    assert errors(search(store, repo.path)) == []
    os.utime(cached, (0, index.time - 1))
    (repo.path / "Cargo.lock").write_text(BAD)
    assert errors(search(store, repo.path)) == ["not_judged"] * 2
    repo.commit({}, at=index.time + 1)
    assert ["acorn 1.0.1" in each.error.message for each in search(store, repo.path).unchecked] == [True] * 2


def test_advisories_name_releases(store, repo, live, tmp_path):
    database = AdvisoryDb(tmp_path / "advisories")
    database.add("RUSTSEC-2024-0001", "evil", categories=["malicious"])
    database.add("RUSTSEC-2024-0002", "acorn", ">= 1.0.1", aliases=["CVE-2024-1"])
    database.sync(store.blobs)
    repo.commit({"Cargo.lock": locking({"acorn 1.0.0": "", "app": "acorn evil", "evil 0.1.0": ""})}, at=2_000_000_000)
    [exposure] = search(store, repo.path).exposures
    assert (exposure["name"], exposure["reasons"]) == ("evil", ["RUSTSEC-2024-0001"])
    assert names(search(store, repo.path, advisories=["cve-2024-1"]).exposures) == ["acorn 1.0.0"]
    with fails("not_found"):
        search(store, repo.path, advisories=["RUSTSEC-2024-0003"])


def test_an_ignored_lockfile_and_cargos_cache_count(store, index, repo, live, cargo_home):
    index.files[index_path("x-1")] = release_line("x-1", "2.0.0-rc.1", cksum=hashlib.sha256(b"ours").hexdigest())
    index.commit()
    index.delete("x-1")
    store.sync()
    repo.commit({".gitignore": "Cargo.lock", "Cargo.lock": BAD})
    files = {
        "src/index.crates.io-1949cf8c6b5b557f/acorn-1.0.1/Cargo.toml": b"",
        "cache/index.crates.io-1949cf8c6b5b557f/acorn-1.0.0.crate": b"",
        "cache/a-private-registry/x-1-2.0.0-rc.1.crate": b"a namesake",
        "cache/our-mirror/x-1-2.0.0-rc.1.crate": b"ours",
    }
    for name, content in files.items():
        (file := cargo_home / "registry" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    on_disk, unpacked, mirrored = search(store, repo.path).exposures
    assert (on_disk["locked"], on_disk["uncommitted"]) == ([], [str(repo.path / "Cargo.lock")])
    assert unpacked["repository"] is None and unpacked["cached"].endswith("/acorn-1.0.1")
    assert mirrored["cached"] == str(file)


def read_fully(data):
    return {each: package.checksum for each, package in parse_lockfile(data).packages.items()}


def test_reading_in_pieces_agrees_with_the_full_reader():
    reader = LockfileReader()
    for file in sorted(need_data().glob("*/*/Cargo.lock"))[::5]:
        data = file.read_bytes()
        assert {each.id: each.checksum for each in reader.read(data)} == read_fully(data), file


@pytest.mark.parametrize("lockfile_format", [1, 3])
def test_a_file_that_is_cut_anywhere_is_refused_as_the_full_reader_refuses_it(lockfile_format):
    graph = {"acorn 1.0.0": "oak", "app": "acorn oak", "oak 1.0.0": ""}
    whole, reader = (
        render_lockfile(in_format(parse_lockfile(locking(graph).encode()), lockfile_format)),
        LockfileReader(),
    )
    for data in (whole[:length] for length in range(len(whole) + 1)):
        try:
            expected = read_fully(data)
        except LockpointError as error:
            with fails(error.code):
                reader.read(data)
        else:
            assert {each.id: each.checksum for each in reader.read(data)} == expected
