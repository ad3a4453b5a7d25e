"""The defences other than Shredder on real MNIST, each compared with itself without its privacy term."""

from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from shredder_core.audit import geometry
from shredder_core.audit.private_label import PrivateLabel
from shredder_core.audit.traffic import intercept, inverse_snr, send
from shredder_core.defences.disco.decoupler import Decoupler
from shredder_core.defences.shared.proxy import ProxyAdversary
from shredder_core.experiment.budget_rule import HeldOutAllowance
from shredder_core.ml.batches import as_tensor, map_all
from shredder_core.ml.defence import Diverged
from shredder_core.ml.distances import distance_correlation
from shredder_core.ml.modules import module_digest
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.methods import METHODS

CPU = torch.device("cpu")


def make_settings(method, **values):
    """A method's settings. `lambda_` stands for `lambda`."""
    return METHODS[method].settings.model_validate({name.rstrip("_"): value for name, value in values.items()})


def restore(problem, method, defence, **settings):
    """Build the method with these settings, and load the defence's arrays into it."""
    untrained = METHODS[method].implementation().build(problem, make_settings(method, **settings))
    return untrained.with_arrays(defence.arrays(problem.network), problem.network)


def sent_for_test_split(prepared, defence):
    return as_tensor(intercept(prepared, defence, 0, draws=1).test).flatten(1)


def accuracy_lost(prepared, defence):
    return HeldOutAllowance(prepared, 2, 0, "float32", "quick").charge(defence).loss


def intra_class(prepared, defence):
    return geometry.intra_class_spread(sent_for_test_split(prepared, defence), prepared.splits.test.public)


def linear_attacker_accuracy(prepared, defence):
    """The accuracy of ridge regression on what is sent: a quick attacker that the defence never trained against."""
    traffic = intercept(prepared, defence, 0, draws=1)
    train = torch.tensor(traffic.attack).flatten(1).double()
    test = torch.tensor(traffic.test).flatten(1).double()
    mean = train.mean(0)
    deviation = train.std(0) + 1e-9
    train = (train - mean) / deviation
    test = (test - mean) / deviation
    targets = torch.eye(10).double()[prepared.splits.attack.private]
    weights = torch.linalg.solve(train.T @ train + 100 * torch.eye(train.shape[1]), train.T @ targets)
    return PrivateLabel(prepared).test.accuracy(test @ weights)


@pytest.fixture(scope="module")
def learn(problem):
    """Fits a method briefly. The same arguments give the same result without learning."""

    @cache
    def fit(method, settings):
        return METHODS[method].implementation().fit(problem, settings)

    def learn_briefly(method, **values):
        brief = {"epochs": 2.5} if "epochs" in METHODS[method].fields else {}
        return fit(method, make_settings(method, **brief | values))

    return learn_briefly


@pytest.fixture(scope="module")
def plainly_retrained(learn):
    """The network retrained on cross-entropy alone, which is what a retraining defence is with no privacy term."""
    return learn("scrunch", lambda_=0).defence


def test_gaussian_noise_has_the_power_asked_for(learn, problem):
    clean = problem.train.activations[:2048]
    noisy = send(learn("gaussian", scale=0.7).defence.mechanism, clean, seeded_generator(0, "q"), CPU)
    assert inverse_snr(clean, noisy) == pytest.approx(0.49, rel=0.02)


def test_random_pruning_zeroes_different_whole_channels_each_time(learn):
    pruned = learn("random-pruning", ratio=0.3).defence.mechanism(torch.ones(50, 10, 2, 2), seeded_generator(0, "q"))
    zeroed_channels = (pruned.sum((2, 3)) == 0).sum(1)
    assert (zeroed_channels == 3).all()
    assert pruned.sum() == 50 * 7 * 4
    assert len(pruned.unique(dim=0)) > 30


def test_cloak_grades_its_noise_from_the_middle_to_the_border(learn):
    fit = learn("cloak", ratio=0.6, epochs=4)
    sigma = fit.defence.mechanism.sigma[0]
    # σ starts at 0.018 everywhere, and cross-entropy alone would only lower it.
    assert sigma[12:20, 12:20].mean() > 0.03
    assert sigma[:3].mean() > 2 * sigma[12:20, 12:20].mean()
    assert fit.maps["kept"][:3].mean() < 0.2
    assert fit.maps["kept"][12:20, 12:20].mean() > 0.7


