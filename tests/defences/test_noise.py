import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shredder_core.audit.traffic import fresh_share, inverse_snr
from shredder_core.defences.laplace.defence import LaplaceNoise
from shredder_core.defences.shared.laplace_distribution import (
    descending_laplace,
    fit_laplace,
    laplace_sse,
    standard_laplace,
)
from shredder_core.defences.shredder.collection import (
    Collection,
    Distributions,
    descending_order,
    pack_orders,
    unpack_orders,
)
from shredder_core.ml.optimiser import CosineAdam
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
def test_each_rank_is_distributed_as_if_sorted(size, random):
    ours, theirs = descending_laplace(3000, size, random), np.sort(stats.laplace.rvs(size=(3000, size), random_state=0))
    for rank in (0, size // 2, size - 1):
        assert stats.ks_2samp(ours[:, rank], theirs[:, -1 - rank]).pvalue > 0.001


def test_the_fit_is_scipys(random):
    values = 3 + 2 * standard_laplace((1000,), random)
    assert [float(part) for part in fit_laplace(values)] == pytest.approx(stats.laplace.fit(values), rel=1e-5)


def test_the_sse_tells_a_laplace_from_two_humps(random):
    values = standard_laplace((500,), random)
    assert laplace_sse(100 * values) < 0.01
    assert laplace_sse(values.sign() + 0.05 * values) > 0.05


def test_each_query_gets_new_samples_in_a_stored_order(random):
    tensors = standard_laplace((3, 50), random)
    sent = Collection(Distributions.fitted_to(tensors))(torch.zeros(60, 50), random)
    assert len(sent.unique(dim=0)) == 60
    assert {tuple(row) for row in descending_order(sent).tolist()} == set(
        map(tuple, descending_order(tensors).tolist())
    )


@given(st.integers(1, 300))
def test_a_lone_query_is_sampled_as_one_of_a_batch_is(size):
    noise = Distributions.fitted_to(standard_laplace((3, size), seeded_generator(0, "tensors")) + 2)
    alone, together = (noise.sample(torch.tensor(members), seeded_generator(0, "draw")) for members in ([2], [2, 0]))
    assert torch.allclose(alone[0], together[0], atol=1e-5)


def test_inverse_snr_of_known_noise(random):
    clean = torch.full((2000, 100), 2.0)
    # A Laplace of scale 3 has variance 18, and the signal's power is 4. A constant offset is no variance.
    assert inverse_snr(clean, LaplaceNoise(3)(clean, random) + 5) == pytest.approx(4.5, rel=0.02)


def test_only_a_little_of_a_collections_noise_is_fresh(random):
    clean, cpu = torch.zeros(1000, 120), torch.device("cpu")
    collection = Collection(Distributions.fitted_to(standard_laplace((20, 120), random)))
    assert fresh_share(collection, clean, random, cpu) == pytest.approx(0.043, abs=0.005)
    assert fresh_share(LaplaceNoise(1), clean, random, cpu) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("size", [120, 2000])
def test_an_informed_attacker_finds_the_member_and_undoes_it(size, random):
    clean = torch.randn(1500, size, generator=random)
    additive, factor = 3 * standard_laplace((20, size), random), 1 + 0.2 * standard_laplace((20, size), random)
    collection = Collection(Distributions.fitted_to(additive), Distributions.fitted_to(factor))
    undo, sent = collection.undo(clean, random), collection(clean, random)
    assert undo.identified == 1
    assert (undo(sent) - clean).square().mean() < 0.02 * (sent - clean).square().mean()


def test_the_optimiser_takes_torchs_own_steps():
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0).view(2, 3)) for _ in range(2))
    optimiser, reference = (
        CosineAdam([ours], 0.1, 5, weight_decay=0.2),
        torch.optim.AdamW([theirs], 0.1, weight_decay=0.2),
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(reference, 5)
    for _ in range(5):
        optimiser.minimise(ours.T.sin().sum())
        reference.zero_grad()
        theirs.T.sin().sum().backward()
        reference.step()
        schedule.step()
    assert torch.allclose(ours, theirs, atol=1e-6)
