"""A group's index: where a dependency comes from, who owns a name, and projects that are closed to the caller."""

import itertools

import pytest

from lockpoint.apps.server import serving
from tests.gitlab import crates
from tests.gitlab.double import DEVELOPER, REPORTER
from tests.gitlab.harness import BASE_URL, index_url, locked, needing

CORE = index_url(BASE_URL, "acme/core")
YANKED = {"yanked": b""}


@pytest.fixture
def service(release, acme):
    """`service` in acme/apps, which depends on the `util` of acme/core. Returns that `util`."""
    release(name="service", to=acme.apps, dependencies=[crates.dependency("util", registry=CORE)])
    return release(name="util", to=acme.core)


def registry_of_util(site, **who):
    return site.lines("service", **who)["1.0.0"]["deps"][0]["registry"]


def warnings(reply):
    assert reply.status == 200, reply.text
    return " ".join(reply.json().get("warnings", {}).get("other", []))


@pytest.mark.slow
def test_cargo_never_takes_an_intruders_crate_and_a_yank_ends_the_conflict(cargo, group, acme, gitlab):
    with serving(group().app) as url:
        indexes = {name: index_url(url, f"acme/{name}") for name in ("core", "apps", "sandbox")}

        def log_in(token):
            cargo.configure(token, all=index_url(url, "groups/acme"), **indexes)

        log_in(acme.everyone)
        cargo(cargo.new("util"), "publish", "--no-verify", "--registry=core")
        cargo(cargo.new("service", manifest=needing(util="core")), "publish", "--no-verify", "--registry=apps")
        app = cargo.new("app", manifest=needing(service="all"))
        cargo(app, "generate-lockfile")
        assert locked(app)["util"]["source"] == index_url(url, "groups/acme")
        lockfile = (app / "Cargo.lock").read_bytes()

        log_in(acme.intruder)
        intruder = cargo.new("util", "1.9.0")
        said = cargo.messages(intruder, "publish", "--no-verify", "--registry=sandbox")
        assert "warning: util is also published by another project" in said

        log_in(acme.outsider)
        assert "Cannot list the packages of acme/core" in cargo(app, "generate-lockfile", succeeds=False)
        log_in(acme.everyone)
        assert "published by acme/core and acme/sandbox" in cargo(app, "generate-lockfile", succeeds=False)

        cargo(intruder, "yank", "--registry=sandbox", "util@1.9.0")
        cargo(app, "generate-lockfile")
        cargo(app, "fetch", "--locked")
        assert (app / "Cargo.lock").read_bytes() == lockfile


@pytest.mark.parametrize("is_own_project", [False, True])
@pytest.mark.parametrize("owners", ["", "util=acme/core", "util=acme/sandbox", "util=acme/apps"])
def test_a_dependency_comes_from_the_project_that_it_names_or_fails(group, acme, release, is_own_project, owners):
    """For every state of the two projects' crates, and every caller."""
    named = acme.apps if is_own_project else acme.core
    named_url, site = index_url(BASE_URL, named.path), group(crate_owners=owners, cache_releases_older_than="")
    site.publish("service", "1.0.0", {"scope": "acme/apps"}, deps=[crates.published_dependency("util", named_url)])
    served_here = 0
    for ours, theirs in itertools.product(["absent", "live", "yanked"], repeat=2):
        for project, state, version in ((named, ours, "1.0.0"), (acme.sandbox, theirs, "1.9.0")):
            project.packages[:] = [each for each in project.packages if each.name != "util"]
            if state != "absent":
                release(version, "util", project, files=YANKED if state == "yanked" else {})
        for token in (acme.everyone, acme.outsider):
            registry = registry_of_util(site, token=token)
            assert registry in (None, named_url)
            if registry is None and site.index("util", token=token).status == 200:
                assert list(site.lines("util", token=token)) == ["1.0.0"]
                served_here += 1
    assert bool(served_here) == (owners in ("", f"util={named.path}"))


