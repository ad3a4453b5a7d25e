"""Each Shredder method on real activations. Every one is compared with itself less its privacy term."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from shredder_core.audit.baseline import Baseline
from shredder_core.audit.traffic import inverse_snr, send
from shredder_core.experiment.holdout import HoldOut
from shredder_core.ml.defence import Diverged
from shredder_core.ml.modules import module_key
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.methods import METHODS


@pytest.fixture(scope="module")
def holdout(prepared):
    return HoldOut(prepared, 0, Baseline(prepared).frozen)


@pytest.fixture(scope="module")
def learn(problem, holdout):
    @cache
    def learned(method, gate=None, **values):
        history, entry = [], METHODS[method]
        watched = replace(
            problem,
            within_budget=gate,
            on_epoch=lambda epoch, _, defence: history.append(holdout.watch(epoch, defence)),
        )
        small = {"members": 4, "epochs": 14} if entry.plain else {}
        fit = entry.implementation().fit(watched, entry.settings.model_validate(small | values))
        return fit, history

    return learned


@pytest.mark.parametrize("method", ["shredder", "shredder-self-supervised"])
def test_noise_grows_and_levels_off_but_shrinks_under_plain_cross_entropy(learn, method):
    noise = [point.inverse_snr for point in learn(method)[1]]
    plain = [point.inverse_snr for point in learn(method, **METHODS[method].plain)[1]]
    assert noise[-1] > 3 * noise[0]
    assert noise[-1] == pytest.approx(noise[-2], rel=0.03)
    assert plain[-1] < 0.7 * plain[0]


def test_lambda_fools_the_frozen_attacker(learn):
    without, weak, strong = (learn("shredder-self-supervised", **{"lambda": value})[1][-1] for value in (0, 0.1, 2))
    assert without.private_accuracy > weak.private_accuracy + 0.05 > strong.private_accuracy + 0.2
    assert strong.accuracy > 0.96


def test_gamma_fools_a_frozen_attacker_that_it_never_met(learn):
    without, with_term = (learn("shredder-private", gamma=value)[1][-1] for value in (0, 0.2))
    assert with_term.private_accuracy < without.private_accuracy - 0.2
    assert with_term.accuracy > 0.97


def test_alpha_decays(learn):
    assert (
        learn("shredder", alpha_decay=0.1, decay_steps=100)[1][-1].inverse_snr
        < learn("shredder")[1][-1].inverse_snr / 3
    )


def test_learned_noise_keeps_more_accuracy_than_laplace_of_the_same_power(learn, holdout):
    learned = learn("shredder")[1][-1]
    laplace = holdout.watch(0, learn("laplace", scale=(learned.inverse_snr / 2) ** 0.5)[0].defence)
    assert laplace.inverse_snr == pytest.approx(learned.inverse_snr, rel=0.1)
    assert learned.accuracy > laplace.accuracy + 0.15


def test_the_literal_recipe_fails_once_it_is_sampled(learn):
    fit, history = learn("shredder", recipe="literal", alpha=0.001)
    assert history[-1].accuracy < 0.9
    assert fit.resolved["alpha_decay"] == 0.1


def test_the_network_is_not_changed(learn, problem):
    before = module_key(problem.network.cloud)
    fit, _ = learn("shredder", epochs=1)
    assert fit.defence.cloud is problem.network.cloud
    assert module_key(fit.defence.cloud) == before


def test_the_hold_out_gate_keeps_only_those_who_pass(learn):
    verdicts = iter([True, False, True, True])
    fit, _ = learn("shredder", gate=lambda member: next(verdicts), epochs=1)
    assert (fit.noise.admitted, len(fit.defence.mechanism), fit.shortfall) == (3, 3, None)


def test_the_sse_gate_says_when_it_admits_none(learn):
    fit, _ = learn("shredder", gate=lambda member: True, epochs=1, sse_threshold=1e-6)
    assert (fit.noise.admitted, len(fit.defence.mechanism)) == (0, 4)
    assert "0 of 4 tensors passed the SSE gate" in fit.shortfall


def test_without_a_budget_all_are_admitted(learn):
    assert learn("shredder", epochs=1, sse_threshold=1e-6)[0].noise.admitted == 4


def test_divergence_is_explained(learn):
    with pytest.raises(Diverged, match="learning_rate"):
        learn("shredder", learning_rate=1e5)


@pytest.mark.parametrize("method", ["none", "laplace", "shredder", "shredder-self-supervised"])
def test_what_is_stored_sends_the_same_again(learn, problem, method):
    defence = learn(method)[0].defence
    restored = (
        METHODS[method]
        .implementation()
        .build(problem, None)
        .with_arrays(defence.arrays(problem.network), problem.network)
    )
    clean = problem.train.activations[:50]
    first, second = (
        send(d.mechanism, clean, seeded_generator(0, "q"), torch.device("cpu")) for d in (defence, restored)
    )
    assert np.array_equal(first, second)
    assert (inverse_snr(clean, first) > 0) == (method != "none")
