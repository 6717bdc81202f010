"""What users have stored must open in every later release. The samples are never written again."""

from pathlib import Path

import orjson
from hypothesis import given
from hypothesis import strategies as st

from lockpoint.blobs.base import Write
from lockpoint.history.codec import Decoder, encode
from lockpoint.history.objects.lines import apply, diff, join, split
from lockpoint.recipes.recipe import EdgePin, ExternalPackage, LockedEdge, SolePin, VersionPin, parse_recipe
from tests.support.stores import fails, names

SAMPLE = orjson.loads((Path(__file__).parent / "format-1.json").read_bytes())
FILES = st.none() | st.lists(st.sampled_from([b"a", b"b", b"c", b"", b"\xff\r"])).map(b"\n".join)


def test_a_format_1_store_opens_whole(store):
    store.blobs.put_many([Write(key, bytes.fromhex(data), None) for key, data in SAMPLE["store"].items()])
    answer = store.find("water 1.0.0", "kettle 1.0.0")
    assert (answer["commit"], names(answer["decided_by"])) == (SAMPLE["commit"], ["kettle 1.0.0"])
    assert store.client.backend.commit_at(answer["committed_at"]) == SAMPLE["commit"]
    assert store.client.backend.index_files(SAMPLE["commit"], ["water"]) == [SAMPLE["water"].encode()]
    assert parse_recipe(answer["recipe"]).expected.graph.hex() == SAMPLE["digest"]
    assert [job["kind"] for job in store.client.status()["jobs"]] == ["newer"]


def test_a_format_1_recipe_opens_whole():
    recipe = parse_recipe(SAMPLE["recipe"])
    assert (recipe.commit, recipe.format, recipe.expected.packages) == (SAMPLE["commit"], 3, 3)
    pins = recipe.versions, recipe.edges, recipe.sole, recipe.locked_edges
    assert (*pins, recipe.external_packages, recipe.unused_patches) == (
        {VersionPin("a", "1.0.0+b"), VersionPin("b", "1.0.0", "0123456789abcdef")},
        {EdgePin("p", "1.0.0", "a", "1.0.0+b", ">= 1, < 3")},
        {SolePin("a")},
        {LockedEdge("app", "0.1.0", "a", "1.0.0+b")},
        {ExternalPackage("g", "0.1.0", "git+https://example.invalid/g#abc")},
        {("u", "0.1.0", "git+https://example.invalid/u#abc")},
    )


def test_any_flipped_or_lost_byte_of_an_object_is_noticed():
    value = {"versions": list(range(50))}
    data = encode("key", value)
    for at in range(len(data)):
        with fails("store_unavailable"):
            Decoder(object)("key", data[:at])
        with fails("store_unavailable"):
            Decoder(object)("key", data[:at] + bytes([data[at] ^ 0x21]) + data[at + 1 :])
    with fails("store_unavailable", "belongs at key"):
        Decoder(object)("other", data)


@given(FILES, FILES)
def test_hunks_and_their_inverse_give_the_files_back(old, new):
    lines = split(old)
    inverse = apply(lines, diff(old, new))
    assert join(lines) == new
    apply(lines, inverse)
    assert join(lines) == old
