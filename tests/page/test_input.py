"""Pasting, choosing and dropping."""

import textwrap

import pytest

from tests.gitlab.crates import crate_bytes
from tests.page.world import OTHER, PINNED


@pytest.fixture(scope="module")
def encoded(mirror):
    return mirror.client.encode(PINNED)["encoded"]


def wrapped(text, margin=""):
    return "".join(f"{margin}{line}\r\n" for line in textwrap.wrap(text, 24))


def test_an_encoded_lockfile_can_be_downloaded_however_it_arrives(page, screen, encoded, url, tmp_path):
    (tmp_path / "encoded.txt").write_text(wrapped(encoded), encoding="utf-8-sig")
    link = f"{url}/#word={encoded}"
    for given in (wrapped(encoded, "> "), f"`{encoded}`", f"```\n{encoded}\n```", link, f"<{wrapped(link)}>", None):
        page.paste(given) if given else page.choose(tmp_path / "encoded.txt")
        page["#download"]
        assert (page.reads("#encoded pre"), page.browser.current_url) == (encoded, link)
        page.script("document.querySelector('h1 a').click()")


def test_a_paste_replaces_what_was_there(page, screen, encoded, tmp_path):
    manifest = b'[package]\nname = "app"\nversion = "0.1.0"\n'
    page.paste(f"```toml\n{OTHER.decode()}```")
    page.reads("#decided", "anvil 1.0.0")
    assert page.text == OTHER
    page.paste(wrapped(encoded))
    page.reads("#decided", "gadget 1.0.0")
    page.paste(manifest)
    assert "Cargo.toml" in page.reads("#error")
    assert page.text == manifest

    (tmp_path / "Cargo.lock").write_bytes(OTHER)
    page.choose(tmp_path / "Cargo.lock")
    page.reads("#decided", "anvil 1.0.0")
    page.paste(wrapped(encoded), into=".choose")
    page.reads("#decided", "gadget 1.0.0")
    assert (page.texts(".side .name"), page.text) == ([], encoded.encode())


def test_a_piece_of_one_line_is_pasted_as_an_edit_and_not_sent(page, url):
    for target in ("textarea", ".choose"):
        page.paste(f"aTokenFor{target[1:]}", into=target)
        page.wait(lambda target=target: page.text.endswith(target[1:].encode()))
        assert (page.browser.current_url, page.texts("#progress")) == (f"{url}/", [""])
    page.paste(OTHER)
    page["#commit"]
    page.paste("# 1.0.1")
    page.wait(lambda: page.text == OTHER + b"# 1.0.1")
    assert page.all("#commit") == []


def test_a_recipe_a_commit_and_an_encoded_lockfile_can_be_pasted(page, mirror, encoded):
    answer = mirror.client.find(PINNED)
    for text, command in (
        (answer["recipe"],) * 2,
        (answer["commit"][:7], answer["commit"]),
        (encoded, answer["recipe"]),
    ):
        page.paste(f" {text}\n")
        page.reads("#recipe", f"lockpoint restore {command} --url")
        assert page.reads("#commit pre") == answer["commit"]
    page.paste(encoded[:-3])
    page.reads("#error h2", "THIS RECIPE OR ENCODED LOCKFILE CANNOT BE READ")
    page.paste("https://git.example.invalid/app/Cargo.lock")
    page.reads("#error h2", "THIS IS NOT A LINK TO AN ANSWER")


def test_a_crate_a_folder_a_project_s_files_and_text_can_be_dropped(page, tmp_path):
    (tmp_path / "app.crate").write_bytes(crate_bytes("app", "0.1.0", files={"Cargo.lock": PINNED}))
    (tmp_path / "Cargo.lock").write_bytes(OTHER)
    (tmp_path / "Cargo.toml").write_text("[package]\n")
    page.drop(tmp_path / "app.crate")
    assert (page.reads("#decided li"), page.reads(".name")) == ("gadget 1.0.0", "app.crate")
    page.drop(tmp_path)
    page.reads("#decided", "anvil 1.0.0")
    page.drop(text=PINNED.decode())
    page.reads("#decided", "gadget 1.0.0")
    page.drop(tmp_path / "Cargo.toml", tmp_path / "Cargo.lock")
    page.reads("#decided", "anvil 1.0.0")


def test_a_drop_that_names_no_lockfile_or_too_many_says_why(page, tmp_path):
    files = [tmp_path / f"{name}.lock" for name in "abc"]
    for each in files:
        each.write_bytes(OTHER)
    page.drop(*files)
    page.reads("#error", "You gave 3 files")
    page.drop(tmp_path)
    page.reads("#error", "has no Cargo.lock")


def test_a_chosen_file_survives_a_stray_key_and_can_be_chosen_again(page, tmp_path):
    (tmp_path / "Cargo.lock").write_bytes(OTHER)
    page.choose(tmp_path / "Cargo.lock")
    page["#commit"]
    page["body"].send_keys("x")
    assert (page.reads(".name"), page.reads("#decided li"), page.all("#check")) == ("Cargo.lock", "anvil 1.0.0", [])
    (tmp_path / "Cargo.lock").write_bytes(PINNED)
    page.choose(tmp_path / "Cargo.lock")
    page.reads("#decided", "gadget 1.0.0")
