"""Reading, rewriting and comparing the contents of crates."""

import difflib
import gzip
import io
import tarfile
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockpoint.cargo.crate_diff import crate_diff, differing_paths
from lockpoint.cargo.crate_file import ArchiveMember, read_contents, replace_member
from tests.support.stores import crate_file

FILES = st.dictionaries(
    st.sampled_from(["a", "b/c", "é", "d" * 120]), st.binary(max_size=30) | st.text().map(str.encode)
)


def diff(rebuilt, published):
    old, new = read_contents(crate_file(rebuilt)), read_contents(crate_file(published))
    return crate_diff(new, old, differing_paths(new, old))


@given(FILES, FILES)
def test_exactly_the_changed_files_differ_and_each_gets_printable_lines(first, second):
    changed = sorted(path for path in first | second if first.get(path) != second.get(path))
    assert differing_paths(read_contents(crate_file(first)), read_contents(crate_file(second))) == changed
    lines = diff(first, second).replace("\t", " ").splitlines()
    assert all(map(str.isprintable, lines)) and len(lines) >= 3 * len(changed)


@given(FILES, st.binary(max_size=2000))
def test_replacing_a_member_changes_nothing_else(files, data):
    replaced = replace_member(crate_file({"Cargo.lock": b"old", **files}), "Cargo.lock", data)
    assert read_contents(replaced) == read_contents(crate_file({"Cargo.lock": data, **files}))


def crate_with(**attributes):
    data, member = io.BytesIO(), tarfile.TarInfo("app-0.1.0/a")
    for name, value in attributes.items():
        setattr(member, name, value)
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO())
    return read_contents(data.getvalue())


def test_times_owners_and_modes_do_not_count_but_links_and_repeated_paths_do():
    plain = crate_with()
    assert crate_with(mtime=1.5, uid=7, uname="someone", mode=0o755) == plain
    for other, shown in (
        (crate_with(type=tarfile.SYMTYPE, linkname="/etc"), "+a symbolic link to /etc"),
        (crate_with(mode=0o4755), "+a set-user-id"),
        (crate_with(pax_headers={"size": "0"}), "+a special file"),
        (read_contents(crate_file([("a", b"first"), ("a", b"")])), ", and again as a file of 0 bytes"),
    ):
        assert shown in crate_diff(other, plain, differing_paths(other, plain))


def tar_member(name, data=b"", edits=(), form=tarfile.GNU_FORMAT, **attributes):
    """The blocks of one member. `edits` are offsets in its first header, with the bytes to put there."""
    member = tarfile.TarInfo(f"app-0.1.0/{name}")
    for key, value in {"size": len(data), **attributes}.items():
        setattr(member, key, value)
    blocks = bytearray(member.tobuf(form))
    for offset, value in (*edits, (148, b" " * 8)):
        blocks[offset : offset + len(value)] = value
    blocks[148:156] = b"%06o\0 " % sum(blocks[:512])
    return bytes(blocks) + data + bytes(-len(data) % 512)


LONG = "d" * 120
FIRST, LAST, END = tar_member("a", b"1"), tar_member(LONG, b"2"), bytes(1024)
SCRIPT = b"fn main() {}"
PLAIN = read_contents(gzip.compress(FIRST + LAST + END))


def test_folders_and_the_tar_format_do_not_count():
    folder = tar_member("é", type=tarfile.DIRTYPE, form=tarfile.PAX_FORMAT)
    last = tar_member(LONG, b"2", form=tarfile.PAX_FORMAT)
    assert read_contents(gzip.compress(folder + FIRST + last + END * 9)) == PLAIN
    assert {each.kind for entries in PLAIN.values() for each in entries} == {"file"}


@pytest.mark.parametrize(
    "parts",
    [
        [FIRST + LAST + tar_member("d", type=tarfile.DIRTYPE, size=len(END)) + END + tar_member("build.rs", SCRIPT)],
        [FIRST + LAST + tar_member("build.rs", SCRIPT, edits=[(329, b"garbage")])],
        [tar_member("build.rs", b"13 comment=a\n", type=tarfile.SOLARIS_XHDTYPE) + FIRST + LAST],
        [FIRST + tar_member(LONG, b"2", edits=[(257, bytes(8))])],
        [FIRST + tar_member("", b"20 path=app-0.1.0/a\n", type=tarfile.XGLTYPE) + LAST[:1024] + LAST],
        [FIRST + LAST[:1024] + tar_member("x", b"2", form=tarfile.PAX_FORMAT, pax_headers={"path": "app-0.1.0/b"})],
        [FIRST, LAST],
    ],
    ids=["folder-with-size", "bad-field", "solaris-header", "no-magic", "global-name", "two-names", "two-gzips"],
)
def test_an_archive_that_cargo_unpacks_in_another_way_differs(parts):
    contents = read_contents(b"".join(map(gzip.compress, [*parts[:-1], parts[-1] + END])))
    assert "+a special file" in crate_diff(contents, PLAIN, differing_paths(contents, PLAIN))


@pytest.mark.parametrize(
    ("rebuilt", "published", "shown"),
    [
        (b"a\nb\n", b"a\r\nb\r\n", "Only the line endings differ."),
        (b"a\n", b"a", "-a\n+a (no line feed)"),
        (b"", "\x1b[2J\u202e\n".encode(), r"+\x1b[2J\u202e"),
        (b"\0", b"\0\0", "+a file of 2 bytes with SHA-256 96a296d2"),
        (b"", b"x\n" * 200, "+x\n... and 81 more lines."),
        (b"a\n", b"b\n" * 300_000, "+a file of 600,000 bytes"),
    ],
    ids=["line-endings", "last-line", "control-characters", "binary", "long", "too-long"],
)
def test_a_diff_is_readable(rebuilt, published, shown):
    assert shown in diff({"f": rebuilt}, {"f": published})


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=30)


@given(LINES, LINES)
def test_a_diff_is_a_unified_one(old, new):
    shown = diff({"f": "".join(old).encode()}, {"f": "".join(new).encode()})
    assert shown == "".join(difflib.unified_diff(old, new, "rebuilt/f", "published/f"))


def as_contents(data, files=1):
    return {f"f{number}": (ArchiveMember("file", data),) for number in range(files)}


def test_a_file_of_many_short_lines_takes_little_memory():
    published = as_contents(b"ab\n" * (7 << 20))
    tracemalloc.start()
    try:
        assert "+a file of 22,020,096 bytes" in crate_diff(published, {}, ["f0"])
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_the_work_on_files_that_are_hard_to_compare_is_limited(monkeypatch):
    search, compared = difflib.SequenceMatcher.find_longest_match, []

    def counting(matcher, start, end, *others):
        compared.append(end - start)
        assert sum(compared) < 2_000_000
        return search(matcher, start, end, *others)

    monkeypatch.setattr(difflib.SequenceMatcher, "find_longest_match", counting)
    old, new = (as_contents(b"".join(b"%d\n%c%d\n" % (n, c, n) for n in range(2400)), 50) for c in b"ab")
    assert " 0\n-a0\n+b0\n" in crate_diff(new, old, list(new))
