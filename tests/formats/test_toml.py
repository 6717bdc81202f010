import tomllib

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from lockpoint.toml import MAX_DEPTH, MAX_ITEMS, MAX_KEYS, MAX_TABLES, parse_toml
from tests.support.stores import fails

# Long runs of what the limits count, which must not count inside strings.
TEXTS = st.lists(st.sampled_from(['"', "'", '"""', "'''", "\\", "#", "\n", "[" * 20, ".a" * 20, " " + "9" * 400])).map(
    "".join
)


@given(st.dictionaries(TEXTS, TEXTS | st.lists(TEXTS, max_size=2), max_size=3), st.booleans())
def test_strings_and_comments_may_hold_anything(document, multiline):
    text = tomli_w.dumps(document, multiline_strings=multiline) + f"# \"'{'[.a' * 99}\n"
    assert parse_toml(text) == document


@pytest.mark.parametrize("string", ["'a\\'", "''''a''''", '"""a""""', '"""\\"""a"""', "'\"'", '"\\\\"', '"#"'])
def test_no_kind_of_string_hides_what_follows_it(string):
    text = f"a = [{string}, {'[' * 20}{']' * 20}]"
    assert tomllib.loads(text)
    with pytest.raises(ValueError, match="nested"):
        parse_toml(text)


@pytest.mark.parametrize(
    "text",
    [
        "a" + ".a" * 990 + " = 1",
        '""' + ' . ""' * (MAX_DEPTH + 1) + " = 1",
        "a = " + "{a = " * 990 + "1" + "}" * 990,
        "name = 0x" + "f" * 5_000,
        "a = " + "1_" * 5_000 + "1",
    ],
    ids=["dotted", "quoted", "inline", "hexadecimal", "underscores"],
)
def test_depth_and_long_numbers_are_refused(text):
    with pytest.raises(ValueError, match="over"):
        parse_toml(text)


@pytest.mark.parametrize(("line", "limit"), [("[a]\n", MAX_TABLES), ("a = 1\n", MAX_KEYS), ("1,", MAX_ITEMS)])
def test_too_many_parts_are_refused_before_parsing(line, limit):
    with fails("too_large", f"{limit:,}"):
        parse_toml(line * (limit + 1))
