"""Distance correlation, against its definition."""

import math

import pytest
import torch
from scipy.spatial.distance import pdist, squareform

from shredder_core.ml.distances import distance_correlation
from shredder_core.ml.randomness import seeded_generator

POINTS, NOISE = torch.randn(2, 60, 3, generator=seeded_generator(0, "points"))


def double_centred_distances(points):
    distances = squareform(pdist(points))
    return distances - distances.mean(0) - distances.mean(1)[:, None] + distances.mean()


def test_distance_correlation_follows_szekelys_definition():
    dependent = POINTS.square() + NOISE
    a = double_centred_distances(POINTS)
    b = double_centred_distances(dependent)
    expected = math.sqrt((a * b).mean() / math.sqrt((a * a).mean() * (b * b).mean()))
    assert distance_correlation(POINTS, dependent) == pytest.approx(expected, abs=1e-3)


def test_shifting_and_shrinking_leave_a_correlation_of_one():
    assert distance_correlation(POINTS, 5 - POINTS / 100) == pytest.approx(1, abs=1e-3)
