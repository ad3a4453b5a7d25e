"""What the verdict and the warnings say of made-up figures."""

import json
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_reports import LENET, concluded, label, pictures, rare_label

from shredder_core.analysis.rounding import percent_up, rounded_up
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.figures import Accuracy, Bound, Information
from shredder_core.spec.leaks import Curve
from shredder_core.spec.learning_record import Budget, Epoch, Trial
from shredder_core.spec.report import Report
from shredder_core.views.notebook import summary_html

rates = st.floats(0, 1)
any_figure = rates | st.sampled_from([math.nan, math.inf, -math.inf])


def accuracy(points, margin):
    return Accuracy(clean=0.9, defended=0.9 - points / 100, loss=points / 100, loss_ci95=margin / 100)


def warnings_of(*arguments, **fields):
    return " ".join(concluded(*arguments, **fields).warnings)


def test_the_verdict_leads_with_the_statuses_and_gives_margins():
    report = concluded(label(0.9), mutual_information=Information(loss=0.8, loss_spread=0.02), effort="thorough")
    assert report.verdict == (
        "This defence leaves the digit exposed and reconstruction reduced. The best attacker still reads the digit "
        "90% of the time (± 1.0 points; 95% undefended, 20% from the answer alone). A decoder redraws inputs at SSIM "
        "0.50 ± 0.005 (0.90 undefended, floor 0.30). The defence costs 1.0 ± 0.2 points of accuracy. It lowers the "
        "papers' MI estimate by 80% (spread 2.0 points)."
    )
    assert report.warnings == []


@given(rates, rates, rates, st.floats(0, 0.3))
def test_an_inconclusive_audit_never_reassures(score, clean, floor, margin):
    private = label(score, clean=clean, floor=floor, margin=margin)
    report = concluded(private, mutual_information=Information(loss=0.9))
    assert "only" not in report.verdict
    if private.status == "inconclusive":
        assert private.status_reason in report.verdict
        assert "no evidence of privacy" in report.verdict
        assert "MI estimate" not in report.verdict


def test_people_that_the_attackers_never_saw_give_no_rate():
    verdict = concluded(label(0, clean=0, floor=0, unseen_share=1)).verdict
    assert "100% belong to classes that the attack split lacks" in verdict
    assert "0% of the time" not in verdict


def test_a_rare_class_is_described_by_balanced_accuracy_and_auc():
    verdict = concluded(rare_label(0.82)).verdict
    assert "balanced accuracy of 82% ± 4.0 (85% undefended, 50% from the answer alone) and an AUC of 0.89" in verdict
    assert "97%" not in verdict


def test_a_label_at_99_to_1_is_not_given_away_by_the_answer():
    private = rare_label(0.5, clean=0.5).model_copy(update={"floor": 0.992})
    assert "answer itself" not in concluded(private).verdict


def test_a_label_that_follows_from_the_answer_is_said_to():
    assert "The answer itself gives it away, so nothing can hide it" in concluded(label(1, clean=1, floor=1)).verdict


def test_the_other_private_labels_are_named():
    verdict = concluded(other_private={"age": label(0.9), "hand": label(0.2, clean=0.2)}).verdict
    assert "the digit reduced, the age exposed, the hand inconclusive and reconstruction reduced." in verdict
    assert "on the age is 90% ± 1.0" in verdict


@pytest.mark.parametrize(
    ("points", "margin", "words"),
    [
        (2, 7.8, "too small to tell what the defence costs in accuracy (2.0 ± 7.8 points)"),
        (0.1, 0.3, "costs no measurable accuracy (0.1 ± 0.3 points)"),
        (-5, 0.3, "raises accuracy by 5.0 ± 0.3 points"),
    ],
)
def test_the_cost_in_accuracy_is_worded_by_its_margin(points, margin, words):
    assert words in concluded(accuracy=accuracy(points, margin)).verdict


