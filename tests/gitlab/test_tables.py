"""Both tables keep the same promises, and DynamoDB's batches keep to its limits."""

import random

import pytest
from botocore.exceptions import ConnectTimeoutError, ReadTimeoutError

from lockpoint.gitlab.cache.dynamodb import DynamoTable
from lockpoint.gitlab.cache.items import Item
from lockpoint.gitlab.errors import CacheDown
from tests.gitlab.harness import Site, on_both_tables

LATER = 4_000_000_000
MANY = {f"key/{number}": Item(1, b"%d" % number, LATER) for number in range(130)}


@on_both_tables
def test_values_of_any_size_come_back(table):
    noise = random.Random(1).randbytes(800_000)
    for sizes in ((1, 350_000, 350_001, 800_000), (800_000, 1, 700_000, 400_000)):
        items = {f"big/{n}": Item(1, noise[-size:], None if n else LATER) for n, size in enumerate(sizes)}
        table.put(items)
        assert table.get([*items, *items, "absent"]) == items


@on_both_tables
def test_a_claim_holds_until_it_expires(table):
    item = Item(1, b"-", LATER)
    assert [table.claim("key", item, now) for now in (0, LATER - 1, LATER)] == [True, False, True]


def test_a_value_that_lost_a_part_is_absent(dynamodb):
    name, client = dynamodb
    table = DynamoTable(name, client)
    table.put({"big": Item(1, bytes(400_000), LATER)})
    (part,) = client.get_item(TableName=name, Key={"pk": {"S": "big"}})["Item"]["parts"]["L"]
    client.delete_item(TableName=name, Key={"pk": part})
    assert table.get(["big"]) == {}


class Throttled:
    """A client that processes only so much of each batch. moto never leaves writes unprocessed."""

    def __init__(self, client, share):
        self.client, self.share, self.sizes = client, share, {"get": [], "write": []}

    def batch_get_item(self, RequestItems):
        ((name, request),) = RequestItems.items()
        assert request["ConsistentRead"]
        self.sizes["get"].append(len(request["Keys"]))
        now, later = request["Keys"][: self.share], request["Keys"][self.share :]
        reply = self.client.batch_get_item(RequestItems={name: {"Keys": now}}) if now else {"Responses": {}}
        return {**reply, "UnprocessedKeys": {name: {"Keys": later}} if later else {}}

    def batch_write_item(self, RequestItems):
        ((name, writes),) = RequestItems.items()
        self.sizes["write"].append(len(writes))
        self.client.batch_write_item(RequestItems={name: writes[: self.share]})
        return {"UnprocessedItems": {name: writes[self.share :]}}


def test_batches_are_full_and_what_is_unprocessed_is_sent_again(dynamodb):
    client = Throttled(dynamodb[1], 20)
    table = DynamoTable(dynamodb[0], client)
    table.put(MANY)
    assert table.get(MANY) == MANY
    assert (max(client.sizes["get"]), max(client.sizes["write"])) == (100, 25)


def test_keys_that_stay_unprocessed_are_a_failure_and_not_absent(dynamodb):
    with pytest.raises(CacheDown, match="throttled"):
        DynamoTable(dynamodb[0], Throttled(dynamodb[1], 0)).get(MANY)


@pytest.mark.parametrize("timeout", [ConnectTimeoutError, ReadTimeoutError])
def test_a_hung_table_holds_up_one_read_in_30_seconds_and_loses_no_yank(gitlab, token, dynamodb, release, timeout):
    name, client = dynamodb
    release()
    site, waits = Site(gitlab, DynamoTable(name, client, gitlab.now), token, cache_releases_older_than="0s"), []
    right = site.lines()

    def hang(**_):
        waits.append(gitlab.clock_offset)
        raise timeout(endpoint_url="the table")

    client.meta.events.register("before-call", hang)
    for gitlab.clock_offset in (0, 0, 0, 31, 31):
        assert site.lines() == right
    assert waits == [0, 31]

    client.meta.events.unregister("before-call", hang)
    assert site.yank().status == 200
    gitlab.clock_offset = 62
    assert site.lines()["1.0.0"]["yanked"] is True
    assert site.calls_for() == ["packages"]
