"""Runs, Your model, the benchmarks and the downloads in real Chromium. The tests share one server, and one store."""

import csv
import gzip
import io
import json
import re
import shutil
import struct
import threading
import zipfile
from html import unescape

import numpy as np
import pytest
from browsing import button, checked_page, choose, download
from data.test_downloads import publish
from helpers import dashboard, until
from made_up_reports import LENET, concluded, label
from playwright.sync_api import expect
from servers import file_server

import shredder_core
from shredder_core.analysis.comparison import budget_requests
from shredder_core.runs.run_list import RunQuery
from shredder_core.runs.store import Store
from shredder_core.runs.tasks import ADD, run_task
from shredder_core.scenarios.registry import added_names, find_scenario
from shredder_core.spec.request import make_request
from shredder_core.system.locks import Owner

LAPTOP = {"width": 1440, "height": 900}
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def server(session_home, tiny_template, tmp_path_factory):
    """A dashboard with its `store`, and with the `files` of the loopback server that it downloads from."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "cache").symlink_to(session_home / "cache")
    shutil.copytree(tiny_template, folder / "scenarios")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHREDDER_HOME", str(folder))
        with file_server(patch, folder) as mirror, Store() as store, dashboard() as running:
            running.store = store
            running.mirror = mirror
            yield running


@pytest.fixture(scope="module")
def tab(browser):
    with checked_page(browser) as opened:
        yield opened


@pytest.fixture
def page(tab, server):
    """The one tab, whose cache has the dashboard's scripts, on a store without runs."""
    for run_id in server.store.ids(RunQuery()):
        server.store.delete(run_id)
    tab.set_viewport_size(LAPTOP)
    yield tab
    assert tab.get_by_test_id("stException").count() == 0


def store_run(store, request, attacker=0.5):
    """Store a finished run with made-up figures. Its owner is alive meanwhile, or the server would interrupt it."""
    owner = Owner(store.folder)
    store.queue.submit([run_task(request)], owner.name)
    report = concluded(label(attacker), request=request)
    store.queue.end(request.id, owner.name, "finished", result=report.model_dump_json())
    owner.release()
    return request.id


def laplace(seed):
    return make_request(LENET, method="laplace", seed=seed)


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"), newline="")))


def fits_the_width(page):
    return page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_ticks_stay_on_their_runs_whatever_else_changes(page, server):
    store = server.store
    runs = [store_run(store, laplace(seed), attacker=0.9 - seed / 100) for seed in range(22)]
    ids_shown = page.locator("td[data-title=Run]")
    ticked = page.locator("tbody tr:has(:checked) td[data-title=Run]")
    page.goto(f"{server.url}/runs")
    page.get_by_label(f"Run {runs[20]}").click()
    page.get_by_label(f"Run {runs[5]}").click()
    page.get_by_role("button", name="Attacker").dblclick()
    expect(ids_shown).to_have_text(runs[:20])
    expect(ticked).to_have_text([runs[5]])
    expect(page.get_by_text("2 ticked, 1 of them not on this page")).to_be_visible()

    newcomer = store_run(store, laplace(99), attacker=0.99)
    expect(ids_shown).to_have_text([newcomer, *runs[:19]])
    expect(ticked).to_have_text([runs[5]])

    page.get_by_label(f"Run {runs[0]}").click()
    button(page, "Delete").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("th")).to_have_text([runs[20], runs[5], runs[0]])
    store.delete(runs[1])  # as another tab would
    expect(ids_shown).to_have_text([newcomer, runs[0], *runs[2:20]])
    button(dialog, "Delete").click()
    expect(page.get_by_text("19 runs. Tick one")).to_be_visible()
    assert set(store.ids(RunQuery())) == {newcomer, *runs} - {runs[0], runs[1], runs[5], runs[20]}

    page.set_viewport_size(PHONE)
    expect(dialog).to_be_hidden()
    page.locator("td[data-title=Method]").first.click()
    expect(ticked).to_have_text([newcomer])
    until(lambda: fits_the_width(page))
    expect(button(page, "Open in Explore")).to_be_enabled()


def test_a_runs_downloads_hold_the_run_and_a_deleted_one_is_explained(page, server, tmp_path):
    run = shredder_core.run("tiny", method="laplace", precision="float16")
    page.goto(f"{server.url}/runs")
    (row,) = read_csv(download(page, "CSV (all)", tmp_path))
    assert row["id"] == run.id
    assert row["request.precision"] == "float16"
    assert float(row["private.best"]) == run.private.best
    assert json.loads(download(page, "JSON (all)", tmp_path).read_text()) == [run.model_dump(mode="json")]
    expect(page.get_by_text("1 run. Tick")).to_be_visible()

    page.goto(f"{server.url}/?run={run.id}")
    report = unescape(download(page, "Report", tmp_path).read_text("utf-8"))
    assert run.verdict in report
    assert run.command in report
    with zipfile.ZipFile(download(page, "Bundle", tmp_path)) as bundle:
        shredder_core.export_bundle(run, tmp_path / "expected")
        expected = [path for path in (tmp_path / "expected").rglob("*") if path.is_file()]
        assert len(bundle.namelist()) == len(expected)
        manifest = json.loads(bundle.read("edge/manifest.json"))
        assert manifest == json.loads((tmp_path / "expected/edge/manifest.json").read_text())
        assert manifest["precision"] == "float16"

    (server.store.folder / "runs" / f"{run.id}.safetensors").write_bytes(b"torn")
    button(page, "Bundle").click()
    expect(page.get_by_text("The file could not be made. The file of run")).to_be_in_viewport()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    server.store.delete(run.id)
    button(page, "Bundle").click()
    expect(page.get_by_text(f"Run {run.id} has been deleted")).to_be_in_viewport()


