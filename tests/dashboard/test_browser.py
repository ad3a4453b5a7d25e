"""The dashboard in real Chromium, against a real server."""

import csv
import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import psutil
from browsing import button, choose, download, tick
from helpers import ROOT, dashboard, family, gone, until, workers
from playwright.sync_api import expect
from samples import posts, sheet

import shredder_core
from shredder_core.runs.dispatcher import Dispatcher
from shredder_core.runs.pool import LocalPool
from shredder_core.runs.queue import ProgressUpdate
from shredder_core.runs.tasks import audit_task
from shredder_core.scenarios.registry import find_scenario
from shredder_core.system.paths import ASSETS


def test_a_run_waits_its_turn_and_outlives_killed_processes(page, store, monkeypatch):
    monkeypatch.setenv("SHREDDER_SLOTS", "1")
    plain_streamlit = {"command": [sys.executable, "-m", "streamlit"], "port_flag": "--server.port", "cwd": ROOT}

    def is_learning():
        return any(report.history and report.status == "running" for report in store.reports())

    with dashboard("run", "app.py", **plain_streamlit) as server:
        page.goto(f"{server.url}/runs")
        expect(page.get_by_text("No runs yet")).to_be_visible()
        for seed in (0, 1):
            page.goto(f"{server.url}/?epochs=1000&seed={seed}")
            button(page, "Run").click()
            expect(button(page, "Cancel")).to_be_visible()
        expect(page.get_by_text("number 1 in the queue")).to_be_visible()
        button(page, "Cancel").click()
        expect(page.get_by_text("This run was cancelled")).to_be_visible()

        page.goto(f"{server.url}/?epochs=1000")
        until(is_learning)
        (worker,) = workers(server)
        worker.kill()
        expect(page.get_by_text("The worker was killed")).to_be_visible()
        until(lambda: workers(server))[0].kill()  # the idle one that took its place
        button(page, "Retry").click()
        until(is_learning)
        processes = family(server)
        server.kill()
        until(lambda: gone(processes), 30)

    with dashboard() as server:
        page.goto(f"{server.url}/runs")
        button(page, "Retry the 1 interrupted").click()
        until(is_learning)


def upload(page, label, path):
    page.get_by_test_id("stFileUploader").filter(has_text=label).locator("input[type=file]").set_input_files(path)


def test_an_engineer_uploads_text_and_leaves_with_a_cut(page, store, tmp_path):
    rows = [[f"<i>{group}</i>", author, text] for group, author, text in posts(130)]
    (tmp_path / "posts.csv").write_text(sheet(["subject", "author", "text"], rows, ";"))
    # The page would train a text network for hundreds of steps, so the engineer brings one that had a few.
    shredder_core.add_scenario("trained", tmp_path / "posts.csv", public="subject", epochs=8)
    model = shutil.move(store.folder / "scenarios" / "trained", tmp_path / "model")
    with dashboard() as server:
        page.goto(f"{server.url}/your_model")
        upload(page, "Upload data", tmp_path / "posts.csv")
        expect(page.get_by_text("not clear which column is the public label")).to_be_visible()
        choose(page, "Public label", "subject")
        expect(page.locator(".shredder-grid").get_by_text("<i>sea</i>").first).to_be_visible()
        page.get_by_text("Preprocessing and class order").click()
        upload(page, "The vocabulary", model / "vocabulary.txt")
        upload(page, "Upload weights", model / "weights.safetensors")
        choose(page, "Architecture", re.compile("^Text network"), typed="Text")
        expect(page.get_by_text("The network says")).to_be_visible()
        expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
        assert not list(store.folder.glob("scenarios/*"))
        page.get_by_role("button", name="Add the scenario").click()
        expect(page.get_by_text("posts is ready")).to_be_visible()
        assert not list(store.folder.glob("uploads/*"))

        page.get_by_role("link", name="Choose its cut").first.click()
        expect(page.get_by_text("is the fastest cut")).to_be_visible()
        page.goto(f"{server.url}/cut?scenario=posts&method=laplace&max_latency=0.01")
        expect(page.get_by_text("No cut fits the limits")).to_be_visible()
        page.get_by_role("button", name=re.compile(r"Scan 6 cuts \(about")).click()
        # Several cuts are scanned at once, and any of them may finish first.
        reconstructions = page.locator(".shredder-grid:has(.words)")
        expect(reconstructions.get_by_role("columnheader", name=re.compile("^fc1"))).to_be_visible()
        page.get_by_role("button", name="Stop").click()
        button(page, "Cut after fc1").click()
        button(page, "Open fc1 in Explore").click()
        expect(page.get_by_text("of a text's words")).to_be_visible()
        expect(page.get_by_text("Words from sent")).to_be_visible()

        # Data that comes without a network gets one trained for it.
        values = np.random.default_rng(0).normal(size=(300, 6))
        np.savez(tmp_path / "values.npz", x=values, y=values[:, 0] > 0)
        page.goto(f"{server.url}/your_model")
        upload(page, "Upload data", tmp_path / "values.npz")
        page.get_by_role("button", name="Add the scenario").click()
        expect(page.get_by_text("values is ready")).to_be_visible()
        assert find_scenario("values").clean_accuracy > 0.8


