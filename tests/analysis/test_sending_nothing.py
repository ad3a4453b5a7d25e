"""What the verdict, the advice on cuts and the charts say of the device alone."""

import pytest
from made_up_reports import LENET, concluded

from shredder_core.analysis.comparison import MEASURES
from shredder_core.analysis.cut_constraints import Limits, make_link
from shredder_core.analysis.partition import partition
from shredder_core.analysis.ranking import comparison_finding
from shredder_core.spec.figures import Accuracy, Cost, Information
from shredder_core.spec.request import make_request
from shredder_core.spec.timing import Timing
from shredder_core.views import compare_charts, trade_off_chart
from shredder_core.views.comparison_table import comparison_rows
from shredder_core.views.cut_table import status_rows
from shredder_core.views.dataframe import tidy_dataframe
from shredder_core.views.facts import report_facts

TIMING = Timing(edge_ms={"conv1": 10, "conv2": 11, "conv3": 20, "fc1": 90}, whole_ms=100, input_bytes=500)


def run(device_only, *, margin=0.01, classes=None, operations=700_000, effort="standard", **choices):
    """A run that is right 90% of the time, where the whole network is right 92%."""
    accuracy = Accuracy(clean=0.92, defended=0.9, loss=0.02, loss_ci95=0.002)
    if device_only is not None:
        accuracy.device_only = device_only
        accuracy.device_only_ci95 = margin
        accuracy.device_only_operations = operations
        accuracy.device_only_network = "a small dense network"
        accuracy.device_only_classes = classes
    request = make_request(LENET, **{"method": "laplace"} | choices)
    cost = Cost(clean_edge_operations=715_200, edge_operations=800)
    information = Information(loss=0.8)
    return concluded(request=request, accuracy=accuracy, effort=effort, cost=cost, mutual_information=information)


@pytest.mark.parametrize(
    ("report", "ending"),
    [
        (run(0.895), "Send nothing: at no greater cost, the device alone is as accurate (89.5% against 90.0%, ± 1.0"),
        (run(0.92), "Send nothing: at no greater cost, the device alone is more accurate (92.0% against 90.0%"),
        (run(0.9, margin=0.1), "Send nothing: at no greater cost, the device alone is as accurate"),
        (run(0.92, classes=10), "If only the data's 10 classes matter, send nothing"),
        (run(0.872, margin=0.029), "The test split is too small to tell whether the device alone is as accurate"),
        (run(0.85, margin=0.1), "The test split is too small to tell whether the device alone is as accurate"),
        (run(0.85, effort="quick"), "at most 5.0 ± 1.0 points, and a longer search than this quick one may close the"),
        (run(0.85, effort="thorough"), "the device alone gets 85.0%, so the cloud adds at most 5.0 ± 1.0 points."),
    ],
)
def test_the_verdict_says_whether_to_send_anything(report, ending):
    assert ending in report.verdict
    assert ("send nothing" in report.verdict.lower()) == ("send nothing" in ending.lower())


def test_a_run_without_the_figure_says_and_draws_nothing_of_it():
    report = run(None)
    assert "device alone" not in report.verdict
    assert "Device only" not in report_facts(report)
    assert len(trade_off_chart.trade_off([report], report.id, [], "laplace").layout.shapes) == 1
    assert len(compare_charts.frontiers([report], [], MEASURES["attacker"]).data) == 1


def advice(limits=None, **device_only_by_cut):
    scanned = {cut: run(device_only, cut=cut) for cut, device_only in device_only_by_cut.items()}
    return partition(LENET, TIMING, make_link(1, 5), edge_slowdown=3, scanned=scanned, limits=limits)


def test_the_advice_is_to_send_nothing_if_the_device_alone_matches_the_fastest_cut():
    result = advice(conv2=0.9)
    assert result.outcome == "device"
    assert result.advice.startswith("Send nothing")
    assert "If it must be split, conv2 is the fastest" in result.advice


def test_the_advice_names_a_slower_cut_at_which_the_cloud_adds_nothing():
    result = advice(conv2=0.85, conv3=0.9)
    assert result.outcome == "cut"
    assert "the cloud adds at most 5.0 ± 1.0 points" in result.advice
    assert "A device that can afford conv3 is as accurate alone" in result.advice
    assert [row["Cloud adds"] for row in status_rows(result.cuts[1:3])] == ["≤ 5.0 ± 1.0", "nothing"]


@pytest.mark.parametrize(("latency_ms", "outcome"), [(70, "device"), (50, "none")])
def test_a_small_network_may_keep_a_latency_that_no_cut_does(latency_ms, outcome):
    # The edge takes about 60 ms at conv3, and the whole network 300.
    assert advice(Limits(latency_ms=latency_ms), conv3=0.9).outcome == outcome


def test_a_comparison_names_the_defences_that_the_device_alone_matches():
    reports = [run(0.85, budget=2), run(0.9, method="gaussian", budget=2)]
    finding = comparison_finding([report.request for report in reports], reports, 2)
    assert finding.endswith("the device alone, sending nothing, is as accurate as Gaussian noise.")


def test_the_trade_off_marks_what_the_device_alone_loses():
    report = run(0.85)
    figure = trade_off_chart.trade_off([report], report.id, [], "laplace")
    line = figure.layout.shapes[-1]
    assert line.name == "Device only: 7.0 points lost"
    assert line.x0 == pytest.approx(7)
    assert figure.layout.xaxis.range[1] > 7


def test_the_frontiers_have_one_line_for_each_cost():
    reports = [run(0.85), run(0.85, method="gaussian"), run(0.88, method="bottleneck", operations=800_000)]
    figure = compare_charts.frontiers(reports, [], MEASURES["attacker"])
    lines = [trace for trace in figure.data if trace.legendgroup == "device only"]
    assert [line.y[0] for line in lines] == [85, 88]
    assert [line.name for line in lines if line.showlegend] == ["Device only: 85.0% to 88.0%"]
    assert figure.layout.yaxis.range[0] < 85


def test_the_tables_have_it():
    report = run(0.85)
    assert report_facts(report)["Operations on the device"] == "700,000 alone, and 716,000 with the cloud"
    assert report_facts(report)["Points that the cloud adds"] == "at most 5.00 ± 1.00"
    assert report_facts(run(0.92))["Points that the cloud adds"] == "none: the device leads by 2.00 ± 1.00"
    assert comparison_rows([report])[0]["Device-only loss"] == "7.00"
    assert tidy_dataframe([report]).accuracy_device_only.item() == 0.85
