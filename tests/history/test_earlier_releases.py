"""What the code of releases 0.1 and 0.2 stored, opened with today's."""

import random
import subprocess
from functools import partial

import orjson
import pytest
from msgspec.structs import replace

from lockpoint.apps.lambdas.scheduled import run_mirror
from lockpoint.errors import Remedy
from lockpoint.history.codec import encode
from lockpoint.history.objects.summaries import PARTS
from lockpoint.history.store import StoreHistory
from lockpoint.mirror.check import Check
from lockpoint.recipes.recipe import LockedEdge, parse_recipe
from tests.support.direct import Direct
from tests.support.git_server import git_server
from tests.support.histories import CRATES, Truth, grow, outcome, random_lockfiles
from tests.support.indexes import lockfile
from tests.support.released import FIRST_RELEASE, SECOND_RELEASE, released
from tests.support.stores import Store, Watched, cli, fails, names, recording

pytestmark = pytest.mark.slow
both_releases = pytest.mark.parametrize("release", [FIRST_RELEASE, SECOND_RELEASE])


def sync_with(release, store, *flags):
    released(release).run("sync", "--index", store.index, "--store", store.path, *flags)


def differences(store):
    check = Check(store.blobs, store.upstream())
    check.everything(repair=False)
    return check.differences


def objects_of_a(store, kinds=("shards", "lines")):
    return store.contents([store.head.key(kind, "a") for kind in kinds])


def put_back(store, objects):
    for key, data in objects.items():
        store.overwrite(key, lambda _, data=data: data)


def findings(store):
    audit = Store(store.path, store.index).client.audit(lockfile("a 1.0.0"), at="head")
    return [each["kind"] for each in audit["findings"]]


@both_releases
def test_a_store_opens_whole_and_goes_on_growing(tmp_path, index, store, release):
    ours, chance = Store(tmp_path / "ours", index.path), random.Random(3)
    for everything in (False, True):
        grow(index, chance, 25)
        index.squash()
        grow(index, chance, 5)
        ours.sync(everything=everything)
        sync_with(release, store, *["--all"] * everything)
    truth, backend = Truth(index.path), store.client.backend
    for packages in random_lockfiles(0, 40):
        assert outcome(partial(store.find, *packages)) == truth.answer(packages)
    for commit in truth.commits:
        served = backend.index_files(commit, [name.lower() for name in CRATES])
        assert served == [truth.files[commit, name] for name in CRATES]
    grow(index, chance, 5)
    assert (store.sync().out_of_date, ours.sync().out_of_date, differences(store)) == ([], [], {})
    may_differ = dict.fromkeys(["head", f"{store.head.generation}/changes"])
    assert store.contents() | may_differ == ours.contents() | may_differ


def test_the_revision_table_and_change_log_of_the_second_release_are_used(index, store):
    start = index.publish("a", "1.0.0")
    sync_with(SECOND_RELEASE, store)
    earlier = objects_of_a(store)
    index.yank("a", "1.0.0")
    sync_with(SECOND_RELEASE, store)
    assert StoreHistory(store.blobs).snapshot().changed_since(start) == {"a"}
    put_back(store, earlier)
    with fails("store_unavailable", "out of date"):
        findings(store)


def test_the_second_releases_recipes_and_encoded_lockfiles_open(tmp_path, index, store):
    index.publish("a", "1.0.0")
    index.publish("b", "1.0.0")
    sync_with(SECOND_RELEASE, store)
    source = "git+https://example.invalid/a#" + "1" * 40
    text = lockfile("a 1.0.0", "b 1.0.0").decode()
    crates_io = text.split('source = "')[1].partition('"')[0]
    needs = f'dependencies = [\n "a 1.0.0 ({source})",\n "a 1.0.0 ({crates_io})",\n "b",\n]\n'
    text = text.replace('version = "0.1.0"\n', f'version = "0.1.0"\n{needs}')
    text += f'\n[[package]]\nname = "a"\nversion = "1.0.0"\nsource = "{source}"\n'
    (tmp_path / "Cargo.lock").write_text(text)
    run = partial(released(SECOND_RELEASE).run, cwd=tmp_path)
    encoded = run("encode", "Cargo.lock", "--store", store.path).stdout.strip()
    assert encoded.startswith("lk1_") and cli("decode", encoded, "--store", store.path).stdout == text
    recipe = orjson.loads(run("find", "Cargo.lock", "--json", "--store", store.path).stdout)["recipe"]
    assert recipe == store.client.find(text.encode())["recipe"]
    edge = "app", "0.1.0", "a", "1.0.0", "path", source
    python = released(SECOND_RELEASE).command[:-2]
    second = subprocess.check_output([*python, "-c", _WITH_LOCKED_EDGE, recipe, *edge], text=True).strip()
    assert second.startswith("lp2_")
    assert parse_recipe(second) == replace(parse_recipe(recipe), locked_edges=frozenset({LockedEdge(*edge)}))


# Only `verify` makes such a recipe, and it needs Cargo.
_WITH_LOCKED_EDGE = """
import sys
from msgspec.structs import replace
from lockpoint.recipes.recipe import LockedEdge, parse_recipe
print(replace(parse_recipe(sys.argv[1]), locked_edges=frozenset({LockedEdge(*sys.argv[2:])})))
"""


