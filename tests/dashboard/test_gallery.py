"""The committed gallery: that it is current, that pages show it, and that nothing else does."""

import numpy as np
import pytest
from app_testing import open_page_fixture, url_parameters  # noqa: F401
from helpers import shredder_in_process

import shredder_core
from shredder_core.dashboard import backend, compare_url, cut_url, gallery_plan
from shredder_core.dashboard.compare_runs import CompareRuns
from shredder_core.dashboard.cut_runs import CutRuns
from shredder_core.dashboard.explore_runs import open_url
from shredder_core.errors import ShredderError
from shredder_core.runs import gallery
from shredder_core.runs.gallery_file import GalleryFile, write_gallery_file
from shredder_core.runs.tasks import run_task
from shredder_core.scenarios.registry import built_in_scenarios, find_scenario
from shredder_core.spec.request import ENGINE, make_request
from shredder_core.system.locks import Owner
from shredder_core.system.paths import ASSETS

pytestmark = pytest.mark.usefixtures("recorded_gallery")
LENET = find_scenario("lenet-mnist")
STALE = "The gallery is stale. Record it again with: python -m shredder_core.make_gallery"


@pytest.fixture
def recorded():
    """The recording of the run that Explore opens on."""
    return gallery.recording_of(LENET).find(make_request(LENET))


@pytest.fixture
def owner(store):
    """A living process that owns jobs, and never starts them."""
    living = Owner(store.folder)
    yield living
    living.release()


def captions(app):
    return " ".join(caption.value for caption in app.caption)


@pytest.mark.parametrize("name", built_in_scenarios())
def test_every_planned_run_is_recorded(name):
    scenario = find_scenario(name)
    recording = gallery.recording_of(scenario)
    assert recording is not None, STALE
    planned = {request.id for request in gallery_plan.planned_requests(scenario)}
    assert {report.request.id for report in recording.reports} == planned, STALE
    assert {report.status for report in recording.reports} == {"finished"}
    assert set(recording.timing_artefacts("activation")) == {cut.name for cut in scenario.natural_cuts}


def test_a_recomputed_run_gives_its_recorded_figures(home):
    scenario = find_scenario("lenet-fashion")
    fresh = shredder_core.run(scenario.name, effort="standard")
    recorded = gallery.recording_of(scenario).find(fresh.request)
    assert fresh.id != recorded.id
    assert fresh.settings == recorded.settings, STALE
    assert fresh.accuracy.clean == pytest.approx(recorded.accuracy.clean, abs=0.001), STALE
    # Another processor rounds differently, and training carries that into the last digits.
    assert fresh.accuracy.defended == pytest.approx(recorded.accuracy.defended, abs=0.005), STALE
    assert fresh.noise.inverse_snr == pytest.approx(recorded.noise.inverse_snr, rel=0.05), STALE
    assert fresh.mutual_information.loss == pytest.approx(recorded.mutual_information.loss, abs=0.03), STALE
    assert fresh.private.best == pytest.approx(recorded.private.best, abs=0.02), STALE
    assert fresh.reconstruction.ssim == pytest.approx(recorded.reconstruction.ssim, abs=0.01), STALE


def test_the_assets_stay_under_45_megabytes():
    assert sum(path.stat().st_size for path in ASSETS.rglob("*") if path.is_file()) < 45e6


def test_a_recording_of_other_figures_is_not_shown(monkeypatch):
    assert gallery.recording_of(LENET.model_copy(update={"fingerprint": "retrained"})) is None
    monkeypatch.setattr(gallery, "ENGINE", ENGINE + 1)
    assert gallery.recording_of(LENET) is None


def test_commands_and_python_know_nothing_of_it(home, recorded):
    assert shredder_in_process("runs", "--json").stdout.strip() == "[]"
    for run_id in (recorded.id, recorded.request.id):
        assert "There is no run" in shredder_in_process("show", run_id, expect=2).stderr
        with pytest.raises(ShredderError, match="There is no run"):
            shredder_core.get_run(run_id)


