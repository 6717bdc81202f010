"""What a review lists, and what it fails for."""

import json

import pytest
import urllib3

from lockpoint import Client
from tests.review.lockfiles import locked, moves
from tests.support.advisories import ids
from tests.support.stores import fails, served

ONE, TWO = "RUSTSEC-2024-0001", "RUSTSEC-2024-0002"
GIT, FORK = (f"git+https://github.com/{owner}/acorn" for owner in ("acme", "stranger"))
A, B = "a" * 40, "b" * 40
PRIVATE = "registry+https://registry.example/index"


@pytest.fixture
def client(world):
    for release in ("acorn 1.0.0", "acorn 1.0.1", "acorn 2.0.0", "acorn 2.1.0", "birch 1.0.0", "cedar 1.0.0"):
        world.publish(release)
    return world.client("mirror")


def test_it_lists_what_moved_and_why(client):
    old = locked("acorn 1.0.0", "birch 1.0.0 > acorn 2.1.0", "member 0.1.0 path")
    report = client.diff(old, locked("acorn 1.0.1", "cedar 1.0.0 > acorn 2.0.0", "member 0.2.0 path"))
    assert [
        (*move, each["kind"], each["via"]) for move, each in zip(moves(report), report["changes"], strict=True)
    ] == [
        ("acorn", "1.0.0", "1.0.1", "upgraded", ["app"]),
        ("acorn", "2.1.0", "2.0.0", "downgraded", ["app", "cedar"]),
        ("birch", "1.0.0", None, "dropped", ["app"]),
        ("cedar", None, "1.0.0", "added", ["app"]),
    ]
    assert [bool(each["published_at"]) for each in report["changes"]] == [True, True, False, True]
    assert report["findings"] == []


@pytest.mark.parametrize("formats", [(1, 2), (2, 4), (3, 4), (4, 1)])
def test_a_change_of_format_alone_is_no_change(client, formats):
    def of_format(number):
        branch = "a%2Fb" if number == 4 else "a/b"
        return locked("birch 1.0.0", f"acorn 1.0.0 {GIT}?branch={branch}#{A}", format=number)

    report = client.diff(*map(of_format, formats))
    assert (report["changes"], report["findings"], report["formats"]) == ([], [], list(formats))


def test_it_fails_only_for_what_the_change_brings(world, method):
    for release in ("acorn 1.0.0", "acorn 1.0.1", "acorn 1.0.2", "birch 1.0.0", "cedar 1.0.0", "cedar 1.0.1"):
        world.publish(release)
    world.index.yank("birch", "1.0.0")
    world.db.add(ONE, "acorn", ">= 1.0.2")
    world.db.add(TWO, "cedar", categories=["malicious"])
    client = world.client(method)

    def review(old, new):
        report = client.diff(locked("birch 1.0.0", *old), locked("birch 1.0.0", *new))
        return ids(report["findings"]), ids(report["fixed"]), len(report["warnings"])

    assert review(["acorn 1.0.0"], ["acorn 1.0.1"]) == ([], [], 1)
    assert review(["acorn 1.0.0"], ["acorn 1.0.2"]) == ([], [f"vulnerable:acorn@1.0.0/{ONE}"], 0)
    assert review(["acorn 1.0.2"], ["acorn 1.0.0"]) == ([f"vulnerable:acorn@1.0.0/{ONE}"], [], 0)
    assert review(["cedar 1.0.0"], ["cedar 1.0.1"]) == ([f"malicious:cedar@1.0.1/{TWO}"], [], 0)
    assert review(["acorn 1.0.0"], [f"acorn 1.0.0 {FORK}#{A}"]) == (["source_changed:acorn@1.0.0"], [], 0)
    [finding] = client.diff(locked(), locked("acorn 1.0.0"))["findings"]
    assert finding["fix"]["version"] == "1.0.2"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (
            ["acorn 1.0.0"],
            [f"acorn 1.0.0 {FORK}#{A}"],
            "from crates.io, and now comes from https://github.com/stranger",
        ),
        (["acorn 1.0.0"], [f"acorn 9.0.0 {FORK}#{A}"], "stranger"),
        (["acorn 1.0.0"], ["birch 1.0.0 > acorn 1.0.0", f"acorn 1.0.0 {FORK}#{A}"], "stranger"),
        ([f"acorn 1.0.0 {GIT}#{A}"], [f"acorn 1.0.0 {FORK}#{A}"], "stranger"),
        ([f"acorn 1.0.0 {PRIVATE}"], ["acorn 1.0.1"], "now comes from crates.io"),
        (["acorn 1.0.0 path"], ["acorn 1.0.0"], "from a local folder"),
        (["acorn 1.0.0"], ["acorn 1.0.0 path"], "from a local folder"),
        (["acorn 1.0.0"], [f"acorn 1.0.0 git+https://me:secret@host.example/acorn#{A}"], "https://host.example"),
        (["acorn 1.0.0"], ["birch 1.0.0 > acorn 1.0.0", "acorn 1.0.1 path"], "now comes from a local folder"),
        (["acorn 1.0.0"], ["acorn 1.0.0 > acorn 1.0.0 path"], "now comes from a local folder"),
        ([f"acorn 1.0.0 {PRIVATE}", "birch 1.0.0 > acorn 1.0.0"], ["acorn 1.0.0", "birch 1.0.0"], "app took it from"),
        (
            [f"acorn 1.0.0 {GIT}#{A}"],
            [f"acorn 1.0.0 git+https://stranger.example\\@github.com/acme/acorn#{B}"],
            "now comes from https://stranger.example/",
        ),
        ([f"acorn 1.0.0 {GIT}?rev=aaaaaaa#{A}"], [f"acorn 1.0.0 {GIT}?rev=aaaaaaa#{B}"], f"but {B} is locked"),
        ([f"acorn 1.0.0 {GIT}?tag=v1#{A}"], [f"acorn 1.0.0 {GIT}?tag=v1#{B}"], "Its tag v1 stood for"),
        ([f"acorn 1.0.0 {GIT}#{A}"], [f"acorn 1.0.0 {GIT}?rev=refs/pull/7/head#{B}"], "anyone may have written"),
        ([f"acorn 1.0.0 {GIT}#{A}"], [f"acorn 1.0.0 {GIT}"], "names no commit"),
    ],
)
def test_another_source_is_a_finding(client, old, new, reason):
    report = client.diff(locked(*old), locked(*new), ignore=["acorn"])
    [finding] = report["findings"]
    assert finding["kind"] == "source_changed" and reason in finding["reasons"][0] and "secret" not in str(report)


