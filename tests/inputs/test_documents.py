"""SBOMs, cargo-auditable's list, binaries and crates as inputs."""

import gzip
import hashlib
import itertools
import json
import random
import subprocess
import sys
import tarfile
import zlib
from codecs import BOM_UTF8

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockpoint import LockpointError
from lockpoint.cargo.names import CRATES_IO
from lockpoint.inputs.crate import MAX_SECONDS
from lockpoint.inputs.local import read_input
from lockpoint.inputs.parse import parse_input
from tests.support.documents import auditable, cargo_component, cyclonedx, spdx, spdx_package, syft_component
from tests.support.indexes import lockfile
from tests.support.needs import need_program
from tests.support.stores import cli, crate_file, fails, names

GIT = "git+https://example.invalid/b?branch=main#" + "0" * 40
PRIVATE = "sparse+https://example.invalid/index/"
APP = cargo_component("app 0.1.0", "path+file:///app", "?download_url=file://.")
CHAIN = [APP, cargo_component("a 1.0.0"), cargo_component("b 1.0.0+x")]
SYFT_CHAIN = [syft_component("app 0.1.0"), *(syft_component(each, CRATES_IO) for each in ("a 1.0.0", "b 1.0.0+x"))]


def edges(chain):
    return [{"ref": chain[at]["bom-ref"], "dependsOn": [chain[at + 1]["bom-ref"]]} for at in range(len(chain) - 1)]


# Each says that app needs a, which needs b.
DOCUMENTS = {
    "cargo-cyclonedx": cyclonedx(CHAIN[1:], metadata={"component": APP}, dependencies=edges(CHAIN)),
    "syft": cyclonedx([*SYFT_CHAIN, {"purl": "pkg:npm/a@9.0.0"}, {"name": "a file"}], dependencies=edges(SYFT_CHAIN)),
    "spdx": spdx(
        [
            spdx_package("app 0.1.0", downloadLocation="file:///app"),
            *(spdx_package(each, downloadLocation=CRATES_IO) for each in ("a 1.0.0", "b 1.0.0+x")),
        ],
        ("app 0.1.0", "DEPENDS_ON", "a 1.0.0"),
        ("b 1.0.0+x", "BUILD_DEPENDENCY_OF", "a 1.0.0"),
    ),
    "auditable": auditable("a 1.0.0", "b 1.0.0+x"),
}


@pytest.fixture
def commit(index, store):
    """Where a and b are both there. crates.io also has a namesake of the project, and b has been yanked since."""
    index.publish("a", "1.0.0")
    commit = index.publish("b", "1.0.0+x")
    index.publish("app", "0.1.0")
    index.yank("b", "1.0.0+x")
    store.sync()
    return commit


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_document_gets_a_commit_and_an_audit_but_no_recipe(store, commit, kind):
    for data in (DOCUMENTS[kind], BOM_UTF8 + b"\r\n" + DOCUMENTS[kind] + b"\r\n"):
        answer, audit = store.client.find(data), store.audit(data)
        assert (answer["commit"], answer["recipe"], answer["packages"], answer["warnings"]) == (commit, None, 2, [])
        assert names(answer["skipped"]) == names(audit["skipped"]) == ["app 0.1.0"]
        assert [(each["name"], each["kind"], each["via"]) for each in audit["findings"]] == [
            ("b", "yanked", ["app", "a"])
        ]


@pytest.mark.parametrize(
    "document",
    [
        cyclonedx([cargo_component("b 1.0.0", PRIVATE)]),
        cyclonedx([{"purl": "pkg:cargo/b@1.0.0?repository_url=https%253A%252F%252Fexample.invalid"}]),
        cyclonedx([{"purl": "pkg:cargo/b@1.0.0?vcs_url=git%2Bhttps://example.invalid/b"}]),
        cyclonedx([{"purl": "pkg:cargo/b@1.0.0?repository_url=https://crates.io.example.invalid"}]),
        cyclonedx([{"purl": "pkg:cargo/b@1.0.0", "bom-ref": "b 1.0.0 (path+file:///b)"}]),
        cyclonedx([], metadata={"component": {"purl": "pkg:cargo/b@1.0.0"}}),
        cyclonedx([syft_component("b 1.0.0", GIT)]),
        cyclonedx([syft_component("b 1.0.0", PRIVATE)]),
        spdx([spdx_package("b 1.0.0", downloadLocation=GIT)]),
        spdx([spdx_package("b 1.0.0", downloadLocation=PRIVATE)]),
        *(auditable(f"b 1.0.0 {source}") for source in ("registry", "git", "local")),
    ],
)
def test_a_path_git_or_private_package_is_not_taken_for_its_namesake(document):
    inventory = parse_input(document)
    assert (inventory.releases, inventory.others[-1].name) == ({}, "b")


