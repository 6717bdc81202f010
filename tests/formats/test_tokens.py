"""A token in the query of a git URL, in replies, recipes and encoded lockfiles."""

import json

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.recipes.recipe import parse_recipe
from tests.support.indexes import lockfile
from tests.support.released import SECOND_RELEASE, released
from tests.support.stores import fails

SOURCE = f"git+https://example.invalid/b?private_token=s3cret?branch=next#{'a' * 40}"
DATA = lockfile("a 1.0.0") + f'[[package]]\nname = "b"\nversion = "1.0.0"\nsource = "{SOURCE}"\n'.encode()


def test_a_token_reaches_no_reply_and_what_the_second_release_made_still_opens(index, store, tmp_path):
    index.publish("a", "1.0.0")
    store.sync()
    answer = store.client.find(DATA)
    recipe = parse_recipe(answer["recipe"])
    assert "s3cret" not in repr((answer, recipe, store.audit(DATA))) and "?branch=next#" in repr(recipe)
    assert recipe.describes(parse_lockfile(DATA.replace(b"s3cret", b"renewed")))
    with fails("invalid_lockfile", "holds credentials", culprits=["b 1.0.0"]):
        store.client.encode(DATA)
    with fails("invalid_lockfile", "line 2 holds credentials"):
        store.client.encode(b"# See\n# https://example.invalid/?token=s3cret\n" + lockfile())

    (tmp_path / "Cargo.lock").write_bytes(DATA)
    options = (tmp_path / "Cargo.lock", "--store", store.path, "--json")
    found, encoded = (json.loads(released(SECOND_RELEASE).run(each, *options).stdout) for each in ("find", "encode"))
    assert parse_recipe(found["recipe"]).describes(parse_lockfile(DATA))
    assert store.client.decode(encoded["encoded"]) == DATA
    assert "s3cret" not in repr([store.client.show(each) for each in (found["recipe"], encoded["encoded"])])
