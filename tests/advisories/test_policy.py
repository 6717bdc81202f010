"""`lockpoint.toml`, and the ignores of cargo-audit and cargo-deny."""

from datetime import UTC, datetime, timedelta

import pytest

from lockpoint.queries.policy import Policy, parse_policy
from tests.support.advisories import ids
from tests.support.released import SECOND_RELEASE, released
from tests.support.stores import fails, served

ONE, TWO, BAD = "RUSTSEC-2024-0001", "RUSTSEC-2024-0002", "RUSTSEC-2024-0003"
VULNERABLE, YANKED = f"vulnerable:acorn@1.0.0/{ONE}", "yanked:birch@1.0.0"
TODAY = datetime.now(UTC).date()
GIT_PACKAGE = b'\n[[package]]\nname = "fork"\nversion = "1.0.0"\nsource = "git+https://me:secret@example.invalid/x#1"\n'


def ignore(until=TODAY + timedelta(days=2), **fields):
    lines = [f'{key} = "{value}"' for key, value in {"reason": "We never call it", **fields}.items()]
    return "\n".join(["[[ignore]]", *lines, f"until = {until}\n"])


@pytest.fixture
def file(world):
    world.publish("acorn 1.0.0")
    world.publish("birch 1.0.0")
    world.index.yank("birch", "1.0.0")
    world.db.add(ONE, "acorn", aliases=["CVE-2024-1"])
    world.db.add(TWO, "birch", informational="unsound")
    world.sync()
    return world.lock("acorn 1.0.0", "birch 1.0.0")


def test_what_each_policy_leaves(world, file):
    policies = {
        ("lockpoint.toml", ignore(advisory=ONE)): [YANKED],
        ("lockpoint.toml", ignore(advisory="CVE-2024-1")): [YANKED],
        ("lockpoint.toml", ignore(advisory=ONE, crate="birch")): [VULNERABLE, YANKED],
        ("lockpoint.toml", ignore(crate="birch@1.0.0", kind="yanked")): [VULNERABLE],
        ("lockpoint.toml", 'deny = ["unsound"]'): [VULNERABLE, YANKED, f"unsound:birch@1.0.0/{TWO}"],
        ("lockpoint.toml", f'min-age = "60d"\n{ignore(crate="birch")}'): ["young:acorn@1.0.0", VULNERABLE],
        (".cargo/audit.toml", f'[advisories]\nignore = ["{ONE}"]\nseverity_threshold = "low"'): [YANKED],
        ("deny.toml", f'[advisories]\nignore = [{{ id = "{ONE}", reason = "No" }}, "birch@1.0"]\n[bans]'): [],
        ("deny.toml", '[advisories]\nignore = ["acorn", { crate = "birch:<2" }]'): [VULNERABLE],
        (".deny.toml", f'[advisories]\nignore = ["{ONE}", "birch@1.0.1"]'): [YANKED],
    }
    (file.parent / ".cargo").mkdir()
    for (name, text), expected in policies.items():
        (file.parent / name).write_text(text)
        assert ids(world.store.audit(file)["findings"]) == expected, text
        (file.parent / name).unlink()
    assert ids(world.store.audit(file, ignore=[ONE])["findings"]) == [YANKED]
    assert ids(world.store.audit(file, ignore=[VULNERABLE])["findings"]) == [YANKED]


def test_an_ignore_that_has_expired_or_matches_nothing_is_reported(world, file):
    policy = ignore(TODAY - timedelta(days=1), advisory=ONE) + ignore(crate="elm") + ignore(crate="birch")
    (file.parent / "lockpoint.toml").write_text(policy + ignore(crate="acorn", kind="unverified"))
    [report] = world.audit(file, "--json").objects
    assert ids(report["findings"]) == [VULNERABLE] and report["ignored"][0]["reason"] == "We never call it"
    assert report["warnings"] == [
        f"The ignore {ONE} in app/lockpoint.toml expired on {TODAY - timedelta(days=1)}.",
        "The ignore elm in app/lockpoint.toml matched nothing.",
    ]
    (file.parent / ".git").mkdir()
    world.lock("acorn 1.0.0", folder="app/fuzz")
    errors = world.audit("app").stderr
    assert "expired" in errors and errors.count("matched nothing") == errors.count("The ignore elm") == 1


