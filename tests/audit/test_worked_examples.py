"""The measures that compare defences, on cases whose answers are known."""

import numpy as np
import pytest
import torch

from shredder_core.audit.ceiling import fano_ceiling
from shredder_core.audit.fairness import fairness_gaps
from shredder_core.audit.geometry import intra_class_spread
from shredder_core.audit.traffic import fresh_share, inverse_snr
from shredder_core.defences.laplace.defence import LaplaceNoise
from shredder_core.defences.shared.laplace_distribution import standard_laplace
from shredder_core.defences.shredder.collection import NoiseCollection, NoiseDistributions
from shredder_core.ml.randomness import seeded_generator

CPU = torch.device("cpu")


@pytest.fixture
def random():
    return seeded_generator(0, "test")


@pytest.mark.parametrize(("bits", "ceiling"), [(0, 0.1), (1.2, 0.63), (4, 1)])
def test_fanos_ceiling_for_ten_equal_classes(bits, ceiling):
    assert fano_ceiling(bits, 0.1) == pytest.approx(ceiling, abs=0.002)


def test_fairness_gaps_compare_the_labelled_groups():
    private = np.repeat([0, 1, -1], 100)
    public = np.tile(np.repeat([1, 0], 50), 3)
    answers = public.copy()
    answers[100:120] = 0  # 20 of the second group's 50 positives are missed.
    answers[200:] = 0  # These rows have no private label, so they must not count.
    parity_gap, opportunity_gap = fairness_gaps(answers[None], public, private)
    assert parity_gap == pytest.approx(0.2)
    assert opportunity_gap == pytest.approx(0.4)


def test_there_are_no_fairness_gaps_between_groups_of_one():
    public = np.tile(np.repeat([1, 0], 50), 3)
    assert all(gap is None for gap in fairness_gaps(public[None], public, np.arange(300)))


@pytest.mark.parametrize("factor", [1, 0.1])
def test_shrinking_lowers_the_intra_class_distance_but_not_its_share(factor):
    points = torch.tensor([[0.0], [2], [10], [12]])
    distance, share = intra_class_spread(factor * points, np.array([0, 0, 1, 1]))
    assert distance == pytest.approx(factor)
    assert share == pytest.approx(4 / 104)


def test_inverse_snr_of_known_noise(random):
    clean = torch.full((2000, 100), 2.0)
    # Laplace noise of scale 3 has a variance of 18, and the signal's power is 4. A constant offset adds no variance.
    assert inverse_snr(clean, LaplaceNoise(3)(clean, random) + 5) == pytest.approx(4.5, rel=0.02)


def test_only_a_little_of_a_collections_noise_is_fresh(random):
    collection = NoiseCollection(NoiseDistributions.fitted_to(standard_laplace((20, 120), random)))
    assert fresh_share(collection, torch.zeros(1000, 120), random, CPU) == pytest.approx(0.043, abs=0.005)


def test_all_of_independent_noise_is_fresh(random):
    assert fresh_share(LaplaceNoise(1), torch.zeros(1000, 120), random, CPU) == pytest.approx(1, abs=0.03)
