import base64
import itertools
import random
import re
import subprocess
import zlib
from urllib.request import urlopen

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lockpoint.apps.demo.made_up_index import dependency, release_line
from lockpoint.recipes.apply import AppliedRecipes, apply_recipe
from lockpoint.recipes.recipe import EdgePin, Fingerprint, LockedEdge, Recipe, SolePin, VersionPin, parse_recipe
from tests.support.indexes import lockfile
from tests.support.released import FIRST_RELEASE, released
from tests.support.stores import fails

BARE = Recipe("ab" * 20, 4, Fingerprint(b"g" * 16, b"ww", b"rr", 7))
NAMES = st.from_regex(r"[A-Za-z][A-Za-z0-9_-]{0,8}", fullmatch=True)
VERSIONS = st.from_regex(r"[0-9]\.[0-9]\.[0-9](-rc\.1)?(\+b-2)?", fullmatch=True)


@given(
    st.frozensets(st.builds(VersionPin, NAMES, VERSIONS, st.sampled_from(["", "0123456789abcdef"]))),
    st.frozensets(st.builds(EdgePin, NAMES, VERSIONS, NAMES, VERSIONS, st.sampled_from(["*", ">= 1, < 2", " ^0 "]))),
)
def test_a_recipe_is_one_url_safe_word_that_reads_back(versions, edges):
    recipe = replace(BARE, versions=versions, edges=edges)
    assert str(recipe).replace("-", "_").isidentifier()
    assert parse_recipe(str(recipe)) == recipe


def test_a_recipe_cut_or_mistyped_anywhere_is_refused():
    word = str(replace(BARE, versions=frozenset({VersionPin("serde", "1.0.100")})))
    for at in range(len(word) - 1):
        for broken in (word[: at + 1], word[:at] + ("A" if word[at] != "A" else "B") + word[at + 1 :]):
            with fails("invalid_recipe"):
                parse_recipe(broken)


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("lp2_anything", "format 2"),
        (str(BARE) + "AAAA", "mistyped"),
        (str(replace(BARE, format=9)), "never writes"),
        (str(replace(BARE, versions=frozenset({VersionPin("../x", "1.0.0")}))), "never writes"),
        ("lp1_" + base64.urlsafe_b64encode(zlib.compress(b"\0" * (5 << 20))).decode(), "mistyped"),
    ],
    ids=lambda value: value[:12],
)
def test_what_lockpoint_never_wrote_is_refused(word, cause):
    with fails("invalid_recipe", cause):
        parse_recipe(word)


def test_a_recipe_depends_on_the_graph_and_not_on_the_store_or_the_layout(tmp_path, index, store):
    index.publish("a", "1.0.0")
    index.squash()
    index.publish("b", "1.0.0")
    store.sync()
    recipe = store.find("a 1.0.0", "b 1.0.0")["recipe"]
    store.sync(everything=True)
    assert store.find("b 1.0.0 none", "a 1.0.0")["recipe"] == recipe
    with_edge = lockfile("a 1.0.0", "b 1.0.0") + b'dependencies = ["a"]\n'
    assert parse_recipe(store.client.find(with_edge)["recipe"]).expected.graph != parse_recipe(recipe).expected.graph


def test_credentials_in_a_git_url_stay_out_of_the_recipe(index, store):
    index.publish("a", "1.0.0")
    store.sync()
    git = b'[[package]]\nname = "g"\nversion = "1.0.0"\nsource = "git+https://me:s3cret@example.invalid/g#abc"\n'
    [external] = parse_recipe(store.client.find(lockfile("a 1.0.0") + git)["recipe"]).external_packages
    assert external.source == "git+https://example.invalid/g#abc"


def shown(recipe, *lines):
    return [orjson.loads(line) for line in apply_recipe(recipe, "a", b"".join(lines)).splitlines()]


def test_a_kept_file_follows_both_its_recipe_and_its_content():
    applied, lines = AppliedRecipes(), [release_line("a", f"1.{minor}.0") for minor in range(3)]
    for minor, content, expected in [(1, lines, lines[:2]), (0, lines, lines[:1]), (1, lines[1:], lines[1:2])] * 2:
        recipe = replace(BARE, versions=frozenset({VersionPin("a", f"1.{minor}.0")}))
        assert applied.file(f"word {minor}", recipe, "a", b"".join(content)) == b"".join(expected)


