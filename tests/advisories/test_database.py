"""Reading advisories from git, and keeping them in a store."""

import random
import time

import pytest

from lockpoint.advisories.advisory import parse_advisory
from lockpoint.advisories.sources import MirroredAdvisories
from lockpoint.advisories.store import HEAD_KEY
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError
from lockpoint.git.access import GitAccess
from lockpoint.git_settings import advisory_repository
from lockpoint.times import DAY, format_time
from tests.support.advisories import AdvisoryDb, advisories_in, advisory_text, found_by_cargo_audit, ids
from tests.support.git_server import git_server
from tests.support.indexes import git, lockfile
from tests.support.released import FIRST_RELEASE, SECOND_RELEASE, released
from tests.support.stores import Watched, fails, recording, served

ONE, TWO = "RUSTSEC-2024-0001", "RUSTSEC-2024-0002"
OLD_LAYOUT = f'[advisory]\nid = "{ONE}"\npackage = "acorn"\ntitle = "Old"\npatched_versions = [">= 1.1.0"]\n'


def database(blobs):
    return MirroredAdvisories(blobs).advisories("now")


@pytest.mark.parametrize(
    ("patched", "safe", "affected"),
    [
        (">= 1.2.3", "1.2.3 1.2.3+build 2.0.0-alpha.1", "1.2.2 1.2.3-rc.1"),
        ("^0.3.4", "0.3.4 0.3.9-pre", "0.3.3 0.4.0-0 0.4.0"),
        ("1.2.3", "1.9.0", "2.0.0-alpha"),
        ("~1.2", "1.2.0 1.2.9", "1.3.0-rc.1"),
        ("> 1", "1.0.1 1.0.1-0", "1.0.0"),
        ("<= 0.2", "0.2.0 0.2.0+b", "0.2.1"),
        ("= 0.5", "0.5.0", "0.5.1"),
    ],
)
def test_versions_are_compared_by_plain_order(patched, safe, affected):
    advisory, _ = parse_advisory("x.md", advisory_text(ONE, "a", [patched]).encode())
    versions = f"{safe} {affected}".split()
    assert [each for each in versions if advisory.affects(parse_version(each))] == affected.split()


def test_random_ranges_affect_what_they_do_for_cargo_audit(world):
    chance, files = random.Random(24), {}
    versions = [f"{a}.{b}.{c}{pre}" for a in (0, 1, 2) for b in (0, 1) for c in (0, 1) for pre in ("", "-rc.1")]
    for number in range(1, 120):
        bound = chance.choice([chance.choice(versions), "0", "1", "0.0", "0.1", "1.1"])
        ranges = {
            chance.choice(["patched", "unaffected"]): [chance.choice([">", ">=", "<", "<=", "=", "^", "~"]) + bound]
        }
        fields = chance.choice([{}, {"withdrawn": "2024-01-01"}, {"categories": ["malicious"]}])
        fields = chance.choice([fields, fields, {"informational": chance.choice(["unsound", "unmaintained"])}])
        id = f"RUSTSEC-2019-{number:04}"
        files[f"crates/acorn/{id}.md"] = advisory_text(id, "acorn", **ranges, **fields)
    world.db.write(files)
    world.sync()
    file = world.lock(*(f"acorn {each}" for each in versions))
    expected = found_by_cargo_audit(world.db.path, file)
    assert len(expected) > 500 and advisories_in(world.store.audit(file)) == expected


@pytest.mark.parametrize("change", [lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text])
def test_a_file_saved_on_windows_reads_the_same(change):
    text = advisory_text(ONE, "a", [">= 1"], title="A title")
    assert parse_advisory("x.md", change(text).encode()) == parse_advisory("x.md", text.encode())


