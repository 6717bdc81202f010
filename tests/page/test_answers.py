"""What the page shows for a lockfile, and for a crate's name."""

import re

import pytest
from selenium.webdriver import Keys

from tests.page.world import GADGET_CHECKSUM, PINNED
from tests.support.indexes import lockfile, made_up_checksum

MARKUP = "<img/src=x/onerror=alert(1)>"
GIT_SOURCE = f"git+https://git.example.invalid/some-team/some-repository?branch=main#{'a' * 40}"


def with_package(text, source):
    return text + f'\n[[package]]\nname = "odd"\nversion = "1.0.0"\nsource = "{source}"\n'.encode()


def test_a_pasted_lockfile_gets_the_whole_answer(page, mirror, url):
    answer = mirror.client.find(PINNED)
    page.paste(PINNED)
    assert page["#commit pre"].text == answer["commit"]
    assert page["#progress"].text == f"Found commit {answer['commit'][:10]}, 1 finding."
    assert [each.get_attribute("id") for each in page.all("#answer > *")][:3] == ["commit", "findings", "encoded"]
    assert page["#decided li"].text == "gadget 1.0.0"
    assert page["#findings tbody"].text.startswith("anvil 1.0.0\nvia app\nYanked 2024-01-01 06:00:00")
    page["#pins summary"].click()
    assert page["#pins tbody"].text.splitlines() == [
        "anvil 1.0.0 It was yanked at that commit",
        "widget 1.0.0 Cargo would take 1.1.0",
    ]
    assert page.copy("recipe") == answer["recipe"]
    assert page.copy("encoded lockfile") == mirror.client.encode(PINNED)["encoded"]
    assert re.fullmatch(r"Mirror's head is [\d,]+ days old · history from 2024-01-01", page["#freshness.stale"].text)

    requests = page.script("return performance.getEntriesByType('resource').map(each => each.name)")
    assert [each for each in requests if not each.startswith(f"{url}/")] == []
    names = [each.accessible_name for each in page.all("button")]
    assert len(names) == len(set(names))
    assert "`" not in page["main"].text


def test_the_chart_has_a_scale_a_key_and_a_list(page):
    page.paste(PINNED)
    assert page["#timeline .scale"].text.split() == ["1", "0"]
    assert page["#timeline .axis"].text.split() == ["2024-01-01", "2024-01-16", "2024-01-31"]
    assert page["#timeline .key span"].text == "Versions that appeared within about 12 hours"
    assert page["#timeline .deciding:last-child"].get_attribute("title") == "1 version\n2024-01-31  gadget 1.0.0"
    page["#timeline summary"].click()
    assert page["#timeline tbody"].text.splitlines() == [
        "gadget 1.0.0 2024-01-31 07:00:00",
        "anvil 1.0.0 2024-01-01 05:00:00",
        "widget 1.0.0 Before the mirrored history",
    ]


@pytest.mark.parametrize("given", ["pasted", "chosen"])
def test_the_download_is_the_file_that_was_given(page, tmp_path, given):
    original = PINNED.replace(b"\n", b"\r\n")
    (tmp_path / "given.lock").write_bytes(original)
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.paste(original) if given == "pasted" else page.choose(tmp_path / "given.lock")
    page["#download"].click()
    page.wait(lambda: (tmp_path / "Cargo.lock").exists() and (tmp_path / "Cargo.lock").stat().st_size)
    assert (tmp_path / "Cargo.lock").read_bytes() == original


def test_a_visitor_with_no_file_can_try_an_example(page):
    assert "recipe" in page["#intro"].text
    page["#example"].click()
    assert page["#decided li"].text == "gadget 1.0.0"
    assert page["#findings h2"].text == "NO FINDINGS"
    assert "days old. Nothing that happened since is known." in page["#findings"].text
    assert "example-project" in page["#lockfile"].get_attribute("value")


def test_an_inexact_answer_and_an_empty_one_say_so(page):
    page.paste(lockfile("widget 1.0.0"))
    assert page["#commit h2"].text.startswith("NOT EXACT")
    assert "may be older" in page["#commit .warning"].text
    page.paste(lockfile())
    page.reads("#commit h2", "NO COMMIT")
    assert (page.all("#recipe"), page["#encoded pre"].text[:4]) == ([], "lk1_")


def test_a_recipe_comes_with_its_caveats(page):
    page.paste(with_package(PINNED, GIT_SOURCE))
    assert "lockpoint verify" in page["#recipe"].text
    assert "git dependencies" in page["#recipe .warning"].text
    page.paste(page["#commit pre"].text)
    assert "lockpoint verify" not in page.reads("#recipe", "RESOLVE AS OF THIS COMMIT")


def test_a_lockfile_newer_than_the_mirror_is_called_that_first(page):
    page.paste(lockfile(*(f"later-{number} 1.0.0" for number in range(1227))))
    assert page["#error h2"].text == "THIS LOCKFILE MAY BE NEWER THAN THE MIRROR"
    assert page["#error .advice code"].text == "lockpoint find --direct Cargo.lock"
    assert (page["#error summary"].text, page.all("#error li")) == ("Show 1,227 packages", [])
    page.paste(lockfile("absent 1.0.0", "gadget 9.0.0"))
    assert page["#error ul"].text.splitlines() == ["absent 1.0.0", "gadget 9.0.0"]


def test_a_wrong_checksum_shows_both(page):
    page.paste(lockfile("gadget 1.0.0"))
    said = page.reads("#error", "CHECKSUM")
    assert GADGET_CHECKSUM in said
    assert made_up_checksum("gadget", "1.0.0") in said


def test_a_crates_history_is_reached_by_search_and_from_a_packages_name(page):
    page["#crate"].send_keys("odd-one", Keys.ENTER)
    assert page["#history .name"].text == "Odd_one"
    assert [each.text for each in page.all("#history li > :first-child")] == [
        "0.1.0 deleted after 3 days",
        "0.1.0 unyanked after 3 days",
        "0.1.0 yanked",
        "0.1.0 published",
    ]
    page.paste(PINNED)
    page["#findings a"].click()
    page.reads("#history .name", "anvil")
    page["#lockfile"].send_keys("gadget@1.0.0")
    page["#query .primary"].click()
    page.reads("#history .name", "gadget")
    page["#crate"].clear()
    page["#crate"].send_keys("../status", Keys.ENTER)
    page.reads("#error", "only letters")


def test_users_text_stays_text(page):
    page.paste(with_package(PINNED, f"git+{MARKUP}"))
    assert MARKUP in page["#skipped"].text
    page.paste(PINNED.replace(b"gadget", MARKUP.encode()))
    assert MARKUP in page["#error"].text
    assert page.browser.find_elements("css selector", "img") == []


def test_it_fits_a_phone_and_follows_the_colour_scheme(page):
    browser, colours = page.browser, set()
    phone = {"width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        page.paste(with_package(PINNED, GIT_SOURCE))
        page["#skipped"]
        page.script("document.querySelectorAll('details').forEach(each => each.open = true)")
        too_wide = "return [...document.querySelectorAll('html, .rows')].filter(e => e.scrollWidth > e.clientWidth)"
        assert page.script(too_wide) == []
        lines = page.script("return [...document.querySelectorAll('time span')].map(e => e.getClientRects().length)")
        assert set(lines) == {1}
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        colours.add(page["body"].value_of_css_property("background-color"))
    assert len(colours) == 2