def test_a_pin_hides_only_what_outranks_it_in_its_own_range():
    versions = ["0.9.0", "1.0.0", "1.1.0-rc.1", "1.1.0", "1.1.0+b", "1.2.0-rc.1", "1.2.0", "2.0.0"]
    lines = [release_line("a", version, yanked=version in ("1.0.0", "1.1.0")) for version in versions]
    recipe = replace(BARE, versions={VersionPin("a", "1.1.0")})
    assert [(line["vers"], line["yanked"]) for line in shown(recipe, *lines)] == [
        ("0.9.0", False),
        ("1.0.0", True),
        ("1.1.0-rc.1", False),
        ("1.1.0", False),
        ("2.0.0", False),
    ]
    assert [line["vers"] for line in shown(replace(recipe, sole={SolePin("a")}), *lines)] == ["1.1.0"]


def test_an_edge_pin_narrows_one_requirement_of_one_release():
    deps = [dependency("alias", "*", package="b"), dependency("b", "^2"), dependency("b", "*", kind="dev")]
    recipe = replace(BARE, edges={EdgePin("a", "1.0.0", "b", "1.0.0+x", "*")})
    lines = shown(recipe, release_line("a", "1.0.0", deps), release_line("a", "1.1.0", deps))
    assert [[dep["req"] for dep in line["deps"]] for line in lines] == [["=1.0.0", "^2", "*"], ["*", "^2", "*"]]


def test_only_an_edge_with_sources_takes_format_2():
    plain, sourced = (LockedEdge("a", "1.0.0", "b", "1.0.0", *sources) for sources in ((), ("path", "git+x#y")))
    first, second = (replace(BARE, locked_edges=frozenset({edge})) for edge in (plain, sourced))
    assert (str(first)[:4], str(second)[:4], parse_recipe(str(second))) == ("lp1_", "lp2_", second)
    for word in ("lp2_" + str(first)[4:], "lp1_" + str(second)[4:]):
        with fails("invalid_recipe", "prefix"):
            parse_recipe(word)
    with fails("invalid_recipe", "format 3.*Upgrade"):
        parse_recipe("lp3_anything")


def random_index_and_lockfiles(index, chance, count):
    """Lockfiles that Cargo need not accept, but that have at most one version in each compatible range."""
    ranges = [["0.1.0", "0.1.1", "0.1.2"], ["0.2.0-rc.1", "0.2.0-rc.2", "0.2.0"], ["1.0.0+a", "1.0.0+b", "1.1.0"]]
    requirements = ["*", "^0", "^0.1", "~0.1.1", "=0.1.0", ">=0.1.1, <1.1", ">=0.2.0-rc.1", "<=1.0.0", "^1"]
    crates = list("abcde")
    for name, version in itertools.product(crates, itertools.chain(*ranges)):
        deps = [dependency(chance.choice(crates), chance.choice(requirements)) for _ in range(4)]
        line = release_line(name, version, deps, yanked=chance.random() < 0.2)
        index.files[f"1/{name}"] = index.files.get(f"1/{name}", b"") + line * chance.choice([1] * 9 + [2])
    index.commit()
    for _ in range(count):
        locked = [f"{name} {chance.choice(each)}" for name in crates for each in ranges if chance.random() < 0.6]
        entries = [lockfile(), *(lockfile(each).removeprefix(lockfile()) for each in locked)]
        yield b"".join(each + b"dependencies = " + orjson.dumps(chance.sample(locked, 3)) + b"\n" for each in entries)


@pytest.mark.slow
def test_the_first_release_predicts_and_applies_the_same_recipes(tmp_path, index, store):
    files = [tmp_path / f"{number}.lock" for number in range(150)]
    for file, data in zip(files, random_index_and_lockfiles(index, random.Random(1), len(files)), strict=True):
        file.write_bytes(data)
    store.sync()
    first, its_store = released(FIRST_RELEASE), ("--store", tmp_path / "its-store")
    first.run("sync", "--index", index.path, "--jobs", "1", *its_store)
    answers = [orjson.loads(line) for line in first.run("find", *files, "--json", *its_store).stdout.splitlines()]
    assert {pin["reason"] for answer in answers for pin in answer["pins"]} == {
        "superseded",
        "yanked",
        "edge",
        "duplicate",
    }
    for file, theirs in zip(files, answers, strict=True):
        ours = store.client.find(file)
        assert (ours["pins"], ours["recipe"]) == (theirs["pins"], theirs["recipe"])
    serve = ("serve", "--port", "0", *map(str, its_store))
    with subprocess.Popen(
        [*first.command, *serve], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            for answer, crate in zip(answers[:40], itertools.cycle("abcde")):
                with urlopen(f"{url}/index/{answer['recipe']}/1/{crate}") as reply:
                    assert reply.read() == apply_recipe(
                        parse_recipe(answer["recipe"]), crate, index.files[f"1/{crate}"]
                    )
        finally:
            server.terminate()
