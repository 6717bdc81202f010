"""`encode`, `decode` and `show` as users meet them: in Python, on the command line and over HTTP."""

import hashlib
import json
import subprocess
import sys

import pytest
import urllib3
from click.testing import CliRunner

from lockpoint import Client
from lockpoint.apps.cli.main import main
from lockpoint.apps.demo.made_up_index import dependency, made_up_checksum, release_line
from lockpoint.cargo.lockfile import PackageId, parse_lockfile
from lockpoint.cargo.names import CRATES_IO
from lockpoint.queries.encoding import decode, decode_from, encode, encode_with
from lockpoint.recipes.encoded.codec import parse_encoded
from lockpoint.recipes.recipe import EdgePin, LockedEdge, Recipe, SolePin, fingerprint
from tests.support.direct import Direct
from tests.support.indexes import lockfile
from tests.support.stores import Store, cli, crate_file, fails, served

GIT = "git+https://example.com/fork#" + "1" * 40
FORK = f'\n[[package]]\nname = "fork"\nversion = "2.0.0"\nsource = "{GIT}"\n'.encode()
DATA = (b"\xef\xbb\xbf# A note.\n" + lockfile("acorn 1.0.0", "birch 1.0.0") + FORK).replace(b"\n", b"\r\n")


@pytest.fixture
def commit(index, store):
    """The commit of `DATA`. The index has moved on since."""
    index.publish("acorn", "1.0.0")
    index.publish("acorn", "1.1.0")
    commit = index.publish("birch", "1.0.0", [dependency("acorn", "^1", optional=True)])
    index.squash()
    index.delete("acorn", "1.0.0")
    store.sync(everything=True)
    return commit


@pytest.fixture
def encoded(store, commit):
    return store.client.encode(DATA)["encoded"]


@pytest.fixture
def nowhere(tmp_path):
    """A client with no history."""
    return Client(tmp_path / "empty")