def test_a_dependency_on_a_subgroup_is_not_taken_from_outside_it(group, acme, gitlab, release):
    libs = index_url(BASE_URL, "groups/acme/libs")
    release(name="service", to=acme.apps, dependencies=[crates.dependency("util", registry=libs)])
    release(name="util", to=acme.sandbox)
    assert registry_of_util(group()) == libs


def test_a_renamed_dependency_is_checked_by_its_real_name(group, acme, release):
    renamed = crates.dependency("util", rename="helper", registry=CORE)
    release(name="service", to=acme.apps, dependencies=[renamed])
    release(name="helper", to=acme.core), release(name="util", to=acme.sandbox)
    assert registry_of_util(group()) == CORE


def test_an_owner_spares_the_listing_of_each_dependency(group, service):
    group().lines("service")
    assert group().calls_for("service") == ["packages"] * 3
    assert group(crate_owners="u*=acme/core").calls_for("service") == ["packages"] * 2


@pytest.mark.parametrize(
    "settings",
    [
        {"crate_owners": "UTIL = acme/core"},
        {"crate_owners": "*=acme/apps,u*=acme/core,service=acme/apps"},
        {"group_projects": "acme/core acme/apps"},
    ],
)
def test_the_operator_keeps_an_intruder_out(group, acme, release, service, settings):
    release("1.9.0", "util", acme.sandbox)
    site = group(**settings)
    assert (list(site.lines("util")), registry_of_util(site)) == (["1.0.0"], None)
    assert site.ask("GET", "api/v1/crates/util/1.0.0/download").body == service.files[0].content
    assert [each["max_version"] for each in site.ask("GET", "api/v1/crates?q=util").json()["crates"]] == ["1.0.0"]
    assert site.index("util", token=acme.outsider).status == 403
    assert list(site.lines("util", scope="acme/sandbox")) == ["1.9.0"]


def test_settings_for_one_top_level_group_leave_another_alone(group, gitlab, release):
    release(name="util", to=gitlab.add_project("other/core", public=True))
    site = group(crate_owners="util=acme/core", group_projects="acme/core,groups/other")
    assert list(site.lines("util", scope="groups/other")) == ["1.0.0"]


def test_the_first_publisher_keeps_a_name_whose_releases_are_all_yanked(group, acme, release):
    release(name="util", to=acme.core, files=YANKED), release("1.9.0", "util", acme.sandbox, files=YANKED)
    assert list(group().lines("util")) == ["1.0.0"]


@pytest.mark.parametrize("name", ["acme-util", "Acme_Util"])
@pytest.mark.parametrize("spelling", ["path", "id", "former path"])
def test_a_publish_of_a_name_that_another_project_owns_is_refused(group, acme, gitlab, name, spelling):
    acme.sandbox.former_paths.append("old/sandbox")
    scope = {"path": "acme/sandbox", "id": acme.sandbox.id, "former path": "old/sandbox"}[spelling]
    site = group(crate_owners="acme-*=acme/core")
    refused = site.publish(name, "1.9.0", {"scope": scope, "token": acme.intruder})
    assert (refused.status, "belongs to acme/core" in refused.text, "upload" in gitlab.calls) == (403, True, False)
    assert warnings(site.publish(name, "1.0.0", {"scope": "acme/core"})) == ""


def test_a_publish_that_makes_a_conflict_is_warned_and_learns_no_hidden_path(group, acme, gitlab):
    site = group()
    assert warnings(site.publish("util", "1.0.0", {"scope": "acme/core"})) == ""
    job = gitlab.add_token({acme.sandbox: DEVELOPER}, "job")
    for token in (acme.intruder, job):
        acme.sandbox.packages.clear()
        blind = warnings(site.publish("util", "1.9.0", {"scope": "acme/sandbox", "token": token}))
        assert ("also published by another project" in blind, "acme/core" in blind) == (True, False)
    assert "also published by acme/sandbox" in warnings(site.publish("util", "1.1.0", {"scope": "acme/core"}))

    acme.core.packages.clear(), acme.sandbox.packages.clear()
    assert warnings(site.publish("util", "2.0.0", {"scope": "acme/apps"})) == ""


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_listed_project_whose_registry_is_closed_gives_nothing(group, acme, release, is_warm):
    package = release(name="util", to=acme.core, features={"secret": []}, description="secret")
    site = group()
    if is_warm:
        site.lines("util")
    acme.core.has_registry = False
    refused = site.index("util")
    assert (refused.status, "util is in acme/core, whose packages this token may not" in refused.text) == (403, True)
    for path in ("index/ut/il/util", "api/v1/crates?q=util", "api/v1/crates/util/1.0.0/download", "check"):
        assert not any(secret in site.ask("GET", path).text for secret in ("secret", package.checksum))


