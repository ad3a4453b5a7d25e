"""The low bits of what is sent say nothing about the activation."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from shredder_core.defences.bottleneck.bounds import guarantee_bits
from shredder_core.defences.bottleneck.channel import GaussianChannel
from shredder_core.defences.gaussian.defence import GaussianNoise
from shredder_core.defences.laplace.defence import LaplaceNoise
from shredder_core.defences.probe import mechanism_matches, probe_mechanism
from shredder_core.defences.shared.laplace_distribution import standard_laplace
from shredder_core.defences.shredder.collection import NoiseCollection
from shredder_core.ml.randomness import SecureGenerator, seeded_generator

CPU = torch.device("cpu")
SIZE = 100
ROWS = 1000
MECHANISMS = {
    "bottleneck": lambda: GaussianChannel(nn.Identity(), amplitude=1),
    "gaussian": lambda: GaussianNoise(1.3),
    "laplace": lambda: LaplaceNoise(1.3),
    "shredder": lambda: NoiseCollection.fitted_to(
        {"additive": 1.3 * standard_laplace((20, SIZE), seeded_generator(0, "members"))}
    ),
}


def without_grid(monkeypatch):
    monkeypatch.setattr("shredder_core.defences.shared.grid._MIN_SCALE", math.inf)


def bits_in_the_last_place(mechanism, secrets, random):
    """The information that the place of a sent value's last set bit holds about which of two secrets was sent."""
    counts = []
    for secret in secrets:
        sent = mechanism(torch.full((ROWS, SIZE), secret), random).flatten().numpy()
        mantissa, exponent = np.frexp(sent[sent != 0])
        whole = np.abs(mantissa * 2**24).astype(np.int64)
        counts.append(np.bincount(100 + exponent + np.log2(whole & -whole).astype(int), minlength=200))
    return stats.entropy(sum(counts), base=2) - np.mean([stats.entropy(count, base=2) for count in counts])


@pytest.mark.parametrize("random", [lambda: seeded_generator(0, "test"), SecureGenerator], ids=["seeded", "secure"])
@pytest.mark.parametrize("name", MECHANISMS)
def test_low_bits_show_a_zero_activation_only_without_the_grid(name, random, monkeypatch):
    assert bits_in_the_last_place(MECHANISMS[name](), (0.0, 0.125), random()) < 3e-4
    without_grid(monkeypatch)
    assert bits_in_the_last_place(MECHANISMS[name](), (0.0, 0.125), random()) > 2e-3


def test_low_bits_exceed_the_bottlenecks_guarantee_only_without_the_grid(monkeypatch):
    channel = GaussianChannel(nn.Identity(), amplitude=1 / 32)
    guarantee = guarantee_bits(1, 1 / 32)
    assert bits_in_the_last_place(channel, (0.0, 20.0), seeded_generator(0, "test")) < guarantee
    without_grid(monkeypatch)
    assert bits_in_the_last_place(channel, (0.0, 20.0), seeded_generator(0, "test")) > 2 * guarantee


@pytest.mark.parametrize("amplitude", [1e-6, 4, 1000])
@pytest.mark.parametrize("random", [lambda: seeded_generator(0, "test"), SecureGenerator], ids=["seeded", "secure"])
def test_each_point_of_the_grid_has_the_probability_that_continuous_noise_gives_it(amplitude, random):
    channel = GaussianChannel(nn.Identity(), amplitude)
    activation = torch.full((ROWS, SIZE), 2.0)
    points = 1024 * channel(activation, random()).flatten().double().numpy()
    assert np.array_equal(points, points.round())
    code = channel.code(activation)[0, 0].item()
    # Points are counted in pairs, since float32's ties widen the even ones at the largest amplitude, whatever the code.
    edges = round(1024 * code) + np.concatenate([[-np.inf], np.arange(-2000.5, 2000, 2), [np.inf]])
    expected = np.diff(stats.norm.cdf(edges / 1024 - code)) * len(points)
    assert stats.chisquare(np.histogram(points, edges)[0], expected).pvalue > 1e-7


def test_an_activation_that_overflows_is_sent_in_noise_like_any_other():
    sent = MECHANISMS["bottleneck"]()(torch.tensor([[math.nan, math.inf, -math.inf]]), seeded_generator(0, "test"))
    assert sent.isfinite().all()


@pytest.mark.parametrize("name", MECHANISMS)
def test_a_probe_that_was_stored_without_the_grid_still_matches(name, monkeypatch):
    shape = (SIZE,) if name == "shredder" else (1,)
    with monkeypatch.context() as patch:
        without_grid(patch)
        stored = probe_mechanism(MECHANISMS[name](), shape, CPU)
    assert mechanism_matches(MECHANISMS[name](), stored, CPU)


def test_a_probe_still_notices_a_twentieth_less_noise():
    assert not mechanism_matches(LaplaceNoise(0.95), probe_mechanism(LaplaceNoise(1), (SIZE,), CPU), CPU)


def test_no_noise_means_no_rounding():
    activation = torch.rand(2, SIZE)
    assert torch.equal(GaussianNoise(0)(activation, seeded_generator(0, "test")), activation)
