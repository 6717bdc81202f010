"""`.crate` files as inputs."""

import gzip
import hashlib
import itertools
import random
import tarfile

import pytest

from lockpoint.inputs.parse import parse_input
from tests.support.indexes import lockfile
from tests.support.stores import crate_file, fails


def test_an_audit_judges_a_crate_and_its_lockfile_while_find_and_encode_take_the_lockfile(index, store):
    data = lockfile("a 1.0.0")
    crate, altered = crate_file({"Cargo.lock": data}), crate_file({"Cargo.lock": data, "build.rs": b""})
    index.publish("a", "1.0.0")
    index.publish("app", "0.1.0", cksum=hashlib.sha256(crate).hexdigest())
    index.yank("a", "1.0.0")
    store.sync()
    for file, more in ((crate, []), (altered, [("app", "checksum_mismatch")])):
        audit = store.audit(file)
        assert [(each["name"], each["kind"]) for each in audit["findings"]] == [("a", "yanked"), *more]
        assert (audit["packages"], audit["skipped"]) == (2, [])
        for ask in (store.client.find, store.client.encode):
            assert ask(file) == ask(data)
    with fails("invalid_lockfile", "no Cargo.toml"):
        parse_input(crate_file([("Cargo.lock", data)]))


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


def with_pax_fields(count, value=""):
    member = tarfile.TarInfo("app-0.1.0/file")
    member.pax_headers = {f"k{number}": value for number in range(count)}
    return gzip.compress(member.tobuf())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (lambda: with_pax_fields(1_100, "v" * 1_000), "headers for one file"),
        (lambda: with_pax_fields(5_000) * 61, "fields in its headers"),
    ],
    ids=["one header", "many headers"],
)
def test_a_crate_that_is_small_but_costly_to_read_is_refused(start, cause):
    with fails("too_large", cause):
        parse_input(start() + crate_file({"Cargo.lock": lockfile()}))


@pytest.mark.parametrize(
    "pad",
    [lambda crate, size: gzip.compress(b"") * (size // 20) + crate, lambda crate, size: crate + bytes(size)],
    ids=["empty gzip members", "zeros"],
)
def test_only_what_can_be_counted_limits_a_crate(pad, monkeypatch):
    monkeypatch.setattr("time.thread_time", itertools.count(0, 100).__next__)  # a very busy machine
    crate = crate_file({"Cargo.lock": lockfile("a 1.0.0")})
    assert len(parse_input(pad(crate, 3 << 20)).releases) == 2
    with fails("too_large", "unpack to nothing"):
        parse_input(pad(crate, 6 << 20))
    with fails("too_large", "over 64 MiB"):
        parse_input(crate + bytes(64 << 20))


def test_a_gzip_header_that_never_ends_is_refused():
    with fails("invalid_lockfile", "header exceeds"):
        parse_input(b"\x1f\x8b\x08\x08" + bytes(6) + b"a" * (1 << 20))
