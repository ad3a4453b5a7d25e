"""The lesson, from an installed wheel with no network, in real Chromium. Its runs are made once for all the tests."""

import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from browsing import button, checked_page, download
from helpers import ROOT, dashboard, shredder, until
from playwright.sync_api import expect
from samples import photograph

import shredder_core
from shredder_core.dashboard import lesson_runs
from shredder_core.dashboard.lesson_steps import STEPS
from shredder_core.runs.store import Store
from shredder_core.system.paths import ASSETS

# The runs take minutes of processor time, at a lower priority than the tests that go on beside them.
PREPARATION_SECONDS = 1200
pytestmark = pytest.mark.timeout(PREPARATION_SECONDS + 60)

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


@dataclass(frozen=True)
class Server:
    url: str
    store: Store
    site: Path
    """Where the wheel is installed."""


@pytest.fixture(scope="module")
def server(browser, session_home, tmp_path_factory):
    """A dashboard from a freshly built wheel, with an empty store, on which Prepare the lesson has been pressed."""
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
        patch.chdir(folder)
        with Store() as store, dashboard() as process:
            with checked_page(browser) as page:
                page.goto(f"{process.url}/lesson?step=99")
                expect(page.get_by_text("'99' is not one of")).to_be_visible()
                button(page, "Prepare the lesson").click()
                # The first step sends a digit through its run while the other runs fill the pool.
                expect(page.locator(".shredder-trace .bad")).to_contain_text("leaked")
            yield Server(process.url, store, site)
    assert not list(site.glob("*.reached"))


@pytest.fixture(scope="module")
def runs(server):
    """The lesson's runs by id, once they have all ended."""
    until(lambda: not server.store.queue.active(), PREPARATION_SECONDS)
    return {report.id: report for report in server.store.reports()}


def test_the_dashboard_comes_from_the_wheel(server):
    code = "from shredder_core.system.paths import APP_ROOT; print(APP_ROOT)"
    printed = shredder(code, command=[sys.executable, "-c"]).stdout
    assert printed.strip() == str(server.site / "shredder_core" / "_app")


def test_a_second_dashboard_cannot_take_the_port(server):
    port = server.url.rpartition(":")[2]
    assert "in use" in shredder("app", "--port", port, expect=2).stderr


def test_preparing_finishes_every_run(runs):
    assert runs.keys() == {request.id for request in lesson_runs.requests()}
    assert {report.status for report in runs.values()} == {"finished"}


def test_each_step_has_a_picture_and_a_control_that_changes_its_finding(page, server, runs):
    page.goto(f"{server.url}/lesson")
    finding = page.locator(".shredder-verdict")
    for number, step in enumerate(STEPS[1:], 2):
        button(page, "Next").click()
        expect(page.get_by_role("heading", name=f"{number}. {step.title}")).to_be_visible()
        expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
        expect(page.locator(".js-plotly-plot, .shredder-grid")).to_have_count(1)
        before = finding.inner_text()
        page.locator("[class*=st-key-lesson-] [aria-checked=false]").last.click()
        expect(finding).not_to_have_text(before)


def test_a_students_photo_is_read_and_not_stored(page, server, runs, tmp_path):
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


def test_explore_opens_on_a_lesson_run_whose_bundle_and_report_work(page, server, runs, tmp_path):
    # Outside the tests, these are both standard, and Explore opens on this run by itself.
    page.goto(f"{server.url}/?effort=standard&audit_effort=quick")
    bundle = download(page, "Bundle", tmp_path)
    report = download(page, "Report", tmp_path)
    assert shredder_core.connect(bundle, "127.0.0.1:1").manifest.run == lesson_runs.LEARNED_NOISE[-1].id
    page.goto(report.as_uri())
    expect(page.locator(".js-plotly-plot .trace").first).to_be_attached()
    # The attackers, two charts of their training, the trade-off, learning, and a histogram for each of two tensors.
    expect(page.locator(".js-plotly-plot")).to_have_count(7)


# The rest check what the steps' titles claim.


def test_random_noise_costs_accuracy(runs):
    assert runs[lesson_runs.RANDOM_NOISE[-1].id].accuracy.defended < 0.75


def test_learned_noise_of_the_same_power_does_not(runs):
    random = runs[lesson_runs.RANDOM_NOISE[-1].id]
    learned = runs[lesson_runs.LEARNED_NOISE[-1].id]
    assert learned.noise.inverse_snr == pytest.approx(random.noise.inverse_snr, rel=0.3)
    assert learned.accuracy.defended > 0.98


def test_deeper_cuts_leak_less(runs):
    ssims = [runs[request.id].reconstruction.ssim for request in lesson_runs.UNDEFENDED_BY_CUT]
    assert ssims == sorted(ssims, reverse=True)


def test_an_attacker_who_retrains_wins(runs):
    private = runs[lesson_runs.LEARNED_NOISE[-1].id].private
    assert private.frozen < 0.7
    assert private.retrained > 0.95


def test_the_default_bottleneck_keeps_accuracy_and_leaks_less_than_a_wide_one(runs):
    default = runs[lesson_runs.DEFAULT_BOTTLENECK.id]
    assert default.accuracy.defended > 0.98
    assert default.private.best < runs[lesson_runs.WIDE_BOTTLENECK.id].private.best


def test_only_spoiling_the_answer_pushes_the_attacker_below_the_floor(runs):
    default = runs[lesson_runs.DEFAULT_BOTTLENECK.id]
    closed = runs[lesson_runs.CLOSED_BOTTLENECK.id]
    below_floor = default.private.floor - 0.03
    assert default.private.best > below_floor
    assert closed.private.best < below_floor
    assert closed.accuracy.defended < 0.9
