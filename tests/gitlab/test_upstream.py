"""GitLab slow, limited, failing or changing under a request: a whole answer or a 5xx."""

import itertools
import threading
import time

import pytest

from lockpoint.errors import LockpointError
from tests.gitlab import crates
from tests.gitlab.double import REPORTER, GitLab, Reply, rate_limited, refusal
from tests.gitlab.harness import PROJECT, Site
from tests.support.certificates import private_ca

pytestmark = pytest.mark.slow


def failing(kind, reply, after=0, times=10**9):
    """A `before` hook: lets `after` calls of `kind` through, then answers `times` of them with `reply`."""
    seen = itertools.count()

    def before(call):
        if call.kind == kind and after <= next(seen) < after + times:
            raise reply

    return before


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        *((kind, refusal(502, "Bad Gateway")) for kind in ("packages", "package_files", "download")),
        *((kind, refusal(404, "Not Found")) for kind in ("package_files", "download")),
        *((kind, Reply(200, b"<html>Sign in</html>")) for kind in ("packages", "package_files", "download")),
        *((kind, refusal(400, "Bad request")) for kind in ("packages", "package_files", "download")),
        ("packages", Reply(200, {"message": "not a list"})),
        ("package_files", Reply(200, [{"id": 1}])),
        ("packages", Reply(302, headers={"Location": "/users/sign_in"})),
        ("download", Reply(200, b"{", {"Content-Length": 99, "Connection": "close"})),
    ],
)
def test_a_failed_fetch_is_a_503_and_is_not_remembered(site, gitlab, release, kind, reply):
    release()
    release("1.1.0")
    gitlab.before = failing(kind, reply, after=kind != "packages")
    failed = site.index()
    assert (failed.status, failed.json()["error"]["code"]) == (503, "upstream_unavailable")
    assert kind == "packages" or "widget 1." in failed.text
    gitlab.before = lambda call: None
    assert list(site.lines()) == ["1.0.0", "1.1.0"]


def test_a_failed_fetch_does_not_drop_a_version_that_gitlab_holds_twice(site, gitlab, release):
    release("0.9.0")
    site.lines()
    release(), release()
    gitlab.before = failing("download", refusal(404, "Not Found"))
    assert site.index().status == 503


def test_a_failure_of_object_storage_does_not_reveal_the_signed_url(site, gitlab, release, log):
    release()
    signed = Reply(302, headers={"Location": f"{gitlab.storage_url}/gone?signature=hush"})
    gitlab.before = failing("download", signed)
    failed = site.index()
    assert (failed.status, "object storage answered 400" in failed.text) == (503, True)
    assert "hush" not in failed.text + str(log)


@pytest.mark.parametrize("reply", [refusal(502, "Bad Gateway"), Reply(429, b"With no headers")])
def test_a_passing_fault_is_retried(site, gitlab, release, reply):
    release()
    gitlab.before = failing("package_files", reply, times=2)
    assert list(site.lines()) == ["1.0.0"]


def test_an_unreachable_gitlab_is_a_503(table):
    with GitLab() as gone:
        site = Site(gone, table, "glpat-any")
    failed = site.index()
    assert (failed.status, "Cannot reach GitLab" in failed.text) == (503, True)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (rate_limited(600), "rate limit (429) holds for 600 s"),
        (Reply(500, b"Out of\ndisk"), "500 (Out of disk)"),
        (Reply(400, {"message": {"base": ["Too deep"]}}), '{"base":["Too deep"]}'),
        (Reply(403, {"error": "insufficient_scope", "error_description": "Needs api"}), "403 (Needs api)"),
    ],
)
def test_gitlabs_own_words_reach_the_user(site, gitlab, reply, cause):
    """Shim: a plain-text 429, and an error whose `message` is an object, hid the cause."""
    gitlab.before = failing("packages", reply)
    assert cause in site.index().json()["error"]["message"]


def test_retry_after_is_waited_out(site, gitlab, release, log):
    release()
    times, limit = [], failing("package_files", rate_limited(1), times=1)
    gitlab.before = lambda call: (times.append(time.monotonic()), limit(call))
    assert list(site.lines()) == ["1.0.0"]
    assert times[2] - times[1] >= 1
    assert log[-1]["GitLabRateLimits"] == 1


@pytest.mark.parametrize("kind", ["package_files", "download"])
def test_what_arrived_before_a_long_rate_limit_is_kept(site, gitlab, release, kind):
    for minor in range(60):
        release(f"1.{minor}.0")
    gitlab.before = failing(kind, rate_limited(600), after=37)
    failed = site.index()
    assert (failed.status, failed.headers["Retry-After"]) == (503, "600")
    gitlab.before = lambda call: None
    assert site.calls_for().count(kind) == 60 - 37


