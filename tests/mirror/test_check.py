import orjson
import pytest
from click.testing import CliRunner

from lockpoint.apps.cli.main import main
from lockpoint.blobs.base import Write
from lockpoint.errors import Remedy
from lockpoint.history.objects.lines import CrateLines
from tests.support.stores import Store, fails


@pytest.fixture
def filled(index, store):
    index.publish("old", "1.0.0")
    index.squash()
    index.publish("crate", "1.0.0")
    store.sync()
    store.earlier = store.contents()
    index.yank("crate", "1.0.0")
    index.yank("crate", "1.0.0", False)
    index.publish("crate", "2.0.0")
    store.sync(everything=True)
    return store


def check(store, *flags, status):
    result = CliRunner().invoke(main, ["check", "--store", store.path, "--index", store.index, "--json", *flags])
    assert result.exit_code == status, result.output
    return {each["key"].partition("/")[2] for each in orjson.loads(result.stdout)["differences"]}


def without_the_yank(key, data):
    lines = CrateLines.from_bytes(key, data)
    for at in sorted(lines.edits)[1:3]:
        del lines.edits[at]
    return lines.to_bytes()


HARM = {
    "deleted": lambda store, key: store.blobs.delete([key]),
    "garbled": lambda store, key: store.overwrite(key, lambda data: data[:-5] + b"xxxxx"),
    "stale": lambda store, key: store.overwrite(key, lambda _: store.earlier[key]),
    "thinned": lambda store, key: store.overwrite(key, lambda data: without_the_yank(key, data)),
}


def test_a_sound_store_has_no_difference(filled):
    assert check(filled, status=0) == check(filled, "--all", status=0) == set()


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        *(("shards/crate", harm) for harm in ("deleted", "garbled", "stale")),
        *(("lines/crate", harm) for harm in HARM),
        *(("pages/0", harm) for harm in ("deleted", "stale")),
        ("commits/", "garbled"),
        ("revisions", "garbled"),
    ],
)
def test_each_kind_of_harm_is_named_and_repaired(filled, name, harm):
    sound = filled.contents()
    key = next(key for key in sound if key.partition("/")[2].startswith(name))
    HARM[harm](filled, key)
    if name != "commits/":  # a sample need not meet that partition
        assert check(filled, status=1) == {name}
    assert check(filled, "--all", status=1) == check(filled, "--repair", status=0) == {key.partition("/")[2]}
    assert {**filled.contents(), "head": b""} == {**sound, "head": b""}


def test_a_repair_ends_what_a_reader_has_cached(filled):
    HARM["stale"](filled, filled.head.key("shards", "crate"))
    filled.blobs.delete([filled.head.revisions_key])  # so that the reader takes the stale shard and keeps it
    assert filled.commit("crate 1.0.0")
    with fails("store_unavailable", "out of date", remedy=Remedy.REPAIR):
        filled.find("crate 2.0.0")
    check(filled, "--repair", status=0)
    assert filled.commit("crate 2.0.0") == filled.head.last.id


def test_a_crate_that_git_never_had_is_named_and_emptied(tmp_path, index, filled):
    twin, tip = Store(tmp_path / "twin", index.path), index.tip
    twin.blobs.put_many([Write(key, data, None) for key, data in filled.earlier.items()])
    index.commit("Another take", parents=[twin.head.last.id])
    index.publish("forged", "1.0.0")
    twin.sync()
    index.set_branch("master", tip)
    filled.blobs.put_many([Write(key, data, None) for key, data in twin.contents().items() if key.endswith("forged")])
    assert filled.commit("forged 1.0.0")
    assert check(filled, "--repair", status=0) == {"lines/forged"}
    with fails("unknown_version"):
        filled.find("forged 1.0.0")


def test_a_repair_lets_a_sync_that_met_the_damage_finish(index, filled):
    HARM["garbled"](filled, filled.head.key("lines", "crate"))
    commit = index.publish("crate", "3.0.0")
    with fails("store_unavailable", remedy=Remedy.REPAIR):
        filled.sync()
    check(filled, "--repair", status=0)
    filled.sync()
    assert filled.commit("crate 3.0.0") == commit
    assert check(filled, "--all", status=0) == set()