def test_another_commit_of_the_same_repository_is_only_listed(client):
    report = client.diff(locked(f"acorn 1.0.0 {GIT}#{A}"), locked(f"acorn 1.0.0 {GIT}.git?tag=v1#{B}"))
    assert report["findings"] == [] and len(report["skipped"]) == 1
    assert report["changes"][0]["compare_url"] == f"https://github.com/acme/acorn/compare/{A}...{B}"


@pytest.mark.parametrize(
    ("old", "new", "checksum", "kind"),
    [
        ("acorn 1.0.0", "acorn 1.0.0", None, "source_changed"),
        ("acorn 1.0.0", "acorn 1.0.1", None, "source_changed"),
        ("birch 1.0.0", "acorn 1.0.0", None, "source_changed"),
        ("acorn 1.0.0", "acorn 1.0.0", "ab" * 32, "checksum_mismatch"),
        (f"acorn 1.0.0 {PRIVATE}", f"acorn 1.0.0 {PRIVATE}", "ab" * 32, "source_changed"),
    ],
)
def test_a_lost_or_changed_checksum_is_a_finding(client, old, new, checksum, kind):
    report = client.diff(locked(old), locked(new, checksums={"acorn": checksum}))
    assert [each["kind"] for each in report["findings"]] == [kind]


@pytest.mark.parametrize("references", [("branch=main",) * 2, ("rev=aaaaaaa", f"rev={B}"), ("tag=v1", "rev=20240101")])
def test_an_honest_update_of_a_git_dependency_passes(client, references):
    old, new = (locked(f"acorn 1.0.0 {GIT}?{name}#{commit}") for name, commit in zip(references, (A, B), strict=True))
    assert client.diff(old, new)["findings"] == []


def test_a_member_is_not_taken_for_its_published_namesake(client):
    old, new = locked("acorn 1.0.1 path > acorn 1.0.0"), locked("acorn 1.0.2 path > acorn 1.0.1")
    report = client.diff(old, new)
    assert (moves(report), report["findings"]) == ([("acorn", "1.0.0", "1.0.1")], [])


def test_a_first_dependency_needs_a_checksum_too(client):
    report = client.diff(locked(), locked("acorn 1.0.0", checksums={"acorn": None}))
    assert ids(report["findings"]) == ["source_changed:acorn@1.0.0"]


def test_another_checksum_fails_where_the_index_cannot_judge_it(client):
    report = client.diff(locked("acorn 9.0.0"), locked("acorn 9.0.0", checksums={"acorn": "ab" * 32}))
    assert ids(report["findings"]) == ["unknown:acorn@9.0.0"]


def test_over_http(client, world):
    old, new = locked("acorn 1.0.0"), locked(f"acorn 1.0.0 {FORK}#{A}", "birch 1.0.0")
    with served(world.store) as url, Client(url=url) as remote:

        def post(body, query=""):
            reply = urllib3.request("POST", f"{url}/v1/diff{query}", body=json.dumps(body))
            return reply.status, reply.json()

        expected = client.diff(old, new, at="head")
        assert post({"old": old.decode(), "new": new.decode()}, "?at=head") == (200, expected)
        assert remote.diff(old, new, at="head") == expected
        assert remote.diff(remote.encode(old)["encoded"], old)["changes"] == []
        assert moves(post({"old": None, "new": old.decode()})[1]) == [("acorn", None, "1.0.0")]
        for bad in ({"old": old.decode()}, {"old": None, "new": None}, {"old": old.decode(), "new": ""}, [], "\ud800"):
            assert post(bad)[0] == 400, bad
        with fails("invalid_lockfile", "In the new lockfile"):
            remote.diff(old, b"SECRET=1")
