"""Headless Chromium that can reach nothing but loopback, and the page as a visitor uses it."""

import os
from contextlib import contextmanager
from urllib.parse import urljoin

from selenium import webdriver
from selenium.common import StaleElementReferenceException, TimeoutException
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.needs import need_program
from tests.support.ports import reserved_port

_FLAGS = (
    "headless",
    "disable-gpu",
    "disable-quic",
    "no-first-run",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
    "disable-features=BackForwardCache",
    "no-proxy-server",
    "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_VISIBLE = "[...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"


@contextmanager
def chromium():
    """With both programs named, Selenium downloads nothing."""
    options = webdriver.ChromeOptions()
    options.binary_location = need_program("chromium")
    for flag in (*_FLAGS, "no-sandbox") if os.geteuid() == 0 else _FLAGS:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = need_program("chromedriver")
    with reserved_port() as port, webdriver.Chrome(options, webdriver.ChromeService(driver, port)) as browser:
        permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"]
        browser.execute_cdp_cmd("Browser.grantPermissions", {"permissions": permissions})
        yield browser


def emulate(browser, width, height, scheme):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


class Page:
    def __init__(self, browser, url):
        self.browser, self.url = browser, url
        if "#" in url or browser.current_url == f"{url}/":  # the browser would keep the document, or its state
            browser.get(urljoin(url, "/page/format.js"))
        browser.get(url)

    def all(self, selector):
        return self.script(f"return {_VISIBLE}", selector)

    def texts(self, selector):
        return self.script(f"return {_VISIBLE}.map(each => each.innerText.replace(/\\s+/g, ' ').trim())", selector)

    def __getitem__(self, selector):
        """The element, once it shows."""
        return self.wait(lambda: next(iter(self.all(selector)), None))

    def wait(self, condition):
        try:
            return WebDriverWait(self.browser, 60, 0.03, [StaleElementReferenceException]).until(lambda _: condition())
        except TimeoutException:
            shown = self.script("return document.body.innerText")
            raise AssertionError(f"The page never showed that. It shows:\n{shown}") from None

    def reads(self, selector, text=""):
        """Wait until the element shows `text`, and return all that it shows, on one line."""
        return self.wait(lambda: next((each for each in self.texts(selector) if text in each), None))

    def script(self, source, *arguments):
        return self.browser.execute_script(source, *arguments)

    @property
    def text(self):
        """What the first box holds."""
        return self.script("return document.querySelector('textarea').value").encode()

    def log_in(self, token):
        self["#token"].send_keys(token, Keys.ENTER)

    def paste(self, text, into="#first textarea"):
        """At the caret, with nothing selected, as someone does who has just pasted another file."""
        source = "document.querySelector(arguments[1]).focus(); return navigator.clipboard.writeText(arguments[0])"
        self.script(source, text if isinstance(text, str) else text.decode(), into)
        keys = {"type": "keyDown", "key": "v", "modifiers": 2, "commands": ["paste"]}
        self.browser.execute_cdp_cmd("Input.dispatchKeyEvent", keys)

    def choose(self, path, side="#first"):
        self.browser.find_element("css selector", f"{side} input").send_keys(str(path))

    def search(self, text):
        self["#crate"].send_keys(Keys.CONTROL, "a", Keys.NULL, text, Keys.ENTER)

    def drop(self, *paths, text=None):
        box = self["header"].rect
        self.script("scrollTo(0, 0)")
        items = [{"mimeType": "text/plain", "data": text}] if text else []
        data = {"items": items, "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            event = {"type": kind, "x": box["x"], "y": box["y"], "data": data}
            self.browser.execute_cdp_cmd("Input.dispatchDragEvent", event)

    def copy(self, what):
        button = self[f'button[aria-label="Copy the {what}"]']
        button.click()
        self.reads("#progress", f"Copied: the {what}")
        return self.script("return navigator.clipboard.readText()")

    def shared(self):
        """The page as a colleague sees it, who was sent the link."""
        return Page(self.browser, self.copy("link to this answer"))


def overflowing(browser):
    """What is too wide for the screen, or scrolls inside a box, with everything unfolded."""
    return browser.execute_script(
        """
        document.querySelectorAll("details").forEach(each => each.open = true);
        const scrolls = each => /auto|scroll/.test(getComputedStyle(each).overflowY);
        return [...document.querySelectorAll("html, .card, .card :not(textarea, pre, input)")]
            .filter(each => each.clientWidth && (each.scrollWidth > each.clientWidth + 1 || scrolls(each)))
            .map(each => each.outerHTML.slice(0, 100));
        """
    )
