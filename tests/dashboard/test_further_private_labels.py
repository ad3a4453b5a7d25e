"""Choosing several private labels on the Your model page."""

import numpy as np
from app_testing import open_page_fixture  # noqa: F401

from shredder_core.dashboard import backend


def labelled(widgets, label):
    return next(widget for widget in widgets if widget.label.startswith(label))


def test_further_private_labels_reach_the_preview_and_the_recipe(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr("shredder_core.runs.dispatcher.Dispatcher.start_in_background", lambda dispatcher: None)
    monkeypatch.setattr(backend.side_worker, "call", lambda function, *arguments: function(*arguments))
    rows = np.arange(120)
    np.savez(tmp_path / "people.npz", x=np.stack([rows, rows], 1), y=rows % 2, race=rows % 3, age=rows // 2 % 2)
    app = open_page("your_model")
    labelled(app.text_input, "Or give a path").set_value(str(tmp_path / "people.npz")).run()
    labelled(app.selectbox, "Private label").set_value("race").run()
    labelled(app.multiselect, "Further private labels").set_value(["age"]).run()
    assert any("Private: age" in element.proto.body for element in app.get("html"))
    labelled(app.button, "Add the scenario").click().run()
    (job,) = backend.store().queue.active()
    assert job.arguments["private"] == "race"
    assert job.arguments["other_private"] == ["age"]
