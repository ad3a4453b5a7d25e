"""What a newcomer sees of the gallery and the lesson: an installed wheel, no network, and real Chromium."""

import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from browsing import button, download
from helpers import ROOT, dashboard, shredder
from playwright.sync_api import expect
from samples import photograph

import shredder_core
from shredder_core.dashboard.lesson_steps import STEPS
from shredder_core.runs.store import Store
from shredder_core.system.paths import ASSETS

# Every Python process of the server loads this, and then cannot reach or look up another machine.
OFFLINE_SITECUSTOMIZE = """
import sys

def refuse(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and type(arguments[1]) is tuple):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in (None, "127.0.0.1", "localhost"):
            open(__file__ + ".reached", "w").write(str(host))
            raise OSError("offline")

sys.addaudithook(refuse)
"""

LAPTOP = {"width": 1440, "height": 900}
PHONE = {"width": 390, "height": 844}


@dataclass(frozen=True)
class Server:
    url: str
    store: Store
    site: Path
    """Where the wheel is installed."""


@pytest.fixture(scope="module")
def server(session_home, tmp_path_factory):
    """A dashboard from a freshly built wheel, with an empty store and the default effort."""
    folder = tmp_path_factory.mktemp("lesson")
    shredder("build", "-t", "wheel", "-d", folder, command=[sys.executable, "-m", "hatchling"], cwd=ROOT)
    (wheel,) = folder.glob("*.whl")
    site = folder / "site"
    zipfile.ZipFile(wheel).extractall(site)
    (site / "sitecustomize.py").write_text(OFFLINE_SITECUSTOMIZE)
    home = folder / "home"
    home.mkdir()
    (home / "cache").symlink_to(session_home / "cache")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site))
        patch.setenv("SHREDDER_HOME", str(home))
        patch.delenv("SHREDDER_GALLERY")
        patch.delenv("SHREDDER_EFFORT")
        patch.chdir(folder)
        with Store() as store, dashboard() as process:
            yield Server(process.url, store, site)
    assert not list(site.glob("*.reached"))


def test_the_dashboard_comes_from_the_wheel(server):
    code = "from shredder_core.system.paths import APP_ROOT; print(APP_ROOT)"
    printed = shredder(code, command=[sys.executable, "-c"]).stdout
    assert printed.strip() == str(server.site / "shredder_core" / "_app")


def test_a_second_dashboard_cannot_take_the_port(server):
    port = server.url.rpartition(":")[2]
    assert "in use" in shredder("app", "--port", port, expect=2).stderr


def test_the_syntax_highlighter_is_loaded_only_once_a_runs_command_is_opened(page, server):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.url)
    details = page.get_by_text("Every figure of run")
    expect(details).to_be_visible()
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    assert not any("Highlighter" in url for url in requested)

    details.click()
    expect(page.get_by_test_id("stCode")).to_be_visible()
    expect(page.get_by_test_id("stCode")).to_contain_text("shredder run lenet-mnist")
    assert any("Highlighter" in url for url in requested)


def test_explore_opens_on_real_charts_that_follow_the_slider(page, server):
    page.set_viewport_size(LAPTOP)
    page.goto(server.url)
    expect(page.get_by_text("python -m shredder_core.make_gallery lenet-mnist")).to_be_visible()
    expect(page.locator(".st-key-cards .js-plotly-plot")).to_have_count(3)
    expect(page.get_by_alt_text("What an attacker recovers from conv1")).to_be_visible()
    expect(page.locator(".st-key-reconstructions img")).to_have_count(30)
    cards = page.locator(".st-key-cards").bounding_box()
    reconstructions = page.locator(".st-key-reconstructions").bounding_box()
    assert cards["y"] + cards["height"] <= LAPTOP["height"]
    assert reconstructions["y"] + reconstructions["height"] <= 1.3 * LAPTOP["height"]

    noise = page.get_by_test_id("stMetricValue").last
    before = noise.inner_text()
    page.get_by_role("slider").first.press("ArrowRight")
    expect(noise).not_to_have_text(before)
    button(page, "Cut after conv1").click()
    expect(page.get_by_text("1,176 values, 4.7 kB")).to_be_visible()
    assert server.store.reports() == []


@pytest.mark.parametrize("path", ["", "cut", "compare", "try_it", "lesson?step=6"])
def test_a_phone_gets_large_pictures_and_nothing_wider_than_its_screen(page, server, path):
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/{path}")
    expect(page.locator(".shredder-grid img").first).to_be_visible()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    widths = page.locator(".shredder-grid img:visible").evaluate_all("all => all.map(img => img.clientWidth)")
    assert min(widths) >= 48
    tables = page.locator("[data-testid=stMain] table:visible")
    assert max(tables.evaluate_all("all => all.map(table => table.getBoundingClientRect().right)")) <= PHONE["width"]


def test_each_step_has_a_picture_and_a_control_that_changes_its_finding(page, server):
    page.goto(f"{server.url}/lesson?step=99")
    expect(page.get_by_text("'99' is not one of")).to_be_visible()
    expect(page.locator(".shredder-trace .bad")).to_contain_text("leaked")
    finding = page.locator(".shredder-verdict")
    for number, step in enumerate(STEPS[1:], 2):
        button(page, "Next").click()
        expect(page.get_by_role("heading", name=f"{number}. {step.title}")).to_be_visible()
        expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
        expect(page.locator(".js-plotly-plot, .shredder-grid")).to_have_count(1)
        before = finding.inner_text()
        page.locator("[class*=st-key-lesson-] [aria-checked=false]").last.click()
        expect(finding).not_to_have_text(before)


def test_a_students_photo_is_read_and_not_stored(page, server, tmp_path):
    with np.load(ASSETS / "mnist" / "mnist.npz") as mnist:
        photo_of_seven = photograph(mnist["x_test"][0])
    (tmp_path / "photo.jpg").write_bytes(photo_of_seven)
    page.goto(f"{server.url}/lesson?step={len(STEPS)}")
    button(page, "Try your own digit").click()
    page.get_by_text("Your own", exact=True).click()
    page.locator("input[type=file]").set_input_files(tmp_path / "photo.jpg")
    trace = page.locator(".shredder-trace")
    expect(trace.locator(".choice b").nth(1)).to_have_text("7")

    before = trace.inner_text()
    button(page, "Send again").click()
    expect(trace).not_to_have_text(before, use_inner_text=True)
    stored_sizes = [path.stat().st_size for path in server.store.folder.rglob("*") if path.is_file()]
    assert len(photo_of_seven) not in stored_sizes


def test_run_computes_afresh_and_gives_a_bundle_and_a_report(page, server, tmp_path):
    page.goto(f"{server.url}/?effort=quick")
    expect(page.get_by_text("Run computes it afresh")).to_be_visible()
    button(page, "Run").first.click()
    bundle = download(page, "Bundle", tmp_path)
    report = download(page, "Report", tmp_path)
    expect(page.get_by_text("Run computes it afresh")).to_be_hidden()
    (run,) = server.store.reports()
    assert shredder_core.connect(bundle, "127.0.0.1:1").manifest.run == run.id
    page.goto(report.as_uri())
    expect(page.locator(".js-plotly-plot .trace").first).to_be_attached()
    # The attackers, two charts of their training, the trade-off, learning, and a histogram for each of two tensors.
    expect(page.locator(".js-plotly-plot")).to_have_count(7)