def test_what_arrived_before_time_ran_out_is_kept(new_site, gitlab, release):
    stuck = [release(f"1.{minor}.0") for minor in range(3)][1]
    finished = threading.Event()
    gitlab.before = lambda call: f"/{stuck.id}/package_files" in call.path and finished.wait()
    assert new_site(seconds=1.5).index().status == 503
    finished.set()
    assert new_site().calls_for().count("package_files") == 1


def test_per_release_calls_run_at_the_same_time(site, gitlab, release):
    for minor in range(20):
        release(f"1.{minor}.0")
    together = threading.Barrier(20, timeout=20)
    gitlab.before = lambda call: call.kind != "packages" and together.wait()
    assert len(site.lines()) == 20


@pytest.fixture
def long_history(gitlab, project, release):
    """Three pages of listing, with the crate's releases on the pages' edges both by time and by name."""
    siblings = iter(["a-widget"] * 97 + ["widgetry"] * 127)
    for number in range(230):
        if number in (0, 99, 100, 199, 200, 229):
            release(f"1.{number}.0")
        else:
            gitlab.add_package(project, next(siblings), f"1.{number}.0", age_days=100)
    return {package.version for package in project.packages if package.name == "widget"}


@pytest.mark.parametrize("counts_up_to", [10_000, 0], ids=["with totals", "without totals"])
@pytest.mark.parametrize("replaced", [False, True], ids=["deleted", "deleted, and another added"])
def test_a_deletion_between_pages_loses_no_release(site, gitlab, project, long_history, counts_up_to, replaced):
    """Shim: cached pages lose a release after a deletion."""
    gitlab.counts_up_to = counts_up_to
    assert set(site.lines()) == long_history
    victim = project.packages[5]

    def after(call):
        if victim in project.packages:
            project.packages.remove(victim)
            if replaced:
                gitlab.add_package(project, "widgetry", "9.0.0")

    gitlab.after = after
    assert set(site.lines()) == long_history
    assert victim not in project.packages


def test_rows_that_tie_across_pages_lose_no_release(site, gitlab, project, long_history):
    for package in project.packages:
        package.created_at = 1e9
    gitlab.after = lambda call: call.query.get("page") == "1" and project.packages.reverse()
    assert set(site.lines()) == long_history


def test_a_listing_that_never_settles_is_a_503(site, gitlab, project, release):
    for minor in range(130):
        release(f"1.{minor}.0")
    gitlab.after = lambda call: call.query["page"] == "1" and project.packages.pop(1)
    failed = site.index()
    assert (failed.status, "kept changing" in failed.text) == (503, True)


def test_a_file_replaced_while_it_is_read_is_not_mixed_with_the_old_one(site, gitlab, release):
    package = release(links="old")

    def after(call):
        if call.kind == "package_files" and len(package.files) == 2:
            gitlab.add_file(package, "widget-1.0.0.crate", b"new")
            described = crates.metadata_bytes(crates.package("widget", "1.0.0", links="new"))
            gitlab.add_file(package, "metadata.json", described)

    gitlab.after = after
    line = site.lines()["1.0.0"]
    assert (line["links"], line["cksum"]) == ("new", package.checksum)


def test_a_private_ca_is_trusted_once_configured(table, tmp_path, monkeypatch):
    """Shim: a private CA."""
    context, ca = private_ca(tmp_path)
    with GitLab(context) as gitlab:
        project = gitlab.add_project(PROJECT)
        gitlab.add_release(project, "widget", "1.0.0")
        token = gitlab.add_token({project: REPORTER})
        assert "CERTIFICATE_VERIFY_FAILED" in Site(gitlab, table, token).index().text
        for setting in (str(ca), ca.read_text(), ca.read_text().replace("\n", " ")):
            assert list(Site(gitlab, table, token, gitlab_ca=setting).lines()) == ["1.0.0"]
        for setting in (tmp_path / "absent.pem", tmp_path / "ca.key"):
            with pytest.raises(LockpointError, match="gitlab-ca gives no PEM certificate"):
                Site(gitlab, table, token, gitlab_ca=str(setting))
        monkeypatch.setenv("SSL_CERT_FILE", str(ca))  # as if it were among the system's authorities
        assert list(Site(gitlab, table, token).lines()) == ["1.0.0"]
