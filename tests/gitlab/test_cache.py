"""What the cache spares GitLab, and that it never changes an answer for longer than it says."""

import hashlib
import zlib

import pytest

from lockpoint.gitlab.cache.dynamodb import DynamoTable
from lockpoint.gitlab.cache.sqlite import FILE_NAME
from tests.gitlab import crates
from tests.gitlab.double import DAY, DEVELOPER, REPORTER, GitLab, Reply, refusal
from tests.gitlab.harness import Site, on_both_tables

HOUR = 3600
CACHED = ["packages"]
AFRESH = ["package_files", "packages"]
COLD = ["download", *AFRESH]


def upload_again(gitlab, package, age_days=0):
    """A change made directly in GitLab."""
    name = f"{package.name}-{package.version}.crate"
    gitlab.add_file(package, name, package.latest(name).content + b"\0", age_days)


def items(dynamodb, kind=""):
    name, client = dynamodb
    return [item for item in client.scan(TableName=name)["Items"] if f"/{kind}" in item["pk"]["S"]]


@on_both_tables
def test_the_clock_crosses_the_threshold_and_then_the_expiry(site, gitlab, release, log):
    package = release(age_days=0)
    assert site.calls_for() == COLD
    gitlab.clock_offset = 7 * DAY - 60
    assert site.calls_for() == site.calls_for() == AFRESH

    gitlab.clock_offset = 7 * DAY + 60
    assert site.calls_for() == AFRESH
    assert site.calls_for() == CACHED
    assert {"CacheHits": 1, "MetadataHits": 1, "GitLabCalls": 1}.items() <= log[-1].items()
    assert {"CacheMisses": 1, "MetadataMisses": 1, "GitLabCalls": 3}.items() <= log[0].items()

    before = package.checksum
    upload_again(gitlab, package)
    gitlab.clock_offset += 17.7 * HOUR  # an hour and a tenth of 7 days is 17.8
    assert site.lines()["1.0.0"]["cksum"] == before
    gitlab.clock_offset += 0.2 * HOUR
    assert site.lines()["1.0.0"]["cksum"] == package.checksum != before


def test_age_is_that_of_the_newest_file_so_a_republish_shows_at_once(site, gitlab, release):
    package = release()
    gitlab.add_file(package, "notes.txt", b"", age_days=1)
    assert site.calls_for() == COLD
    upload_again(gitlab, package)
    assert site.lines()["1.0.0"]["cksum"] == package.checksum


def test_a_deleted_and_republished_version_is_never_stale(site, project, release):
    release(links="old")
    site.lines()
    project.packages.clear()
    assert site.index().status == 404
    package = release(links="new", files={"widget-1.0.0.crate": b"new"})
    line = site.lines()["1.0.0"]
    assert (line["links"], line["cksum"]) == ("new", package.checksum)


@pytest.mark.parametrize("setting", [None, "", " "])
def test_without_the_setting_metadata_is_cached_and_no_checksum_is(gitlab, token, dynamodb, release, setting):
    package = release(files={"metadata.json": None})
    site = Site(gitlab, DynamoTable(*dynamodb), token, cache_releases_older_than=setting)
    assert (site.calls_for(), site.calls_for()) == (COLD, AFRESH)
    (item,) = items(dynamodb)
    assert package.checksum not in item["pk"]["S"] + zlib.decompress(item["value"]["B"]).decode()


def test_dynamodbs_ttl_is_later_for_an_older_release_up_to_the_cap(gitlab, token, dynamodb, release):
    ids = [release(f"1.{age}.0", age_days=age).id for age in (10, 20, 100, 1000)]
    Site(gitlab, DynamoTable(*dynamodb), token, cache_max_ttl="5 days").lines()
    expiries = {item["pk"]["S"].split("/")[-1]: int(item["expires_at"]["N"]) for item in items(dynamodb, "release")}
    assert [round((expiries[str(id)] - gitlab.now()) / HOUR) for id in ids] == [25, 49, 120, 120]


