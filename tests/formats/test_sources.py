"""Sources are compared, ordered and spelled as in Cargo. tests/restore checks the same with real Cargo."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockpoint.cargo.lockfile import Lockfile, Package, PackageId, parse_lockfile
from lockpoint.cargo.lockfile_text import in_format, render_lockfile, source_order_of
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.source import Source, SourceOrder, parse_source
from lockpoint.urls import redact, with_credentials_of

REPOSITORY = "git+https://example.invalid/log"
APP = PackageId("app", "0.1.0", "")


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (REPOSITORY + "#a", REPOSITORY + ".git/#b", True),
        (REPOSITORY + "?branch=a/b#c", REPOSITORY + "?branch=a%2Fb#c", True),
        (REPOSITORY + "?ref=next#c", REPOSITORY + "?branch=next#c", True),
        ("git+ssh://github.com/Some/Log#c", "git+https://github.com/some/log#c", True),
        (REPOSITORY + "#c", REPOSITORY.replace("log", "Log") + "#c", False),
        (REPOSITORY + "#c", REPOSITORY + "?branch=master#c", False),
        (REPOSITORY + "?tag=v1#c", REPOSITORY + "?branch=v1#c", False),
        ("sparse+https://example.invalid/i/", "registry+https://example.invalid/i/", False),
        ("sparse+https://example.invalid/i.git/", "sparse+https://example.invalid/i/", False),
    ],
)
def test_which_spellings_are_one_source(first, second, same):
    assert (parse_source(first).identity == parse_source(second).identity) == same


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), st.sampled_from(["branch", "tag", "rev"]))
def test_any_reference_reads_back_from_format_4(reference, kind):
    source = Source("git", "https://example.invalid/log", kind, reference, "abc")
    assert parse_source(source.spelled(escaped=True)) == source


@pytest.mark.parametrize(
    ("start", "secret", "rest"),
    [
        ("git+https://", "token@", "example.invalid/a@b"),
        ("git+HTTPS://", "token@", "example.invalid/a"),
        ("sparse+http://", "me:p@ss@", "example.invalid:8080/"),
        ("git+ssh://", "me:password@", "example.invalid/a"),
        ("git+ssh://", "me%3Apassword@", "example.invalid/a"),
        ("git+ssh://", "", "git@example.invalid:22/a?branch=me@home"),
    ],
)
def test_credentials_are_taken_out_of_a_source_and_nothing_else_is(start, secret, rest):
    assert redact(start + secret + rest) == start + rest


@pytest.mark.parametrize(
    ("secret", "public"),
    [
        ("?private_token=s3cret#c", "#c"),
        ("?private_token=s3cret?branch=a&b#c", "?branch=a&b#c"),  # as Cargo writes it
        ("?a=s3cret&tag=v1&b=s3cret#c", "?tag=v1#c"),
        ("?s3cret", ""),
    ],
)
def test_a_query_is_taken_out_except_for_cargos_own_parameters(secret, public):
    for text in ("{}", 'log 1.0.0 ({})", and why?', "`{}`: failed"):
        assert redact(text.format(REPOSITORY + secret)) == text.format(REPOSITORY + public)
    assert redact(REPOSITORY + public) == REPOSITORY + public


def test_a_source_gets_the_credentials_of_a_url_back():
    source = "git+https://me@example.invalid/log?token=s3cret?branch=next#c"
    assert with_credentials_of(redact(source), source) == parse_source(source).spelled(escaped=True) == source


SOURCES = [
    "",
    CRATES_IO,
    "sparse+https://example.invalid/",
    *(f"{REPOSITORY}{rest}#c" for rest in ("", "?branch=a/b", "?branch=z", "?rev=c", "?tag=v1", "-fork?tag=v1")),
]


@given(
    st.lists(st.sampled_from(SOURCES), min_size=1, unique=True), st.integers(1, 4), st.sampled_from(list(SourceOrder))
)
def test_the_order_of_namesakes_is_recognised_and_written_again(sources, lockfile_format, order):
    namesakes = [PackageId("log", "0.4.0", source) for source in sources]
    packages = {APP: Package(None, tuple(namesakes)), **dict.fromkeys(namesakes, Package("ab" * 32))}
    text = render_lockfile(in_format(Lockfile(3, packages), lockfile_format), order)
    parsed = parse_lockfile(text)
    assert render_lockfile(parsed, source_order_of(parsed)) == text
    assert in_format(parsed, 3).packages.keys() == packages.keys()
