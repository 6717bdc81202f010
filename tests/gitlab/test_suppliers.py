"""A group's index never serves one project's crate in place of another's."""

import pytest

from tests.gitlab.double import DEVELOPER, REPORTER
from tests.gitlab.test_check import run

NAMED = "acme/core,acme/apps"
READS = ["index/ut/il/util", "api/v1/crates/util/1.9.0/download", "api/v1/crates?q=util", "check"]


@pytest.fixture(autouse=True)
def two_utils(acme, release):
    release(name="util", to=acme.core), release("1.9.0", "util", acme.apps), release(name="service", to=acme.apps)


def assert_refused(site, cause, paths=READS, **who):
    replies = [site.ask("GET", path, **who) for path in paths]
    replies += [site.publish("util", "2.0.0", who), site.ask("DELETE", "api/v1/crates/util/1.9.0/yank", **who)]
    for reply in replies:
        assert (reply.status, cause in reply.text) == (403, True), reply.text


@pytest.mark.parametrize("kind", ["personal", "job", "deploy"])
def test_a_token_that_cannot_read_one_supplier_gets_no_other_suppliers_crate(group, acme, gitlab, kind):
    site = group(group_projects=NAMED, lister=acme.everyone)
    assert_refused(site, "acme/core supplies groups/acme", token=gitlab.add_token({acme.apps: DEVELOPER}, kind))


@pytest.mark.parametrize("kind", ["personal", "job", "deploy"])
def test_a_name_with_an_owner_needs_only_its_owner(group, acme, gitlab, kind):
    site = group(group_projects=NAMED, crate_owners="service=acme/apps", lister=acme.everyone)
    assert list(site.lines("service", token=gitlab.add_token({acme.apps: REPORTER}, kind))) == ["1.0.0"]


def test_a_subgroup_that_supplies_must_be_visible_too(group, acme):
    acme.core.move_to("acme/libs/core")
    site = group(group_projects="acme/apps,groups/acme/libs")
    assert_refused(site, "groups/acme/libs supplies groups/acme", token=acme.outsider)
    assert site.index("util").status == 409
    acme.core.move_to("acme/renamed/core")
    assert_refused(site, "groups/acme/libs supplies groups/acme")


@pytest.mark.parametrize("others", ["", "groups/other", "other/core"])
def test_a_group_is_not_served_until_its_suppliers_are_named(group, acme, others):
    site = group(group_projects=others)
    assert_refused(site, "group-projects=groups/acme", [*READS, "index/config.json"], token=acme.outsider)
    assert site.ask("GET", "index/config.json", token=None).status == 401  # or Cargo would send no token
    assert list(site.lines("util", scope="acme/apps")) == ["1.9.0"]


def test_owners_alone_open_only_their_own_names(group):
    site = group(group_projects="", crate_owners="util=acme/core")
    assert (site.ask("GET", "index/config.json").status, list(site.lines("util"))) == (200, ["1.0.0"])
    assert "who may supply service to groups/acme" in site.index("service").text
    assert site.ask("GET", "api/v1/crates?q=service").json()["crates"] == []


def test_the_check_fails_for_a_group_that_is_not_served(gitlab, acme, tmp_path):
    done = run(acme.everyone, "groups/acme", "--gitlab-url", gitlab.url, "--store", tmp_path)
    assert (done.exit_code, "group-projects=groups/acme" in done.output) == (2, True)


@pytest.mark.parametrize("is_announced", [False, True])
@pytest.mark.parametrize("path", ["acme/base", "platform/core"])
@pytest.mark.parametrize("settings", [{"group_projects": NAMED}, {"crate_owners": "util=acme/core"}])
def test_a_setting_that_names_a_moved_project_refuses(group, acme, settings, path, is_announced):
    acme.core.move_to(path)
    site = group(**settings, moved_projects=f"acme/core={path}" * is_announced)
    assert_refused(site, f"acme/core has moved to {path}")


def test_a_project_that_takes_a_suppliers_announced_old_path_supplies_nothing(group, acme):
    acme.core.move_to("acme/base"), acme.apps.move_to("acme/core")
    assert_refused(group(group_projects="acme/core", moved_projects="acme/core=acme/base"), "has moved to acme/base")


@pytest.mark.parametrize("moves", ["", "groups/acme=groups/corp"])
def test_after_a_group_is_renamed_it_refuses_until_all_its_settings_are_updated(group, acme, moves):
    acme.core.move_to("corp/core"), acme.apps.move_to("corp/apps")
    for stale in ({"group_projects": NAMED}, {"group_projects": "", "crate_owners": "util=acme/core"}):
        site = group(**stale, moved_projects=moves)
        assert_refused(site, "group-projects", scope="groups/corp")
        assert site.index("util", scope="groups/corp", token=acme.outsider).status == 403
        assert site.index("util").status == 403

    site = group(group_projects="groups/corp", crate_owners="util=acme/core", moved_projects=moves)
    assert_refused(site, "acme/core has moved to corp/core", scope="groups/corp")
    assert site.publish("util", "2.0.0", {"scope": "corp/apps"}).status == 403
    site = group(group_projects="groups/corp", crate_owners="util=corp/core", moved_projects=moves)
    assert list(site.lines("util", scope="groups/corp")) == ["1.0.0"]
