"""Real Chromium for tests."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=300_000)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("SHREDDER_BROWSER") or next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        reason = "Chromium is not on PATH. Install it, or set SHREDDER_BROWSER to its executable."
        (pytest.fail if os.environ.get("SHREDDER_REQUIRE_BROWSER") else pytest.skip)(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    opened = browser.new_page(viewport={"width": 1440, "height": 1100})
    opened.set_default_timeout(300_000)
    hosts = set()
    opened.on("request", lambda request: hosts.update(re.findall(r"^https?://([^:/]+)", request.url)))
    yield opened
    assert opened.get_by_test_id("stException").count() == 0
    assert hosts == {"127.0.0.1"}
    opened.close()


def button(page, name):
    return page.get_by_role("button", name=re.compile(rf"(^|\s){re.escape(name)}$"))


def tick(page, row):
    """The table is a canvas, so its tick boxes are found by position."""
    page.get_by_test_id("stDataFrame").click(position={"x": 16, "y": 52 + 35 * row})