def test_an_advisory_counts_from_its_first_commit_until_it_is_withdrawn(world, method):
    world.publish("acorn 1.0.0")
    db, start = world.db, world.index.time + DAY
    db.write({"crates/acorn/RUSTSEC-0000-0000.toml": OLD_LAYOUT.replace(ONE, "RUSTSEC-0000-0000")}, at=start)
    added = db.write({"crates/acorn/RUSTSEC-0000-0000.toml": None, f"crates/acorn/{ONE}.toml": OLD_LAYOUT})
    moved = db.write({f"crates/acorn/{ONE}.toml": None, f"crates/acorn/{ONE}.md": advisory_text(ONE, "acorn")})
    withdrawn = db.add(ONE, "acorn", withdrawn="2019-02-02")
    again = db.add(ONE, "acorn")
    deleted = db.write({f"crates/acorn/{ONE}.md": None})
    client = world.client(method)

    def since(at):
        return [each["at"] for each in client.audit(lockfile("acorn 1.0.0"), at=at and format_time(at))["findings"]]

    assert since(None) == since(added - 1) == since(withdrawn) == since(deleted) == []
    assert since(added) == since(moved) == since(withdrawn - 1) == [format_time(added)]
    assert since(again) == [format_time(again)]


def test_an_advisory_from_a_branch_counts_from_its_merge(world):
    db = world.db
    git(db.path, "switch", "-c", "draft")
    db.add(ONE, "acorn")
    git(db.path, "switch", "main")
    git(db.path, "merge", "--no-ff", "--no-commit", "draft")
    merged = db.write({}, at=db.time + DAY)
    db.sync(world.store.blobs)
    assert [each.periods[0].since for each in database(world.store.blobs).all()] == [merged]


@pytest.mark.parametrize(
    "bad", [b"\xff\xfe", "no TOML", "```toml\n[advisory\n```\n", advisory_text(TWO, "birch", ["soon"])], ids=range(4)
)
def test_a_bad_file_loses_no_other_and_its_crate_does_not_pass(world, bad):
    world.publish("acorn 1.0.0")
    world.publish("birch 1.0.0")
    world.today()
    world.db.write({f"crates/acorn/{ONE}.md": advisory_text(ONE, "acorn"), f"crates/birch/{TWO}.md": bad})
    sources = ["--index", world.index.path, "--advisories", world.db.path, "--jobs", 1]
    assert (
        f"crates/birch/{TWO}.md cannot be read"
        in world.run("sync", "--store", world.store.path, *sources, status=0).stderr
    )
    assert ids(world.store.audit(lockfile("acorn 1.0.0", "birch 1.0.0"))["findings"]) == [
        f"vulnerable:acorn@1.0.0/{ONE}",
        f"advisory_unreadable:birch@1.0.0/{TWO}",
    ]
    world.db.add(TWO, "birch", ">= 1")
    world.sync()
    assert world.store.audit(lockfile("birch 1.0.0"))["findings"] == []


def test_an_audit_reads_only_the_locked_crates_advisories(world):
    world.db.write(
        {f"crates/c{n}/RUSTSEC-2024-{n:04}.md": advisory_text(f"RUSTSEC-2024-{n:04}", f"c{n}") for n in (1, 2)}
    )
    world.db.sync(world.store.blobs)
    watched, calls = recording(world.store.blobs)
    assert list(database(watched).of_crates(["C1", "other"])) == ["C1"]
    assert [key.split("/")[1:3] for _, key in calls] == [["head"], ["crates", "c1"]]


def test_a_sync_says_which_crates_changed_and_an_idle_one_writes_nothing(world):
    db, blobs = world.db, world.store.blobs
    db.add(ONE, "acorn")
    db.add(TWO, "Birch", categories=["malicious"])
    first = db.sync(blobs)
    watched, calls = recording(blobs)
    assert db.sync(watched) == first and {verb for verb, _ in calls} == {"get"}
    db.write({"README.md": "Other words"})
    assert db.sync(blobs).revision == first.revision
    db.write({f"crates/Birch/{TWO}.md": None})
    db.sync(blobs)
    assert database(blobs).changed_since(first.revision) == {"birch"}
    assert database(blobs).changed_since(0) == {"acorn", "birch"}
    assert [(each.kind, bool(each.period_at(None))) for each in database(blobs).all()] == [
        ("vulnerable", True),
        ("malicious", False),
    ]


