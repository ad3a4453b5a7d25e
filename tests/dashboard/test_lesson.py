"""A class, from an installed wheel, in real Chromium."""

import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from browsing import button, tick
from helpers import ROOT, dashboard, shredder, until
from playwright.sync_api import expect
from samples import photograph

import shredder_core
from shredder_core.dashboard import lesson_runs
from shredder_core.dashboard.lesson_steps import STEPS
from shredder_core.system.paths import ASSETS

# Loaded by every Python process of the server, which then cannot reach or look up another machine.
OFFLINE = """
import sys

def refuse(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and type(arguments[1]) is tuple):
        place = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if place not in (None, "127.0.0.1", "localhost"):
            open(__file__ + ".reached", "w").write(str(place))
            raise OSError("offline")

sys.addaudithook(refuse)
"""


@pytest.fixture
def installed(home, tmp_path, monkeypatch):
    shredder("build", "-t", "wheel", "-d", tmp_path, command=[sys.executable, "-m", "hatchling"], cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    (site / "sitecustomize.py").write_text(OFFLINE)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.chdir(tmp_path)
    where = shredder("from shredder_core.files import APP_ROOT; print(APP_ROOT)", command=[sys.executable, "-c"])
    assert where.stdout.strip() == str(site / "shredder_core" / "_app")
    yield
    assert not list(site.glob("*.reached"))


def test_the_lesson_works_offline_from_a_fresh_install(page, installed, store, tmp_path):
    with dashboard() as server:
        assert "in use" in shredder("app", "--port", server.url.rpartition(":")[2], expect=2).stderr
        page.goto(f"{server.url}/lesson?step=99")
        expect(page.get_by_text("'99' is not one of")).to_be_visible()
        button(page, "Prepare the lesson").click()
        expect(page.locator(".shredder-journey .bad")).to_contain_text("leaked")  # while jobs fill the pool
        until(lambda: not store.queue.active(), 550)
        assert [report.status for report in store.reports()] == ["finished"] * len(lesson_runs.requests())
        finding = page.locator(".shredder-verdict")
        for number, step in enumerate(STEPS[1:], 2):
            button(page, "Next").click()
            expect(page.get_by_role("heading", name=f"{number}. {step.title}")).to_be_visible()
            expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
            expect(page.locator(".js-plotly-plot, .shredder-grid")).to_have_count(1)
            before = finding.inner_text()
            page.locator("[class*=st-key-lesson-] [aria-checked=false]").last.click()
            expect(finding).not_to_have_text(before)

        button(page, "Try your own digit").click()
        page.get_by_text("Your own", exact=True).click()
        with np.load(ASSETS / "mnist" / "mnist.npz") as mnist:
            (tmp_path / "photo.jpg").write_bytes(photo := photograph(mnist["x_test"][0]))  # a 7
        page.locator("input[type=file]").set_input_files(tmp_path / "photo.jpg")
        expect(page.locator(".shredder-journey .choice b").nth(1)).to_have_text("7")
        before = page.locator(".shredder-journey").inner_text()
        button(page, "Send again").click()
        expect(page.locator(".shredder-journey")).not_to_have_text(before, use_inner_text=True)
        assert not any(path.is_file() and path.stat().st_size == len(photo) for path in store.folder.rglob("*"))

        page.goto(server.url)
        saved = {}
        for name in ("Bundle", "Report"):
            with page.expect_download() as download:
                button(page, name).click()
            download.value.save_as(path := tmp_path / download.value.suggested_filename)
            saved[name] = path
    assert shredder_core.connect(saved["Bundle"], "127.0.0.1:1").manifest.run == lesson_runs.LEARNED[-1].id
    page.goto(saved["Report"].as_uri())
    expect(page.locator(".js-plotly-plot .trace").first).to_be_attached()
    expect(page.locator(".js-plotly-plot")).to_have_count(4)

    # What the lesson's titles claim.
    def done(requests):
        return [store.report(request.id) for request in requests]

    random, learned, (free, fair, ruinous) = (
        done(lesson_runs.RANDOM),
        done(lesson_runs.LEARNED),
        done(lesson_runs.BOTTLENECKS),
    )
    assert random[-1].accuracy.defended < 0.75 < 0.98 < learned[-1].accuracy.defended
    assert learned[-1].noise.inverse_snr == pytest.approx(random[-1].noise.inverse_snr, rel=0.3)
    assert (reconstruction := [report.reconstruction.ssim for report in done(lesson_runs.CUTS)]) == sorted(
        reconstruction, reverse=True
    )
    assert learned[-1].private.frozen < 0.7 < 0.95 < learned[-1].private.retrained
    assert ruinous.private.best < fair.private.floor - 0.03 < fair.private.best < free.private.best
    assert ruinous.accuracy.defended < 0.9 < 0.98 < fair.accuracy.defended


def test_a_guest_needs_the_code_and_cannot_touch_what_is_not_theirs(page, tiny, store):
    hosts = shredder_core.run(tiny, method="none")
    with dashboard("app", "--share", "--address", "127.0.0.1", stderr=subprocess.PIPE) as server:
        said = "".join(server.stderr.readline() for _ in range(3))
        access, host = re.findall(r"code: (\S+)", said)

        def enter(path, code):
            page.goto(f"{server.url}/{path}")
            page.get_by_label("Access code").fill(code)
            button(page, "Enter").click()

        enter("?scenario=tiny&method=none", access)
        expect(button(page, "Report")).to_be_visible()
        assert (button(page, "Bundle").count(), page.get_by_role("link", name="Your model").count()) == (0, 0)
        page.goto(f"{server.url}/your_model")
        expect(page.get_by_text("Page not found")).to_be_visible()
        page.goto(f"{server.url}/?scenario=tiny&method=laplace")
        button(page, "Run").click()
        expect(button(page, "Report")).to_be_visible()
        page.goto(f"{server.url}/runs")
        tick(page, 0)
        expect(button(page, "Delete")).to_be_enabled()
        tick(page, 1)
        expect(button(page, "JSON (2 selected)")).to_be_visible()
        expect(button(page, "Delete").first).to_be_disabled()

        enter("enter", host)
        expect(page.get_by_role("link", name="Your model")).to_be_visible()
    assert store.report(hosts.id) == hosts
