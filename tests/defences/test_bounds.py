"""The bottleneck's bound on channels whose information is known, and the other measures that compare defences."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.spatial.distance import pdist, squareform

from shredder_core.audit.ceiling import fano_ceiling
from shredder_core.audit.fairness import gaps
from shredder_core.audit.geometry import intra_class
from shredder_core.defences.bottleneck.bounds import data_bound, guarantee_bits, training_bound
from shredder_core.ml.distances import distance_correlation
from shredder_core.ml.randomness import seeded_generator


def true_bits(levels):
    """I(u; u + ε) for u uniform on `levels`, by quadrature."""

    def density(y):
        return stats.norm.pdf(y - np.array(levels)).mean()

    entropy = integrate.quad(
        lambda y: -density(y) * math.log2(density(y)), min(levels) - 9, max(levels) + 9, limit=200
    )[0]
    return entropy - math.log2(2 * math.pi * math.e) / 2


def codes(levels, rows=8000):
    choice = torch.randint(len(levels), (2, rows, 1), generator=seeded_generator(0, "levels"))
    return torch.tensor(levels, dtype=torch.float32)[choice]


@pytest.mark.parametrize("levels", [[0.0], [-1, 1], [-4, 4], [-4, -1.3, 1.3, 4], [0, 0, 0, 0, 3]])
def test_the_bound_is_just_above_a_discrete_channels_information(levels):
    bound = data_bound(*codes(levels), 4, seeded_generator(0, "bound"))
    assert true_bits(levels) - 1e-6 <= bound.bits <= true_bits(levels) + 0.05


@pytest.mark.parametrize(("size", "rank"), [(3, 3), (40, 40), (40, 2), (600, 5)])
def test_the_bound_is_just_above_a_gaussian_channels_information(size, rank):
    random = seeded_generator(0, "gaussian")
    axes = torch.linalg.qr(torch.randn(size, rank, generator=random))[0].T
    truth = rank / 2 * math.log2(1 + 2**2)
    bound = data_bound(*(2 * torch.randn(2, 4000, rank, generator=random) @ axes), 100, random)
    assert truth - 0.02 <= bound.bits <= 1.03 * truth + 0.1


def test_a_bad_fit_can_only_loosen_it_and_never_past_the_guarantee():
    bound = data_bound(codes([0.0])[0], codes([-4, 4])[0], 4, seeded_generator(0, "bound"))
    assert bound.bits == bound.guarantee == pytest.approx(math.log2(17) / 2) == guarantee_bits(1, 4)


def test_the_bound_that_is_trained_on_is_near_the_truth_too():
    batch = codes([-1, 1], 1000)[0]
    nats = training_bound(batch, batch + torch.randn(batch.shape, generator=seeded_generator(0, "noise")))
    assert nats / math.log(2) == pytest.approx(true_bits([-1, 1]), abs=0.06)


@given(st.integers(2, 10), st.floats(0.1, 6))
def test_not_even_the_best_possible_attacker_passes_the_ceiling(classes, amplitude):
    levels = np.linspace(-amplitude, amplitude, classes)
    optimal = 1 - 2 * (classes - 1) / classes * stats.norm.sf((levels[1] - levels[0]) / 2)
    assert (
        optimal
        <= fano_ceiling(
            data_bound(*codes(levels.tolist(), 1500), amplitude, seeded_generator(0, "b")).bits, 1 / classes
        )
        + 1e-3
    )


def test_known_ceilings():
    assert [fano_ceiling(bits, 0.1) for bits in (0, 1.2, 4)] == pytest.approx([0.1, 0.63, 1], abs=0.002)


def test_fairness_by_hand():
    private, public = np.repeat([0, 1, -1], 100), np.tile(np.repeat([1, 0], 50), 3)
    answers = public.copy()
    answers[100:120], answers[200:] = 0, 0
    assert gaps(answers[None], public, private) == pytest.approx((0.2, 0.4))
    assert gaps(answers[None], public, np.arange(300)) == (None, None)


def test_distance_correlation_is_szekelys():
    x, z = torch.randn(2, 60, 3, generator=seeded_generator(0, "points"))
    a, b = (squareform(pdist(points)) for points in (x, x.square() + z))
    a, b = (m - m.mean(0) - m.mean(1)[:, None] + m.mean() for m in (a, b))
    expected = math.sqrt((a * b).mean() / math.sqrt((a * a).mean() * (b * b).mean()))
    assert distance_correlation(x, x.square() + z) == pytest.approx(expected, abs=1e-3)
    assert distance_correlation(x, 5 - x / 100) == pytest.approx(1, abs=1e-3)


def test_shrinking_lowers_the_intra_class_distance_but_not_its_share():
    points, labels = torch.tensor([[0.0], [2], [10], [12]]), np.array([0, 0, 1, 1])
    assert intra_class(points, labels) == pytest.approx((1, 4 / 104))
    assert intra_class(points / 10, labels) == pytest.approx((0.1, 4 / 104))
