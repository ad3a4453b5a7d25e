"""Sorted Laplace samples, and the collections that Shredder draws from them."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shredder_core.defences.shared.laplace_distribution import (
    descending_laplace,
    fit_laplace,
    laplace_sse,
    standard_laplace,
)
from shredder_core.defences.shredder.collection import NoiseCollection, NoiseDistributions
from shredder_core.defences.shredder.orders import descending_order, pack_orders, unpack_orders
from shredder_core.ml.randomness import seeded_generator


@pytest.fixture
def random():
    return seeded_generator(0, "test")


def test_the_order_of_the_papers_example():
    assert descending_order(torch.tensor([[3.2, 4.8], [7.3, 1.5]]).flatten()).tolist() == [2, 1, 0, 3]


@given(st.integers(1, 700), st.integers(1, 3))
def test_orders_pack_into_the_papers_bits_and_back(size, members):
    orders = np.stack([np.random.default_rng(member).permutation(size) for member in range(members)])
    packed = pack_orders(orders)
    assert np.array_equal(unpack_orders(packed, size), orders)
    assert packed.nbytes == members * math.ceil(size / 8) * max(1, math.ceil(math.log2(size)))


@pytest.mark.parametrize(("rows", "size"), [(4000, 5), (1, 200_000)])
def test_sorted_samples_are_laplace_and_sorted(rows, size, random):
    samples = descending_laplace(rows, size, random)
    assert (samples.diff() <= 1e-4).all()
    assert stats.kstest(samples.flatten(), "laplace").pvalue > 0.001


@pytest.mark.parametrize("size", [1, 2, 8, 9])
def test_each_rank_is_distributed_as_if_samples_had_been_sorted(size, random):
    descending = descending_laplace(3000, size, random)
    ascending_reference = np.sort(stats.laplace.rvs(size=(3000, size), random_state=0))
    for rank in (0, size // 2, size - 1):
        assert stats.ks_2samp(descending[:, rank], ascending_reference[:, -1 - rank]).pvalue > 0.001


def test_the_laplace_fit_matches_scipys(random):
    values = 3 + 2 * standard_laplace((1000,), random)
    location, scale = stats.laplace.fit(values)
    fit = fit_laplace(values)
    assert float(fit.location) == pytest.approx(location, rel=1e-5)
    assert float(fit.scale) == pytest.approx(scale, rel=1e-5)


def test_the_sse_tells_a_laplace_from_two_humps(random):
    values = standard_laplace((500,), random)
    assert laplace_sse(100 * values) < 0.01
    assert laplace_sse(values.sign() + 0.05 * values) > 0.05


def test_each_query_gets_new_samples_in_a_stored_order(random):
    tensors = standard_laplace((3, 50), random)
    sent = NoiseCollection(NoiseDistributions.fitted_to(tensors))(torch.zeros(60, 50), random)
    assert len(sent.unique(dim=0)) == 60
    # Rounding to the grid can make two neighbours equal, but never swaps them.
    follows_order = (sent[:, tensors.argsort(1, descending=True)].diff(dim=2) <= 0).all(2)  # [queries, members]
    assert follows_order.any(1).all()
    assert follows_order.any(0).all()


@given(st.integers(1, 300))
def test_a_single_query_is_sampled_as_it_would_be_in_a_batch(size):
    noise = NoiseDistributions.fitted_to(standard_laplace((3, size), seeded_generator(0, "tensors")) + 2)
    alone = noise.sample(torch.tensor([2]), seeded_generator(0, "draw"))
    in_a_batch = noise.sample(torch.tensor([2, 0]), seeded_generator(0, "draw"))
    assert torch.allclose(alone[0], in_a_batch[0], atol=1e-5)


@pytest.mark.parametrize("size", [120, 2000], ids=["full covariance", "each element alone"])
def test_an_informed_attacker_finds_the_member_and_undoes_it(size, random):
    clean = torch.randn(1500, size, generator=random)
    additive = 3 * standard_laplace((20, size), random)
    multiplier = 1 + 0.2 * standard_laplace((20, size), random)
    collection = NoiseCollection.fitted_to({"additive": additive, "multiplier": multiplier})
    undo = collection.undo(clean, random)
    sent = collection(clean, random)
    assert undo.identified == 1
    assert (undo(sent) - clean).square().mean() < 0.02 * (sent - clean).square().mean()
