"""The page when the server changes, stops or fails."""

import json
import signal

import urllib3

from lockpoint.apps.server import serving
from tests.page.browser import Page
from tests.page.world import OTHER, app_for
from tests.support.stores import Store, serve_process


def test_an_empty_mirror_says_what_to_do_and_the_header_follows_a_sync(browser, screen, mirror, tmp_path):
    store = Store(tmp_path / "store", mirror.index)
    with serving(app_for(store)) as url:
        page = Page(browser, url)
        page.reads("#freshness", "The mirror is empty")
        page.paste(OTHER)
        assert "run lockpoint sync" in page.reads("#error", "THE MIRROR IS EMPTY")
        store.sync()
        page["#retry"].click()
        assert "No advisories were checked" in page.reads("#verdict")
        page.reads("#freshness", "Mirror's head is")
        page.search("leaky")
        page.reads("#advisories", "No advisories were checked")


def test_a_frozen_server_times_out_and_a_stopped_one_is_named(browser, mirror):
    with serve_process(mirror.path) as server:
        page = Page(browser, server.url)
        page.reads("#freshness", "Mirror's head is")
        page.script("window.timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout.call(AbortSignal, 100)")
        server.send_signal(signal.SIGSTOP)
        try:
            page.paste(OTHER)
            page.reads("#error", "did not answer within 35 seconds")
        finally:
            server.send_signal(signal.SIGCONT)
    page.script("AbortSignal.timeout = timeout")
    page["#check"].click()
    page.reads("#error", "cannot be reached")


def test_a_gateways_own_error_is_explained_and_hides_no_other_answer(browser, mirror):
    app, refused = app_for(mirror), ["/v1/audit"]

    def gateway(event, _):
        if event["rawPath"] in refused:
            return {"statusCode": 413, "headers": {}, "body": '{"message":"Request Entity Too Large"}'}
        return app(event, None)

    with serving(gateway) as address:
        page = Page(browser, address)
        page.paste(OTHER)
        assert page.reads("#answer > :first-child").startswith("NOT AUDITED")
        assert (page.all("#verdict"), page.reads("#decided li")) == ([], "anvil 1.0.0")
        refused.append("/v1/find")
        page["#check"].click()
        assert page.reads("#error p") == "That file is too large. (HTTP 413)"


def test_a_kind_that_the_page_does_not_know_is_grave_and_a_release_to_avoid_is_named(browser, mirror):
    app = app_for(mirror)

    def newer(event, _):
        if event["rawPath"] != "/v1/audit":
            return app(event, None)
        audit = mirror.audit(OTHER)
        audit["findings"][0] |= {"kind": "haunted", "avoid": {"version": "1.0.1", "reasons": ["It is new."]}}
        return {"statusCode": 200, "headers": {}, "body": json.dumps(audit)}

    with serving(newer) as address:
        page = Page(browser, address)
        page.paste(OTHER)
        assert (page.reads("#verdict.is-bad h2"), page.reads("#findings .bad")) == ("1 finding", "haunted")
        assert page.reads("#findings .warning").endswith("cargo update: 1.0.1 looks like a takeover. It is new.")


def test_only_the_pages_own_files_are_served(url):
    assert urllib3.request("GET", f"{url}/page/main.js").headers["Content-Type"].startswith("text/javascript")
    assert {urllib3.request("GET", f"{url}/page/{name}").status for name in ("..%2Fpage.py", "page.py")} == {404}