def test_the_comparisons_downloads_hold_its_figures(page, server, tmp_path):
    for request, attacker in zip(budget_requests(LENET, methods=["laplace"]), [0.95, 0.4321], strict=True):
        store_run(server.store, request, attacker)
    page.goto(f"{server.url}/compare?methods=laplace&sweeps=table")
    _, row, floor = read_csv(download(page, "CSV", tmp_path))
    assert float(row["Best attacker (%)"]) == pytest.approx(43.21)
    assert row["Precision"] == "float32"
    assert float(floor["Best attacker (%)"]) == 20
    latex = download(page, "LaTeX", tmp_path).read_text()
    assert re.search(r"^Laplace noise & .* & 1\.00 & 43\.2 & 0\.500", latex, re.MULTILINE)
    assert r"\caption{Defences" in latex


def upload(page, label, path):
    page.get_by_test_id("stFileUploader").filter(has_text=label).locator("input[type=file]").set_input_files(path)


def test_the_form_keeps_what_was_typed_and_adds_with_it(page, server, tiny_template, tmp_path):
    shutil.copytree(tiny_template / "tiny", server.store.folder / "scenarios" / "mine")
    rows = np.random.default_rng(0).normal(size=(300, 6))
    np.savez(tmp_path / "rows.npz", x=rows, y=rows[:, 0] > 0, other=rows[:, 2] > 0)
    (tmp_path / "wrong.npz").write_text("not an archive")
    name = page.get_by_role("textbox", name="Name")
    private = page.get_by_role("combobox", name="Private label", exact=True)
    add = page.get_by_role("button", name="Add the scenario")
    page.goto(f"{server.url}/your_model")
    upload(page, "Upload data", tmp_path / "rows.npz")
    expect(page.get_by_text("Class order").last).to_be_visible()
    choose(page, "Private label", "other", typed="other")
    name.fill("mine")

    name.blur()
    upload(page, "Upload data", tmp_path / "wrong.npz")
    expect(page.get_by_role("alert").filter(has_text="wrong.npz")).to_be_visible()
    upload(page, "Upload data", tmp_path / "rows.npz")
    expect(page.get_by_text("Private: other")).to_be_visible()
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    page.get_by_role("link", name="Your model").click()
    expect(page.get_by_text("Private: other")).to_be_visible()
    expect(private).to_have_value("other")
    expect(name).to_have_value("mine")

    page.set_viewport_size(PHONE)
    until(lambda: fits_the_width(page))
    add.click()
    expect(page.get_by_text("Choose another name, or tick “Replace”")).to_be_in_viewport()
    page.set_viewport_size(LAPTOP)
    page.get_by_text("Replace the scenario named mine").click()
    page.get_by_text("Preprocessing and class order").click()
    page.get_by_role("textbox", name="Epochs").press_sequentially("3")
    add.click()
    expect(page.get_by_text("mine is ready")).to_be_visible()
    job = server.store.queue.jobs(ADD)[0]
    assert job.arguments["epochs"] == 3
    assert find_scenario("mine").private.name == "other"
    expect(name).to_be_hidden()
    assert not list(server.store.folder.glob("uploads/*"))

    page.get_by_role("tab", name="Added").click()
    page.get_by_text(re.compile("mine: .* accurate")).click()
    page.get_by_role("button", name="Remove").click()
    button(page, "Remove for good").click()
    expect(page.get_by_text("mine is ready")).to_be_hidden()


class Stalled(dict):
    """Files for the loopback server, which answers no request until `release` is set."""

    def __init__(self):
        self.release = threading.Event()

    def get(self, *arguments):
        self.release.wait()
        return super().get(*arguments)


def fashion(monkeypatch, tmp_path):
    """Return the four files of a Fashion-MNIST that has 100 random pictures in each part."""
    pixels = np.random.default_rng(0).integers(0, 256, (100, 28, 28), dtype=np.uint8)
    inputs = gzip.compress(struct.pack(">4I", 0x803, *pixels.shape) + pixels.tobytes())
    return [inputs, gzip.compress(struct.pack(">2I", 0x801, 100) + bytes([0, 1] * 50))] * 2


def test_a_benchmark_is_downloaded_from_the_picker_and_explore_opens_on_it(page, server, monkeypatch, tmp_path):
    files = server.mirror.files = Stalled()
    offer = page.locator(".st-key-benchmark")
    page.goto(server.url)
    choose(page, "Network", "31 MB · LeNet: Fashion-MNIST", typed="Fashion")
    button(offer, "Download 31 MB").click()
    expect(offer.get_by_text("Downloading ")).to_be_visible()
    button(offer, "Cancel").click()
    expect(offer.get_by_text("It was cancelled")).to_be_visible()

    files.release.set()
    button(offer, "Download 31 MB").click()
    expect(offer.get_by_text("the answer was a web page")).to_contain_text("add your copy under Your model")
    assert "fashion-mnist" not in added_names()

    # The dashboard's workers know only the real archive's checksum, so this process fetches the small stand-in.
    publish("fashion-mnist", fashion, files, monkeypatch, tmp_path)
    shredder_core.add_scenario("fashion-mnist", epochs=0.1)
    expect(page).to_have_url(re.compile("scenario=fashion-mnist"))
    expect(offer).to_be_hidden()
    expect(page.get_by_role("combobox", name="Network")).to_have_value("LeNet: Fashion-MNIST")
