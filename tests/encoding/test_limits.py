"""Damaged and forged encoded lockfiles are refused, and a lockfile past the walk's limits is still encoded."""

import base64
import bz2
import zlib
from contextlib import suppress
from random import Random

import pytest
from msgspec.structs import replace

from lockpoint import LockpointError
from lockpoint.apps.demo.made_up_index import dependency, release_line
from lockpoint.recipes.encoded import limits
from lockpoint.recipes.encoded.choices import ChoiceWriter
from lockpoint.recipes.encoded.codec import (
    EncodedLockfile,
    decode_lockfile,
    encode_lockfile,
    encoded_in,
    parse_encoded,
    read_wrapped,
)
from lockpoint.recipes.encoded.outline import WELL_KNOWN
from tests.encoding.registries import COMMIT, RESPELLINGS, FilesAt, random_index, random_lockfile
from tests.support.indexes import lockfile
from tests.support.stores import fails

FILES = random_index(Random(1))
DATA = RESPELLINGS["comments"](random_lockfile(Random(2), FILES))
ENCODED = encode_lockfile(DATA, FilesAt(FILES), COMMIT)


def test_every_cut_and_every_mistyped_character_is_noticed_without_the_index():
    for place in range(len("lk1_"), len(ENCODED)):
        start, other, end = ENCODED[:place], "B" if ENCODED[place] == "A" else "A", ENCODED[place + 1 :]
        for damaged in (start, start + end, start + other + end, start + "é" + end, ENCODED + other):
            with fails("invalid_recipe", "cut short or mistyped"):
                parse_encoded(damaged)


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("", "invalid_recipe", "not an encoded lockfile"),
        ("Cargo.lock", "invalid_recipe", "not an encoded lockfile"),
        ("lp1_eNpj", "invalid_recipe", "This is a recipe"),
        ("lk2_AAAA", "invalid_recipe", "format 2.*Upgrade"),
        pytest.param("lk1_" + "A" * limits.MAX_ENCODED_LENGTH, "too_large", "6,000,000 characters", id="long"),
    ],
)
def test_other_text_is_refused_by_name(text, code, message):
    with fails(code, message):
        parse_encoded(text)


def test_an_encoded_lockfile_is_read_as_people_save_it():
    wrapped = "\r\n".join(ENCODED[start : start + 72] for start in range(0, len(ENCODED), 72))
    for text in (ENCODED, f"\ufeff{ENCODED}\r\n", f"\n  {ENCODED}\t\n\n", wrapped):
        assert encoded_in(text.encode()) == ENCODED
    assert encoded_in(DATA) is encoded_in(b"") is encoded_in(b"lp1_eNpj") is None
    with fails("invalid_recipe", "several recipes"):
        read_wrapped(f"\ufeff{ENCODED}\n{ENCODED}\n".encode())


def with_check_digits(body):
    return "lk1_" + base64.urlsafe_b64encode(body + zlib.crc32(body).to_bytes(4)).decode().rstrip("=")


@pytest.mark.slow
def test_a_forged_one_gives_an_error_or_the_same_file():
    random, parsed, refused = Random(0), parse_encoded(ENCODED), 0

    def mutated(data):
        start = random.randrange(len(data))
        piece = random.choice([b"", b" ", b"\n", b"9", b"-", random.randbytes(1), random.randbytes(9)])
        return data[:start] + piece + data[start + random.choice([0, 1, 1, 5, 999]) :]

    for _ in range(500):
        for forged in (
            str(replace(parsed, text=mutated(parsed.text))),
            str(replace(parsed, choices=mutated(parsed.choices))),
            with_check_digits(mutated(base64.urlsafe_b64decode(ENCODED[4:] + "==")[:-4])),
        ):
            try:
                commit = COMMIT._replace(id=parse_encoded(forged).commit)
                assert decode_lockfile(forged, FilesAt(FILES, commit)) == DATA
            except LockpointError as error:
                assert error.code in ("invalid_recipe", "too_large")
                refused += 1
    assert refused > 1000


def choices(edges=0):
    """Those of a sole written package that depends on itself `edges` times. They may pass the limit."""
    writer = ChoiceWriter()
    with suppress(limits.OverLimit):
        for _ in WELL_KNOWN:
            writer.flag("known", False)
        writer.number(("edges", True), edges)
        for _ in range(edges):
            writer.number("step", 0)
            writer.flag("written", True)
        writer.number(("edges", True), 0)
    return writer.finish()


