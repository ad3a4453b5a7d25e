"""Compare and Cut name a winner only where the runs show one."""

import pytest
from made_up_reports import LENET, concluded, label, plugin_attack, rare_label

from shredder_core.analysis.comparison import budget_requests, by_variant
from shredder_core.analysis.cut_constraints import Limits, make_link
from shredder_core.analysis.partition import partition
from shredder_core.analysis.plugin_attacks import with_attacks
from shredder_core.analysis.ranking import comparison_finding
from shredder_core.analysis.scan import scan_requests
from shredder_core.spec.report import Report
from shredder_core.spec.timing import Timing

REQUESTS = budget_requests(LENET, methods=["laplace", "gaussian"])[1:]
# Over the slow link, the cuts from the fastest to the slowest are conv2, conv3, conv1 and fc1.
TIMING = Timing(edge_ms={"conv1": 10, "conv2": 11, "conv3": 20, "fc1": 90}, whole_ms=100, input_bytes=500)
SLOW_LINK = make_link(1, 5)


def runs(*labels, requests=REQUESTS):
    return [concluded(private, request=request) for private, request in zip(labels, requests, strict=False)]


def finding(reports):
    return comparison_finding(REQUESTS, reports, 2)


def test_a_clear_winner_is_named_with_its_margin_and_status():
    assert finding(runs(label(0.8), label(0.9))) == (
        "Within 2 points of accuracy, Laplace noise leaks least. Best attacker's accuracy: 0.80 ± 0.01, against 0.95 "
        "undefended and a floor of 0.20. It leaves the digit exposed."
    )


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([label(0.5), label(0.51)], "Laplace noise and Gaussian noise cannot be told apart"),
        ([label(0.1), label(0.19)], "cannot be told apart"),
        ([label(0.5)], "Gaussian noise has not finished"),
        ([label(0.2, attack_rows=50), label(0.9)], "inconclusive for Laplace noise"),
        ([label(0.1, clean=0.2), label(0.2, clean=0.2)], "inconclusive for each"),
    ],
)
def test_no_winner_is_named_where_the_runs_cannot_tell(labels, words):
    text = finding(runs(*labels))
    assert words in text
    assert "leaks least" not in text


@pytest.mark.parametrize("status", ["running", "failed"])
def test_a_run_with_no_result_holds_up_the_finding(status):
    unfinished = Report.pending(REQUESTS[1]).model_copy(update={"status": status})
    assert finding([*runs(label(0.3)), unfinished]).startswith("No defence can be named yet")


def test_seeds_that_disagree_widen_the_margin():
    requests = [
        request for request in budget_requests(LENET, methods=["laplace", "gaussian"], seeds=2) if request.budget
    ]
    reports = runs(label(0.4), label(0.6), label(0.7), label(0.6), requests=requests)
    assert "cannot be told apart" in comparison_finding(requests, reports, 2)


def test_a_rare_class_is_ranked_by_balanced_accuracy():
    assert "Gaussian noise leaks least. Best attacker's balanced" in finding(runs(rare_label(0.84), rare_label(0.6)))


def test_runs_audited_at_different_efforts_are_not_ranked():
    reports = runs(label(0.3), label(0.9))
    reports[1].effort = "thorough"
    assert "not ranked" in finding(reports)
    assert "quick for Laplace noise; thorough for Gaussian noise" in finding(reports)


def test_a_run_that_was_attacked_harder_is_on_a_frontier_of_its_own():
    assert len(by_variant([concluded(), concluded(effort="thorough")])) == 2


def scan(**labels):
    return {
        request.cut: concluded(labels[request.cut], request=request) for request in scan_requests(LENET, cuts=labels)
    }


def advised(scanned, timing=TIMING):
    result = partition(LENET, timing, SLOW_LINK, edge_slowdown=3, scanned=scanned, limits=Limits(leak=0.6))
    return [cost.name for cost in result.cuts if cost.recommended], result.advice


def test_the_advice_gives_the_cuts_statuses():
    recommended, advice = advised(scan(conv2=label(0.5)))
    assert recommended == ["conv2"]
    assert "There, the digit is reduced and reconstruction is reduced." in advice


@pytest.mark.parametrize("private", [label(0.2, clean=0.2), label(0.595)], ids=["inconclusive", "within the margin"])
def test_a_cut_that_may_leak_does_not_keep_the_limit(private):
    recommended, _ = advised(scan(conv2=private, conv3=label(0.5)))
    assert recommended == ["conv3"]


def test_an_inconclusive_scan_is_not_taken_for_a_result():
    recommended, advice = advised(scan(conv2=label(0.2, clean=0.2)))
    assert recommended == []
    assert "No cut is known to fit the limits" in advice
    assert "conv2 is inconclusive" in advice


def test_the_limit_on_the_leak_sees_plugin_attacks():
    scanned = scan(conv2=label(0.3), conv3=label(0.5))
    scanned["conv2"] = with_attacks(scanned["conv2"], [plugin_attack(0.9)])
    recommended, _ = advised(scanned)
    assert recommended == ["conv3"]


def test_no_cut_is_named_while_a_faster_one_is_being_scanned():
    (request,) = scan_requests(LENET, cuts=["conv2"])
    recommended, advice = advised(scan(conv3=label(0.5)) | {"conv2": Report.pending(request)})
    assert recommended == []
    assert advice == "No cut can be named yet, since the scan has not finished at conv2."


def test_a_cut_is_not_called_the_best_over_a_faster_one_that_was_left_out():
    _, advice = advised(scan(conv3=label(0.5)))
    assert "the fastest cut known to keep the limits" in advice
    assert "conv2 would be faster, but is not scanned" in advice


def test_cuts_within_the_timings_noise_are_named_together():
    timing = TIMING.model_copy(update={"edge_ms": TIMING.edge_ms | {"conv3": 16}})
    _, advice = advised(scan(conv2=label(0.5), conv3=label(0.5)), timing)
    assert advice.startswith("Cut after conv2 or conv3.")


def test_the_advice_says_when_cuts_were_audited_at_different_efforts():
    scanned = scan(conv2=label(0.9), conv3=label(0.5))
    scanned["conv2"].effort = "thorough"
    _, advice = advised(scanned)
    assert "different efforts (thorough for conv2; quick for conv3)" in advice


def test_a_rare_class_is_held_to_the_limit_by_balanced_accuracy():
    recommended, advice = advised(scan(conv2=rare_label(0.82), conv3=rare_label(0.51, margin=0.01)))
    assert recommended == ["conv3"]
    assert "balanced accuracy there is 0.51 ± 0.01" in advice