@pytest.mark.parametrize("tighter", [{"cache_max_ttl": "1h"}, {"cache_releases_older_than": "1 year"}])
def test_tightened_settings_apply_to_items_already_stored(new_site, gitlab, release, tighter):
    release()
    new_site().lines()
    gitlab.clock_offset = 2 * HOUR
    assert new_site().calls_for() == CACHED
    assert new_site(**tighter).calls_for() == AFRESH


def test_metadata_in_use_is_never_fetched_again(site, gitlab, release):
    release()
    site.lines()
    for _ in range(8):
        gitlab.clock_offset += 40 * DAY
        assert site.calls_for() == AFRESH


def test_a_cached_file_list_whose_metadata_was_replaced_heals_itself(site, gitlab, release):
    package = release()

    def before(call):
        if call.kind == "download":
            raise Reply(429, headers={"Retry-After": "600"})

    gitlab.before = before
    assert site.index().status == 503
    gitlab.before = lambda call: None
    gitlab.add_file(package, "metadata.json", crates.metadata_bytes(crates.package("widget", "1.0.0", links="z")))
    assert site.lines()["1.0.0"]["links"] == "z"


@on_both_tables
def test_a_line_over_dynamodbs_item_limit_is_cached(site, release):
    features = {hashlib.sha256(b"%d" % number).hexdigest(): [] for number in range(25_000)}
    assert len(zlib.compress("".join(features).encode())) > 800_000
    release(features=features, age_days=0)
    site.lines()
    assert site.calls_for() == AFRESH
    assert site.lines()["1.0.0"]["features"] == features


@on_both_tables
def test_yank_and_unyank_show_at_once(new_site, release):
    site = new_site(cache_releases_older_than="0s")
    release()
    for change, yanked in ((site.yank, True), (site.yank, True), (site.unyank, False), (site.unyank, False)):
        site.lines()
        assert site.calls_for() == CACHED
        assert change().json() == {"ok": True}
        assert site.lines()["1.0.0"]["yanked"] is yanked


@on_both_tables
@pytest.mark.parametrize("change", ["yank", "bust"])
def test_a_read_in_flight_cannot_put_the_old_value_back(site, gitlab, release, change):
    package = release()

    def after(call):
        if call.kind == "package_files":  # the reader's answer is fixed, and has not reached it yet
            gitlab.after = lambda call: None
            if change == "yank":
                site.yank()
            else:
                gitlab.add_file(package, "yanked", b"")
                site.ask("DELETE", "cache")

    gitlab.after = after
    assert site.lines()["1.0.0"]["yanked"] is False
    assert site.lines()["1.0.0"]["yanked"] is True


def test_a_yank_whose_answer_was_lost_still_invalidates(site, gitlab, release):
    release()
    site.lines()

    def after(call):
        if call.kind == "upload":
            raise refusal(504, "Gateway Timeout")

    gitlab.after = after
    assert site.yank().status == 503
    assert site.lines()["1.0.0"]["yanked"] is True


@pytest.mark.parametrize(
    ("path", "afresh"), [("cache", [2, 1]), ("cache/WIDGET", [2, 0]), ("cache/widget/1.1.0", [1, 0])]
)
def test_a_maintainer_busts_a_project_a_crate_or_a_release(site, project, release, path, afresh):
    release(), release("1.1.0"), release(name="widgets")
    site.lines(), site.lines("widgets")
    assert site.ask("DELETE", path, scope=project.id).json()["busted"] == sum(afresh)
    assert [site.calls_for(name).count("package_files") for name in ("widget", "widgets")] == afresh
    assert site.calls_for() == CACHED


def test_nobody_else_can_bust(site, gitlab, project, release):
    release()
    site.lines()
    elsewhere = gitlab.add_project("acme/elsewhere")
    others = [{project: DEVELOPER}, {project: REPORTER}, {elsewhere: 50}]
    for token in [*map(gitlab.add_token, others), gitlab.add_token({project: 40}, "job")]:
        assert site.ask("DELETE", "cache", token=token).status == 403
        site.unyank(token=token)  # nothing to undo, so GitLab is not asked to allow anything
    assert site.ask("DELETE", "cache", token="glpat-expired").status == 401
    assert site.ask("DELETE", "cache", scope="groups/acme").status == 400
    assert site.ask("DELETE", "cache/widget/9.0.0").status == 404
    assert site.calls_for() == CACHED


