"""Pasting, choosing and dropping, and the address that an answer gets."""

import json

from tests.gitlab.crates import crate_bytes
from tests.page.browser import Page
from tests.page.world import OTHER, PINNED


def test_a_second_paste_replaces_the_first(page):
    page.paste(PINNED)
    page.reads("#decided", "gadget 1.0.0")
    page.paste(OTHER)
    page.reads("#decided", "anvil 1.0.0")
    assert page["#lockfile"].get_attribute("value") == OTHER.decode()


def test_an_answer_and_its_address_go_when_the_input_is_edited(page, url):
    page.paste(PINNED)
    page["#commit"]
    page["#lockfile"].send_keys("#")
    assert (page.all("#commit"), page.browser.current_url) == ([], f"{url}/")


def test_reloading_going_back_and_a_colleagues_tab_give_the_same_answer(page):
    page.paste(PINNED)
    page["#commit"]
    first = page["#answer"].text
    page.paste(OTHER)
    page.reads("#decided", "anvil 1.0.0")
    page.browser.back()
    page.reads("#decided", "gadget 1.0.0")
    assert page["#answer"].text == first
    page.browser.refresh()
    assert page["#answer"].text == first
    assert Page(page.browser, page.copy("link to this answer"))["#answer"].text == first


def test_a_recipe_a_commit_and_an_encoded_lockfile_can_be_pasted(page, mirror):
    answer = mirror.client.find(PINNED)
    encoded = mirror.client.encode(PINNED)["encoded"]
    for text, command in (
        (answer["recipe"],) * 2,
        (answer["commit"][:7], answer["commit"]),
        (encoded, answer["recipe"]),
    ):
        page.paste(f" {text}\n")
        page.reads("#recipe", f"lockpoint restore {command} --url")
        assert page["#commit pre"].text == answer["commit"]
    page.paste(encoded[:-3])
    page.reads("#error h2", "THIS RECIPE OR ENCODED LOCKFILE CANNOT BE READ")


def test_an_sbom_is_not_encoded_and_keeps_its_answer_on_reload(page):
    component = {"name": "anvil", "version": "1.0.0", "purl": "pkg:cargo/anvil@1.0.0"}
    page.paste(json.dumps({"bomFormat": "CycloneDX", "specVersion": "1.5", "components": [component]}))
    page.reads("#findings", "anvil 1.0.0")
    page.browser.refresh()
    page.reads("#findings", "anvil 1.0.0")
    assert page.all("#encoded, #recipe") == []


def test_a_crate_a_folder_a_project_s_files_and_text_can_be_dropped(page, tmp_path):
    (tmp_path / "app.crate").write_bytes(crate_bytes("app", "0.1.0", files={"Cargo.lock": PINNED}))
    (tmp_path / "Cargo.lock").write_bytes(OTHER)
    (tmp_path / "Cargo.toml").write_text("[package]\n")
    page.drop(tmp_path / "app.crate")
    assert (page["#decided li"].text, page["#source"].text) == ("gadget 1.0.0", "app.crate")
    page.drop(tmp_path)
    page.reads("#decided", "anvil 1.0.0")
    page.drop(text=PINNED.decode())
    page.reads("#decided", "gadget 1.0.0")
    page.drop(tmp_path / "Cargo.toml", tmp_path / "Cargo.lock")
    page.reads("#decided", "anvil 1.0.0")


def test_a_drop_that_names_no_single_lockfile_says_why(page, tmp_path):
    for name in ("a.lock", "b.lock"):
        (tmp_path / name).write_bytes(OTHER)
    page.drop(tmp_path / "a.lock", tmp_path / "b.lock")
    page.reads("#error", "You dropped 2 files")
    page.drop(tmp_path)
    page.reads("#error", "has no Cargo.lock")


def test_a_chosen_file_survives_a_stray_key_and_its_editing_is_noticed(page, tmp_path):
    (tmp_path / "Cargo.lock").write_bytes(OTHER)
    page.choose(tmp_path / "Cargo.lock")
    page["#commit"]
    page["body"].send_keys("x")
    assert (page["#source"].text, page["#decided li"].text) == ("Cargo.lock", "anvil 1.0.0")
    (tmp_path / "Cargo.lock").write_bytes(PINNED)
    page["#query .primary"].click()
    page.reads("#error", "Cargo.lock has changed or gone since you chose it")
    page.choose(tmp_path / "Cargo.lock")
    page.reads("#decided", "gadget 1.0.0")
