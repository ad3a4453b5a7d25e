"""Explore's chart of MI loss against accuracy loss."""

import pytest

from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views import trade_off_chart

LENET = find_scenario("lenet-mnist")


def report_at(knob, seed):
    """A run that loses as many points of accuracy as its knob's value."""
    report = Report.pending(make_request(LENET, settings={"lambda": knob}, seed=seed))
    report.accuracy.loss = knob / 100
    report.mutual_information.loss = 0.5 + knob / 10
    return report


def test_the_curve_joins_a_sweep_in_the_knobs_order_and_marks_the_paper():
    reports = [report_at(2, seed=0), report_at(0, seed=0), report_at(1, seed=1)]
    sweep, other_seed, paper = trade_off_chart.trade_off(reports, None, LENET.published, reports[0].method).data
    assert sweep.x == (0, 2)
    assert other_seed.x == (1,)
    assert paper.name == "The paper's figure"
    assert paper.y == pytest.approx([89.6])