def test_warming_fills_then_renews_only_what_is_half_spent(site, gitlab, release):
    older, newer = release(age_days=200), release("1.1.0", age_days=50)
    release("1.2.0", age_days=0), release("nightly")
    report = {"project": "acme/crates", "releases": 3, "cached": 2, "skipped": 1, "next": None}
    assert site.ask("POST", "cache").json() == {**report, "gitlab_calls": 7}
    assert site.ask("POST", "cache").json() == {**report, "gitlab_calls": 2}

    gitlab.clock_offset = 3 * DAY
    upload_again(gitlab, newer)
    assert site.ask("POST", "cache").json()["gitlab_calls"] == 3
    assert site.lines()["1.1.0"]["cksum"] == newer.checksum
    gitlab.clock_offset = 19 * DAY
    site.ask("POST", "cache")
    gitlab.clock_offset = 21 * DAY  # past the first item's expiry
    site.calls_for()
    assert not any(f"/{older.id}/" in call.path for call in gitlab.requests)


def test_without_dynamodb_answers_are_right_and_no_change_is_claimed(gitlab, token, dynamodb, release, log):
    name, client = dynamodb
    package = release()
    site = Site(gitlab, DynamoTable(name, client), token)
    right = site.lines()
    down = Site(gitlab, DynamoTable("absent", client), token)
    assert down.lines() == right
    assert (log[-1]["CacheErrors"], "absent" in log[-1]["cache_error"]) == (1, True)
    assert down.publish("widget", "1.1.0").status == down.yank("1.1.0").status == 200
    assert down.ask("DELETE", "cache").status == down.ask("POST", "cache").status == 503

    for _ in range(2):
        failed = down.yank()
        assert (failed.status, "Repeat the command" in failed.text) == (503, True)
    assert package.latest("yanked")
    assert site.yank().status == 200
    assert site.lines()["1.0.0"]["yanked"] is True


def test_a_damaged_cache_file_changes_no_answer(site, release, tmp_path):
    release()
    right = site.lines()
    file = tmp_path / "store" / FILE_NAME
    file.write_bytes(b"not a database" * 99)
    assert site.lines() == right
    file.unlink()
    assert (site.calls_for(), site.calls_for()) == (COLD, CACHED)


@pytest.mark.parametrize("change", [{"format": {"N": "2"}}, {"value": {"B": b"damaged"}}, {"value": {"S": "x"}}])
def test_a_damaged_or_newer_item_is_a_miss(gitlab, token, dynamodb, release, change):
    release()
    site = Site(gitlab, DynamoTable(*dynamodb), token)
    right = site.lines()
    for item in items(dynamodb):
        assert item["format"] == {"N": "1"}
        dynamodb[1].put_item(TableName=dynamodb[0], Item=item | change)
    assert site.calls_for() == COLD
    assert site.lines() == right


def test_one_table_keeps_two_gitlabs_apart(site, table, release):
    release(links="first")
    site.lines()
    with GitLab() as second:
        project = second.add_project("acme/crates")
        token = second.add_token({project: REPORTER})
        package = second.add_release(project, "widget", "1.0.0", 100, {"widget-1.0.0.crate": b"second"})
        assert package.id == site.gitlab.projects[0].packages[0].id
        assert Site(second, table, token).lines()["1.0.0"]["cksum"] == package.checksum


@pytest.mark.parametrize("name", ["metadata.json", "widget-1.0.0.crate"])
def test_cached_metadata_follows_its_file_through_an_upload_and_its_deletion(site, gitlab, release, name):
    package = release(age_days=0, files={} if name == "metadata.json" else {"metadata.json": None})
    assert "links" not in site.lines()["1.0.0"]
    uploads = {
        "metadata.json": crates.metadata_bytes(crates.package("widget", "1.0.0", links="z")),
        "widget-1.0.0.crate": crates.crate_bytes("widget", "1.0.0", 'links = "z"'),
    }
    gitlab.add_file(package, name, uploads[name])
    assert site.lines()["1.0.0"]["links"] == "z"
    package.files.pop()
    assert "links" not in site.lines()["1.0.0"]
