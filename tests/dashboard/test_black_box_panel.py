"""Explore's comparison of black-box Cloak with white-box Cloak."""

import json

from app_testing import open_page_fixture  # noqa: F401

import shredder_core
from shredder_core.dashboard import backend
from shredder_core.dashboard.black_box_runs import QUERY_COUNTS


def queries_plotted(app):
    figures = [json.loads(chart.proto.spec) for chart in app.get("plotly_chart")]
    return next(figure["data"][0]["x"] for figure in figures if "Queries" in str(figure["layout"].get("xaxis")))


def test_the_recording_has_both_masks_and_the_whole_curve(open_page, recorded_gallery):
    app = open_page("explore", scenario="lenet-mnist-digits", method="cloak-black-box")
    assert queries_plotted(app) == list(QUERY_COUNTS)
    assert any(
        "From answers alone" in html.proto.body and "With the weights" in html.proto.body for html in app.get("html")
    )


def test_a_budgeted_run_is_compared_at_the_suppression_that_it_chose(open_page, tiny, monkeypatch):
    report = shredder_core.run(tiny, method="cloak-black-box", budget=10, settings={"queries": 200, "epochs": 1})
    assert report.cost.queries == 200
    submitted = []
    monkeypatch.setattr(backend, "submit_runs", submitted.extend)
    app = open_page("explore", run=report.id)
    assert queries_plotted(app) == [200]
    assert "own queries are not counted" in " ".join(caption.value for caption in app.caption)

    app.button("compare with the white box").click().run()
    assert [request.settings.get("queries") for request in submitted] == [None, 50, 1000, 5000]
    assert submitted[0].method == "cloak"
    assert {request.settings["ratio"] for request in submitted} == {report.knob}
