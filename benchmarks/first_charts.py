"""How soon a newcomer sees charts: a server that has just started, an empty store, and real Chromium."""

import shutil
import statistics
import time

from benchmarks.processes import empty_store, running_server
from benchmarks.tables import markdown_table

PAGES = {"Explore": "", "Cut": "cut", "Compare": "compare"}
REPEATS = 3


def first_charts() -> str:
    """Time each page from the moment that a new server listens until the browser has drawn a chart with data."""
    from playwright.sync_api import sync_playwright  # Only this section needs the tests' dependencies.

    rows = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for title, path in PAGES.items():
            starting, drawing = [], []
            for _ in range(REPEATS):
                with empty_store(), browser.new_page(viewport={"width": 1440, "height": 900}) as page:
                    launched = time.perf_counter()
                    with running_server("app") as server:
                        listening = time.perf_counter()
                        page.goto(f"http://127.0.0.1:{server.port}/{path}", wait_until="commit")
                        page.wait_for_selector(".js-plotly-plot .trace .point", state="attached")
                        drawing.append(time.perf_counter() - listening)
                    starting.append(listening - launched)
            rows.append(
                {
                    "Page": title,
                    "Until the server listens": f"{statistics.median(starting):.1f} s",
                    "From then until the first chart": f"{statistics.median(drawing):.1f} s",
                }
            )
    return markdown_table(rows)
