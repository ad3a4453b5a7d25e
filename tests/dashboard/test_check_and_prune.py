"""Checking a run in Explore, and looking after the store on the Runs page."""

import os
import shutil

import pytest
from app_testing import open_in_frame_fixture, open_page_fixture  # noqa: F401
from helpers import ROOT
from made_up_store import change_row, stored_run

from shredder_core.dashboard import backend
from shredder_core.runs.store import Store


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setattr("shredder_core.runs.dispatcher.Dispatcher.start_in_background", lambda dispatcher: None)
    monkeypatch.setattr("shredder_core.dashboard.run_panels.sample_stages", lambda *arguments: "<p>Samples</p>")


def press(app, start_of_label):
    next(button for button in app.button if button.label.startswith(start_of_label)).click().run()
    assert not app.exception


def texts(elements):
    return " ".join(element.value.replace("\\", "") for element in elements)


def test_explore_checks_the_run_on_show_and_gives_the_command(open_in_frame, store):
    run = stored_run(store)
    app = open_in_frame("explore", run=run.id)
    press(app, "Check against limits")
    app.number_input(key="limit max_loss").set_value(2)
    app.number_input(key="limit max_attacker").set_value(30)
    next(button for button in app.button if button.label == "Check").click().run()
    assert any("does not pass: 1 limit failed" in element.proto.body for element in app.get("html"))
    assert f"shredder check {run.id} --max-loss 2 --max-attacker 0.3" in texts(app.code)


def test_explore_repairs_a_run_and_names_a_damaged_scenario(open_in_frame, store):
    run = stored_run(store)
    store.artefacts_file(run.id).write_bytes(b"torn")
    shutil.copytree(ROOT / "tests/fixtures/v1/store/scenarios", store.folder / "scenarios")
    (store.folder / "scenarios/digits/scenario.json").write_text("{")
    app = open_in_frame("explore", run=run.id)
    assert "open it in Explore and press Run" in texts(app.warning)
    assert "Damaged, and not listed: digits" in texts(app.caption)
    press(app, "Run")
    assert store.report(run.id).status == "queued"


def test_the_host_sees_the_size_and_prunes_exactly_what_was_announced(open_in_frame, store, monkeypatch):
    kept = [stored_run(store, seed=seed) for seed in range(3)][-1]
    app = open_in_frame("runs")
    assert "The store takes" in texts(app.markdown)
    press(app, "Prune runs")
    app.number_input[0].set_value(1)
    press(app, "Find the runs")
    later = stored_run(store, seed=9)
    press(app, "Delete 2 runs")
    assert store.reports() == [later, kept]
    monkeypatch.setattr(backend, "is_host", lambda: False)
    assert "Prune runs" not in [button.label for button in open_in_frame("runs").button]


def test_runs_names_a_read_only_store_and_an_unreadable_run(open_in_frame, monkeypatch):
    with Store() as store:
        run = stored_run(store)
        change_row(store, run.id, "{", "", "payload")
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: False)
        app = open_in_frame("runs")
    assert "is read-only" in texts(app.warning)
    assert f"{run.id} in runs.sqlite is damaged" in texts(app.warning)
    press(app, f"Delete {run.id}")
    assert backend.store().queue.ids() == set()
