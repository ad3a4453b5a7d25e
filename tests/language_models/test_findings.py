"""Comparing methods at equal perplexity, on made-up histories."""

import math

import pytest

from shredder_core.language_models import findings
from shredder_core.language_models.result import ByRepeats, Canary, Checkpoint, MemorisationResult

CANARIES = [Canary(author="a", text="", repeats=repeats) for repeats in (0, 1, 5)]


def result(method, exposure_by_perplexity):
    """Both planted canaries have the given exposure, give or take a bit. The unseen one has far more."""
    history = [
        Checkpoint(epoch=0, perplexity=perplexity, validation_perplexity=0, exposures=[99, bits - 1, bits + 1])
        for perplexity, bits in exposure_by_perplexity.items()
    ]
    tab_attack = [ByRepeats(repeats=repeats, value=value) for repeats, value in ((0, 0), (1, 0.25), (5, 0.75))]
    common = {"id": "", "settings": {}, "seed": 0, "effort": "quick", "corpus": "", "words": 1, "canaries": CANARIES}
    return MemorisationResult(
        method=method, history=history, perplexity=history[-1].perplexity, tab_attack=tab_attack, **common
    )


PLAIN = result("none", {400: 2, 100: 40})


def test_a_method_that_only_stops_early_gains_nothing():
    early = result("dp-sgd", {400: 2, 200: 21})
    equal = findings.at_equal_perplexity(early, PLAIN)
    assert (equal.lowest_perplexity, equal.highest_perplexity) == (200, 250)
    assert equal.exposure == pytest.approx(21 - 19 * math.log2(1.25) / 2)
    assert equal.difference == pytest.approx(0)
    assert findings.summary([PLAIN, early]) == (
        "Plain training reaches perplexity 100, and the tab attack recovers 75% of the canaries that were planted 5 "
        "times. DP-SGD reaches 200, and exposes about as much as plain training at equal perplexity."
    )


@pytest.mark.parametrize(("bits", "words"), [(11, "8.4 bits less"), (31, "8.4 bits more"), (22, "about as much")])
def test_the_summary_gives_a_clear_difference_either_way(bits, words):
    assert words in findings.summary([PLAIN, result("triplet", {400: 2, 200: bits})])


def test_a_method_that_predicts_better_is_stopped_at_plain_trainings_best():
    equal = findings.at_equal_perplexity(result("triplet", {200: 10, 50: 50}), PLAIN)
    assert equal.lowest_perplexity == 100
    assert equal.difference == pytest.approx(-10, abs=0.2)


def test_memorising_on_at_the_best_perplexity_hardly_moves_the_comparison():
    lingering = result("triplet", {400: 2, 200: 21, 199.9: 55})
    assert not findings.at_equal_perplexity(lingering, PLAIN).is_clear


def test_nothing_is_extrapolated():
    assert "too far from plain training" in findings.summary([PLAIN, result("dp-sgd", {500: 1})])


def test_without_plain_training_no_gain_is_claimed():
    assert findings.summary([result("triplet", {200: 10})]).endswith("whether stopping early would hide as much.")
