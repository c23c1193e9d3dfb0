import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import program

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """It notes its requests, and fails its test on any error or dialog."""
    page, troubles = browser.new_page(), []
    expect.set_options(timeout=60_000)
    page.requests = []
    page.on("request", lambda request: page.requests.append(request.url))
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on(
        "console", lambda said: said.type == "error" and "net::ERR_" not in said.text and troubles.append(said.text)
    )
    yield page
    page.close()
    assert troubles == []
