"""S3 throttles, stalls and drops connections. Each gives a retry or a named error."""

import random
import uuid
from contextlib import closing

import pytest

from lockpoint.blobs.s3 import S3Blobs
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.history.store import StoreHistory
from lockpoint.queries.find import find
from tests.support.indexes import lockfile
from tests.support.s3_stand_in import s3_stand_in
from tests.support.stores import fails

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stand_in():
    with s3_stand_in() as s3:
        yield s3


@pytest.fixture
def s3(stand_in, monkeypatch):
    """The product's own client, with shorter waits, on a prefix of its own."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    for module in ("aws", "s3"):
        monkeypatch.setattr(f"lockpoint.blobs.{module}.READ_SECONDS", 0.5)
    monkeypatch.setenv("AWS_ENDPOINT_URL", stand_in.url)
    stand_in.control(faults=[])
    stand_in.prefix = uuid.uuid4().hex
    with closing(S3Blobs("bucket", stand_in.prefix)) as stand_in.blobs:
        yield stand_in


def test_a_sync_rides_out_throttling_and_lost_replies(index, store, s3):
    for name in "abc":
        index.publish(name, "1.0.0")
        index.squash()
    chance = random.Random(1)
    s3.control(
        faults=[f for _ in range(20) for f in (chance.choice(["throttle", "throttle", "hang"]), None, None, None)]
    )
    store.sync(s3.blobs, everything=True)
    store.sync(everything=True)
    keys = s3.blobs.keys("")
    assert dict(zip(keys, (blob.data for blob in s3.blobs.get_many(keys)), strict=True)) == store.contents()


@pytest.mark.parametrize("fault", ["throttle", "hang", "cut", "deny"])
def test_a_shard_that_cannot_be_read_is_no_unknown_version(index, store, s3, fault):
    commit = index.publish("a", "1.0.0")
    store.sync(s3.blobs)
    history, wanted = StoreHistory(s3.blobs), parse_lockfile(lockfile("a 1.0.0"))
    s3.control(faults=[None, *[fault] * 20])
    with fails("store_unavailable"):
        find(history, wanted)
    s3.control(faults=[])
    assert find(history, wanted)["commit"] == commit


@pytest.mark.parametrize("fault", ["throttle", "hang", "cut"])
def test_a_signed_read_that_fails_once_is_made_again(s3, fault):
    s3.replace({f"{s3.prefix}/key": b"some bytes"})
    first = s3.blobs.get("key")
    s3.control(faults=[fault])
    assert (s3.blobs.get("key"), s3.control()) == (first, {"GET": 2})
