"""The status of a leak, from made-up figures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_reports import LENET, concluded, label, pictures, plugin_attack, rare_label

from shredder_core.analysis.plugin_attacks import with_attacks
from shredder_core.analysis.status import Evidence, judge, share_interval
from shredder_core.analysis.targets import worst, worst_status
from shredder_core.spec.leaks import Private, Reconstruction
from shredder_core.spec.request import make_request

rates = st.floats(0, 1)
margins = st.floats(0, 0.5)
evidences = st.builds(Evidence, rates, rates, rates, margins, margins, margins, st.none() | st.integers(1, 99))


@pytest.mark.parametrize(
    ("private", "status"),
    [
        (label(0.66), "exposed"),
        (label(0.64), "reduced"),
        (label(0.27), "reduced"),
        (label(0.26), "hidden"),
        (label(0.1), "hidden"),
        (label(0.2, clean=0.214), "inconclusive"),
        (label(0.2, clean=0.21, margin=0.001), "inconclusive"),
        (label(0.21, margin=0.1), "inconclusive"),
        (label(0.5, margin=0.25), "inconclusive"),
        (label(0.25, recent_gain=0.02), "inconclusive"),
        (label(0.25, recent_gain=0.005), "hidden"),
        (label(0.5, recent_gain=0.1), "reduced"),
        (label(0.2, unseen_share=0.02), "inconclusive"),
        (label(0.2, unseen_share=0.005), "hidden"),
        (label(1, clean=1, floor=0.5, tested_classes=1), "inconclusive"),
        (label(0.2, attack_rows=50), "inconclusive"),
        (label(0.5, attack_rows=300, effective_rows=12), "inconclusive"),
        (label(0.15, bits=0.21, clean_bits=0.6), "inconclusive"),
        (label(0.15, bits=0.03, clean_bits=0.6), "hidden"),
        (label(0.9, attack_rows=50), "exposed"),
        (label(0.4, clean=0.2), "exposed"),
        (rare_label(0.82), "exposed"),
        (Private(), "inconclusive"),
    ],
)
def test_a_labels_status_follows_the_rules(private, status):
    judged = concluded(private).private
    assert judged.status == status
    assert (judged.status_reason is not None) == (status == "inconclusive")


def tokens_out_of_order(named):
    in_order = {"tokens": 0.06, "clean_tokens": 1, "floor_tokens": 0.05, "gain_ci95": 0.01}
    return Reconstruction(**in_order, unordered_tokens=named, clean_unordered_tokens=1, floor_unordered_tokens=0.25)


@pytest.mark.parametrize(
    ("scores", "status"),
    [
        (pictures(0.8), "exposed"),
        (pictures(0.5), "reduced"),
        (pictures(0.31), "hidden"),
        (pictures(0.31, attack_rows=20), "inconclusive"),
        (pictures(0.31, recent_gain=0.05), "inconclusive"),
        (pictures(1, clean=1, floor=1, margin=0), "inconclusive"),
        (Reconstruction(words=0.5, clean_words=0.6, floor_words=0.2, gain_ci95=0.01), "exposed"),
        (tokens_out_of_order(0.26), "hidden"),
        (tokens_out_of_order(0.5), "inconclusive"),
    ],
)
def test_reconstructions_status_follows_the_rules(scores, status):
    assert concluded(reconstruction=scores).reconstruction.status == status


def test_what_was_not_attacked_has_no_status():
    assert concluded(reconstruction=Reconstruction()).reconstruction.status is None


def test_the_share_is_of_balanced_accuracy():
    assert concluded(rare_label(0.64)).private.share == pytest.approx(0.4)


def test_with_no_defence_the_share_is_exactly_one():
    private = concluded(label(0.95), request=make_request(LENET, method="none")).private
    assert private.share_interval == (1, 1)


def test_each_private_label_has_a_status_of_its_own():
    report = concluded(label(0.2), pictures(0.3), other_private={"age": label(0.9), "hand": label(0.2, clean=0.2)})
    assert [each.status for each in report.other_private.values()] == ["exposed", "inconclusive"]
    assert worst_status(report) == "exposed"


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["hidden", "reduced"], "reduced"),
        (["reduced", "inconclusive"], "inconclusive"),
        (["hidden", None], None),
        ([], None),
    ],
)
def test_what_is_not_known_is_worse_than_a_known_reduction(statuses, expected):
    assert worst(statuses) == expected


def test_the_shares_interval_covers_the_truth_95_times_in_100():
    gains = np.random.default_rng(0).normal([0.1, 0.4], [0.03, 0.05], (4000, 2))
    intervals = [share_interval(Evidence(0, clean, gain, 1.96 * 0.03, 1.96 * 0.05)) for gain, clean in gains]
    assert np.mean([low <= 0.25 <= high for low, high in intervals]) == pytest.approx(0.95, abs=0.01)


def test_a_random_label_is_almost_always_inconclusive():
    scores = np.random.default_rng(0).normal(0.5, 0.04, (4000, 2))
    statuses = [judge(Evidence(0.5, clean, defended, 0.08, 0.08)).status for clean, defended in scores]
    assert statuses.count("inconclusive") > 0.99 * len(statuses)


@given(evidences)
def test_a_share_lies_in_its_interval_and_hidden_needs_all_of_it(evidence):
    judgement = judge(evidence)
    if judgement.share is None:
        assert judgement.status == "inconclusive"
        return
    low, high = judgement.share_interval
    assert low - 1e-9 <= judgement.share <= high + 1e-9
    assert judgement.status != "hidden" or (high < 0.1 and evidence.few_rows is None)


@pytest.mark.parametrize(("score", "status"), [(0.9, "exposed"), (0.5, "reduced"), (0.24, "hidden"), (0.1, "hidden")])
def test_a_plugin_attack_that_beats_the_audit_worsens_the_status(score, status):
    stored = concluded(label(0.2))
    report = with_attacks(stored, [plugin_attack(score)])
    assert report.private.status == status
    assert report.verdict.startswith(f"This defence leaves the digit {status}")
    assert stored.private.status == "hidden"


def test_a_plugin_attack_on_the_input_worsens_reconstructions_status():
    report = with_attacks(concluded(), [plugin_attack(0.85, measure="ssim", clean=0.9, floor=0.3)])
    assert report.reconstruction.status == "exposed"
    assert "The plug-in attack Guess does better: it redraws inputs at SSIM 0.85." in report.verdict


def test_a_plugin_attack_never_improves_a_status():
    report = with_attacks(concluded(label(0.2, attack_rows=50)), [plugin_attack(0.5)])
    assert report.private.status == "inconclusive"


def test_naming_the_common_class_does_not_beat_the_audit():
    stored = concluded(rare_label(0.6).model_copy(update={"best": 0.8}))
    assert with_attacks(stored, [plugin_attack(0.97, clean=0.97, floor=0.97)]).verdict == stored.verdict