def test_a_sync_that_stops_leaves_the_earlier_advisories_whole(world):
    db, blobs = world.db, world.store.blobs
    db.add(ONE, "acorn")
    db.sync(blobs)
    db.add(TWO, "acorn")

    def fail(verb, key):
        if (verb, key) == ("put", HEAD_KEY):
            raise LockpointError("store_unavailable", "Down.")

    with fails("store_unavailable"):
        db.sync(Watched(blobs, fail))
    assert [each.id for each in database(blobs).of_crates(["acorn"])["acorn"]] == [ONE]
    db.sync(blobs)
    assert [each.id for each in database(blobs).of_crates(["acorn"])["acorn"]] == [ONE, TWO]


def test_a_lost_object_is_an_error_until_it_is_repaired(world):
    world.publish("acorn 1.0.0")
    world.db.add(ONE, "acorn")
    world.sync()
    file, store = world.lock("acorn 1.0.0"), ["--store", world.store.path, "--index", world.index.path]
    world.store.blobs.delete(world.store.blobs.keys("advisories/crates/"))
    assert "check --repair" in world.audit(file, status=3).stderr
    assert "advisories/crates/acorn/" in world.run("check", *store, status=1).stdout
    world.run("check", "--repair", *store, status=0)
    world.run("check", *store, status=0)
    world.audit(file, status=1)


def test_advisories_that_were_not_checked_for_a_day_are_stale(world, monkeypatch):
    world.publish("acorn 1.0.0")
    world.db.add(ONE, "acorn")
    with monkeypatch.context() as patch:
        earlier = time.time() - DAY - 60
        patch.setattr(time, "time", lambda: earlier)
        world.db.sync(world.store.blobs)
    world.today()
    world.store.sync()
    file = world.lock("acorn 1.0.0")
    assert world.audit(file, "--json", status=3).objects[0]["error"]["code"] == "mirror_stale"
    world.audit(file, "--at", "head", status=1)
    world.audit(file, "--advisories", "none", status=0)
    world.db.sync(world.store.blobs)  # the same commit, two years old
    world.audit(file, status=1)


def test_a_sync_whose_clock_was_ahead_holds_back_no_later_one(world, monkeypatch):
    with monkeypatch.context() as patch:
        later = time.time() + 365 * DAY
        patch.setattr(time, "time", lambda: later)
        world.db.sync(world.store.blobs)
    world.db.add(ONE, "acorn")
    world.db.sync(world.store.blobs)
    assert [each.id for each in database(world.store.blobs).all()] == [ONE]


def test_a_failure_to_fetch_stops_neither_the_index_nor_passes_an_audit(world):
    world.publish("acorn 1.0.0")
    world.today()
    file, sync = (
        world.lock("acorn 1.0.0"),
        ["sync", "--store", world.store.path, "--index", world.index.path, "--jobs", 1],
    )
    with git_server(world.folder) as server:
        sync += ["--advisories", f"{server.url}/later"]
        assert "Cannot update the advisories" in world.run(*sync, status=3).stderr
        assert world.store.head.last.id == world.index.tip
        assert "no advisories yet" in world.audit(file, "--at", "head", status=3).stderr
        later = AdvisoryDb(world.folder / "later")
        later.add(ONE, "acorn")
        assert world.run(*sync, "--json", status=0).objects[0]["advisories"]["commit"] == later.tip
    assert "Cannot update the advisories" in world.run(*sync, status=0).stderr  # those in the store are still fresh
    world.audit(file, status=1)


def test_a_store_without_advisories_says_so_and_gains_them_at_a_sync(world):
    world.publish("acorn 1.0.0")
    world.db.add(ONE, "acorn")
    world.today()
    file, sync = (
        world.lock("acorn 1.0.0"),
        ["sync", "--store", world.store.path, "--index", world.index.path, "--jobs", 1],
    )
    world.run(*sync, status=0)
    assert "No advisories were checked" in world.audit(file, status=0).stdout
    assert world.audit(file, "--json", status=0).objects[0]["advisories"] is None
    world.audit(file, "--advisories", world.db.path, status=1)
    world.run(*sync, "--advisories", world.db.path, status=0)
    assert "will go stale" in world.run(*sync, status=0).stderr
    assert world.audit(file, "--json").objects[0]["advisories"] == {
        "commit": world.db.tip,
        "at": format_time(world.db.time),
    }
    world.run(*sync, "--advisories", "none", status=0)
    world.audit(file, status=0)


