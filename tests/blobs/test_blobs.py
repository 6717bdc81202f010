"""Both stores keep one contract."""

import gc
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from moto import mock_aws

from lockpoint.blobs.base import Blob, ByteRange, Write
from lockpoint.blobs.location import open_blobs
from tests.support.stores import fails

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bucket():
    with mock_aws():
        boto3.client("s3").create_bucket(Bucket="bucket")
        yield "s3://bucket"


@pytest.fixture(params=["sqlite", "s3"])
def blobs(request, bucket, tmp_path):
    return open_blobs(str(tmp_path / "store") if request.param == "sqlite" else f"{bucket}/some/{tmp_path.name}")


def test_absent_keys_are_none(blobs):
    assert (blobs.get_many(["a", "b"]), blobs.get_ranges([ByteRange("a", 0, 1)]), blobs.keys("")) == (
        [None, None],
        [None],
        [],
    )


def test_a_write_needs_the_key_to_be_as_it_was_read(blobs):
    assert blobs.put_many([Write("a+b c", b"1", None), Write("gone", b"1", Blob(b"", "1"))]) == [True, False]
    first = blobs.get("a+b c")
    assert blobs.put_many([Write("a+b c", b"2", None)]) == [False]
    assert blobs.put_many([Write("a+b c", b"3", first)]) == [True]
    assert blobs.put_many([Write("a+b c", b"4", first)]) == [False]
    assert blobs.get("a+b c").data == b"3"


def test_ranges_listing_and_deleting(blobs):
    blobs.put_many([Write(key, b"0123456789", None) for key in ("w/1", "w/2", "x")])
    assert blobs.get_ranges([ByteRange("x", 2, 5), ByteRange("w/1", 9, 10)]) == [b"234", b"9"]
    assert blobs.keys("", limit=2) == ["w/1", "w/2"]
    blobs.delete(["w/1", "never there"])
    assert blobs.keys("w/") == ["w/2"]


def test_an_update_starts_again_when_another_writer_came_between(blobs):
    def append(_, data):
        if data is None:
            blobs.put_many([Write("key", b"theirs", None)])
        return (data or b"") + b"+ours"

    assert blobs.update(["key"], append) == 1
    assert blobs.get("key").data == b"theirs+ours"
    assert blobs.update(["key"], lambda _, data: data) == 0


def test_a_local_store_gives_any_number_of_keys_in_the_order_asked(tmp_path):
    blobs, stored = open_blobs(str(tmp_path)), [str(number) for number in range(0, 1_300, 2)]
    blobs.put_many([Write(key, key.encode(), None) for key in stored])
    keys = [str(number % 1_300) for number in range(1_400, 0, -1)]
    assert [blob and blob.data.decode() for blob in blobs.get_many(keys)] == [k if k in stored else None for k in keys]


def test_writers_that_create_a_local_store_at_once_lose_nothing(tmp_path):
    def add(number):
        open_blobs(str(tmp_path)).update(["key"], lambda _, data: (data or b"") + bytes([number]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(8)))
    assert sorted(open_blobs(str(tmp_path)).get("key").data) == list(range(8))


def test_a_store_on_a_read_only_mount_is_read_without_writing(tmp_path, monkeypatch):
    open_blobs(str(tmp_path)).put_many([Write("key", b"data", None)])
    gc.collect()
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions mean nothing to root
    blobs = open_blobs(str(tmp_path))
    assert (blobs.get("key").data, [file.name for file in tmp_path.iterdir()]) == (b"data", ["history.sqlite3"])
    with fails("store_unavailable", "readonly"):
        blobs.delete(["key"])


def test_reading_creates_no_store(tmp_path):
    assert open_blobs(str(tmp_path / "new")).get("head") is None
    assert not (tmp_path / "new").exists()


def test_a_store_that_cannot_be_read_is_not_an_empty_one(tmp_path, bucket):
    (tmp_path / "history.sqlite3").write_bytes(b"something else" * 100)
    with fails("store_unavailable"):
        open_blobs(str(tmp_path)).get("head")
    with fails("store_unavailable", "NoSuchBucket"):
        open_blobs("s3://absent").get("head")


def test_a_full_disk_is_named_and_loses_nothing(tmp_path, monkeypatch):
    open_blobs(str(tmp_path)).put_many([Write("kept", b"data", None)])
    connect = sqlite3.connect

    def connect_with_little_room(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 10")  # SQLite then fails as it does on a full disk
        return connection

    monkeypatch.setattr("sqlite3.connect", connect_with_little_room)
    blobs = open_blobs(str(tmp_path))
    with fails("disk_full", "history.sqlite3 is full"):
        blobs.put_many([Write("small", b"", None), Write("large", bytes(1 << 20), None)])
    assert blobs.keys("") == ["kept"]
