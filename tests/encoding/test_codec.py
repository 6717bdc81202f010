"""Any lockfile comes back byte for byte, from an encoded lockfile that leaves out what the index knows."""

import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockpoint.apps.demo.made_up_index import dependency, release_line
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.names import CRATES_IO
from lockpoint.recipes.encoded.choices import ChoiceReader, ChoiceWriter
from lockpoint.recipes.encoded.codec import decode_lockfile, encode_lockfile, parse_encoded
from lockpoint.recipes.encoded.delta import apply_delta, make_delta
from lockpoint.recipes.encoded.outline import parse_outline
from tests.encoding.registries import COMMIT, RESPELLINGS, FilesAt, random_index, random_lockfile
from tests.support.indexes import lockfile
from tests.support.stores import fails


def round_trip(data, files):
    """The encoded lockfile's outline."""
    parse_lockfile(data)
    encoded = encode_lockfile(data, FilesAt(files), COMMIT)
    assert re.fullmatch(r"lk1_[A-Za-z0-9_-]+", encoded)
    assert decode_lockfile(encoded, FilesAt(files)) == data
    return parse_outline(parse_encoded(encoded).text)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.integers(0, 1 << 32), st.sets(st.sampled_from(list(RESPELLINGS)), max_size=5))
def test_a_random_graph_comes_back_in_any_spelling(seed, respellings):
    random = Random(seed)
    files = random_index(random)
    data = random_lockfile(random, files)
    for name in filter(respellings.__contains__, RESPELLINGS):
        data = RESPELLINGS[name](data)
    outline = round_trip(data, files)
    assert not [each for each in outline.written if "crates.io" in each.source]
    if "upper-case checksums" not in respellings:
        assert not re.search(rb"[0-9a-f]{64}", outline.delta)


@pytest.mark.parametrize("respelling", [None, "no header", "CRLF", "byte-order mark", "sparse", "root"])
def test_a_common_spelling_needs_no_delta(respelling):
    exact = 0
    for seed in range(20):
        random = Random(seed)
        files = random_index(random)
        data = RESPELLINGS.get(respelling, bytes)(random_lockfile(random, files))
        if b"example.com" not in data:  # Cargo's order among other sources is left to the delta
            assert round_trip(data.rstrip(b"\n") + b"\n", files).delta == b""
            exact += 1
    assert exact >= 3


@given(st.lists(st.sampled_from([b'"', b"\n", b"a", b"1 0 0\n", b"a long run of the same bytes\n"])), st.data())
def test_a_delta_turns_any_draft_into_any_file(pieces, data):
    draft = b"".join(pieces)
    wanted = b"".join(data.draw(st.lists(st.sampled_from([*pieces, draft, b"\xff"]))))
    assert apply_delta(draft, make_delta(draft, wanted)) == wanted


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3) | st.integers(0, 1 << 20))), st.integers(0, 300))
def test_choices_are_read_as_they_were_written(numbers, zeros):
    numbers = [(0, 0)] * zeros + numbers
    writer = ChoiceWriter()
    for context, number in numbers:
        writer.number(context, number)
    reader = ChoiceReader(writer.finish())
    assert [(context, reader.number(context, 0)) for context, _ in numbers] == numbers


APP = '[[package]]\nname = "app"\nversion = "0.1.0"\n'
LOG = f'[[package]]\nname = "log"\nversion = "1.0.0"\nsource = "{CRATES_IO}"\n'
FORK = '[[package]]\nname = "log"\nversion = "1.0.0"\nsource = "git+https://example.com/log#abc"\n'


@pytest.mark.parametrize(
    "text",
    [
        APP + LOG + 'replace = "log 1.0.0 (git+https://example.com/log)"\n' + FORK,
        APP + LOG + LOG.replace(CRATES_IO, "sparse+https://index.crates.io/"),
        APP + LOG.replace(CRATES_IO, CRATES_IO.upper().replace("REGISTRY", "registry") + ".git/"),
        APP + 'dependencies = ["log", "log 1.0.0", "app"]\n' + LOG,
        APP + f'checksum = "{"a" * 64}"\n',
        APP.replace("0.1.0", "0.1.0-" + "a." * 100 + "a+" + "b" * 40),
        APP + r'source = "git+https://example.com/a\"b\u0001c\\d#e"' + "\n",
        APP + LOG + '[metadata]\n"checksum log 1.0.0 (' + CRATES_IO + ')" = "<none>"\nother = { tool = [1, 2] }\n',
        LOG.replace("[[package]]", "[root]"),
        LOG.replace("1.0.0", "9.9.9"),
        LOG + f'checksum = "{"a" * 64}"\n',
        'version = 3.0\npackage = [{ name = "app", version = "0.1.0" }]',
    ],
)
def test_an_odd_file_comes_back(text):
    round_trip(text.encode(), {"log": release_line("log", "1.0.0", [dependency("absent", "^1")])})


def test_the_index_is_read_once_for_each_crate_and_a_level_at_a_time():
    files = {name: release_line(name, "1.0.0") for name in ("left", "right", "spare")}
    needs = [dependency("left", "^1"), dependency("right", "^1"), dependency("spare", "^1", optional=True)]
    files["top"] = release_line("top", "1.0.0", needs)
    data = lockfile("left 1.0.0", "right 1.0.0", "top 1.0.0") + b'dependencies = ["left", "right"]\n'
    data = data.replace(b'"0.1.0"\n', b'"0.1.0"\ndependencies = ["top"]\n')
    encoder, decoder = FilesAt(files), FilesAt(files)
    assert decode_lockfile(encode_lockfile(data, encoder, COMMIT), decoder) == data
    assert encoder.reads == [["left", "right", "top"]]
    assert decoder.reads == [["top"], ["left", "right"]]


def test_an_index_that_differs_gives_an_error_and_never_another_file():
    encoded = encode_lockfile(lockfile("log 1.0.0"), FilesAt({"log": release_line("log", "1.0.0")}), COMMIT)
    for content in (None, release_line("log", "1.0.1"), release_line("log", "1.0.0", cksum="0" * 64)):
        with fails("invalid_recipe"):
            decode_lockfile(encoded, FilesAt({"log": content}))


def test_an_encoded_lockfile_that_would_not_decode_is_never_given_out(monkeypatch):
    monkeypatch.setattr("lockpoint.recipes.encoded.codec.make_delta", lambda draft, data: b"")
    with fails("internal_error", "keep the file"):
        encode_lockfile(APP.encode() + b"# A note.\n")
