"""Advisories for watched lockfiles, through the real handlers. Each test has its own crates."""

from types import SimpleNamespace

import pytest

from lockpoint.advisories.store import HEAD_KEY
from lockpoint.blobs.location import open_blobs
from lockpoint.times import DAY
from tests.stack.crashes import check_alerts, crashing_at_every_step
from tests.stack.deployment import deployed, sample
from tests.stack.watching import Watching
from tests.stack.world import sample_index
from tests.support.advisories import AdvisoryDb, advisory_text, ids
from tests.support.indexes import lockfile

ID, WITHDRAWN = "RUSTSEC-2024-0001", {"withdrawn": "2024-02-01"}


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advisories")
    index, db = sample_index(folder), AdvisoryDb(folder / "advisories")
    for name in ("Acorn", "beech", "cedar", "elm"):
        for version in ("1.0.0", "1.0.1", "1.0.2"):
            index.publish(name, version)
    index.time += 4 * DAY
    index.commit()
    with deployed(IndexUrl=index.path, AdvisoriesUrl=db.path) as stack:
        stack.fill({})
        (watching := Watching(stack)).mirror()
        yield SimpleNamespace(watching=watching, db=db)


@pytest.fixture
def watching(deployment):
    yield deployment.watching
    deployment.watching.forget_all()


@pytest.fixture
def db(deployment, watching):
    watching.mirror()
    return deployment.db


def test_an_advisory_sends_one_message_with_its_fix_and_reads_only_the_files_that_it_concerns(watching, db):
    watching.watch({"old": lockfile("Acorn 1.0.0"), "new": lockfile("Acorn 1.0.1"), "other": lockfile("beech 1.0.0")})
    db.add(ID, "Acorn", ">=1.0.1")
    assert watching.mirror() == ["old"]
    [alert] = watching.alerts()
    assert alert["summary"] == f"New: vulnerable Acorn 1.0.0 ({ID})."
    assert alert["fixes"] == [f"Acorn 1.0.0 ({ID}): fix: cargo update -p Acorn@1.0.0 --precise 1.0.1"]
    assert alert["came"] == watching.audit("old")["findings"]
    assert (watching.mirror(), watching.alerts()) == ([], [])

    db.add(ID, "Acorn", ">=1.0.1", title="Other words")
    assert (watching.mirror(), watching.alerts()) == (["old"], [])

    db.add(ID, "Acorn", ">=1.0.2", unaffected=["<1.0.1"])
    assert watching.mirror() == ["new", "old"]
    assert [summary[:4] for _, summary in watching.summaries()] == ["New:", "Gone"]

    db.add(ID, "Acorn", ">=1.0.2", unaffected=["<1.0.1"], **WITHDRAWN)
    assert watching.mirror() == ["new"]
    [alert] = watching.alerts()
    assert (ids(alert["went"]), alert["came"], alert["fixes"]) == ([f"vulnerable:Acorn@1.0.1/{ID}"], [], [])
    assert "fix" not in alert["went"][0]


def test_a_notice_is_told_apart_from_the_findings(watching, db):
    watching.watch({"a": lockfile("beech 1.0.0")})
    db.add("RUSTSEC-2024-0002", "beech", informational="unmaintained")
    watching.mirror()
    db.write({"crates/beech/RUSTSEC-2024-0002.md": None})
    watching.mirror()
    came, went = watching.alerts()
    assert ids(came["notices_came"]) == ids(went["notices_went"]) == ["unmaintained:beech@1.0.0/RUSTSEC-2024-0002"]
    assert came["came"] == went["went"] == []


def test_an_advisory_reaches_a_release_that_the_mirror_never_had(watching, db):
    watching.watch({"a": lockfile("lure 1.0.0"), "b": lockfile("absent 1.0.0")})
    watching.alerts()
    db.add("RUSTSEC-2024-0003", "lure", categories=["malicious"])
    assert watching.mirror() == ["a"]
    assert watching.summaries() == [("watched/a", "New: malicious lure 1.0.0 (RUSTSEC-2024-0003).")]


def test_very_many_advisories_at_once_make_one_message_that_fits(watching, db):
    watching.watch({"a": lockfile("cedar 1.0.0")})
    names = [f"RUSTSEC-2025-{number:04}" for number in range(400)]
    db.write({f"crates/cedar/{id}.md": advisory_text(id, "cedar", [">=1.0.2"], title="é" * 500) for id in names})
    watching.mirror()
    [alert] = watching.alerts()
    assert alert["omitted"] and len(alert["came"]) + alert["omitted"] == 400
    db.write({f"crates/cedar/{id}.md": None for id in names})


def test_an_advisory_is_not_gone_while_the_advisories_cannot_be_synced(watching, db):
    db.add("RUSTSEC-2024-0004", "widget", ">=1.1.0")
    watching.mirror()
    watching.watch({"a": lockfile("widget 1.0.0")})
    assert len(watching.alerts()) == 1
    open_blobs(watching.stack.outputs["Store"]).delete([HEAD_KEY])
    away = db.path.rename(db.path.with_name("away"))
    assert (watching.mirror(), watching.audit("a")["advisories"], watching.alerts()) == (["a"], None, [])
    away.rename(db.path)
    assert (watching.mirror(), len(watching.audit("a")["findings"]), watching.alerts()) == (["a"], 1, [])


def test_no_crash_after_an_advisory_loses_its_message(watching, db):
    """The crashes of the audits themselves are in test_watching.py."""
    watching.watch({"a": lockfile("elm 1.0.0")})
    id = "RUSTSEC-2024-0005"

    def prepare(number):
        db.add(id, "elm", ">=1.0.1", **(WITHDRAWN if number % 2 else {}))
        return "Gone" if number % 2 else "New"

    def run():
        watching.stack.invoke("mirror", sample("mirror"))

    for news, crashed_in in crashing_at_every_step(watching.stack, prepare, run, at_least=8):
        watching.deliver()
        check_alerts(watching.alerts(), f"{news}: vulnerable elm 1.0.0 ({id}).", crashed_in)
