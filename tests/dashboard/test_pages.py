import pandas as pd
import pytest
from helpers import ROOT
from streamlit.testing.v1 import AppTest

from shredder_core.dashboard import backend
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views import charts, markup, run_table

LENET = find_scenario("lenet-mnist")


@pytest.fixture
def explore(home, monkeypatch):
    monkeypatch.setattr("shredder_core.runs.pool.LocalPool.warm_up", lambda pool: None)
    yield AppTest.from_file(str(ROOT / "pages" / "explore.py"), default_timeout=60).run()
    backend.shut_down()


def address(app):
    assert not app.exception
    return {name: values[0] if isinstance(values, list) else values for name, values in app.query_params.items()}


def test_controls_write_the_url(explore):
    explore.select_slider[0].set_value(5.0).run()
    explore.number_input(key="setting shredder-self-supervised members").set_value(3).run()
    assert address(explore).items() >= {"lambda": "5", "members": "3"}.items()
    explore.toggle(key="budgeted").set_value(True).run()
    assert (address(explore)["budget"], len(explore.select_slider)) == ("2", 0)


def test_a_method_that_the_next_scenario_cannot_use_is_replaced(explore):
    explore.selectbox(key="method").set_value("shredder-private").run()
    explore.selectbox(key="cut").set_value("conv2").run()
    explore.selectbox(key="scenario").set_value("lenet-mnist-digits").run()
    assert address(explore) == {"scenario": "lenet-mnist-digits", "cut": "conv2", "method": "shredder-self-supervised"}


def test_the_curve_joins_a_sweep_in_the_knobs_order_and_marks_the_paper():
    reports = []
    for value, seed in ((2, 0), (0, 0), (1, 1)):
        reports.append(Report.pending(make_request(LENET, settings={"lambda": value}, seed=seed)))
        reports[-1].accuracy.loss, reports[-1].mutual_information.loss = value / 100, 0.5 + value / 10
    sweep, single, paper = charts.trade_off(reports, None, LENET.published, reports[0].method).data
    assert (sweep.x, single.x) == ((0, 2), (1,))
    assert (paper.name, paper.y) == ("The paper's figure", pytest.approx([89.6]))


def test_text_stays_text():
    hostile = "<img src=x onerror=alert(1)>"
    pieces = (
        markup.banner(hostile),
        markup.fact_table({"": {hostile: hostile}}),
        markup.grid([[hostile]], [], [hostile]),
    )
    assert not any("<img" in piece for piece in pieces)
    sheet = run_table.csv_bytes(pd.DataFrame({"name": ["=1+1", "λ"], "value": [-1.5, 2]}))
    assert sheet.decode("utf-8-sig").splitlines() == ["name,value", "'=1+1,-1.5", "λ,2.0"]