def run(*arguments, **options):
    """Standard output as bytes, with neither Cargo nor git on the PATH."""
    result = CliRunner().invoke(main, [*map(str, arguments)], env={"PATH": ""}, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout_bytes


def test_an_encoded_lockfile_outlives_the_releases_in_it(store, commit, encoded):
    assert store.client.encode(DATA) == {"encoded": encoded, "commit": commit, "bytes": len(DATA), "warnings": []}
    assert store.client.decode(encoded) == store.client.decode(f" {encoded}\n") == DATA


def test_a_crate_gives_the_encoding_of_its_lockfile(store, encoded):
    assert store.client.encode(crate_file({"Cargo.lock": DATA}))["encoded"] == encoded


def test_a_file_without_crates_io_packages_needs_no_history(nowhere):
    reply = nowhere.encode(lockfile() + FORK)
    assert reply["commit"] is None
    assert nowhere.decode(reply["encoded"]) == lockfile() + FORK


def test_encode_warns_of_a_file_that_may_be_cut_off(store, commit):
    [warning] = store.client.encode(lockfile("acorn 1.0.0 none"))["warnings"]
    assert "no checksums" in warning


def test_a_mirror_that_starts_later_gives_the_same_encoding(tmp_path, index, store):
    index.publish("acorn", "1.0.0")
    index.publish("acorn", "1.1.0")
    index.yank("acorn", "1.1.0")
    index.squash()
    index.publish("birch", "1.0.0")
    index.yank("acorn", "1.1.0", False)
    store.sync(everything=True)
    late = Store(tmp_path / "late", index.path)
    late.sync()
    assert not late.client.status()["complete"]
    assert late.client.encode(DATA) == store.client.encode(DATA)


@pytest.mark.parametrize("paths", [["Ac/or/Acorn"], ["Ac/or/Acorn", "ac/or/acorn"]])
def test_git_and_a_mirror_agree_on_a_crate_at_a_mixed_case_path(tmp_path, index, store, paths):
    for number, path in enumerate(paths):
        index.files[path] = release_line("Acorn", f"1.{number}.0") + release_line("Acorn", f"1.{number}.1")
    index.commit()
    store.sync()
    data, direct = lockfile("Acorn 1.0.0"), Direct(tmp_path / "cache", index.path).history
    encoded = store.client.encode(data)["encoded"]
    assert b"Acorn 1.0.0" not in parse_encoded(encoded).text
    assert (encode(direct, data)["encoded"], decode(direct, encoded)) == (encoded, data)


def test_decoding_says_when_the_history_lacks_the_commit(tmp_path, index, encoded, nowhere):
    late = Store(tmp_path / "late", index.path)
    late.sync()
    with fails("unknown_commit"):
        late.client.decode(encoded)
    with fails("mirror_empty"):
        nowhere.decode(encoded)
    with fails("invalid_recipe", "cut short"):
        nowhere.decode(encoded[:-1])


def test_encode_refuses_what_find_refuses_and_what_is_not_a_lockfile(store, encoded):
    with fails("unknown_version", culprits=["acorn 9.0.0"]):
        store.client.encode(lockfile("acorn 9.0.0"))
    with fails("checksum_mismatch", culprits=["acorn 1.0.0"]):
        store.client.encode(lockfile(f"acorn 1.0.0 {'0' * 64}"))
    with fails("invalid_lockfile", "encoded lockfile already"):
        store.client.encode(encoded.encode())
    for other in (b'{"bomFormat": "CycloneDX"}', crate_file({"Cargo.toml": b'package = {name="a", version="1.0.0"}'})):
        with fails("invalid_lockfile", "Only a Cargo.lock can be encoded"):
            store.client.encode(other)


@pytest.mark.parametrize("table", ["package", "patch.unused"])
@pytest.mark.parametrize(
    "source",
    [
        "git+https://hunter2@example.com/fork#1",
        "git+HTTPS://hunter2@example.com/fork#1",
        "git+ssh://me:hunter2@example.com/fork#1",
        "sparse+http://me:hunter2@example.com/",
        r"registry+https://me:hunter2\u0040example.com/index",
    ],
)
def test_credentials_are_refused_by_name_and_sent_nowhere(nowhere, table, source):
    data = lockfile() + f'[[{table}]]\nname = "fork"\nversion = "2.0.0"\nsource = "{source}"\n'.encode()
    for client in (nowhere, Client(url="http://127.0.0.1:9")):
        with fails("invalid_lockfile", "fork 2.0.0 holds credentials", ["fork 2.0.0"]) as caught:
            client.encode(data)
        assert "hunter2" not in caught.value.message


def test_credentials_in_a_comment_are_refused_but_an_ssh_user_is_not(nowhere):
    with fails("invalid_lockfile", "line 2 holds credentials"):
        nowhere.encode(b"\n# From https://hunter2@example.com/fork\n" + lockfile())
    for url in (b"ssh://git@example.com:22/fork", b"https://example.com:8443/@scope/fork?rev=a@b"):
        data = lockfile() + FORK.replace(b"https://example.com/fork", url)
        assert nowhere.decode(nowhere.encode(data)["encoded"]) == data


def test_show_lists_every_package_of_an_encoded_file(store, commit, encoded):
    def release(name):
        return {"name": name, "version": "1.0.0", "source": CRATES_IO, "checksum": made_up_checksum(name, "1.0.0")}

    assert store.client.show(encoded) == {
        "kind": "encoded",
        "commit": commit,
        "format": 3,
        "packages": 4,
        "locked": [
            {"name": "app", "version": "0.1.0", "source": None, "checksum": None},
            release("acorn"),
            release("birch"),
            {"name": "fork", "version": "2.0.0", "source": GIT, "checksum": None},
        ],
        "unused_patches": [],
        "bytes": len(DATA),
        "sha256": hashlib.sha256(DATA).hexdigest(),
    }


def test_show_reads_a_recipe_with_no_history(store, commit, nowhere):
    assert nowhere.show(store.client.find(DATA)["recipe"]) == {
        "kind": "recipe",
        "commit": commit,
        "format": 3,
        "packages": 4,
        "locked": [{"name": "fork", "version": "2.0.0", "source": GIT, "checksum": None}],
        "unused_patches": [],
        "pins": {"versions": [{"name": "acorn", "version": "1.0.0"}], "edges": [], "sole": []},
    }
    with fails("invalid_recipe", "neither a recipe"):
        nowhere.show(commit)


@pytest.mark.slow
def test_show_lists_each_kind_of_pin(store, commit):
    patch = PackageId("spare", "0.1.0", GIT)
    recipe = Recipe(
        commit,
        4,
        fingerprint(parse_lockfile(DATA)),
        edges=frozenset({EdgePin("birch", "1.0.0", "acorn", "1.0.0", "*")}),
        locked_edges=frozenset({LockedEdge("app", "0.1.0", "birch", "1.0.0")}),
        sole=frozenset({SolePin("birch")}),
        unused_patches=frozenset({patch}),
    )
    assert run("show", recipe, "--store", store.path).decode().splitlines()[3:-1] == [
        "  edges       app 0.1.0 -> birch 1.0.0",
        "              birch 1.0.0 -> acorn 1.0.0",
        "  only pinned birch",
        f"  unused      spare 0.1.0 ({GIT})",
    ]


def test_a_reply_for_another_file_is_an_error(store, encoded):
    class Altering:
        """As a proxy that changes line endings."""

        def ask(self, question, request):
            reply = store.client.backend.ask(question, type(request)(request.body.replace(b"\r\n", b"\n")))
            return reply.replace(b"\r\n", b"\n") if isinstance(reply, bytes) else reply

    with fails("upstream_unavailable", "not the file"):
        decode_from(Altering(), encoded)
    with fails("upstream_unavailable", "another file"):
        encode_with(Altering(), DATA)


@pytest.mark.slow
def test_the_commands_need_neither_cargo_nor_git(tmp_path, store, commit, encoded):
    (tmp_path / "Cargo.lock").write_bytes(DATA)
    at = "--store", store.path
    assert run("encode", tmp_path, *at) == run("encode", "-", *at, input=DATA) == f"{encoded}\n".encode()
    assert run("decode", encoded, *at) == run("decode", "-", *at, input=f"\ufeff{encoded}\r\n".encode()) == DATA
    (tmp_path / "Cargo.encoded").write_text(f"{encoded}\n")
    assert run("decode", tmp_path / "Cargo.encoded", *at) == DATA
    assert "no recipe, encoded lockfile or readable file" in cli("decode", encoded[1:], *at, status=2).stderr
    shown = run("show", encoded, *at).decode()
    assert all(text in shown for text in (commit, "format 3, 4 packages", "acorn 1.0.0\n", f"fork 2.0.0 ({GIT})"))
    assert "pins        acorn 1.0.0\n" in run("show", store.client.find(DATA)["recipe"], *at).decode()
    assert json.loads(run("show", encoded, "--json", *at)) == store.client.show(encoded)


@pytest.mark.slow
def test_encode_goes_on_after_a_bad_file(tmp_path, store, commit, encoded):
    (tmp_path / "good").write_bytes(DATA)
    arguments = "encode", "absent", "good", "--store", store.path
    assert cli(*arguments, cwd=tmp_path, status=2).stdout == f"{encoded}  good\n"
    bad, good = cli(*arguments, "--json", cwd=tmp_path, status=2).objects
    assert (bad["file"], bad["error"]["code"]) == ("absent", "invalid_lockfile")
    assert good == {"file": "good", "encoded": encoded, "commit": commit, "bytes": len(DATA), "warnings": []}


@pytest.mark.slow
def test_output_is_replaced_only_by_the_whole_file(tmp_path, store, encoded):
    folder, at = tmp_path / "project", ("--store", store.path)
    folder.mkdir()
    target, link = folder / "shared.lock", folder / "Cargo.lock"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    cli("decode", encoded[:-1], "--output", link, *at, status=2)
    assert target.read_bytes() == b"old"
    assert run("decode", encoded, "--output", link, *at) == b""
    assert (target.read_bytes(), target.stat().st_mode & 0o777, link.is_symlink()) == (DATA, 0o640, True)
    assert sorted(folder.iterdir()) == [link, target]
    command = [sys.executable, "-m", "lockpoint", "decode", encoded, "--output", "/dev/stdout", *at]
    assert subprocess.check_output(command) == DATA
    assert "Cannot write" in cli("decode", encoded, "--output", folder / "absent" / "x", *at, status=2).stderr


@pytest.mark.slow
def test_the_routes_give_what_the_commands_give(store, encoded):
    with served(store) as url:
        assert urllib3.request("POST", f"{url}/v1/encode", body=DATA).json() == store.client.encode(DATA)
        reply = urllib3.request("GET", f"{url}/v1/decode/{encoded}")
        assert reply.data == urllib3.request("POST", f"{url}/v1/decode", body=f"{encoded}\n").data == DATA
        assert "max-age=31536000, immutable" in reply.headers["Cache-Control"]
        assert urllib3.request("GET", f"{url}/v1/show/{encoded}").json() == store.client.show(encoded)

        cut = urllib3.request("GET", f"{url}/v1/decode/{encoded[:-1]}")
        assert (cut.status, cut.json()["error"]["code"]) == (400, "invalid_recipe")
        assert cut.headers["Cache-Control"] == "no-store"

        remote = Client(url=url)
        assert remote.encode(DATA)["encoded"] == encoded
        assert (remote.decode(encoded), remote.show(encoded)) == (DATA, store.client.show(encoded))