@pytest.mark.slow
@pytest.mark.parametrize("release", [FIRST_RELEASE, SECOND_RELEASE, None])
def test_nothing_passes_on_a_store_whose_advisories_never_came_or_were_lost(world, release):
    world.publish("acorn 1.0.0")
    world.db.add(ONE, "acorn", at=world.index.time, categories=["malicious"])
    world.today()
    store, index = ["--store", world.store.path], ["--index", world.index.path]
    if release:
        released(release).run("sync", *store, *index)
    else:
        world.sync()
        world.store.blobs.delete([HEAD_KEY])
    file, yesterday = world.lock("acorn 1.0.0"), format_time(int(time.time()) - DAY)
    git(file.parent, "init")
    commands = [
        ["audit", file],
        ["audit", file, "--at", yesterday],
        ["diff", world.lock(folder="old"), file],
        ["exposure", file.parent],
    ]
    for command in commands:
        assert "no advisories until its next sync" in world.run(*command, *store, status=3).stderr
        world.run(*command, *store, "--advisories", "none", status=0)
    with served(world.store) as url:
        assert "no advisories until its next sync" in world.run("audit", file, "--url", url, status=3).stderr
    assert "No advisories were checked" in world.audit(file, "--at", "head", status=0).stdout
    world.run("sync", *store, *index, "--advisories", world.db.path, "--jobs", 1, status=0)
    for command in commands:
        world.run(*command, *store, status=1)


def test_another_kind_of_repository_is_no_database(world):
    world.publish("acorn 1.0.0")
    file = world.lock("acorn 1.0.0")
    result = world.run("audit", file, "--index", world.index.path, "--advisories", world.index.path, status=3)
    assert "is not an advisory database" in result.stderr


def test_a_shallow_clone_answers_for_now_and_not_for_the_past(world):
    world.publish("acorn 1.0.0")
    added = world.db.add(ONE, "acorn", at=world.index.time + DAY)
    world.db.write({}, at=added + DAY)
    git(world.folder, "clone", "--depth=1", world.db.path.as_uri(), "shallow")
    audit = ["audit", world.lock("acorn 1.0.0"), "--index", world.index.path, "--advisories", "shallow"]
    world.run(*audit, status=1)
    assert "shallow clone" in world.run(*audit, "--at", format_time(added), status=3).stderr


def test_the_default_is_rustsec_and_the_indexs_token_stays_with_its_host():
    access = GitAccess(token="secret")
    assert advisory_repository(None, None, access).name == "https://github.com/rustsec/advisory-db"
    assert advisory_repository(None, "https://example.invalid/index", access) is None
    assert advisory_repository("none", None, access) is None
    for host, token in (("example.invalid", "secret"), ("other.invalid", "")):
        repository = advisory_repository(f"https://{host}/db", "https://example.invalid/index", access)
        assert repository.upstream.session.access.token == token


def test_history_shows_a_crates_advisories(world):
    world.publish("acorn 1.0.0")
    world.publish("acorn 1.1.0")
    added = world.db.add(ONE, "acorn", ">= 1.1.0", title="Too \x1b[31m long")
    withdrawn = world.db.add(ONE, "acorn", ">= 1.1.0", title="Too \x1b[31m long", withdrawn="2024-01-01")
    world.sync()
    assert world.run("history", "acorn", "--store", world.store.path, status=0).stdout.splitlines()[3:-1] == [
        f"{ONE}: vulnerable, since {format_time(added)}, withdrawn at {format_time(withdrawn)}",
        r"  Too \x1b[31m long",
        f"  https://rustsec.org/advisories/{ONE}.html",
        "  affects 1.0.0; patched: >= 1.1.0",
    ]
    assert world.store.client.history("acorn@1.1.0")["advisories"] == []
