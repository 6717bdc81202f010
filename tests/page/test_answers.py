"""What the page shows for a lockfile, and for a crate's name."""

import re

import pytest

from tests.page.world import GADGET_CHECKSUM, GIT_SOURCE, MARKUP, PINNED, with_package
from tests.support.indexes import lockfile, made_up_checksum


def test_a_pasted_lockfile_gets_the_whole_answer(page, mirror, url):
    answer = mirror.client.find(PINNED)
    page.paste(PINNED)
    assert page["#commit pre"].text == answer["commit"]
    assert page.reads("#progress") == f"1 finding. Commit {answer['commit'][:10]}."
    assert [each.get_attribute("id") for each in page.all("#answer > *")][:3] == ["verdict", "findings", "commit"]
    assert page["#decided li"].text == "gadget 1.0.0"
    assert page.reads("#findings li").startswith("anvil 1.0.0 via app Yanked since 2024-01-01 06:00:00")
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
    assert "source" not in page.reads("#answer").lower(), "this server checks none"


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
    assert page["#decided li"].text == "itoa 1.0.0"
    assert page.reads("#verdict.is-caution h2") == "No findings"
    assert "days old. Later releases, yanks and deletions are not known." in page.reads("#verdict")
    assert b"example-project" in page.text
    page.script("Date.now = () => Date.parse('2024-02-01')")
    page["#check"].click()
    assert page.reads("#verdict.is-good h2") == "No findings"


def test_an_inexact_answer_and_an_empty_one_say_so(page):
    page.paste(lockfile("widget 1.0.0"))
    assert page["#commit h2"].text.startswith("NOT EXACT")
    assert "may be older" in page["#commit .warning"].text
    page.paste(lockfile())
    page.reads("#commit h2", "NO COMMIT")
    assert page.reads("#verdict h2") == "Nothing to check"
    assert (page.all("#recipe"), page["#encoded pre"].text[:4]) == ([], "lk1_")


def test_a_recipe_comes_with_its_caveats(page):
    page.paste(with_package(PINNED, GIT_SOURCE))
    assert "lockpoint verify" in page["#recipe"].text
    assert "git dependencies" in page["#recipe .warning"].text
    page.paste(page["#commit pre"].text)
    assert "lockpoint verify" not in page.reads("#recipe", "RESOLVE AS OF THIS COMMIT")


def test_an_error_with_many_packages_shows_its_reason(page, screen):
    page.paste(lockfile("anvil 1.0.0", *(f"later-{number} 1.0.0" for number in range(1227))))
    assert page.reads("#no-commit h2") == "NO COMMIT: THIS FILE MAY BE NEWER THAN THE MIRROR"
    assert page.reads("#no-commit .message").startswith("The mirror knows no crate named later-0")
    assert page.reads("#no-commit .advice code") == "lockpoint find --direct Cargo.lock"
    assert (page.texts("#no-commit summary"), page.all("#no-commit li")) == (["Show 1,227 packages"], [])
    yanked, unknown = page.texts(".findings > li")
    assert (yanked.startswith("anvil 1.0.0 Yanked"), unknown.endswith("Show 1,227 packages")) == (True, True)


def test_a_wrong_checksum_shows_both(page):
    page.paste(lockfile("gadget 1.0.0"))
    said = page.reads("#findings", "checksum")
    assert f"Locked {made_up_checksum('gadget', '1.0.0')} Index {GADGET_CHECKSUM}" in said


def test_a_crates_history_is_reached_by_search_and_from_a_packages_name(page):
    page.search("odd-one")
    assert page.reads("#crate-name") == "Odd_one"
    assert page.texts("#history li > :first-child") == [
        "0.1.0 deleted after 3 days",
        "0.1.0 unyanked after 3 days",
        "0.1.0 yanked",
        "0.1.0 published",
    ]
    page.paste(PINNED)
    page["#findings a"].click()
    page.reads("#crate-name", "anvil")
    page["textarea"].send_keys("gadget@1.0.0")
    page["#check"].click()
    page.reads("#crate-name", "gadget")
    page.search("../status")
    page.reads("#error", "only letters")


def test_a_search_for_an_unknown_version_offers_the_others(page, screen):
    page.search("leaky@9.9.9")
    assert "lock" not in page.reads("#error", "THE MIRROR HAS NO SUCH VERSION").lower()
    page["#error a"].click()
    page.reads("#history", "2 versions")


def test_a_crates_history_shows_its_advisories(page, screen):
    page.search("leaky")
    page["#advisories"]
    assert page.texts("#advisories li") == [
        "Vulnerable: Overflow in insert_many RUSTSEC-2024-0001 · CVE-2024-1 "
        "Known since 2024-01-01. Affects 1 listed version. Patched in >= 0.6.14.",
        "Withdrawn on 2024-01-01: A false alarm RUSTSEC-2024-0005 Known since 2024-01-01.",
    ]
    assert page.texts("#history li > :first-child") == ["0.6.14 published", "0.6.9 published Vulnerable"]


def test_users_text_stays_text(page):
    page.paste(with_package(PINNED, f"git+{MARKUP}"))
    page.reads("#skipped", MARKUP)
    page.paste(PINNED.replace(b"gadget", MARKUP.encode()))
    page.reads("#error", MARKUP)
    assert page.browser.find_elements("css selector", "img") == []


def test_every_card_fits(page, screen):
    page.paste(with_package(PINNED, GIT_SOURCE))
    page["#skipped"]
    page.script("document.querySelectorAll('details').forEach(each => each.open = true)")
    lines = page.script("return [...document.querySelectorAll('time span')].map(e => e.getClientRects().length)")
    assert set(lines) == {1}
