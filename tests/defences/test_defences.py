"""The other defences on real MNIST. Each is compared with itself less its privacy term."""

from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from shredder_core.audit import geometry
from shredder_core.audit.attribute import AttributeAttack
from shredder_core.audit.traffic import intercept, inverse_snr, send
from shredder_core.defences.disco.defence import Decoupler
from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.experiment.holdout import HoldOut
from shredder_core.ml.batches import as_tensor, map_all
from shredder_core.ml.defence import Diverged
from shredder_core.ml.distances import distance_correlation
from shredder_core.ml.modules import module_key
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.methods import METHODS

CPU = torch.device("cpu")


def settings_of(method, **values):
    return METHODS[method].settings.model_validate({name.rstrip("_"): value for name, value in values.items()})


@pytest.fixture(scope="module")
def learn(problem):
    @cache
    def learned(method, **values):
        short = {"epochs": 2.5} if "epochs" in METHODS[method].fields else {}
        return METHODS[method].implementation().fit(problem, settings_of(method, **short | values))

    return learned


@pytest.fixture(scope="module")
def sent(prepared):
    return lambda fit: as_tensor(intercept(prepared, fit.defence, 0, draws=1).test).flatten(1)


@pytest.fixture(scope="module")
def lost(prepared):
    return lambda fit: HoldOut(prepared, 0, None).loss(fit.defence)[0]


@pytest.fixture(scope="module")
def outsider(prepared):
    """The accuracy of an attacker that the defence never met: a linear one, which is quick."""

    def accuracy(fit):
        traffic = intercept(prepared, fit.defence, 0, draws=1)
        known, unknown = (torch.tensor(rows).flatten(1).double() for rows in (traffic.attack, traffic.test))
        mean, spread = known.mean(0), known.std(0) + 1e-9
        known, unknown = ((rows - mean) / spread for rows in (known, unknown))
        targets = torch.eye(10).double()[prepared.splits.attack.private]
        weights = torch.linalg.solve(known.T @ known + 100 * torch.eye(known.shape[1]), known.T @ targets)
        return AttributeAttack(prepared).accuracy(unknown @ weights)

    return accuracy


def test_gaussian_noise_has_the_power_asked_for(learn, problem):
    clean = problem.train.activations[:2048]
    noisy = send(learn("gaussian", scale=0.7).defence.mechanism, clean, seeded_generator(0, "q"), CPU)
    assert inverse_snr(clean, noisy) == pytest.approx(0.49, rel=0.02)


def test_random_pruning_zeroes_other_whole_channels_each_time(learn):
    pruned = learn("random-pruning", ratio=0.3).defence.mechanism(torch.ones(50, 10, 2, 2), seeded_generator(0, "q"))
    assert ((pruned.sum((2, 3)) == 0).sum(1) == 3).all()
    assert (pruned.sum() == 50 * 7 * 4, len(pruned.unique(dim=0)) > 30) == (True, True)


def test_cloak_finds_the_middle_and_suppresses_the_rest_to_constants(learn, sent, lost, problem):
    fit = learn("cloak", ratio=0.6, epochs=4)
    cloak = fit.defence.mechanism
    # Noise starts at 0.018 everywhere, and cross-entropy alone would only lower it.
    assert cloak.sigma[0, :3].mean() > 0.5 > 2 * cloak.sigma[0, 12:20, 12:20].mean()
    assert fit.maps["kept"][12:20, 12:20].mean() > 0.7 > 0.2 > fit.maps["kept"][:3].mean()
    assert (sent(fit).std(0) == 0).float().mean() == pytest.approx(0.6, abs=0.001)
    assert lost(fit) < 0.04
    assert fit.edge_operations < -0.99 * problem.cut.edge_operations


def test_scrunch_gathers_the_classes(learn, sent, lost, prepared):
    without, with_term = learn("scrunch", lambda_=0), learn("scrunch", lambda_=0.9)
    before, after = (geometry.intra_class(sent(fit), prepared.splits.test.public) for fit in (without, with_term))
    assert (after[0] < before[0] / 3, after[1] < before[1], lost(with_term) < 0.02) == (True, True, True)


def test_scrunch_sees_a_wide_cut_through_its_autoencoder(learn, sent, prepared):
    narrow, plain = (sent(learn("scrunch", lambda_=value, code_size=8)) for value in (0.9, 0))
    assert (
        geometry.intra_class(narrow, prepared.splits.test.public)[0]
        < geometry.intra_class(plain, prepared.splits.test.public)[0] / 2
    )


def test_nopeek_lowers_the_distance_correlation(learn, sent, lost, prepared):
    inputs = as_tensor(prepared.splits.test.inputs[:400]).flatten(1)
    without, with_term = learn("nopeek", alpha=0), learn("nopeek", alpha=0.8)
    before, after = (distance_correlation(inputs, sent(fit)[:400]) for fit in (without, with_term))
    assert (after < before - 0.15, lost(with_term) < 0.03) == (True, True)


