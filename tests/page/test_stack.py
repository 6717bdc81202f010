"""The page on the deployed functions: the token, source verdicts, and what a visitor copies from it."""

import os
import shlex
import subprocess
from unittest.mock import patch

import pytest

from lockpoint.apps.lambdas.source_settings import source_table
from lockpoint.queries.verdicts import CrateFile
from lockpoint.watch.source_table import Entry
from tests.page.browser import Page
from tests.page.world import GADGET, GADGET_CHECKSUM, MARKUP, PINNED, TROUBLED
from tests.support.indexes import made_up_checksum
from tests.support.needs import need_program
from tests.support.projects import Project
from tests.support.stores import cli


@pytest.fixture
def answered(browser, stack):
    page = Page(browser, stack.url)
    page.paste(PINNED)
    page.reads("#error", "TOKEN")
    page.log_in(stack.token)
    page["#commit"]
    return page


def test_a_wrong_token_keeps_the_form_the_focus_and_the_input(browser, screen, stack):
    page = Page(browser, stack.url)
    page.paste(PINNED)
    assert page.reads("#error p") == "Enter it above, and the answer will follow."
    assert browser.switch_to.active_element.get_attribute("id") == "token"
    assert "TokenSecret" in page.reads("#login")
    for wrong, cause in (("“quoted”", "curly quote"), ("wrong", "replaced")):
        page.log_in(wrong)
        assert page.reads("#token-problem", cause).startswith("Wrong token")
        assert browser.switch_to.active_element.get_attribute("id") == "token"
    page.log_in(stack.token)
    assert (page["#decided li"].text, page.all("#login")) == ("gadget 1.0.0", [])
    kept = page.script("return [location.href, document.cookie, localStorage.length, sessionStorage.length]")
    assert stack.token not in page.script("return JSON.stringify(history.state)")
    assert (stack.token in kept[0], kept[1:]) == (False, ["", 0, 0])


def test_a_late_request_for_the_token_leaves_the_focus_where_the_visitor_put_it(browser, stack):
    holding_requests = """{
        const send = fetch, released = new Promise(release => window.release = release);
        window.fetch = (...request) => released.then(() => send(...request));
    }"""
    added = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": holding_requests})
    try:
        for clicked, focused in (("h1 + p", "#token"), ("#first textarea", "#first textarea"), ("#crate", "#crate")):
            page = Page(browser, stack.url)
            page[clicked].click()
            page.script("release()")
            page["#login"]
            assert browser.switch_to.active_element == page[focused], clicked
    finally:
        browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", added)


def test_a_shared_link_is_answered_once_the_token_is_given(answered, stack):
    page = Page(answered.browser, answered.browser.current_url)
    page.reads("#error", "TOKEN")
    page.log_in(stack.token)
    assert page["#decided li"].text == "gadget 1.0.0"


def store_verdict(stack, release, verdict, **fields):
    file = CrateFile(*release.split(), made_up_checksum(*release.split()))
    usual = dict.fromkeys(("reason", "repository", "revision", "package"))
    usual |= {each: [] for each in ("differences", "manifest_keys", "explanations", "warnings")}
    usual |= {"build_script": False, "proc_macro": False, "checked_at": "2024-03-01T00:00:00Z"}
    with stack.one_at_a_time, patch.dict(os.environ, stack.environment("query")):
        table = source_table()
        table.put(file, Entry(verdict={**file._asdict(), "verdict": verdict, **usual, **fields}, method=table.method))


def test_a_stack_shows_its_source_verdicts_beside_the_advisories(browser, screen, stack):
    store_verdict(stack, "holder 1.0.0", "different", differences=[MARKUP], repository="javascript:alert(1)")
    store_verdict(stack, "leaky 0.6.9", "equivalent", repository="https://git.example.invalid/leaky", revision="a" * 40)
    store_verdict(stack, "sleepy 1.0.0", "unverified", reason="no_repository")
    page = Page(browser, stack.url)
    page.log_in(stack.token)
    page.wait(lambda: not page.all("#login"))
    page.paste(TROUBLED)
    assert "Sources: 1 matching, 1 different, 1 unverified, 1 not checked." in page.reads("#verdict", "3 findings")
    assert page.texts("#findings .package a") == ["holder 1.0.0", "held 0.1.0", "leaky 0.6.9"]
    assert page.reads("#findings li").endswith(f"Differs from its repository In {MARKUP}")
    page["#sources summary"].click()
    assert page.texts("#sources li") == [
        f"holder 1.0.0 Differs from its repository Files: {MARKUP} javascript:alert(1) "
        "lockpoint rebuild holder@1.0.0 shows the differences.",
        "sleepy 1.0.0 No source to compare with: It names no repository.",
        "leaky 0.6.9 Matches its repository https://git.example.invalid/leaky at aaaaaaaaaa",
        "held 0.1.0",
    ]
    assert [each.text for each in page.all("#sources a[target], img")] == ["https://git.example.invalid/leaky"]


def test_the_restore_command_works_as_copied(answered, stack, tmp_path):
    need_program("cargo")
    project = Project(tmp_path / "app", 'widget = "1"\nanvil = "1"\ngadget = "1"')
    program, *arguments = shlex.split(answered.copy("restore command"))
    assert (program, answered["#recipe code"].text) == ("lockpoint", "LOCKPOINT_TOKEN")
    cli(*arguments, cwd=project.path, env_extra={"LOCKPOINT_TOKEN": stack.token, "CARGO_HOME": str(tmp_path / "home")})
    assert project.locked() == ["anvil 1.0.0", "gadget 1.0.0", "widget 1.0.0"]


def test_cargo_downloads_a_crate_through_the_copied_configuration(answered, stack, tmp_path):
    answered["#cargo summary"].click()
    configuration = answered.copy("Cargo configuration")
    index_url = stack.request("POST", "/v1/find", PINNED).json()["index_url"]
    deployed = stack.outputs["CargoConfig"].replace("sparse+https://api.example.com/index/AT/", index_url)
    assert configuration.split() == deployed.split()

    project, home = Project(tmp_path / "app", 'gadget = "1"'), tmp_path / "home"
    (project.path / ".cargo").mkdir()
    (project.path / ".cargo" / "config.toml").write_text(configuration)
    options = {"cwd": project.path, "env": os.environ | {"CARGO_HOME": str(home)}, "check": True, "text": True}
    subprocess.run([need_program("cargo"), "login", "--registry", "lockpoint"], input=stack.token, **options)
    subprocess.run(["cargo", "fetch"], **options)
    assert [each.read_bytes() for each in home.glob("registry/cache/*/gadget-1.0.0.crate")] == [GADGET]
    assert GADGET_CHECKSUM in project.lock.read_text()
