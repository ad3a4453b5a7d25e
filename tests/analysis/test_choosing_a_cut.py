"""What each cut costs, which cuts a scan tries, and which is recommended."""

import pytest

from shredder_core import ShredderError
from shredder_core.analysis import partition
from shredder_core.analysis.cut_constraints import Limits, make_link
from shredder_core.analysis.scan import cuts_to_scan, scan_requests
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.learning_record import Budget, Trial
from shredder_core.spec.methods import METHODS
from shredder_core.spec.report import Report
from shredder_core.spec.timing import Timing
from shredder_core.views.cut_charts import leak_by_cut
from shredder_core.views.cut_table import cut_table, status_rows

LENET = find_scenario("lenet-mnist")
TIMING = Timing(edge_ms={"conv1": 10, "conv2": 11, "conv3": 20, "fc1": 90}, whole_ms=100, input_bytes=500)
SLOW_LINK = make_link(1, 5)


def scan_reports(**attacker_by_cut):
    """Make up a finished scan. Each attacker does 5 points better on its validation data than on the test split."""
    reports = {}
    for request in scan_requests(LENET, cuts=attacker_by_cut):
        report = Report.pending(request)
        report.status = "finished"
        report.settings["alpha"] = 1
        report.accuracy.loss = 0.001
        report.private.best = attacker_by_cut[request.cut]
        report.private.validation = report.private.best + 0.05
        report.private.clean = 0.99
        report.private.floor = 0.2
        trials = [Trial(value=1, loss=0.004, margin=0.00305, fits=True)]
        report.budget = Budget(points=2, met=True, conclusive=True, trials=trials)
        reports[request.cut] = report
    return reports


def recommended_cuts(result):
    return [cost.name for cost in result.cuts if cost.recommended]


def test_a_cuts_costs_match_those_worked_out_by_hand():
    conv2 = partition.partition(LENET, TIMING, SLOW_LINK, edge_slowdown=3, precision="float16").cuts[1]
    assert conv2.bytes == 800
    assert conv2.edge_ms == 33
    # 400 values of 2 bytes take 6.4 ms at one megabit a second, and the link adds 5.
    assert conv2.upload_ms == pytest.approx(11.4)
    assert conv2.cloud_ms == 89
    assert conv2.cloud_only_ms == 109
    assert conv2.edge_only_ms == 300


def test_without_a_scan_the_fastest_cut_is_recommended():
    result = partition.partition(LENET, TIMING, SLOW_LINK, edge_slowdown=3, precision="float16")
    assert recommended_cuts(result) == ["conv2"]
    assert result.outcome == "cut"
    assert result.advice.startswith("Cut after conv2")


@pytest.mark.parametrize(
    ("limits", "slowdown", "outcome", "recommended", "advice"),
    [
        (Limits(leak=0.6), 3, "cut", ["conv3"], "there is 0.50"),
        (Limits(leak=0.6, latency_ms=145), 3, "none", [], "conv2 is too leaky"),
        # conv3 leaks 0.50 on the test split, but the choice goes by its 0.55 on validation data.
        (Limits(leak=0.52), 3, "device", [], "conv2, conv3 are too leaky"),
        (Limits(leak=0.1), 3, "device", [], "conv1, fc1 are not scanned"),
        (Limits(points_lost=0.5), 3, "device", [], "too inaccurate"),
        (Limits(), 1, "device", ["fc1"], "Run it all on the device"),
    ],
)
def test_the_recommendation_keeps_the_limits(limits, slowdown, outcome, recommended, advice):
    reports = scan_reports(conv2=0.9, conv3=0.5)
    result = partition.partition(LENET, TIMING, SLOW_LINK, edge_slowdown=slowdown, scanned=reports, limits=limits)
    assert result.outcome == outcome
    assert recommended_cuts(result) == recommended
    assert advice in result.advice


@pytest.mark.parametrize("link", ["5g", "0", "-1", "nan", "inf"])
def test_a_bad_link_names_the_good_ones(link):
    with pytest.raises(ShredderError, match="wifi, lte, 3g"):
        make_link(link)


def test_a_scanned_cut_is_charged_for_what_its_defence_sends_and_computes():
    reports = scan_reports(conv1=0.2)
    reports["conv1"].cost.sent_values = 1
    reports["conv1"].cost.edge_operations = 83_169.6  # a tenth of the network
    conv1 = partition.partition(LENET, TIMING, SLOW_LINK, edge_slowdown=3, scanned=reports).cuts[0]
    assert conv1.bytes == 4
    assert conv1.edge_ms == pytest.approx(60)
    assert not conv1.recommended


def test_a_scan_keeps_to_a_few_cuts_from_first_to_last():
    cuts = cuts_to_scan(find_scenario("resnet-mnist"))
    assert [cut.name for cut in cuts] == ["conv1", "layer1", "layer2", "layer3", "pool"]


def test_a_cut_is_rejected_by_a_figure_that_is_shown_beside_the_test_splits():
    reports = scan_reports(conv2=0.5502, conv3=0.5)
    limits = Limits(leak=0.6)
    result = partition.partition(LENET, TIMING, SLOW_LINK, edge_slowdown=3, scanned=reports, limits=limits)
    assert "conv3 leaks 0.550 against a limit of 0.6" in result.advice
    assert "conv2 is too leaky (0.601 against a limit of 0.6)" in result.advice
    assert "do not rely on it" not in result.advice

    conv2, conv3 = status_rows(result.cuts[1:3])
    assert conv2["Leak, defended"] == "0.550"
    assert conv2["Leak that decides (validation + margin)"] == "0.601"
    assert conv2["Limits"] == "too leaky"
    assert conv3["Limits"] == "kept"
    assert cut_table(result).columns[2:4] == ["Defended", "Leak that decides"]
    assert leak_by_cut(result.cuts[1:3], METHODS["laplace"], limits).data[-1].y == pytest.approx((0.6002, 0.55))


def test_a_cut_that_is_too_inaccurate_is_shown_with_the_points_that_decide():
    limits = Limits(points_lost=0.5)
    result = partition.partition(LENET, TIMING, SLOW_LINK, scanned=scan_reports(conv3=0.5), limits=limits)
    assert "conv3 is too inaccurate (0.71 points against a limit of 0.5)" in result.advice
    (conv3,) = status_rows(result.cuts[2:3])
    assert conv3["Points lost"] == "0.10 ± 0.00"
    assert conv3["Points that decide (hold-out + margin)"] == "0.71"


def test_the_advice_warns_if_the_recommended_cut_is_over_a_limit_on_the_test_split():
    reports = scan_reports(conv3=0.62)
    reports["conv3"].private.validation = 0.58
    result = partition.partition(LENET, TIMING, SLOW_LINK, edge_slowdown=3, scanned=reports, limits=Limits(leak=0.6))
    assert recommended_cuts(result) == ["conv3"]
    assert "On the test split conv3 is over the limit on the leak" in result.advice