def test_a_file_gives_back_its_arrays(tmp_path, recorded):
    ramp = np.linspace(0, 255, 32).astype(np.uint8)
    colour = np.stack([np.broadcast_to(ramp // scale, (2, 16, 32)) for scale in (1, 2, 4)], 1)
    arrays = {"sample.colour": colour, "sample.grey": colour[:, :1], "sample.tiles": np.array([[np.nan, 1.5]])}
    index = gallery.recording_of(LENET).index
    write_gallery_file(tmp_path / "one.zip", index, [recorded], {"run": arrays | {"other.grey": colour[:, :1]}}, {})

    read = GalleryFile(tmp_path / "one.zip").arrays("run", "sample")
    assert read.keys() == {"colour", "grey", "tiles"}
    np.testing.assert_array_equal(read["grey"], arrays["sample.grey"])
    np.testing.assert_array_equal(read["tiles"], arrays["sample.tiles"])
    assert np.abs(read["colour"].astype(int) - colour).mean() < 3


def test_a_damaged_file_is_named(tmp_path, monkeypatch):
    (tmp_path / "lenet-mnist.zip").write_bytes(b"not an archive")
    monkeypatch.setenv("SHREDDER_GALLERY", str(tmp_path))
    with pytest.raises(ShredderError, match=r"lenet-mnist\.zip is damaged"):
        gallery.recording_of(LENET)


@pytest.mark.parametrize("page", ["explore", "cut", "compare"])
@pytest.mark.parametrize("name", built_in_scenarios())
def test_each_page_opens_on_recorded_charts(open_page, monkeypatch, name, page):
    monkeypatch.setattr(backend, "submit_tasks", lambda tasks: None)  # Cut would time the layers.
    app = open_page(page, scenario=name)
    assert f"python -m shredder_core.make_gallery {name}" in captions(app)
    assert app.get("plotly_chart")
    assert not app.error


@pytest.mark.parametrize(
    ("page", "name", "warning"),
    [("compare", "resnet-mnist", "Bottleneck: Only small attackers"), ("cut", "resnet18-photos", "are crops of only")],
)
def test_a_page_that_advises_gives_the_warnings_of_its_runs(open_page, monkeypatch, page, name, warning):
    monkeypatch.setattr(backend, "submit_tasks", lambda tasks: None)
    assert warning in " ".join(each.value for each in open_page(page, scenario=name).markdown).replace("\\", "")


@pytest.mark.parametrize(("name", "limit", "cut"), [("resnet18-photos", 0.45, "layer2"), ("unet-digits", 0.5, "input")])
def test_a_quick_scan_approves_no_leak_that_a_standard_audit_would_refuse(store, name, limit, cut):
    state = cut_url.parse({"scenario": name, "max_leak": str(limit)}).state
    costs = CutRuns.load(store, state).costs
    (cost,) = (each for each in costs.cuts if each.name == cut)
    assert cost.judged_leak < limit
    assert cost.broken_limit == "audited too lightly"
    assert not any(each.recommended for each in costs.cuts)
    assert costs.advice.startswith("No cut is known to fit the limits")
    assert "A quick audit misses much" in costs.advice


def test_a_click_on_a_recorded_point_sets_the_controls_and_keeps_the_effort(open_page, store):
    loudest = gallery.recording_of(LENET).find(make_request(LENET, settings={"lambda": 10}))
    assert open_page("explore", run=loudest.id).select_slider[0].value == 10
    parameters = open_url(store, {"run": loudest.id}).state.parameters()
    assert parameters["lambda"] == "10"
    assert "effort" not in parameters
    assert "The gallery has no run" in open_page("explore", run="recorded-0").warning[0].value


def test_a_run_that_is_asked_for_takes_its_recordings_place(store, owner, recorded):
    assert open_url(store, {}).state.shown == recorded
    store.queue.submit([run_task(make_request(LENET))], owner.name)
    runs = open_url(store, {}).state
    assert runs.shown.status == "queued"
    assert len(runs.curve) == len(runs.state.curve_requests)
    store.queue.cancel(runs.shown.id)
    assert open_url(store, {}).state.shown == recorded


def test_a_comparison_never_mixes_recorded_runs_with_new_ones(store, owner):
    state = compare_url.parse({}).state
    shown = CompareRuns.load(store, state).or_recorded()
    assert "Bottleneck" in shown.summary()
    assert "not finished" not in shown.summary()
    store.queue.submit([run_task(state.budget_requests[-1])], owner.name)
    assert CompareRuns.load(store, state).or_recorded().at_budget == shown.at_budget
    store.queue.submit([run_task(request) for request in state.budget_requests], owner.name)
    assert {run.status for run in CompareRuns.load(store, state).or_recorded().at_budget} == {"queued"}
