"""Who may add a scenario, and Your model's form, without a browser."""

import numpy as np
import pytest
from app_testing import open_in_frame_fixture, open_page_fixture  # noqa: F401

from shredder_core.dashboard import adding, backend
from shredder_core.errors import ShredderError
from shredder_core.runs.queue import Visitor
from shredder_core.scenarios.registry import presets_to_add
from shredder_core.system.paths import ASSETS


@pytest.fixture(autouse=True)
def no_workers(open_page, monkeypatch):
    monkeypatch.setattr("shredder_core.runs.dispatcher.Dispatcher.start_in_background", lambda dispatcher: None)
    monkeypatch.setattr(backend, "visitor", lambda: Visitor("host"))
    monkeypatch.setattr(backend.side_worker, "call", lambda function, *arguments: function(*arguments))


def labelled(widgets, label):
    return next(widget for widget in widgets if widget.label.startswith(label))


def test_a_guest_cannot_start_a_download(monkeypatch):
    monkeypatch.setattr(backend, "is_host", lambda: False)
    with pytest.raises(ShredderError, match="Only the host"):
        adding.start_adding(presets_to_add()[0])
    assert backend.store().queue.active() == []


def test_unlabelled_data_is_offered_and_a_failed_job_leaves_the_form_as_it_was(open_in_frame, tmp_path):
    np.savez(tmp_path / "digits.npz", x=np.random.default_rng(0).integers(0, 256, (120, 28, 28), dtype=np.uint8))
    app = open_in_frame("your_model")
    labelled(app.text_input, "Or give a path").set_value(str(tmp_path / "digits.npz")).run()
    assert "tick “No labels”" in app.warning[0].value

    labelled(app.checkbox, "No labels").check()
    labelled(app.selectbox, "Architecture").set_value("lenet")
    weights = (ASSETS / "weights" / "lenet-mnist.safetensors").read_bytes()
    labelled(app.file_uploader, "Upload weights").set_value(("lenet.safetensors", weights, "application/octet-stream"))
    app.run()
    labelled(app.text_input, "Mean").set_value("0.25")
    labelled(app.button, "Add the scenario").click().run()
    queue = backend.store().queue
    (job,) = queue.active()
    assert job.arguments["unlabelled"]
    assert job.arguments["mean"] == [0.25]

    queue.end(job.id, job.owner, "failed", error="It does not fit. Change --size.")
    app.run()
    assert "Change “Size”" in app.error[0].value
    assert labelled(app.text_input, "Mean").value == "0.25"


def test_a_page_that_is_opened_during_a_download_follows_it(open_in_frame):
    job_id = adding.start_adding(next(preset for preset in presets_to_add() if preset.name == "svhn"))
    app = open_in_frame("explore")
    labelled(app.sidebar.button, "Cancel").click().run()
    assert backend.store().queue.find(job_id).status == "cancelled"
