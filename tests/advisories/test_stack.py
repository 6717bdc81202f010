"""Advisories through the real handlers, on moto."""

import pytest

from lockpoint.apps.demo.made_up_index import START
from tests.stack.deployment import deployed
from tests.stack.watching import Watching
from tests.support.advisories import AdvisoryDb, ids
from tests.support.indexes import lockfile

pytestmark = pytest.mark.slow

ONE = "RUSTSEC-2024-0001"


def test_the_schedule_mirrors_them_and_a_failure_stops_neither_the_index_nor_an_alert(tmp_path, index, caplog):
    index.publish("acorn", "1.0.0")
    with deployed(IndexUrl=index.path, AdvisoriesUrl=tmp_path / "db") as stack:
        stack.fill({})
        watching = Watching(stack)
        watching.put("app", lockfile("acorn 1.0.0"))
        index.yank("acorn", "1.0.0")
        watching.mirror()
        assert [ids(each["came"]) for each in watching.alerts()] == [["yanked:acorn@1.0.0"]]
        assert {each.outcome for each in caplog.records if each.msg == "advisories"} == {"failed"}

        AdvisoryDb(tmp_path / "db").add(ONE, "acorn", at=START + 60)
        watching.mirror()
        watching.put("app", lockfile("acorn 1.0.0") + b"\n")
        watching.mirror()
        [alert] = watching.alerts()
        assert ids(alert["came"]) == [f"vulnerable:acorn@1.0.0/{ONE}"]
