import base64

import pytest

from lockpoint.apps.server import serving
from tests.page.browser import Page, chromium, emulate, overflowing
from tests.page.world import GADGET, page_advisories, page_index
from tests.stack.deployment import deployed
from tests.support.stores import Store, served

SCREENS = {"wide-light": (1000, 800, "light"), "phone-dark": (340, 700, "dark")}


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def mirror(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    store = Store(folder / "store", page_index(folder).path)
    store.sync()
    page_advisories(folder).sync(store.blobs)
    return store


@pytest.fixture(scope="package")
def url(mirror):
    with served(mirror) as url:
        yield url


@pytest.fixture
def page(browser, url):
    """On `lockpoint serve`, with no token."""
    browser.get_log("browser")
    yield Page(browser, url)
    assert [each for each in browser.get_log("browser") if each["source"] != "network"] == []


@pytest.fixture(params=SCREENS)
def screen(request, browser):
    """Runs a test on each screen, and checks that the view at its end fits."""
    emulate(browser, *SCREENS[request.param])
    yield
    try:
        assert overflowing(browser) == []
        background = browser.execute_script("return getComputedStyle(document.body).backgroundColor")
        assert (background == "rgb(20, 22, 26)") == ("dark" in request.param)
    finally:
        emulate(browser, *SCREENS["wide-light"])


@pytest.fixture(scope="module")
def stack(mirror):
    """The deployed functions, behind their token, with a stand-in for crates.io's downloads."""

    def downloads(event, _):
        found = event["rawPath"] == "/gadget/1.0.0/download"
        body = base64.b64encode(GADGET).decode()
        return {"statusCode": 200 if found else 404, "headers": {}, "body": body, "isBase64Encoded": True}

    with serving(downloads) as url, deployed(DownloadUrl=url, CheckSources="true") as stack:
        bucket, _, prefix = stack.outputs["Store"].removeprefix("s3://").partition("/")
        s3 = stack.client("s3")
        for key, data in mirror.contents().items():
            s3.put_object(Bucket=bucket, Key=f"{prefix}/{key}", Body=data)
        yield stack
