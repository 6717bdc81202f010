"""The quick reader of Cargo's layout either declines a text, or reads it exactly as a TOML parser does."""

import random

import pytest

from lockpoint.cargo.lockfile_scan import MAX_CHARACTERS, scan_lockfile
from lockpoint.cargo.toml import parse_toml
from tests.formats.test_lockfile import FORMAT_1
from tests.support.indexes import lockfile
from tests.support.needs import need_data

SAMPLES = [FORMAT_1.decode(), lockfile("log 0.4.0", "rand 0.8.0").decode() + 'dependencies = [\n "log",\n]\n']
PIECES = [*"\"'\\#[],= \t\r\n\0\x7fé4", '"""', "\\u0041", '" = "', '", "', "[metadata]\n", "[[package]]\n", "[root]\n"]


def changed(text, chance):
    lines = text.splitlines(keepends=True)
    line, other = chance.randrange(len(lines)), chance.choice(lines)
    place = chance.randrange(len(lines[line]))
    before, after = lines[line][:place], lines[line][place:]
    choices = ["", other + lines[line], lines[line] * 2, before + after[1:], before + chance.choice(PIECES) + after]
    lines[line] = chance.choice(choices)
    return "".join(lines)


@pytest.mark.parametrize("sample", SAMPLES, ids=["format 1", "format 3"])
def test_a_changed_lockfile_is_declined_or_read_as_toml(sample):
    chance, read = random.Random(0), 0
    for _ in range(5_000):
        text = sample
        for _ in range(chance.randint(1, 3)):
            text = changed(text, chance)
        if (document := scan_lockfile(text)) is not None:
            assert document == parse_toml(text), text
            read += 1
    assert 500 < read < 4_500


def test_real_lockfiles_are_read_as_toml():
    texts = [path.read_text() for path in need_data().glob("lockfiles/*/Cargo.lock")]
    read = {text: document for text in texts if (document := scan_lockfile(text))}
    assert len(read) >= 55
    assert all(document == parse_toml(text) for text, document in read.items())


PACKAGE = '[[package]]\nname = ""\nversion = ""\n'


@pytest.mark.parametrize(
    ("start", "part", "end"),
    [
        ("", PACKAGE, ""),
        (PACKAGE + "dependencies = [\n", ' "",\n', "]\n"),
        (PACKAGE + "[metadata]\n", '"{:05x}" = ""\n', ""),
    ],
    ids=["tables", "items", "keys"],
)
def test_no_text_that_it_reads_passes_a_limit_of_the_toml_parser(start, part, end):
    count = (MAX_CHARACTERS - len(start + end)) // len(part.format(0))
    text = start + "".join(map(part.format, range(count))) + end
    assert scan_lockfile(text) == parse_toml(text)
    assert scan_lockfile(text + "\n" * 99) is None