def test_a_closed_project_is_not_replaced_by_an_open_one(group, acme, release, service):
    release("1.9.0", "util", acme.sandbox)
    acme.core.has_registry = False
    assert "util is in acme/core" in group().index("util").json()["error"]["message"]


def test_a_closed_project_is_named_and_fails_neither_search_nor_warming(group, acme, release, log):
    release(name="util", to=acme.core), release(name="utility", to=acme.apps)
    acme.core.has_registry = False
    found = group().ask("GET", "api/v1/crates?q=util").json()
    assert [each["name"] for each in found["crates"]] == ["utility"]
    assert found["meta"] == {"total": 1, "unreadable": ["acme/core"]}
    warmed = group().ask("POST", "cache").json()
    assert (warmed["releases"], warmed["unreadable"], log[-1]["unreadable"]) == (1, ["acme/core"], ["acme/core"])


@pytest.mark.slow
def test_a_ci_job_builds_through_a_group_whose_projects_are_named(cargo, group, acme, gitlab):
    with serving(group(group_projects="acme/core,acme/apps").app) as url:
        on_util = [crates.dependency("util", registry=index_url(url, "acme/core"))]
        gitlab.add_release(acme.apps, "service", "1.0.0", dependencies=on_util)
        gitlab.add_release(acme.core, "util", "1.0.0"), gitlab.add_release(acme.sandbox, "util", "1.9.0")
        app = cargo.new("app", manifest=needing(service="all"))
        cargo.configure(acme.everyone, all=index_url(url, "groups/acme"))
        cargo(app, "generate-lockfile")
        lockfile = (app / "Cargo.lock").read_bytes()

        job = gitlab.add_token(dict.fromkeys([acme.core, acme.apps, acme.sandbox], DEVELOPER), "job")
        cargo.configure(job, all=index_url(url, "groups/acme"))
        cargo(app, "generate-lockfile")
        cargo(app, "fetch", "--locked")
        assert (app / "Cargo.lock").read_bytes() == lockfile
        cargo(cargo.new("util", "1.1.0"), "publish", "--no-verify", "--registry=all")
        assert acme.core.packages[-1].version == "1.1.0"


def test_a_job_is_told_which_of_the_groups_projects_it_cannot_read(group, acme, gitlab, service):
    site = group(group_projects="acme/core,acme/apps", crate_owners="service=acme/apps")
    job = gitlab.add_token({acme.apps: REPORTER}, "job")
    assert registry_of_util(site, token=job) == CORE
    refused = site.index("util", token=job)
    assert (refused.status, "Cannot list the packages of acme/core" in refused.text) == (403, True)
    assert site.index("util", token="glpat-expired").status == 401


def test_a_named_project_that_left_the_group_is_not_served_to_a_job(group, acme, gitlab, release):
    release(name="util", to=acme.core), release("1.9.0", "util", acme.sandbox)
    site = group(group_projects="acme/core,acme/sandbox", crate_owners="util=acme/core")
    acme.sandbox.move_to("elsewhere/sandbox")
    assert site.index("util", token=gitlab.add_token({acme.sandbox: REPORTER}, "job")).status == 403


def test_a_job_gets_no_partial_group_when_a_subgroup_is_named(group, acme, gitlab, service):
    site = group(group_projects="acme/apps,groups/acme/libs")
    refused = site.index("service", token=gitlab.add_token({acme.apps: REPORTER}, "job"))
    assert (refused.status, "name each of the group's projects" in refused.text) == (401, True)
