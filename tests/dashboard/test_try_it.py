"""Try it: the recorded decoders, the gallery's runs, and a visitor's own photo."""

import base64
import io
import re
import threading

import numpy as np
import pytest
from app_testing import open_in_frame_fixture, open_page_fixture, url_parameters  # noqa: F401
from PIL import ExifTags, Image
from samples import encoded
from streamlit.testing.v1 import AppTest

from shredder_core.dashboard import try_it_runs
from shredder_core.errors import ShredderError
from shredder_core.experiment.redrawing import Redrawer
from shredder_core.runs import gallery
from shredder_core.scenarios.embedded import photos
from shredder_core.scenarios.recorded_decoders import decoders_of, record_path
from shredder_core.scenarios.registry import built_in_scenarios, find_scenario

PHOTOS = find_scenario("resnet18-photos")
STAGES = ["conv1", "layer1", "layer2", "layer3", "layer4"]


def html_of(app):
    return " ".join(element.proto.body for element in app.get("html"))


def test_the_recorded_decoders_are_current_and_small_and_get_less_from_each_deeper_stage():
    record = decoders_of(PHOTOS)
    assert record is not None, "The decoders are stale. Train them again with: python -m shredder_core.make_decoders"
    assert list(record.test_ssim) == STAGES
    assert list(record.test_ssim.values()) == sorted(record.test_ssim.values(), reverse=True)
    assert len(record.samples) == len(PHOTOS.samples)
    assert [sample.answer.name for sample in record.samples] == [PHOTOS.caption(each)[0] for each in PHOTOS.samples]
    assert sum(path.stat().st_size for path in record_path(PHOTOS.name).parent.iterdir()) < 4.5e6


def test_a_sample_is_redrawn_with_no_run_and_nothing_fetched(open_in_frame, home):
    app = open_in_frame("try_it", scenario=PHOTOS.name)
    strip = html_of(app)
    assert re.findall(r"<h4>After (\w+)</h4>", strip) == STAGES
    assert re.findall(r"work</span> <b>(\d+)%", strip) == ["0", "7", "32", "55", "77", "100"]
    sizes = re.findall(r"Sent</span> <b>([^<]+)", strip)
    assert sizes == [
        "49.2 kB",
        "262 kB",
        "262 kB",
        "131 kB",
        "65.5 kB",
        "32.8 kB",
    ]
    assert "Egyptian cat" in strip
    assert "make_decoders" in " ".join(caption.value for caption in app.caption)
    assert not (home / "downloads").exists()


def test_a_camera_sized_photo_is_turned_upright_and_redrawn_from_every_stage(monkeypatch):
    monkeypatch.setattr(photos.PhotosScenario, "network", lambda scenario: photos.untrained_network())
    redrawer = Redrawer(PHOTOS, STAGES)
    on_its_side = Image.new("RGB", (4000, 3000))
    on_its_side.paste("white", (0, 0, 2000, 3000))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # A viewer turns it clockwise, which puts its left half on top.
    redrawing = redrawer.redraw_file(encoded(on_its_side, "JPEG", exif=exif))
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(redrawing.input.partition(",")[2]))))
    assert shown[:60].min() > 250
    assert shown[68:].max() < 5
    assert [cut.cut for cut in redrawing.cuts] == STAGES
    with pytest.raises(ShredderError, match="the upload"):
        redrawer.redraw_file(b"not a picture")


@pytest.mark.usefixtures("recorded_gallery")
@pytest.mark.parametrize("name", built_in_scenarios())
def test_every_embedded_scenario_shows_an_input_with_an_empty_store(open_in_frame, name):
    app = open_in_frame("try_it", scenario=name)
    assert not app.error
    assert "<img" in html_of(app) or 'class="words' in html_of(app)


@pytest.mark.usefixtures("recorded_gallery")
def test_recorded_runs_are_marked_and_take_new_noise(open_in_frame, store):
    runs, _ = try_it_runs.open_url(store, {})
    assert runs.selected.method == "shredder-self-supervised"
    assert all(label.startswith("Recorded: ") for label in runs.labels.values())
    app = open_in_frame("try_it")
    assert url_parameters(app) == {"run": runs.selected.id}
    recorded = html_of(app)
    next(control for control in app.button if control.label == "Send again").click().run()
    assert not app.error
    assert "% sure" in html_of(app)
    assert html_of(app) != recorded
    assert store.reports() == []

    samples_only = next(run for run in gallery.recording_of(runs.scenario).reports if run.id not in runs.labels)
    _, (warning,) = try_it_runs.open_url(store, {"run": samples_only.id})
    assert "only its samples were recorded" in warning


def test_slow_work_shows_its_progress_without_holding_the_page_and_is_done_once():
    def page():
        import streamlit as st

        from shredder_core.dashboard import background, polling

        with polling.polled():
            st.text(background.result_or_progress("slow", "key", "Starting", st.session_state["work"]) or "waiting")

    started, release, threads = threading.Event(), threading.Event(), []

    def work(progress):
        threads.append(threading.current_thread())
        progress("Downloading", 0.25)
        started.set()
        release.wait()
        return "done"

    app = AppTest.from_function(page, default_timeout=60)
    app.session_state["work"] = work
    app.run()
    started.wait()
    assert app.run().text[0].value == "waiting"
    assert [(bar.proto.text, bar.proto.value) for bar in app.get("progress")] == [("Downloading", 25)]
    release.set()
    threads[0].join()
    assert app.run().text[0].value == "done"
    assert len(threads) == 1