@pytest.mark.parametrize(
    "make", [lambda *each: cyclonedx([*map(syft_component, each)]), lambda *each: spdx([*map(spdx_package, each)])]
)
def test_a_package_of_unstated_source_never_passes_without_a_word(store, commit, make):
    document = make("a 1.0.0", "b 1.0.0+x", "private 1.0.0")
    answer, audit = store.client.find(document), store.audit(document)
    assert (answer["commit"], names(answer["skipped"])) == (commit, ["private 1.0.0"])
    assert "private 1.0.0" in answer["warnings"][0] and "no source or checksum for a 1.0.0, b" in answer["warnings"][1]
    assert [each["kind"] for each in audit["findings"]] == ["yanked", "unknown"]
    assert "no source or checksum" in audit["warnings"][0]
    with fails("unknown_version", "may be path or private", culprits=["app 0.2.0"]):
        store.client.find(make("a 1.0.0", "app 0.2.0"))


def test_a_documents_checksum_is_checked(store, commit):
    forged = {**cargo_component("a 1.0.0"), "hashes": [{"alg": "SHA-256", "content": "F" * 64}]}
    assert [each["kind"] for each in store.audit(cyclonedx([forged]))["findings"]] == ["checksum_mismatch"]
    with fails("invalid_lockfile", "two different checksums"):
        parse_input(cyclonedx([forged, cargo_component("a 1.0.0")]))


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (DOCUMENTS["syft"][:-20], "invalid_lockfile", "not a whole CycloneDX"),
        (cyclonedx([{"purl": "pkg:npm/a@1.0.0"}]), "invalid_lockfile", "no Cargo package"),
        (cyclonedx([{"purl": "pkg:cargo/../head@1.0.0"}]), "invalid_lockfile", "not a crate name"),
        (cyclonedx([{"purl": "pkg:cargo/a"}]), "invalid_lockfile", "valid version"),
        (b'{"lockfileVersion": 3, "packages": {}}', "invalid_lockfile", "It is JSON, but not"),
        (b'<?xml version="1.0"?>\n<bom xmlns="http://cyclonedx.org/schema/bom/1.3">', "invalid_lockfile", "as JSON"),
        (b"SPDXVersion: SPDX-2.3\n", "invalid_lockfile", "as JSON"),
        (b'{"bomFormat": "CycloneDX"' + b',"components": [{"purl": ""' * 50_000, "invalid_lockfile", "not a whole"),
        (auditable(*(f"a 1.0.{number}" for number in range(10_000))), "too_large", "10,000 Cargo packages"),
        (b'{"a": [' + b"0," * 800_000 + b"0]}", "too_large", "800,000 values"),
        (b"{" + b" " * (16 << 20), "too_large", "16 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_document_is_refused_with_its_cause(data, code, cause):
    with fails(code, cause):
        parse_input(data)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@given(
    st.sampled_from(sorted(DOCUMENTS)),
    st.integers(0, 200),
    st.sampled_from([None, -1, 10**30, [], {}, [[]], "", "\ud800", "pkg:cargo/", "pkg:cargo/%ff@%00?=&#"])
    | st.text().map("pkg:cargo/".__add__),
)
def test_any_damage_to_a_document_is_read_or_refused(kind, place, value):
    document = json.loads(DOCUMENTS[kind])
    node, key = (found := list(places(document)))[place % len(found)]
    node[key] = value
    try:
        inventory = parse_input(json.dumps(document).encode())
    except LockpointError as error:
        assert error.code == "invalid_lockfile" and error.message.encode()
    else:
        assert 1 <= len(inventory.releases) + len(inventory.others) <= 5


def test_a_cycle_and_a_long_chain_give_a_short_path(index, store):
    store.sync()
    document = json.loads(auditable(*(f"c{number} 1.0.0" for number in range(200))))
    document["packages"][-1]["dependencies"] = [0, 1, 999]
    findings = store.audit(json.dumps(document).encode())["findings"]
    assert (len(findings), findings[0]["via"], max(len(each["via"]) for each in findings)) == (200, ["app"], 50)


def binary(folder, section):
    """A real executable, with the section that cargo-auditable would add."""
    (folder / "section").write_bytes(section)
    flags = ["--add-section", f".dep-v0={folder / 'section'}"]
    subprocess.run([need_program("objcopy"), *flags, need_program("true"), folder / "binary"], check=True)
    return folder / "binary"


def test_a_binary_is_read_here_and_refused_by_a_server(store, commit, tmp_path):
    path = binary(tmp_path, zlib.compress(DOCUMENTS["auditable"]))
    assert (store.client.find(path)["commit"], read_input(path)) == (commit, DOCUMENTS["auditable"])
    with fails("invalid_lockfile", "This is a binary"):
        parse_input(path.read_bytes())


def test_reading_a_binary_adds_nothing_to_the_commands_output(store):
    said = cli("find", sys.executable, "--store", store.path, status=2).stderr
    assert said.startswith("error[invalid_lockfile]") and said.count("\n") == 1


def test_a_binary_without_a_sound_list_says_so(tmp_path):
    with fails("invalid_lockfile", "Build it with cargo-auditable"):
        read_input(need_program("true"))
    with fails("invalid_lockfile", "damaged"):
        read_input(binary(tmp_path, b"not zlib"))
    with fails("invalid_lockfile", "not a whole"):
        read_input(b"MZ and no more")
    with fails("too_large"):
        parse_input(read_input(binary(tmp_path, zlib.compress(b"{" + b" " * (40 << 20)))))


def test_a_crate_without_a_lockfile_stands_for_itself(index, store):
    crate = crate_file({"Cargo.toml": b'[package]\nname = "app"\nversion = "0.1.0"\n'})
    commit = index.publish("app", "0.1.0", cksum=hashlib.sha256(crate).hexdigest())
    store.sync()
    answer = store.client.find(crate)
    assert (answer["commit"], answer["recipe"], answer["input"]) == (commit, None, "crate")
    assert "holds no Cargo.lock" in store.audit(crate)["warnings"][0]
    with fails("invalid_lockfile", "no Cargo.toml"):
        store.client.find(crate_file({"README": b""}))


def test_a_crates_checksum_covers_the_whole_file():
    manifest = b'[package]\nname = "app"\nversion = "0.1.0"\n'
    crate = crate_file({"Cargo.toml": manifest, "noise": random.Random(0).randbytes(3 << 20)}) + bytes(9)
    assert list(parse_input(crate).releases.values()) == [hashlib.sha256(crate).hexdigest()]


def with_pax_fields(count):
    member = tarfile.TarInfo("app-0.1.0/file")
    member.pax_headers = {f"k{number}": "" for number in range(count)}
    return gzip.compress(member.tobuf())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (lambda: with_pax_fields(100_000), "headers for one file"),
        (lambda: with_pax_fields(50_000) * 7, "fields in its headers"),
    ],
    ids=["one header", "many headers"],
)
def test_a_crate_that_is_small_but_costly_to_read_is_refused(start, cause):
    with fails("too_large", cause):
        parse_input(start() + crate_file({"Cargo.lock": lockfile()}))


