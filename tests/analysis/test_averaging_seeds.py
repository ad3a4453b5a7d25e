"""Runs that differ only in their seed are averaged, in a frontier and in the table that is made from it."""

import pytest

from shredder_core.analysis import comparison
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.report import Report
from shredder_core.spec.request import make_request
from shredder_core.views.comparison_table import as_latex, comparison_rows


def finished_run(seed, best_attacker, **request):
    report = Report.pending(make_request(find_scenario("lenet-mnist"), method="scrunch", seed=seed, **request))
    report.status = "finished"
    report.accuracy.defended = 0.98
    report.accuracy.loss = 0.01
    report.private.best = best_attacker
    report.private.floor = 0.2
    return report


@pytest.fixture
def two_seeds():
    return [finished_run(seed=0, best_attacker=0.5), finished_run(seed=1, best_attacker=0.7)]


def test_a_frontier_has_one_point_for_each_setting(two_seeds):
    no_privacy_term = finished_run(seed=0, best_attacker=0.9, settings={"lambda": 0})
    weak, strong = comparison.frontier([*two_seeds, no_privacy_term], comparison.MEASURES["attacker"])
    assert weak.leak.mean == pytest.approx(0.9, abs=1e-4)
    assert strong.leak.mean == pytest.approx(0.6, abs=1e-4)
    assert strong.leak.deviation == pytest.approx(0.1414, abs=1e-4)


def test_a_table_gives_the_mean_and_deviation_above_the_floor(two_seeds):
    row, floor = comparison_rows(two_seeds)
    assert row["Best attacker (%)"] == "60.0 ± 14.1"
    assert row["Retrains"] == "yes"
    assert floor["Best attacker (%)"] == "20.0"


def test_the_tables_symbols_are_escaped_for_latex(two_seeds):
    latex = as_latex(comparison_rows(two_seeds))
    assert r"Scrunch & 1.00$\pm$0.00 & 60.0$\pm$14.1 \\" in latex
    assert r"Scrunch & $\lambda$ = 0.9 & yes & no \\" in latex
    assert r"Best\\attacker\\(\%)" in latex
