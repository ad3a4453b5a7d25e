"""`python -m benchmarks.screenshots` takes the README's pictures from a dashboard with an empty store."""

import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.processes import empty_store, running_server
from shredder_core.analysis.scan import cuts_to_scan
from shredder_core.scenarios.registry import find_scenario

DOCS = Path(__file__).resolve().parent.parent / "docs"
ANIMATED_SCENARIO = "resnet18-photos"
FRAME_MILLISECONDS = 900
TIMEOUT_MILLISECONDS = 120_000


def explore_page(page: Page, url: str) -> None:
    """Photograph Explore as it opens, down to its reconstructions."""
    page.set_viewport_size({"width": 1440, "height": 1160})
    page.goto(url)
    expect(page.locator(".st-key-cards .js-plotly-plot:has(.trace)")).to_have_count(3)
    expect(page.locator(".st-key-reconstructions img")).to_have_count(30)
    page.screenshot(path=DOCS / "explore.png")


def moving_cut(page: Page, url: str) -> None:
    """Click each layer of the strip in turn, and join the pictures into an animation."""
    page.set_viewport_size({"width": 1920, "height": 900})
    page.goto(f"{url}/?scenario={ANIMATED_SCENARIO}")
    frames = []
    for cut in cuts_to_scan(find_scenario(ANIMATED_SCENARIO)):
        layer = page.get_by_role("button", name=f"Cut after {cut.name}", exact=True)
        layer.click()
        page.mouse.move(0, 0)
        expect(layer).to_have_attribute("aria-pressed", "true")
        expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
        frames.append(Image.open(io.BytesIO(page.locator(".diagram").screenshot())).convert("RGB"))
    frames[0].save(DOCS / "cut.gif", save_all=True, append_images=frames[1:], duration=FRAME_MILLISECONDS, loop=0)


def main() -> None:
    """Write `explore.png` and `cut.gif` into `docs/`."""
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with empty_store(), running_server("app") as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        explore_page(page, f"http://127.0.0.1:{server.port}")
        moving_cut(page, f"http://127.0.0.1:{server.port}")


if __name__ == "__main__":
    main()