@pytest.mark.parametrize(
    ("start", "end"),
    [(gzip.compress(b"") * 300_000, b""), (b"", bytes(6 << 20)), (with_pax_fields(0) * 20, b"")],
    ids=["empty gzip members", "zeros", "many files"],
)
def test_a_crate_is_read_until_its_processor_time_is_used_up(start, end, monkeypatch):
    plain = crate_file({"Cargo.lock": lockfile("a 1.0.0")})
    padded = start + plain + end
    monkeypatch.setattr("time.thread_time", lambda: 0)
    assert parse_input(padded) == parse_input(plain)
    monkeypatch.setattr("time.thread_time", itertools.count(0, MAX_SECONDS / 16).__next__)
    assert parse_input(plain).releases
    with fails("too_large", "too long to read"):
        parse_input(padded)


def test_a_large_lockfile_leaves_its_crate_less_time(monkeypatch):
    small, large = (crate_file({"Cargo.lock": lockfile("a 1.0.0") + b"#" * size}) for size in (0, 4_000_000))
    monkeypatch.setattr("time.thread_time", lambda: 0)
    assert parse_input(large) == parse_input(small)
    monkeypatch.setattr("time.thread_time", itertools.chain([0], itertools.repeat(MAX_SECONDS / 2)).__next__)
    assert parse_input(small).releases
    monkeypatch.setattr("time.thread_time", itertools.chain([0], itertools.repeat(MAX_SECONDS / 2)).__next__)
    with fails("too_large", "too long to read"):
        parse_input(large)


def test_a_gzip_header_that_never_ends_is_refused():
    with fails("invalid_lockfile", "header exceeds"):
        parse_input(b"\x1f\x8b\x08\x08" + bytes(6) + b"a" * (1 << 20))


def test_an_encoded_lockfile_is_answered_as_the_file_is(store, commit, tmp_path):
    data = lockfile("a 1.0.0", "b 1.0.0+x")
    word = store.client.encode(data)["encoded"]
    (tmp_path / "word").write_text(f"{word}\r\n")
    for ask in (store.client.find, store.audit):
        assert ask(word) == ask(tmp_path / "word") == ask(data)
        with fails("invalid_recipe", "cut short"):
            ask(word[:-3])


def test_a_lockfile_that_may_be_cut_off_gets_a_warning(store, commit):
    for ask in (store.client.find, store.audit):
        [warning] = ask(lockfile("a 1.0.0 none"))["warnings"]
        assert "cut off" in warning