def forged(text, code=None):
    return EncodedLockfile(commit=COMMIT.id, digest=bytes(16), choices=choices() if code is None else code, text=text)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: with_check_digits(b"\4" + bytes(20) + bz2.compress(bytes(6 << 20), 1)[10:]), "5,242,880 bytes"),
        (lambda: replace(forged(bytes(5 << 20)), choices=None), "4,194,304 bytes"),
        (lambda: forged(b"30\n" + b"a 1.0.0\n" * 10_001 + b"\n\n"), "10,000 packages"),
        (lambda: forged(b"30\na 1.0.0\n\n" + b"a " * 10_001 + b"\n"), "10,000 packages"),
        (lambda: forged(b"30\na 1.0.0\n\n" + b" ".join(b"c%d" % n for n in range(3001)) + b"\n"), "3,000 index files"),
        (lambda: forged(b"30\na 1.0.0\n\n\n", choices(40_001)), "40,000 dependencies"),
        (lambda: forged(b"10\n" + b"a" * (3 << 20) + b" 1.0.0\n\n\n", choices(1)), "5,242,880 bytes"),
        (lambda: forged(b"30\n" + b"a" * 9999 + b" 1.0.0\n\n\n" + b"0 0 9\n0 -9 0\n" * 999), "4,194,304 bytes"),
        (lambda: forged(b"30\na 1.0.0\n\n\n" + b"0 0 0\n" * 50_001), "50,000 edits"),
    ],
)
def test_an_encoded_lockfile_that_inflates_is_too_large(make, limit):
    index = FilesAt({})
    with fails("too_large", limit):
        decode_lockfile(make(), index)
    assert index.reads == []


def chain(length):
    """A lockfile in which each crate depends on the next, and its index."""
    names = [f"c{number:03}" for number in range(length)]
    files = {name: release_line(name, "1.0.0", [dependency(f"c{n + 1:03}", "^1")]) for n, name in enumerate(names)}
    data = lockfile(*(f"{name} 1.0.0" for name in names))
    for name in names:
        table = f'\n[[package]]\nname = "{name}"'.encode()
        data = data.replace(table, f'dependencies = ["{name}"]\n'.encode() + table)
    return data, files


def versions(count, padding=0):
    """A lockfile with every version of one crate, and its index."""
    numbers = [f"{number}.0.0" for number in range(count)]
    lines = (release_line("big", each, features={"x" * padding: []}) for each in numbers)
    return lockfile(*(f"big {each}" for each in numbers)), {"big": b"".join(lines)}


def crowded(count):
    """A lockfile with one of a crate's many versions, and its index."""
    others = b"".join(b'{"vers":"0.0.%d"}\n' % number for number in range(count - 1))
    return lockfile("big 1.0.0"), {"big": others + release_line("big", "1.0.0")}


def workspace(members, edges):
    listed = ", ".join(f'"m{number}"' for number in range(0, members, members // edges))
    tables = (f'[[package]]\nname = "m{n}"\nversion = "1.0.0"\ndependencies = [{listed}]\n' for n in range(members))
    return "".join(tables).encode(), {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("within", "beyond"),
    [
        (lambda: chain(100), lambda: chain(101)),
        (lambda: versions(500), lambda: versions(1000)),
        (lambda: versions(30, 100_000), lambda: versions(60, 100_000)),
        (lambda: versions(1, 15 << 20), lambda: versions(1, 17 << 20)),
        (lambda: crowded(200_000), lambda: crowded(200_001)),
        (lambda: workspace(600, 20), lambda: workspace(2000, 10)),
        (lambda: workspace(200, 200), lambda: workspace(201, 201)),
        (lambda: (lockfile() + b"\n" * 199_000, {}), lambda: (lockfile() + b"\n" * 200_000, {})),
    ],
    ids=["reads", "comparisons", "index bytes", "entry bytes", "index lines", "choices", "edges", "tokens"],
)
def test_a_file_past_a_limit_of_the_walk_is_stored_whole(within, beyond):
    for (data, files), is_whole in ((within(), False), (beyond(), True)):
        encoded = encode_lockfile(data, FilesAt(files), COMMIT)
        assert (parse_encoded(encoded).text == data) == is_whole
        assert decode_lockfile(encoded, FilesAt(files)) == data