@pytest.mark.parametrize(
    ("loss", "shortfall", "words"),
    [
        (0.03, None, "It is over the budget of 1 point: on the rows that judge a budget, it lost 3.00 points."),
        (0.004, None, "its loss was 0.40 points, which counts as 1.20 with the margin of error."),
        (0.001, "Too few tensors", "It does not count as keeping the budget of 1 point, because it failed a check"),
    ],
)
def test_a_missed_budget_is_explained_even_if_the_test_split_shows_no_cost(loss, shortfall, words):
    trial = Trial(value=2, loss=loss, margin=0.008, charged=loss + 0.008, fits=False)
    budget = Budget(points=1, met=False, conclusive=True, trials=[trial], shortfall=shortfall)
    assert words in concluded(accuracy=accuracy(0, 0.2), budget=budget, settings={"scale": 2}).verdict


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"accuracy": accuracy(2, 7.8)}, "anything from -5.8 to 9.8 points"),
        ({"accuracy": accuracy(-5, 0.3)}, "raised accuracy by 5.0 ± 0.3"),
        ({"private": label(0.39, clean=0.27)}, "better with the defence (39%) than without it (27%)"),
        ({"private": label(0.39, clean=0.39, outdone_clean=0.27)}, "than without it (27%). This defence cannot add"),
        ({"other_private": {"age": label(0.6, clean=0.4)}}, "attackers of the age did better"),
        ({"reconstruction": pictures(0.6, clean=0.5)}, "decoders did better with the defence (0.60)"),
        ({"reconstruction": pictures(0.6, attack_rows=20)}, "decoders had in effect 20 inputs"),
        ({"private": label(0.1, clean=0.1)}, "do not reach the floor"),
    ],
)
def test_a_doubtful_figure_gets_a_warning(fields, words):
    assert words in warnings_of(**fields)


def test_a_lead_within_the_margins_gets_no_warning():
    assert warnings_of(label(0.96, clean=0.95), effort="thorough") == ""


@pytest.mark.parametrize(
    "manifest",
    [{"notices": ("Warning: the clean accuracy, 91.0%, is near chance (90.0%).",)}, {"clean_accuracy": 0.51}],
)
def test_a_network_near_chance_warns_in_its_runs(manifest):
    (warning,) = concluded(scenario=LENET.model_copy(update=manifest), effort="thorough").warnings
    assert warning.startswith("The clean accuracy")
    assert "near chance" in warning


def test_a_loss_beyond_all_of_the_estimate_is_not_given_as_a_share():
    verdict = concluded(mutual_information=Information(loss=1.06, loss_spread=0.05)).verdict
    assert "to zero or below (spread 5.0 points)" in verdict
    assert "106" not in verdict


@given(st.lists(any_figure, min_size=9, max_size=9))
def test_no_nan_or_infinity_reaches_a_report(figures):
    score, clean, margin, ssim, floor, loss, bits, point, lost = figures
    report = concluded(
        label(score, clean=clean, margin=margin, curves=[Curve(network="dense", traffic="sent", scores=[point])]),
        pictures(ssim, floor=floor),
        mutual_information=Information(loss=loss, bound=Bound(bits=bits, estimate=1, ci95=0, guarantee=2)),
        history=[Epoch(epoch=1, inverse_snr=loss, accuracy=point)],
        accuracy=accuracy(lost, 1),
    )
    json.dumps(report.model_dump(), allow_nan=False)
    assert Report.model_validate_json(report.model_dump_json()) == report
    assert not re.search(r"\b(nan|inf|None)\b", summary_html(report))
    assert ("left out" in " ".join(report.warnings)) == (not all(map(math.isfinite, figures)))


def test_the_bound_is_rounded_up():
    assert "at most 1.1 bits" in concluded(mutual_information=Information(upper_bound_bits=1.01)).verdict


@given(st.floats(0, 1e6), st.integers(0, 2))
def test_a_written_bound_is_never_below_the_true_one(value, digits):
    assert value <= float(rounded_up(value, digits).replace(",", "")) <= value + 1.001 * 10**-digits


@pytest.mark.parametrize(("rate", "text"), [(0.07, "7.0%"), (0.6301, "63.1%"), (1, "100.0%")])
def test_a_ceiling_is_rounded_up_only_if_it_must_be(rate, text):
    assert percent_up(rate) == text


@pytest.mark.parametrize(
    ("scenario", "effort", "ssim", "is_warned"),
    [
        ("lenet-mnist", "standard", 0.5, True),
        ("lenet-mnist", "standard", 0.3, False),
        ("lenet-mnist", "thorough", 0.5, False),
        ("resnet-mnist", "quick", 0.3, True),
        ("resnet-mnist", "quick", 0.9, False),
        ("resnet-mnist", "standard", 0.5, False),
    ],
)
def test_good_news_from_small_attackers_alone_is_doubted(scenario, effort, ssim, is_warned):
    warnings = warnings_of(label(0.95), pictures(ssim), scenario=find_scenario(scenario), effort=effort)
    assert ("Only small attackers were trained against reconstruction" in warnings) == is_warned