def test_literal_cloak_puts_its_noise_on_the_border_and_keeps_the_middle(learn):
    fit = learn("cloak", ratio=0.6, epochs=4, recipe="literal", lambda_=30, smoothing=0)
    sigma = fit.defence.mechanism.sigma[0]
    # σ starts at 0.018 everywhere, and cross-entropy alone would only lower it.
    assert sigma[:3].mean() > 0.5
    assert sigma[12:20, 12:20].mean() < 0.25
    assert fit.maps["kept"][:3].mean() < 0.2
    assert fit.maps["kept"][12:20, 12:20].mean() > 0.7


def test_cloak_sends_constants_for_its_share_of_the_features(learn, prepared):
    defence = learn("cloak", ratio=0.6, epochs=4).defence
    is_constant = sent_for_test_split(prepared, defence).std(0) == 0
    assert is_constant.float().mean() == pytest.approx(0.6, abs=0.001)
    assert accuracy_lost(prepared, defence) < 0.04


def test_cloak_moves_the_edges_work_to_the_cloud(learn, problem):
    assert learn("cloak", ratio=0.6, epochs=4).edge_operations < -0.99 * problem.cut.edge_operations


def test_scrunch_gathers_the_classes(learn, prepared, plainly_retrained):
    defence = learn("scrunch", lambda_=0.9).defence
    plain_distance, plain_share = intra_class(prepared, plainly_retrained)
    distance, share = intra_class(prepared, defence)
    assert distance < plain_distance / 3
    assert share < plain_share
    assert accuracy_lost(prepared, defence) < 0.02


def test_scrunch_keeps_most_of_the_public_answer_at_a_very_strong_lambda(learn, prepared):
    # Applied from the first step, this λ loses 0.20.
    assert accuracy_lost(prepared, learn("scrunch", lambda_=0.999, epochs=6).defence) < 0.15


def test_scrunch_sees_a_wide_cut_through_its_autoencoder(learn, prepared, plainly_retrained):
    plain_distance, _ = intra_class(prepared, plainly_retrained)
    encoded_distance, _ = intra_class(prepared, learn("scrunch", lambda_=0.9, code_size=8).defence)
    unencoded_distance, _ = intra_class(prepared, learn("scrunch", lambda_=0.9).defence)
    assert encoded_distance < plain_distance / 2
    # The loss cannot gather the directions that the autoencoder leaves out.
    assert encoded_distance > unencoded_distance


def test_nopeek_lowers_the_distance_correlation(learn, prepared):
    inputs = as_tensor(prepared.splits.test.inputs[:400]).flatten(1)

    def correlation(defence):
        return distance_correlation(inputs, sent_for_test_split(prepared, defence)[:400])

    defence = learn("nopeek", alpha=0.8).defence
    assert correlation(defence) < correlation(learn("nopeek", alpha=0).defence) - 0.15
    assert accuracy_lost(prepared, defence) < 0.03


@pytest.mark.parametrize("method", ["adversarial", "max-entropy"])
def test_training_against_a_proxy_hinders_another_attacker(learn, prepared, plainly_retrained, method):
    defence = learn(method, lambda_=0.7).defence
    assert linear_attacker_accuracy(prepared, defence) < linear_attacker_accuracy(prepared, plainly_retrained) - 0.05
    assert accuracy_lost(prepared, defence) < 0.1


def test_dpfe_mixes_the_private_classes(learn, prepared):
    without_term = learn("dpfe", scale=0, weight=0).defence
    defence = learn("dpfe", scale=0).defence
    assert linear_attacker_accuracy(prepared, defence) < linear_attacker_accuracy(prepared, without_term) - 0.1
    assert accuracy_lost(prepared, defence) < 0.03


def test_dpfes_noise_has_the_shape_of_the_codes_covariance(learn, prepared):
    codes = sent_for_test_split(prepared, learn("dpfe", scale=0).defence)
    noise = sent_for_test_split(prepared, learn("dpfe", scale=0.5).defence) - codes
    assert torch.allclose(noise.T.cov(), 0.25 * codes.T.cov(), atol=0.06)