def test_a_researcher_compares_defences_and_attacks_one_further(page, store, lenet, tmp_path):
    split = lenet.splits.attack
    np.savez(tmp_path / "digits.npz", x=split.inputs[:500, 0], y=split.private[:500])
    weights = ASSETS / "weights" / "lenet-mnist.safetensors"
    shredder_core.add_scenario(
        "few", tmp_path / "digits.npz", network="lenet", weights=weights, groups={"high": list("6789")}
    )
    with dashboard() as server:
        page.goto(f"{server.url}/compare?scenario=few&methods=gaussian&sweeps=table&seeds=2")
        button(page, "Compare").click()
        expect(page.get_by_text("All runs are done")).to_be_visible()
        expect(page.locator(".shredder-facts.wide").first).to_contain_text("±")
        expect(page.locator("[class*=st-key-layout] .js-plotly-plot")).to_have_count(2)
        assert "Gaussian noise & " in download(page, "LaTeX", tmp_path).read_text()

        page.locator(".st-key-frontiers .trace .point").last.click(force=True)
        page.get_by_role("button", name="Maximise the likelihood").click()
        expect(page.get_by_alt_text("From sent", exact=True)).to_have_count(4)
        page.get_by_role("button", name="Try Bottleneck").click()
        expect(page.get_by_text("The bound on what a query leaks")).to_be_visible()


@contextmanager
def played_job(store, task):
    """Start a job that no worker takes, and yield a function that publishes a report as its result so far."""
    dispatcher = Dispatcher(store, LocalPool("cpu"), None)
    dispatcher.submit([task])
    owner = store.queue.find(task.id).owner
    store.queue.claim(owner, slots=task.width)
    try:
        yield lambda report: store.queue.update(
            task.id, owner, ProgressUpdate("Working", 0.5, report.model_dump_json())
        )
    finally:
        dispatcher.close()


def test_a_guest_needs_the_code_and_cannot_touch_what_is_not_theirs(page, tiny, store):
    hosts_run = shredder_core.run(tiny, method="none")
    with dashboard("app", "--share", "--address", "127.0.0.1", stderr=subprocess.PIPE) as server:
        welcome = "".join(server.stderr.readline() for _ in range(3))
        access_code, host_code = re.findall(r"code: (\S+)", welcome)

        def enter(path, code):
            page.goto(f"{server.url}/{path}")
            page.get_by_label("Access code").fill(code)
            button(page, "Enter").click()

        enter("?scenario=tiny&method=none", access_code)
        expect(button(page, "Report")).to_be_visible()
        expect(page.get_by_text("Every figure of run")).to_be_visible()  # The whole page has been drawn.
        assert button(page, "Bundle").count() == 0
        assert page.get_by_role("link", name="Your model").count() == 0
        page.goto(f"{server.url}/your_model")
        expect(page.get_by_text("Page not found")).to_be_visible()

        page.goto(f"{server.url}/?scenario=tiny&method=laplace")
        button(page, "Run").click()
        expect(page.get_by_text("These figures are from a quick audit")).to_be_visible()
        page.get_by_role("button", name="Attack harder").click()
        page.get_by_role("button", name="Standard (about").click()
        expect(page.get_by_text("its figures are from that standard audit")).to_be_visible()
        attacked = store.reports()[0]
        expect(page.locator(".shredder-verdict")).to_have_text(attacked.verdict)
        badges = f"side: {attacked.private.status} reconstruction: {attacked.reconstruction.status}"
        expect(page.locator(".shredder-badges")).to_have_text(badges)

        page.locator(".st-key-effort").get_by_text("Thorough").click()
        expect(page).to_have_url(re.compile("effort=thorough"))
        with played_job(store, audit_task(attacked, "thorough")) as publish:
            page.get_by_text("with these settings at quick effort").click()
            expect(page.get_by_text("Attacking harder, at thorough effort")).to_be_visible()
            publish(attacked.model_copy(update={"seconds_left": 180}))
            expect(page.get_by_text("about 3 minutes left")).to_be_visible()
            expect(page.locator("[class*=st-key-steady] .trace").first).to_be_attached()
            expect(page.locator(".shredder-verdict")).to_have_text(attacked.verdict)
        store.queue.remove(audit_task(attacked, "thorough").id)  # It was not the guest's, who could not delete the run.
        page.get_by_role("link", name="Runs").click()
        tick(page, 0)  # the guest's run
        expect(button(page, "Delete")).to_be_enabled()
        tick(page, 1)  # the host's run
        expect(button(page, "JSON (2 selected)")).to_be_visible()
        expect(button(page, "Delete").first).to_be_disabled()

        enter("enter", host_code)
        expect(page.get_by_role("link", name="Your model")).to_be_visible()
    assert store.report(hosts_run.id) == hosts_run