def test_the_second_releases_search_cache_spares_todays_search_its_fetches(tmp_path, index):
    commit = index.publish("serde", "1.0.0")
    for number in range(5):
        index.publish("other", f"{number}.0.0")
    (tmp_path / "Cargo.lock").write_bytes(lockfile("serde 1.0.0"))
    with git_server(tmp_path) as server:
        url, cache = f"{server.url}/index.git", {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        released(SECOND_RELEASE).run("find", "--direct", "--index", url, tmp_path / "Cargo.lock", env_extra=cache)
        fetches = []
        for folder in (tmp_path / "cache" / "lockpoint", tmp_path / "empty"):
            server.reset()
            assert Direct(folder, url).commit("serde 1.0.0") == commit
            fetches.append(sum(request.is_fetch for request in server.log))
    assert fetches[0] < fetches[1] / 2


def test_a_sync_completes_the_revision_table_even_with_nothing_new(index, store):
    index.publish("a", "1.0.0")
    sync_with(FIRST_RELEASE, store)
    earlier = objects_of_a(store)
    index.yank("a", "1.0.0")
    sync_with(FIRST_RELEASE, store)
    index.publish("b", "1.0.0")
    sync_with(SECOND_RELEASE, store)  # which starts a table with only `b`
    assert store.commit("b 1.0.0")  # and this reader has cached that table
    store.sync()
    put_back(store, earlier)
    with fails("store_unavailable", "out of date"):
        store.client.audit(lockfile("a 1.0.0"), at="head")


@pytest.mark.parametrize("harm", ["old shard", "old shard and lines", "both lost"])
def test_an_object_that_was_out_of_date_before_the_table_hides_no_yank(index, store, harm):
    index.publish("a", "1.0.0")
    store.sync()
    earlier = objects_of_a(store, ["shards"] if harm == "old shard" else ["shards", "lines"])
    index.yank("a", "1.0.0")
    store.sync()
    store.blobs.delete([store.head.revisions_key, *earlier])
    put_back(store, {} if harm == "both lost" else earlier)
    assert "yanked" not in findings(store)
    if harm == "old shard":
        store.sync()
    else:
        assert "check --repair" in cli("sync", "--index", store.index, "--store", store.path, status=3).stderr
        with fails("store_unavailable", remedy=Remedy.REPAIR):
            findings(store)
        Check(store.blobs, store.upstream()).everything(repair=True)
    assert findings(store) == ["yanked"]


def test_the_scheduled_run_completes_the_table_within_its_time(index, store):
    for number in range(10):
        index.publish(f"crate{number}", "1.0.0")
    store.sync()
    table = store.contents([store.head.revisions_key])
    store.blobs.delete(list(table))
    run = partial(run_mirror, store.blobs, store.upstream(), fill=None)
    assert [run(lambda: 10)["outcome"] for _ in range(2)] == ["out_of_time"] * 2
    watched, calls = recording(store.blobs)
    assert run_mirror(watched, store.upstream(), lambda: 900, None)["outcome"] == "idle"
    assert calls.count(("put", *table)) == PARTS - 2 and store.contents(list(table)) == table


class Stopped(Exception):
    pass


def test_a_job_whose_markers_do_not_list_their_crates_hides_no_yank(index, store):
    """Release 0.1 left its markers empty."""

    def stop(verb, key):
        if verb == "put" and key.endswith("/revisions"):
            raise Stopped

    index.publish("a", "1.0.0")
    store.sync()
    earlier = objects_of_a(store)
    assert store.find("a 1.0.0")["yanked"] == []
    index.yank("a", "1.0.0")
    index.publish("b", "1.0.0")
    with pytest.raises(Stopped):
        store.sync(Watched(store.blobs, stop))
    for key in store.blobs.keys(f"work/{store.head.newer.id}/merged/"):
        store.overwrite(key, lambda _, key=key: encode(key, None))
    store.sync()
    assert names(store.find("a 1.0.0", "b 1.0.0")["yanked"]) == ["a 1.0.0"]
    put_back(store, earlier)
    with fails("store_unavailable", "out of date"):
        findings(store)


@pytest.mark.parametrize("corrector", ["sync", "check"])
def test_a_squash_that_the_first_release_took_for_the_start_is_corrected(index, store, corrector):
    commit = index.publish("a", "1.0.0")
    index.set_branch("snapshot-2024-01-01", commit)
    index.commit(f"Compact the index\n\nPrevious HEAD: {commit}", parents=[])
    sync_with(FIRST_RELEASE, store, "--all")
    assert store.find("a 1.0.0")["exact"] and store.commit("a 1.0.0") != commit
    check = Check(store.blobs, store.upstream())
    check.sample()
    assert list(check.differences) == list(differences(store)) == ["head"]
    store.sync() if corrector == "sync" else check.everything(repair=True)
    assert not store.find("a 1.0.0")["exact"]
    store.sync(everything=True)
    assert store.commit("a 1.0.0") == commit
