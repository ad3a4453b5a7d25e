"""The places where Scrunch, DISCO and Cloak follow their papers or depart from them, on known values."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny_workloads import tiny_cut, tiny_workload
from torch import nn

from benchmarks.paper_attackers import CloudAttacker, LabelledTraffic
from shredder_core.defences.cloak import CloakSettings
from shredder_core.defences.cloak import defence as cloak
from shredder_core.defences.cloak.smoothing import smoothed
from shredder_core.defences.disco import DiscoSettings
from shredder_core.defences.disco import defence as disco
from shredder_core.defences.restoring import build_defence
from shredder_core.defences.scrunch.defence import from_paper, ramped
from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.methods import METHODS

BRIEF = {"epochs": 0.2, "batch_size": 8}


def tiny_problem(form):
    return PreparedCut(tiny_workload(form), tiny_cut(form), torch.device("cpu")).problem()


def test_the_papers_lambda_is_converted_so_that_the_two_terms_keep_their_ratio(problem):
    # Each of the 120 values is 2, so the paper's centre loss is 480 times ours.
    twos = replace(problem.train, activations=np.full((4, 120, 1, 1), 2, np.float32))
    lambda_ = from_paper(0.9, replace(problem, train=twos))
    assert lambda_ / (1 - lambda_) == pytest.approx(9 * 480)


@pytest.mark.parametrize(
    ("lambda_", "progress", "expected"),
    [(0.9, 0, 0.9), (0.9, 1, 0.9), (0.9999, 0, 0.99), (0.9999, 0.3, 0.999), (0.9999, 0.8, 0.9999), (1, 0.1, 1)],
)
def test_scrunch_ramps_only_a_lambda_that_is_too_strong_to_start_with(lambda_, progress, expected):
    assert ramped(lambda_, progress) == pytest.approx(expected)


def test_the_proxy_that_reconstructs_has_an_l1_loss(problem):
    inputs = np.array([[1, 1], [-1, -1]], np.float32)
    proxy = ProxyAdversary(replace(problem, train=replace(problem.train, inputs=inputs)), 1, reconstructs_input=True)
    proxy.network = nn.Identity()
    assert proxy.row_losses(torch.tensor([[4.0, 1], [-1, -1]]), np.arange(2)).tolist() == [1.5, 0]


@pytest.mark.parametrize(
    ("form", "given", "expected"), [("odd sides", None, 0.0003), ("text", None, 0.002), ("odd sides", 0.01, 0.01)]
)
def test_disco_takes_smaller_steps_on_a_network_with_batch_norm(form, given, expected):
    fit = disco.fit(tiny_problem(form), DiscoSettings(**BRIEF, learning_rate=given))
    assert fit.resolved["learning_rate"] == expected


@pytest.mark.parametrize("name", [name for name in METHODS if METHODS[name].retrains])
def test_so_does_every_other_defence_that_retrains(name):
    method = METHODS[name]
    fit = method.implementation().fit(tiny_problem("odd sides"), method.settings(**BRIEF))
    assert fit.resolved["learning_rate"] == 0.0003


def test_smoothing_spreads_a_pixel_as_a_gaussian_over_every_channel():
    picture = torch.zeros(2, 40, 40)
    picture[0, 20, 20] = 2
    result = smoothed(picture, 0.05)  # a standard deviation of two pixels
    assert torch.equal(result[0], result[1])
    assert result[0].sum() == pytest.approx(1)
    assert result[0, 20, 22] / result[0, 20, 20] == pytest.approx(np.exp(-0.5))


def test_smoothing_does_not_mix_the_rows_of_a_short_side():
    sensors = torch.arange(6.0)[None, :, None].expand(1, 6, 50)
    assert torch.allclose(smoothed(sensors, 0.1), sensors)


def test_a_smoothed_cloak_suppresses_regions_rather_than_scattered_pixels(problem):
    def share_of_neighbours_that_differ(smoothing):
        kept = cloak.fit(problem, CloakSettings(**BRIEF, smoothing=smoothing)).defence.mechanism.kept
        return (kept[..., 1:] != kept[..., :-1]).float().mean()

    assert share_of_neighbours_that_differ(0.1) < share_of_neighbours_that_differ(0) / 3


def test_cloak_does_not_smooth_what_is_not_a_picture():
    assert cloak.fit(tiny_problem("values"), CloakSettings(**BRIEF, smoothing=0.1)).resolved["smoothing"] == 0


def test_a_cloak_that_was_stored_without_the_later_settings_is_built(problem):
    stored = CloakSettings().model_dump(exclude={"smoothing", "recipe"})
    assert build_defence(problem, METHODS["cloak"], stored).mechanism.kept.all()


def test_the_papers_attacker_is_blinded_by_shrinking_unless_it_standardises():
    values = torch.randn(600, 2, generator=seeded_generator(0, "values"))
    traffic = LabelledTraffic(1e-6 * values, (values[:, 0] > 0).long())
    cloud = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1))
    attacker = CloudAttacker(0.01, steps=100, from_scratch=True)
    assert attacker.score(cloud, traffic[:400], traffic[400:]) < 0.6
    assert replace(attacker, standardises=True).score(cloud, traffic[:400], traffic[400:]) > 0.9
