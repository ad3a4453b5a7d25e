"""The attack on the private label, on a part of MNIST."""

import math

import pytest
import torch

from shredder_core.audit.attribute import AttributeInference
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import seeded_generator


@pytest.fixture
def inference(prepared):
    return AttributeInference(prepared)


def test_a_perfect_attacker_extracts_all_that_the_public_label_leaves(inference):
    certain = 30 * torch.eye(10)
    bits = inference.extracted_bits(certain[inference.validation.private], certain[inference.test.private])
    # Six digits in ten are one of the six up to 5, and the rest are one of the four above it.
    assert bits == pytest.approx(0.6 * math.log2(6) + 0.4 * 2, abs=0.03)


def test_random_scores_extract_nothing(inference):
    def random_scores(rows):
        return torch.randn(len(rows), 10, generator=seeded_generator(0, "blind"))

    bits = inference.extracted_bits(random_scores(inference.validation), random_scores(inference.test))
    assert bits == pytest.approx(0, abs=0.01)


def test_the_floor_is_one_digit_from_each_public_class(inference):
    assert inference.floor() == pytest.approx(0.21, abs=0.025)


def test_shrinking_and_shifting_fool_the_frozen_attacker_but_not_a_retrained_one(prepared):
    class ShrinkAndShift(Mechanism):
        def __call__(self, activation, random):
            return activation / 1000 + 1

    private = (
        Auditor(prepared, Baseline(prepared), prepared.site.defended_by(ShrinkAndShift()), 0)
        .attack_private_label()
        .figures
    )
    assert private.frozen < 0.3
    assert private.retrained > private.clean - 0.01
