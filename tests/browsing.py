"""Fixtures and aids for the tests that drive real Chromium.

`conftest.py` loads this as a pytest plug-in. It also orders the whole suite, so that these slow tests start first.
"""

import os
import re
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import TimeoutError as BrowserTimeoutError
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 300_000
"""Long enough to wait for a whole run on a slow machine."""
NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
OPTION_TIMEOUT_MS = 20_000
"""How long `choose` waits for an option before it opens the list once more."""
# Some of Streamlit's animations never finish, so this waits only for those around the element, and for 5 s at most.
UNTIL_STILL = """async (element) => {
    const around = document.getAnimations().filter((each) => each.effect.target.contains(element));
    const limit = new Promise((done) => setTimeout(done, 5000));
    await Promise.race([Promise.allSettled(around.map((each) => each.finished)), limit]);
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""

expect.set_options(timeout=TIMEOUT_MS)


def pytest_configure(config):
    # xdist would hand out the files with the most tests first, and so leave the slowest to the end, where they queue
    # behind each other in one process. `pytest_collection_modifyitems` sets a better order.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    """Start with the files that use the browser. Each has few tests, but they take the longest."""
    browser_tests = Counter(item.path for item in items if "browser" in item.fixturenames)
    items.sort(key=lambda item: (-browser_tests[item.path], item.path if browser_tests[item.path] else Path()))


@pytest.fixture(scope="module")
def browser():
    """Chromium. Without it the test is skipped, unless SHREDDER_REQUIRE_BROWSER is set."""
    installed = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    executable = os.environ.get("SHREDDER_BROWSER") or next(installed, None)
    if executable is None:
        reason = "Chromium is not on PATH. Install it, or set SHREDDER_BROWSER to its executable."
        if os.environ.get("SHREDDER_REQUIRE_BROWSER"):
            pytest.fail(reason)
        pytest.skip(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def page(browser):
    with checked_page(browser) as opened:
        yield opened


@contextmanager
def checked_page(browser):
    """Open a tab. When it closes, it must show no exception and must have asked no other machine for anything."""
    with browser.new_page(viewport={"width": 1440, "height": 1100}) as page:
        page.set_default_timeout(TIMEOUT_MS)
        hosts = set()
        page.on("request", lambda request: hosts.update(re.findall(r"^https?://([^:/]+)", request.url)))
        yield page
        assert page.get_by_test_id("stException").count() == 0
        assert hosts == {"127.0.0.1"}


def button(page, label):
    """Find a button by its label, whatever icon comes before that."""
    return page.get_by_role("button", name=re.compile(rf"(^|\s){re.escape(label)}$"))


def choose(page, label, option, typed=None):
    """Choose from a list, after typing `typed` into its box if that is given.

    A list closes when anything around it scrolls. Playwright scrolls to what it clicks, even inside an expander that is
    still opening, and the expander then scrolls back. So the page must be still before the list opens. A late drawing
    can move the page too, in which case the list is opened again, as a person would do.
    """
    box = page.get_by_role("combobox", name=label)

    def open_and_click(timeout):
        box.scroll_into_view_if_needed()
        box.evaluate(UNTIL_STILL)
        if typed is None:
            box.click()
        else:
            box.fill(typed)
        page.get_by_role("option", name=option).first.click(timeout=timeout)

    try:
        open_and_click(OPTION_TIMEOUT_MS)
    except BrowserTimeoutError:
        box.blur()
        open_and_click(TIMEOUT_MS)


def tick(page, row):
    """Tick or untick a row of the Runs table."""
    page.get_by_role("checkbox", name=re.compile("^Run ")).nth(row).click()


def download(page, label, folder):
    """Press a download button, save its file in the folder, and return the file's path."""
    with page.expect_download() as event:
        button(page, label).click()
    path = folder / event.value.suggested_filename
    event.value.save_as(path)
    return path
