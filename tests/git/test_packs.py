import random
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockpoint.errors import LockpointError
from lockpoint.git import packs
from lockpoint.git.fetched import index_pack
from lockpoint.git.local import LocalRepository
from lockpoint.git.pack_index import PackIndex, index_row, write_index
from tests.support.indexes import git, rewritten_index
from tests.support.stores import Store, fails


@pytest.mark.parametrize("by_offset", ["true", "false"])
def test_any_order_of_reads_gives_gits_bytes(index, monkeypatch, by_offset):
    monkeypatch.setattr("lockpoint.git.pack_cache._QUEUE_BYTES", 2_000)
    monkeypatch.setattr("lockpoint.git.pack_cache._SMALL_BYTES", 500)
    for number in range(20):
        index.publish("serde", f"1.{number}.0")
        if number > 10:  # so that each file is most like its neighbours, and git chains their deltas
            index.delete("serde", f"1.{number - 11}.0")
    git(index.path, "-c", f"repack.useDeltaBaseOffset={by_offset}", "repack", "-adf")
    expected = {name: git(index.path, "cat-file", kind, name) for name, kind in objects_of(index.path).items()}
    assert b"chain length = 2" in git(index.path, "verify-pack", "-s", *index.path.glob("objects/pack/*.idx"))
    for compressed_bytes in (0, 3_000, 1 << 20):
        monkeypatch.setattr("lockpoint.git.pack_cache._COMPRESSED_BYTES", compressed_bytes)
        repository = LocalRepository(str(index.path))
        for name in random.Random(0).choices(list(expected), k=500):
            assert repository.read(name) == expected[name], compressed_bytes


def objects_of(repository):
    listing = git(repository, "cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objecttype)")
    return dict(map(str.split, listing.decode().splitlines()))


def test_reading_across_long_chains_applies_each_delta_only_a_few_times(tmp_path, monkeypatch):
    """The caches are to these 2,000 files as the real ones are to 80,000."""
    monkeypatch.setattr("lockpoint.git.pack_cache._QUEUE_BYTES", 300_000)
    monkeypatch.setattr("lockpoint.git.pack_cache._COMPRESSED_BYTES", 800_000)
    applied = Mock(side_effect=packs.apply_delta)
    monkeypatch.setattr(packs, "apply_delta", applied)
    path = rewritten_index(tmp_path / "rewritten.git", 500)
    blobs = [name for name, kind in objects_of(path).items() if kind == "blob"]
    repository = LocalRepository(str(path))
    assert len(blobs) == 2_000 and all(map(repository.read, blobs))
    assert len(blobs) * 0.9 < applied.call_count < len(blobs) * 4


@pytest.mark.parametrize("by_offset", ["true", "false"])
def test_a_pack_gets_the_index_that_git_gives_it(tmp_path, by_offset):
    path = rewritten_index(tmp_path / "rewritten.git", 100)
    git(path, "-c", f"repack.useDeltaBaseOffset={by_offset}", "repack", "-adf")
    [pack] = path.glob("objects/pack/*.pack")
    assert index_pack(pack.read_bytes()).data == pack.with_suffix(".idx").read_bytes()


@given(st.dictionaries(st.binary(min_size=3, max_size=3), st.integers(12, 1 << 40), max_size=60), st.binary(max_size=2))
def test_an_index_finds_each_id_and_no_other_however_unevenly_they_are_spread(offsets, shared):
    offsets = {(shared + start).ljust(20, b"\x01"): offset for start, offset in offsets.items()}
    index = PackIndex(write_index((index_row(each, offset, 0) for each, offset in offsets.items()), bytes(20)))
    assert {each: index.offset(each) for each in offsets} == offsets
    assert not any(index.offset(each[:-1] + b"\x02") for each in offsets)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["idx", "pack"])
def test_no_flipped_bit_in_a_clone_gives_another_store_or_a_traceback(tmp_path, index, store, suffix):
    for number in range(4):
        index.publish("serde", f"1.{number}.0")
        index.publish(f"crate{number}", "1.0.0")
        if number == 1:
            index.squash()
    git(index.path, "repack", "-adf")
    git(index.path, "prune-packed")
    store.sync(everything=True)
    [file] = index.path.glob(f"objects/pack/*.{suffix}")
    file.chmod(0o644)
    whole, chance, refused = file.read_bytes(), random.Random(0), 0
    for attempt in range(120):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        file.write_bytes(damaged)
        other = Store(tmp_path / f"store-{attempt}", index.path)
        try:
            other.sync(everything=True)
        except LockpointError as error:
            assert error.code == "upstream_unavailable" and "is damaged" in error.message
            refused += 1
        else:
            assert other.contents() == store.contents()
    assert refused > 40


def test_a_loose_object_under_anothers_id_is_refused(index, store):
    commits = index.publish("a", "1.0.0"), index.publish("a", "2.0.0")
    blobs = [git(index.path, "rev-parse", f"{commit}:1/a").decode().strip() for commit in commits]
    first, second = (index.path / "objects" / blob[:2] / blob[2:] for blob in blobs)
    first.unlink()
    first.write_bytes(second.read_bytes())
    with fails("upstream_unavailable", f"damaged.*{blobs[0]}"):
        store.sync()
