"""The measures of a private label, against scikit-learn and known values."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from shredder_core.audit.ensemble import calibrated, combine
from shredder_core.audit.private_label import LabelledRows, PrivateLabel
from shredder_core.ml.randomness import seeded_generator


@pytest.fixture
def label(prepared):
    return PrivateLabel(prepared)


def labelled(private, classes):
    return LabelledRows(np.arange(len(private)), np.zeros_like(private), private, np.ones(classes, bool))


def random_scores(rows, purpose):
    return torch.randn(len(rows), 10, generator=seeded_generator(0, purpose))


def test_a_perfect_attacker_extracts_all_that_the_public_label_leaves(label):
    certain = 30 * torch.eye(10)
    bits = label.extracted_bits(certain[label.validation.private], certain[label.test.private])
    # Six digits in ten are one of the six up to 5, and the rest are one of the four above it.
    assert bits == pytest.approx(0.6 * math.log2(6) + 0.4 * 2, abs=0.03)


def test_random_scores_extract_nothing(label):
    bits = label.extracted_bits(random_scores(label.validation, "a"), random_scores(label.test, "b"))
    assert bits == pytest.approx(0, abs=0.01)


def test_the_floor_is_one_digit_from_each_public_class(label):
    assert label.floor() == pytest.approx(0.21, abs=0.025)
    assert label.test.balanced_mean(label.floor_hits) == pytest.approx(0.2)


@given(st.integers(0, 1000))
def test_balanced_accuracy_and_auc_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    private = np.r_[0, 1, random.random(60) < 0.1]
    evidence = torch.tensor(random.integers(0, 4, (62, 2))).float()  # with many ties
    rows = labelled(private, 2)
    assert rows.balanced_mean(rows.are_right(evidence)) == pytest.approx(
        balanced_accuracy_score(private, evidence.argmax(1))
    )
    assert rows.auc(evidence) == pytest.approx(roc_auc_score(private, evidence[:, 1] - evidence[:, 0]))


@pytest.mark.parametrize("class_sizes", [(970, 30), (200, 200), (3,) * 50])
def test_the_balanced_margin_covers_the_truth_95_times_in_100(class_sizes):
    rows = labelled(np.repeat(np.arange(len(class_sizes)), class_sizes), len(class_sizes))
    trials = (np.random.default_rng(0).random((1000, len(rows))) < 0.7).astype(float)
    covered = [abs(rows.balanced_mean(right) - 0.7) <= rows.balanced_margin(right) for right in trials]
    assert 0.91 <= np.mean(covered) <= 0.99


def test_an_ensemble_beats_each_noisy_member_and_ignores_a_confident_useless_one(label):
    def member(purpose, signal, scale=1):
        def scores(rows, split):
            return scale * (signal * torch.eye(10)[rows.private] + random_scores(rows, purpose + split))

        return calibrated(label, scores(label.validation, "v"), lambda: scores(label.test, "t"), balanced=True)

    members = [member("first", 1.5), member("second", 1.5), member("useless", 0, scale=100)]
    best_alone = max(label.test.accuracy(each.test()) for each in members)
    assert label.test.accuracy(combine(label, members).test) > best_alone + 0.12