def test_malware_is_hidden_only_by_an_ignore_that_names_its_kind(world, file):
    world.db.add(BAD, "acorn", categories=["malicious"])
    world.sync()
    (file.parent / "deny.toml").write_text(f'[advisories]\nignore = ["{BAD}"]')
    policy = file.parent / "lockpoint.toml"
    policy.write_text(ignore(advisory=BAD) + ignore(crate="acorn") + ignore(crate="birch"))
    assert ids(world.store.audit(file)["findings"]) == [f"malicious:acorn@1.0.0/{BAD}"]
    policy.write_text(policy.read_text() + ignore(advisory=BAD, kind="malicious"))
    assert world.store.audit(file)["findings"] == []


def test_the_policy_is_found_above_the_input_but_only_within_its_repository(world, file):
    (policy := world.folder / "lockpoint.toml").write_text(ignore(advisory=ONE) + ignore(kind="yanked"))
    world.audit(file, status=1)
    world.audit(file, "--policy", policy, status=0)
    world.audit("-", input=file.read_bytes(), status=0)
    (world.folder / ".git").mkdir()
    world.audit(file, status=0)
    (file.parent / ".git").touch()
    world.audit(file, status=1)
    assert "no such file" in world.audit(file, "--policy", "missing.toml", status=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('min_age = "7d"', "no key `min_age`. Write `min-age`"),
        (ignore(advisory=ONE).replace("until", "untill"), "Write `until`"),
        (f'[[ignore]]\nadvisory = "{ONE}"', "reason"),
        (ignore(), "must name"),
        (ignore(kind="yankd"), "no kind 'yankd'"),
        (ignore(crate="acorn@1"), "whole version"),
        (ignore(advisory=ONE, until='"soon"'), "until"),
        ('deny = ["unsafe"]', "takes only"),
        ('min-age = "7"', "min-age"),
        ('allowed-sources = ["gitlab.example.com"]', "not a URL"),
        ("min-age = 7d", "not TOML"),
    ],
)
def test_a_mistake_in_the_policy_is_an_error(text, message):
    with fails("invalid_request", message):
        parse_policy("lockpoint.toml", text.encode())


@pytest.mark.parametrize(
    ("source", "is_allowed"),
    [
        ("", True),
        ("sparse+https://index.crates.io/", True),
        ("git+https://git.example.com/acme/tools/a.git?branch=main#abc", True),
        ("sparse+https://token@GIT.example.com/acme/index/", True),
        ("git+https://git.example.com/acme-evil/a#abc", False),
        ("git+https://git.example.com/acme/../evil/a#abc", False),
        ("git+https://git.example.com/acme/%2e%2e/evil/a#abc", False),
        ("git+https://evil.invalid/.example.com/acme/a#abc", False),
        ("git+https://git.example.com@evil.invalid/acme/a#abc", False),
        ("git+https://evil.invalid\\@git.example.com/acme/a#abc", False),
        ("git+http://git.example.com/acme/a#abc", False),
        ("registry+https://evil.invalid/index", False),
    ],
)
def test_allowed_sources(source, is_allowed):
    assert Policy(allowed_sources=("https://*.example.com/acme/*",)).allows_source(source) == is_allowed


def test_the_policy_applies_with_a_server_of_this_release_and_of_the_last(world, file):
    file.write_bytes(file.read_bytes() + GIT_PACKAGE)
    (file.parent / "lockpoint.toml").write_text(f'allowed-sources = []\nmin-age = "60d"\n{ignore(crate="birch")}')
    expected = [("young", "acorn"), ("vulnerable", "acorn"), ("source_not_allowed", "fork")]
    for command in ({}, {"command": released(SECOND_RELEASE).command}):
        with served(world.store, **command) as url:
            result = world.run("audit", file, "--url", url, "--json", status=1)
            world.run("audit", file, "--url", url, "--advisories", world.db.path, status=2)
        [report] = result.objects
        assert [(each["kind"], each["name"]) for each in report["findings"]] == expected
        assert (report["advisories"] is None) == bool(command) and "secret" not in result.output
        del expected[1]
