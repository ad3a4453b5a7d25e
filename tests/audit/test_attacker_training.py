"""When an attacker's training stops, and which weights it keeps."""

import itertools

import pytest
import torch
from torch import nn

from shredder_core.audit.training import Training, has_flattened, recent_gain
from shredder_core.ml.optimiser import AdamW, orthogonalised
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.leaks import Curve


def train(scores):
    """Train a single weight, with validation scores that are given. Return the curve, the score and the weights."""
    body = nn.Linear(1, 1, bias=False)
    weights = []
    remaining = iter(scores)

    def validate():
        weights.append(body.weight.item())
        return next(remaining)

    batches = itertools.repeat((torch.ones(1, 1), torch.full((1, 1), 100.0)))
    curve = Curve(network="one weight", traffic="clean")
    training = Training(body, [AdamW(body.parameters(), 0.1)], batches, nn.MSELoss(), validate, 100, checkpoints=20)
    score = training.run(curve)
    return curve, score, weights.index(body.weight.item())


def test_a_rising_score_trains_until_the_cap():
    curve, _, kept = train(step / 20 for step in range(20))
    assert curve.steps[-1] == curve.max_steps == 100
    assert not curve.flattened
    assert kept == 19


def test_a_flat_score_stops_early_after_cooling_down():
    curve, _, _ = train([0.1, *[0.5] * 19])
    assert curve.steps[-1] == 60
    assert curve.flattened


def test_an_attacker_that_overfits_keeps_its_best_weights():
    _, score, kept = train([0.5, 0.9, *[0.7] * 18])
    assert score == 0.9
    assert kept == 1


def test_an_attacker_that_diverges_goes_back_to_its_best_weights_and_trains_on():
    curve, score, kept = train([0.3, 0.5, 0.05, *(0.6 + step / 100 for step in range(17))])
    assert curve.scores[:3] == [0.3, 0.5, 0.5]
    assert score == pytest.approx(0.76)
    assert kept == 19


def test_scatter_is_not_taken_for_flatness():
    assert not has_flattened([0.3, 0.4, 0.45, 0.5, 0.53, 0.55, 0.52, 0.53])


def test_a_short_round_is_not_flat_merely_because_its_rate_has_cooled():
    assert not has_flattened([0.5, 0.55, 0.6, 0.601])


def test_the_recent_gain_is_what_would_lift_the_best_score():
    leader = Curve(network="a", traffic="sent", scores=[0.5, 0.5, 0.5, 0.5], flattened=True)
    climber = Curve(network="b", traffic="sent", scores=[0.1, 0.2, 0.3, 0.4])
    assert recent_gain([leader]) == 0
    assert recent_gain([leader, climber]) == pytest.approx(0.1)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_brings_every_singular_value_near_to_one(shape):
    matrix = torch.randn(shape, generator=seeded_generator(0, "matrix")) * torch.logspace(0, -1, shape[1])
    assert torch.linalg.svdvals(orthogonalised(matrix)).tolist() == pytest.approx([1] * 8, abs=0.35)
