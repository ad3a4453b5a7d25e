"""The runs that release 1 stored open whole, and give the same exports."""

import html
import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from v1 import DEFENCES, FIRST, FIXTURES, RUNS, every_run, install, lost, printed, read_json, recorded

import shredder_core
from shredder_core.runs.side_tasks import trace_queries

every_store = pytest.mark.parametrize("folder", [FIXTURES, DEFENCES], ids=lambda folder: folder.name)


@pytest.fixture
def stored(run, home):
    install(run.folder, home)
    return run.id


def test_every_method_of_release_1_has_a_stored_run():
    assert {run.report["method"] for run in RUNS.values()} == {method["name"] for method in recorded("methods")}


@every_store
def test_a_store_lists_every_key_and_value_of_its_reports(folder, home, capsys):
    install(folder, home)
    assert lost(json.loads(printed(capsys, "runs", "--json")), read_json(folder / "reports.json")) == []


@every_run
def test_a_run_is_shown_by_the_start_of_its_id(run, stored, capsys):
    assert " ".join(run.report["verdict"].split()) in " ".join(printed(capsys, "show", stored[:6]).split())


@every_run
def test_a_run_sends_and_predicts_what_it_did(run, stored, tmp_path):
    shapes = shredder_core.export_traffic(stored, tmp_path / "traffic.npz")
    then = recorded("runs")[run.name]
    assert lost(shapes, then["traffic"]) == []
    with np.load(tmp_path / "traffic.npz") as traffic:
        sent, predicted = traffic["z_test"], traffic["prediction_test"]
    rows = load_file(FIXTURES / "recorded" / "sent.safetensors")[run.name]
    # Another processor may round a value to the next of the wire's steps.
    step = np.ptp(rows) / {"float32": 10_000, "float16": 500, "8-bit": 250}[run.manifest["precision"]]
    np.testing.assert_allclose(sent[: len(rows)], rows, atol=step)
    assert "".join(map(str, predicted)) == then["predictions"]


@every_run
def test_a_new_bundle_of_a_run_holds_what_the_old_one_does(run, stored, tmp_path):
    shredder_core.export_bundle(stored, tmp_path / "bundle")
    for side in ("edge", "cloud"):
        new, old = tmp_path / "bundle" / side, run.bundle / side
        now, then = load_file(new / "weights.safetensors"), load_file(old / "weights.safetensors")
        assert sorted(name for name in now if not name.startswith("mechanism_probe.")) == sorted(then)
        # The probe is computed, so its last bits depend on the processor. The id is a digest that covers them.
        probe = then.pop("probe")
        np.testing.assert_allclose(now["probe"], probe, atol=1e-4 * np.abs(probe).max())
        for name, tensor in then.items():
            np.testing.assert_array_equal(now[name], tensor, err_msg=f"{side}: {name}", strict=True)
        manifest = read_json(old / "manifest.json")
        del manifest["id"]
        assert lost(read_json(new / "manifest.json"), manifest) == []


@every_run
def test_a_run_exports_its_html_report(run, stored, tmp_path):
    shredder_core.export_report(stored, tmp_path / "report.html")
    page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    assert run.report["verdict"] in page
    assert "missing or damaged" not in page


def test_a_stored_scenario_takes_new_runs(home):
    install(DEFENCES, home)
    report = shredder_core.run("rows", cut="fc1", method="none", seed=1)
    assert report.accuracy.clean == RUNS["none"].report["accuracy"]["clean"]


def test_a_stored_attack_is_given_whole(home, capsys):
    install(FIXTURES, home)
    assert lost(json.loads(printed(capsys, "attack", FIRST.id, "--repeats", "--json")), recorded("attack")) == []


@pytest.mark.parametrize("run", [RUNS["bottleneck-strided"]], ids=lambda run: run.name)
def test_a_run_is_attacked_harder_at_any_effort_and_keeps_its_id_and_its_defence(run, stored, tmp_path):
    before = shredder_core.get_run(stored)
    harder = shredder_core.attack(stored, effort="quick")
    assert before.effort is None
    assert harder.effort == "quick"
    assert harder.private.status is not None
    kept = {"id", "request", "created", "settings", "budget", "history"}
    assert harder.model_dump(include=kept) == before.model_dump(include=kept)
    assert harder.accuracy.defended == pytest.approx(before.accuracy.defended, abs=0.02)
    (trace,) = trace_queries(stored, harder.revision, [0])
    assert trace.defended.recovered.picture.startswith("data:image/png")
    shredder_core.export_report(stored, tmp_path / "report.html")
    assert harder.verdict in html.unescape((tmp_path / "report.html").read_text("utf-8"))