# This comes last because it needs the undefended audit of lenet-mnist, which the lesson's tests have cached by then.
def test_a_new_user_clicks_through_a_run(page, store, tmp_path):
    with dashboard() as server:
        page.goto(f"{server.url}/?cut=conv2&epochs=3&lambda=-1&<b>=1")
        expect(page.get_by_text("lambda must be a number from 0")).to_be_visible()
        expect(page.get_by_text("Unknown setting '<b>'")).to_be_visible()
        expect(page.locator(".shredder-grid img")).to_have_count(10)

        button(page, "Cut after conv3").click()
        expect(page).to_have_url(re.compile("cut=conv3.*epochs=3"))
        expect(page.get_by_text("Activation: 120 values")).to_be_visible()
        button(page, "Run").click()
        expect(button(page, "Cancel")).to_be_visible()
        page.reload()
        expect(page.get_by_text("This defence leaves")).to_be_visible()
        (first,) = store.reports()
        expect(page.locator(".shredder-verdict")).to_have_text(first.verdict)
        expect(page.locator(".js-plotly-plot")).to_have_count(6)
        expect(page.locator(".shredder-grid img")).to_have_count(70)

        page.get_by_text("Plain cross-entropy too").click()
        points = page.locator("[class*=st-key-curve] .trace:has(.js-line) .point")
        expect(points).to_have_count(2)
        expect(page.locator(".st-key-training").get_by_text("Plain cross-entropy")).to_be_visible()
        page.wait_for_timeout(1500)  # The page is drawn once more, which replaces the chart.
        points.first.click(force=True)
        expect(page).to_have_url(re.compile("lambda=0"))
        plain = store.reports()[0]
        expect(page.locator(".shredder-verdict")).to_have_text(plain.verdict)

        button(page, "Fill the curve").click()
        button(page, "Stop filling (6 left)").click()
        until(lambda: [report.status for report in store.reports()].count("cancelled") == 6)

        page.get_by_role("link", name="Runs").click()
        with download(page, "CSV (all)", tmp_path).open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        assert len(rows) == 8
        assert float(rows[-1]["private.best"]) == first.private.best

        tick(page, 6)
        expect(button(page, "JSON (1 selected)")).to_be_visible()
        tick(page, 7)
        expect(page.get_by_text("Side by side")).to_be_visible()
        pair = json.loads(download(page, "JSON (2 selected)", tmp_path).read_text())
        assert {entry["id"] for entry in pair} == {first.id, plain.id}

        tick(page, 7)
        expect(button(page, "JSON (1 selected)")).to_be_visible()
        button(page, "Delete").click()
        page.locator(".st-key-confirm button").click()
        until(lambda: store.find(plain.id) is None)
        expect(button(page, "CSV (all)")).to_be_visible()
        tick(page, 6)
        button(page, "Open in Explore").click()
        expect(page.locator(".shredder-verdict")).to_have_text(first.verdict)

        process = psutil.Process(server.pid)
        assert not any("libtorch" in region.path for region in process.memory_maps())
        listening = [connection for connection in process.net_connections() if connection.status == "LISTEN"]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        processes = family(server)
        server.terminate()
        until(lambda: gone(processes), 30)