@pytest.mark.parametrize("mode", ["attribute", "input"])
def test_discos_filter_hides_more_than_one_trained_for_accuracy_alone(learn, problem, mode):
    def new_proxys_loss(rho):
        defence = learn("disco", rho=rho, mode=mode, decoupler="off", ratio=0.95, epochs=4).defence
        sent = map_all(lambda inputs: defence.mechanism(defence.edge(inputs), None), problem.train.inputs[:3000])
        proxy = ProxyAdversary(problem, 200, reconstructs_input=mode == "input")
        for rows in np.random.default_rng(0).integers(0, 2500, (200, 64)):
            proxy.train_step(sent[rows], rows)
        return proxy.row_losses(sent[2500:], np.arange(2500, 3000)).mean()

    assert new_proxys_loss(rho=0.3) > 1.04 * new_proxys_loss(rho=1e9)


def test_discos_ratio_can_be_set_after_training(learn, problem, prepared):
    def most_channels_sent(defence):
        return (sent_for_test_split(prepared, defence) != 0).sum(1).max()

    strict = learn("disco", rho=0.3, mode="attribute", decoupler="off", ratio=0.95, epochs=4).defence
    loose = restore(problem, "disco", strict, ratio=0.5)
    # The cut has 120 channels.
    assert most_channels_sent(strict) <= 6
    assert most_channels_sent(loose) > 6
    assert most_channels_sent(loose) <= 60
    assert accuracy_lost(prepared, loose) < 0.03


def test_the_decoupler_convolves_and_averages_each_tile_as_the_paper_does():
    convolution = nn.Conv2d(3, 4, 3, padding=1, bias=False)
    pictures = torch.rand(2, 3, 8, 8, generator=seeded_generator(0, "x"))
    enlarged = nn.functional.interpolate(pictures, scale_factor=2, mode="bilinear")
    tiles = [enlarged[..., top : top + 8, left : left + 8] for top in (0, 8) for left in (0, 8)]
    expected = torch.stack([convolution(tile).mean(1) for tile in tiles], 1)
    initial_gain = len(tiles) ** 0.5
    assert torch.allclose(Decoupler(convolution)(pictures), initial_gain * expected, atol=1e-6)


def test_the_bottlenecks_lambda_lowers_its_bound(learn, problem, prepared):
    def bound_bits(defence):
        test_activations = prepared.activations(prepared.splits.test)
        return defence.mechanism.bound(problem.train.activations, test_activations, seeded_generator(0, "b"), CPU).bits

    defence = learn("bottleneck", lambda_=0.3, code_size=4, epochs=8).defence
    bits = bound_bits(defence)
    assert bits < 1.3
    assert bits < bound_bits(learn("bottleneck", lambda_=0, code_size=4, epochs=8).defence) - 0.1
    assert accuracy_lost(prepared, defence) < 0.02


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        *((name, {}) for name in ("gaussian", "random-pruning")),
        *((name, {"epochs": 0.1}) for name in ("cloak", "scrunch", "nopeek", "adversarial", "max-entropy", "dpfe")),
        ("disco", {"epochs": 0.1, "decoupler": "on"}),
        ("bottleneck", {"epochs": 0.1, "encoder": "linear"}),
    ],
)
def test_the_original_is_untouched_and_what_is_stored_answers_the_same(problem, method, settings):
    def answers(defence):
        activations = defence.edge(as_tensor(problem.train.inputs[:20]))
        return defence.cloud(defence.mechanism(activations, seeded_generator(0, "q")))

    network = problem.network
    edge_key = module_digest(network.edge)
    cloud_key = module_digest(network.cloud)
    fit = METHODS[method].implementation().fit(problem, make_settings(method, **settings))
    assert module_digest(network.edge) == edge_key
    assert module_digest(network.cloud) == cloud_key

    restored = restore(problem, method, fit.defence, **settings | fit.resolved)
    assert torch.equal(answers(restored), answers(fit.defence))
    stores_an_edge = any(name.startswith("edge.") for name in fit.defence.arrays(network))
    assert stores_an_edge == METHODS[method].retrains


def test_a_diverging_retraining_is_explained(learn):
    with pytest.raises(Diverged, match="learning_rate"):
        learn("scrunch", learning_rate=1e6)
