"""The address of an answer: going back, reloading and sharing."""

import base64
import zlib

from tests.gitlab.crates import crate_bytes
from tests.page.browser import Page
from tests.page.world import NINE_YANKED, OTHER, PINNED, with_package
from tests.support.indexes import lockfile


def carried_by(address):
    return zlib.decompress(base64.urlsafe_b64decode(address.partition("#packages=")[2] + "=="))


def test_an_answer_and_its_address_go_when_the_input_is_edited(page, url):
    page.paste(PINNED)
    page["#commit"]
    page["textarea"].send_keys("##")
    assert (page.all("#commit"), page.browser.current_url) == ([], f"{url}/")
    page["#check"].click()
    page["#commit"]
    page.browser.back()
    page.wait(lambda: page.text == PINNED)
    page["#commit"]


def test_reloading_going_back_and_a_colleagues_tab_give_the_same_answer(page):
    page.paste(PINNED)
    first = page.reads("#answer", "gadget 1.0.0")
    page.paste(OTHER)
    page.reads("#decided", "anvil 1.0.0")
    page.browser.back()
    assert page.reads("#answer", "gadget 1.0.0") == first
    page.browser.refresh()
    assert (page.reads("#answer", "gadget 1.0.0"), page.text) == (first, PINNED)
    assert page.shared().reads("#answer", "gadget 1.0.0") == first


def test_back_keeps_the_lockfile_and_the_scroll_position_and_stays_on_the_site(page, screen, url):
    given = lockfile("leaky 9.0.0", *NINE_YANKED)
    page.paste(given)
    link = page["#no-commit a"]
    position = page.script("arguments[0].scrollIntoView({block: 'center'}); return scrollY", link)
    link.click()
    page.reads("#crate-name", "leaky")
    assert (position > 300, page.script("return scrollY")) == (True, 0)
    for step in (page.browser.back, page.browser.refresh):
        step()
        page["#no-commit"]
        assert (page.text, page.script("return scrollY")) == (given, position)
    page.browser.back()
    page["#intro"]
    assert page.browser.current_url == f"{url}/"
    page.browser.forward()
    page["#no-commit"]


def test_a_link_carries_neither_credentials_nor_a_crates_code(page, tmp_path):
    page.paste(with_package(OTHER, f"git+https://me:secret@git.example.invalid/odd#{'a' * 40}"))
    page.reads("#encoded", "holds credentials")
    carried = carried_by(page.browser.current_url)
    assert (b"git.example.invalid" in carried, b"secret" in carried) == (True, False)

    files = {"Cargo.lock": OTHER, "src/lib.rs": b"// secret"}
    (tmp_path / "app.crate").write_bytes(crate_bytes("app", "0.1.0", files=files))
    page.choose(tmp_path / "app.crate")
    findings = page.reads("#findings", "app 0.1.0")
    assert b"secret" not in carried_by(page.browser.current_url)
    assert page.shared().reads("#findings") == findings


def test_a_link_that_is_cut_short_or_unpacks_to_too_much_is_refused(browser, url):
    for packed in (zlib.compress(PINNED)[:-9], zlib.compress(b" " * (17 << 20))):
        page = Page(browser, f"{url}/#packages={base64.urlsafe_b64encode(packed).decode().rstrip('=')}")
        page.reads("#error", "cut short")
