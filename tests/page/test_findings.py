"""Whether anything is wrong and what to run, for one lockfile and for the change between two."""

import os

import pytest

from tests.page.world import MARKUP, NINE_YANKED, OTHER, TROUBLED, project, sbom
from tests.support.indexes import lockfile

pytestmark = pytest.mark.usefixtures("screen")


def test_the_answer_leads_with_the_findings_and_what_to_run(page):
    page.paste(TROUBLED)
    assert page.reads("#answer > :first-child h2") == "2 findings"
    assert page.texts(".tally li") == ["Vulnerable × 2", "1 notice"]  # noqa: RUF001
    assert page.script("return document.querySelector('#plan pre').getBoundingClientRect().bottom < innerHeight")
    assert "To fix 1 of the 2" in page.reads("#plan")
    assert page.copy("commands") == "cargo update -p leaky@0.6.9 --precise 0.6.14"
    assert page.texts("#findings li") == [
        "held 0.1.0 via app → holder Vulnerable: Use after free RUSTSEC-2024-0002 "
        "Fixed in 0.2.0, which cargo update cannot reach. holder 1.0.0 requires ^0.1. Its 2.0.0 allows the fix.",
        "leaky 0.6.9 via app Vulnerable: Overflow in insert_many RUSTSEC-2024-0001 · CVE-2024-1 "
        "Fix: cargo update -p leaky@0.6.9 --precise 0.6.14",
    ]
    assert [each.get_attribute("href") for each in page.all("#findings a[target]")] == [
        "https://example.invalid/held",
        "https://rustsec.org/advisories/RUSTSEC-2024-0001.html",
    ]
    page["#notices summary"].click()
    page.reads("#notices li", "sleepy 1.0.0 via app Unmaintained: sleepy is unmaintained")


def test_an_advisorys_text_stays_text_and_only_http_is_a_link(page):
    page.paste(lockfile("evil 1.0.0"))
    assert page.reads("#findings li") == f"evil 1.0.0 Malicious: {MARKUP} ACME-2024-0004 No release fixes it."
    assert page.all("img, #answer a:not([href^='#'])") == []
    page["#findings a"].click()
    page.reads("#advisories", MARKUP)
    assert page.all("img, #answer a:not([href^='#'])") == []


def test_a_version_newer_than_the_mirror_hides_no_yank_and_all_are_listed(page):
    page.paste(lockfile("leaky 9.0.0", *NINE_YANKED))
    assert page.reads("#verdict h2") == "10 findings"
    assert page.texts("#findings .package") == ["leaky 9.0.0", *NINE_YANKED]
    assert page.texts("#no-commit li") == ["leaky 9.0.0"]
    assert page.shared().reads("#verdict h2") == "10 findings"


def test_of_versions_that_were_never_together_the_deleted_one_is_named(page):
    page.paste(lockfile("Odd_one 0.1.0", "itoa 1.0.0"))
    assert page.reads("#no-commit .warning").startswith("Odd_one 0.1.0 was deleted at 2024-02-03")
    assert page.reads("#findings li").startswith("Odd_one 0.1.0 Deleted from the index since 2024-02-03")


def test_the_link_for_an_sbom_shows_a_colleague_the_same_findings(page):
    page.paste(sbom("anvil 1.0.0", "leaky 0.6.9", f"itoa 1.0.0 {'0' * 64}"))
    assert page.reads("#verdict h2") == "3 findings"
    answer = page.reads("#answer")
    assert page.all("#encoded, #recipe") == []
    assert page.shared().reads("#answer", "findings") == answer


def test_two_lockfiles_show_what_the_change_brings_and_ends(page):
    page.paste(project("leaky 0.6.9", "anvil 1.0.0", "itoa 1.0.0"))
    page["#verdict"]
    page["#mode"].click()
    assert page.all("#verdict") == []
    page.paste(project("leaky 0.6.14", "anvil 1.0.0", "evil 1.0.0"), into="#second textarea")
    assert page.reads("#verdict h2") == "This change brings 1 finding, and ends 1"
    assert page.texts("#findings .package a, #fixed .package a") == ["evil 1.0.0", "leaky 0.6.9"]
    assert page.texts("#changes td:nth-child(2)") == ["added 1.0.0", "dropped 1.0.0", "upgraded 0.6.9 → 0.6.14"]
    answer = page.reads("#answer")
    page = page.shared()
    assert page.reads("#answer", "This change") == answer
    page["#swap"].click()
    page.reads("#findings", "leaky 0.6.9")


def test_two_dropped_files_are_compared_and_an_error_names_its_side(page, tmp_path):
    (tmp_path / "a.lock").write_bytes(OTHER)
    (tmp_path / "b.lock").write_bytes(lockfile())
    os.utime(tmp_path / "b.lock", (0, 0))
    page.drop(tmp_path / "a.lock", tmp_path / "b.lock")
    assert page.reads("#verdict h2") == "This change brings 1 finding"
    assert page.texts(".side .name") == ["b.lock", "a.lock"]
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "app"\n')
    page.choose(tmp_path / "Cargo.toml", "#second")
    assert page.reads("#error h2") == "NEW FILE: THIS CANNOT BE READ AS A LOCKFILE"
