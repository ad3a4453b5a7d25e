"""The bottleneck's information bounds, on channels whose information is known."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from shredder_core.audit.ceiling import fano_ceiling
from shredder_core.defences.bottleneck.bounds import data_bound, guarantee_bits, training_bound
from shredder_core.ml.randomness import seeded_generator


def true_bits(levels):
    """I(u; u + ε) for u uniform on `levels`, by quadrature."""

    def entropy_density(sent):
        density = stats.norm.pdf(sent - np.array(levels)).mean()
        return -density * math.log2(density)

    sent_entropy = integrate.quad(entropy_density, min(levels) - 9, max(levels) + 9, limit=200)[0]
    noise_entropy = math.log2(2 * math.pi * math.e) / 2
    return sent_entropy - noise_entropy


def draw_codes(levels, rows=8000):
    """Two sets of one-value codes, [2, rows, 1], drawn uniformly from `levels`: one to fit to, and one to hold out."""
    choices = torch.randint(len(levels), (2, rows, 1), generator=seeded_generator(0, "levels"))
    return torch.tensor(levels, dtype=torch.float32)[choices]


@pytest.mark.parametrize("levels", [[0.0], [-1, 1], [-4, 4], [-4, -1.3, 1.3, 4], [0, 0, 0, 0, 3]])
def test_the_bound_is_just_above_a_discrete_channels_information(levels):
    truth = true_bits(levels)
    bound = data_bound(*draw_codes(levels), 4, seeded_generator(0, "bound"))
    assert bound.bits >= truth - 1e-6
    assert bound.bits <= truth + 0.05


@pytest.mark.parametrize(("size", "rank"), [(3, 3), (40, 40), (40, 2), (600, 5)])
def test_the_bound_is_just_above_a_gaussian_channels_information(size, rank):
    random = seeded_generator(0, "gaussian")
    axes = torch.linalg.qr(torch.randn(size, rank, generator=random))[0].T
    fitting, held_out = 2 * torch.randn(2, 4000, rank, generator=random) @ axes
    truth = rank / 2 * math.log2(1 + 2**2)
    bound = data_bound(fitting, held_out, 100, random)
    assert bound.bits >= truth - 0.02
    assert bound.bits <= 1.03 * truth + 0.1


def test_the_guarantee_is_a_gaussian_channels_capacity():
    assert guarantee_bits(1, 4) == pytest.approx(math.log2(17) / 2)


def test_a_bad_fit_loosens_the_bound_as_far_as_the_guarantee():
    bound = data_bound(draw_codes([0.0])[0], draw_codes([-4, 4])[0], 4, seeded_generator(0, "bound"))
    assert bound.guarantee == guarantee_bits(1, 4)
    assert bound.bits == bound.guarantee


def test_the_training_bound_is_near_the_true_information():
    codes = draw_codes([-1, 1], 1000)[0]
    nats = training_bound(codes, codes + torch.randn(codes.shape, generator=seeded_generator(0, "noise")))
    assert nats / math.log(2) == pytest.approx(true_bits([-1, 1]), abs=0.06)


@given(st.integers(2, 10), st.floats(0.1, 6))
def test_not_even_the_best_possible_attacker_passes_the_ceiling(classes, amplitude):
    levels = np.linspace(-amplitude, amplitude, classes)
    best_accuracy = 1 - 2 * (classes - 1) / classes * stats.norm.sf((levels[1] - levels[0]) / 2)
    bound = data_bound(*draw_codes(levels.tolist(), 1500), amplitude, seeded_generator(0, "b"))
    assert best_accuracy <= fano_ceiling(bound.bits, 1 / classes) + 1e-3