@pytest.mark.parametrize("method", ["adversarial", "max-entropy"])
def test_sparring_with_a_proxy_hinders_an_attacker_that_it_never_met(learn, outsider, lost, method):
    without, with_term = learn("scrunch", lambda_=0), learn(method, lambda_=0.7)  # the first is plain retraining
    assert outsider(with_term) < outsider(without) - 0.05
    assert lost(with_term) < 0.1


def test_dpfe_mixes_private_classes_and_shapes_its_noise_like_the_code(learn, sent, outsider, lost):
    without, with_term = learn("dpfe", scale=0, weight=0), learn("dpfe", scale=0)
    assert outsider(with_term) < outsider(without) - 0.1
    assert lost(with_term) < 0.03
    noise = sent(learn("dpfe", scale=0.5)) - sent(with_term)
    assert torch.allclose(noise.T.cov(), 0.25 * sent(with_term).T.cov(), atol=0.06)


@pytest.mark.parametrize("mode", ["attribute", "input"])
def test_discos_filter_hides_more_than_one_trained_for_accuracy_alone(learn, problem, mode):
    def left_to_learn(fit):
        """The loss that a new proxy reaches on what is sent."""
        pruned = map_all(lambda x: fit.defence.mechanism(fit.defence.edge(x), None), problem.train.inputs[:3000])
        proxy = ProxyAdversary(problem, 200, of_input=mode == "input")
        for rows in np.random.default_rng(0).integers(0, 2500, (200, 64)):
            proxy.practise(pruned[rows], rows)
        return proxy.losses(pruned[2500:], np.arange(2500, 3000)).mean()

    common = {"mode": mode, "decoupler": "off", "ratio": 0.95, "epochs": 4}
    assert left_to_learn(learn("disco", rho=0.3, **common)) > 1.04 * left_to_learn(learn("disco", rho=1e9, **common))


def test_discos_ratio_is_set_after_training(learn, problem, sent, lost):
    fit = learn("disco", rho=0.3, mode="attribute", decoupler="off", ratio=0.95, epochs=4)
    stored = fit.defence.arrays(problem.network)
    looser = type(fit)(
        METHODS["disco"]
        .implementation()
        .build(problem, settings_of("disco", ratio=0.5))
        .with_arrays(stored, problem.network)
    )
    assert ((sent(fit) != 0).sum(1).max() <= 6, 6 < (sent(looser) != 0).sum(1).max() <= 60) == (True, True)
    assert lost(looser) < 0.03


def test_the_decoupler_is_the_papers_tiles_convolved_and_averaged():
    convolution, pictures = (
        nn.Conv2d(3, 4, 3, padding=1, bias=False),
        torch.rand(2, 3, 8, 8, generator=seeded_generator(0, "x")),
    )
    enlarged = nn.functional.interpolate(pictures, scale_factor=2, mode="bilinear")
    tiles = [enlarged[..., row : row + 8, column : column + 8] for row in (0, 8) for column in (0, 8)]
    expected = torch.stack([convolution(tile).mean(1) for tile in tiles], 1)
    assert torch.allclose(Decoupler(convolution)(pictures), 2 * expected, atol=1e-6)


def test_the_bottleneck_pays_for_information(learn, problem, prepared, lost):
    def bits(fit):
        return fit.defence.mechanism.bound(
            problem.train.activations, prepared.activations(prepared.splits.test), seeded_generator(0, "b"), CPU
        ).bits

    without, with_term = (learn("bottleneck", lambda_=value, code_size=4, epochs=8) for value in (0, 0.3))
    assert bits(with_term) < 1.3
    assert bits(with_term) < bits(without) - 0.1
    assert lost(with_term) < 0.02


@pytest.mark.parametrize(
    ("method", "values"),
    [
        *((name, {}) for name in ("gaussian", "random-pruning")),
        *((name, {"epochs": 0.1}) for name in ("cloak", "scrunch", "nopeek", "adversarial", "max-entropy", "dpfe")),
        ("disco", {"epochs": 0.1, "decoupler": "on"}),
        ("bottleneck", {"epochs": 0.1, "encoder": "linear"}),
    ],
)
def test_the_original_is_untouched_and_what_is_stored_answers_the_same(learn, problem, method, values):
    before = [module_key(half) for half in (problem.network.edge, problem.network.cloud)]
    fit = learn(method, **values)
    assert [module_key(half) for half in (problem.network.edge, problem.network.cloud)] == before
    stored = fit.defence.arrays(problem.network)
    restored = (
        METHODS[method]
        .implementation()
        .build(problem, settings_of(method, **values | fit.resolved))
        .with_arrays(stored, problem.network)
    )
    inputs = as_tensor(problem.train.inputs[:20])
    first, second = (d.cloud(d.mechanism(d.edge(inputs), seeded_generator(0, "q"))) for d in (fit.defence, restored))
    assert torch.equal(first, second)
    assert any(name.startswith("edge.") for name in stored) == METHODS[method].retrains


def test_a_diverging_retraining_is_explained(learn):
    with pytest.raises(Diverged, match="learning_rate"):
        learn("scrunch", learning_rate=1e6)
