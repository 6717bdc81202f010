"""Takeovers, their variations, and honest releases that resemble them."""

import pytest

from lockpoint.apps.demo.made_up_index import dependency
from lockpoint.cargo.lookalikes import KnownNames
from lockpoint.times import format_time
from tests.review.lockfiles import days_ago, locked
from tests.support.advisories import ids

GOOD = ("0.3.8", "0.3.9")


def attack(world, helper="proc-macro1", aged=False, yanks=GOOD, twice=False, days=1, **fields):
    """A quiet crate gets a release, with a dependency on `helper` if there is one. Returns the two lockfiles."""
    for version in GOOD:
        world.publish(f"arrayref {version}")
    if helper and aged:
        world.publish(f"{helper} 1.0.0")
    days_ago(world, days)
    if helper and not aged:
        world.publish(f"{helper} 1.0.0")
    for version in ("0.3.10", "0.3.11")[not twice :]:
        world.publish(
            f"arrayref {version}", *[dependency(**{"name": helper, "requirement": "^1"} | fields)] * bool(helper)
        )
    for version in yanks:
        world.index.yank("arrayref", version)
    return locked("arrayref 0.3.9"), locked(f"arrayref 0.3.11 > {helper} 1.0.0" if helper else "arrayref 0.3.11")


def test_the_takeover_fails_and_the_review_says_why(world, method):
    sides = attack(world)
    report = world.client(method).diff(*sides)
    assert ids(report["findings"]) == ["suspicious:arrayref@0.3.11", "suspicious:proc-macro1@1.0.0"]
    reasons = " ".join(report["findings"][0]["reasons"])
    for words in ("adds a dependency on proc-macro1", "could pass for proc-macro2", "0.3.9, 0.3.8 are yanked"):
        assert words in reasons
    assert ("first release in 4" in reasons) == (method == "mirror")


@pytest.mark.parametrize(
    "variation",
    [
        {"yanks": ()},
        {"helper": "tinymember", "yanks": ()},
        {"helper": "arrayref-macros"},
        {"helper": "arrayref-macros", "yanks": ("0.3.9",)},
        {"aged": True, "yanks": ()},
        {"helper": "tinymember", "aged": True},
        {"helper": None},
        {"helper": None, "days": 20},
        {"helper": "tinymember", "yanks": (), "twice": True, "days": 20},
        {"helper": "tinymember", "yanks": (), "name": "serde", "package": "tinymember"},
        {"helper": "tinymember", "yanks": (), "kind": "build", "target": "cfg(unix)", "optional": True},
    ],
    ids=str,
)
def test_its_variations_fail(world, method, variation):
    sides = attack(world, **variation)
    assert "suspicious:arrayref@0.3.11" in ids(world.client(method).diff(*sides)["findings"])


def test_a_lockfile_cannot_hide_the_dependency_by_leaving_it_out(world):
    old, _ = attack(world, "tinymember", yanks=())
    assert ids(world.client("mirror").diff(old, locked("arrayref 0.3.11"))["findings"]) == [
        "suspicious:arrayref@0.3.11"
    ]


@pytest.mark.parametrize(
    ("honest", "notices"),
    [
        ({"helper": "arrayref-macros", "yanks": ()}, ["unusual"]),
        ({"helper": None, "yanks": ("0.3.9",)}, ["unusual"]),
        ({"helper": "memchr", "aged": True, "yanks": ()}, []),
        ({"helper": "tinymember", "yanks": (), "kind": "dev"}, []),
        ({"days": 40}, []),
    ],
    ids=str,
)
def test_honest_releases_and_those_that_have_stood_for_a_month_pass(world, method, honest, notices):
    sides = attack(world, **honest)
    report = world.client(method).diff(*sides)
    assert (report["findings"], [each["kind"] for each in report["notices"]]) == ([], notices)


def test_a_split_passes_after_its_mistakes_are_yanked(world, method):
    world.publish("acorn 1.0.0")
    days_ago(world, 2)
    world.publish("acorn-core 1.0.0")
    for version in ("1.1.0", "1.1.1", "1.1.2"):
        world.publish(f"acorn {version}", "acorn-core ^1")
    world.index.yank("acorn", "1.1.0")
    world.index.yank("acorn", "1.1.1")
    assert world.client(method).diff(locked("acorn 1.0.0"), locked("acorn 1.1.2 > acorn-core 1.0.0"))["findings"] == []


def test_an_advisory_explains_yanks(world):
    sides = attack(world, None)
    world.db.add("RUSTSEC-2024-0001", "arrayref", ">= 0.3.10")
    report = world.client("mirror").diff(*sides)
    assert report["findings"] == [] and [each["kind"] for each in report["fixed"]] == ["yanked", "vulnerable"]


def test_with_no_mirror_the_lines_own_times_are_enough(world, monkeypatch):
    def publish(*arguments):
        world.publish(*arguments, pubtime=format_time(world.index.time))

    publish("acorn 1.0.0")
    days_ago(world, 1)
    publish("tinymember 1.0.0")
    publish("acorn 1.0.1", "tinymember ^1")
    monkeypatch.setattr("lockpoint.queries.ages.Ages.commit", property(lambda _: pytest.fail("it went back")))
    report = world.client("direct").diff(locked("acorn 1.0.0"), locked("acorn 1.0.1 > tinymember 1.0.0"))
    assert ids(report["findings"]) == ["suspicious:acorn@1.0.1"] and all(e["published_at"] for e in report["changes"])


def test_a_mirror_that_starts_after_the_release_says_what_it_cannot_see(world):
    sides = attack(world, yanks=())
    world.today()
    world.index.squash()
    world.store.sync(since=world.index.time)
    assert "short_history" in world.store.client.diff(*sides)["warning_codes"]


def test_a_fix_is_never_suspicious_and_a_yank_warns_of_the_update(world, method):
    old, _ = attack(world, days=10)
    client = world.client(method)
    [finding] = client.audit(old)["findings"]
    assert (finding["kind"], finding["fix"], finding["avoid"]["version"]) == ("yanked", None, "0.3.11")
    [finding] = client.audit(old, ignore=["suspicious:arrayref@0.3.11", "suspicious:proc-macro1"])["findings"]
    assert finding["fix"]["version"] == "0.3.11" and "avoid" not in finding


def test_a_fix_does_not_bring_a_suspicious_release_with_it(world):
    world.publish("acorn 1.0.0")
    world.publish("acorn 1.0.1", "arrayref ^0.3")
    world.index.yank("acorn", "1.0.0")
    attack(world)
    report = world.client("mirror").audit(locked("acorn 1.0.0"))
    assert report["findings"][0]["fix"] is None and report["plan"]["commands"] == []


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("proc-macro1", "proc-macro2"),
        ("proc-macro-en", "proc-macro2"),
        ("rustdecimal", "rust_decimal"),
        ("lazystatic", "lazy_static"),
        ("if-cfg", "cfg-if"),
        ("serd", "serde"),
        ("tokoi", "tokio"),
        ("acorn-rs", "acorn"),
        ("sha1", None),
        ("acorn-core", None),
        ("h3", None),
    ],
)
def test_names_that_pass_for_others(name, known):
    assert KnownNames(["acorn"]).resembled_by(name) == known
