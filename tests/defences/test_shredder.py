"""The three Shredder methods on real activations, each compared with itself without its privacy term."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
import torch

from shredder_core.audit.baseline import Baseline
from shredder_core.audit.traffic import inverse_snr, send
from shredder_core.defences.shared.laplace_distribution import standard_laplace
from shredder_core.defences.shredder.gates import Admission, admit_members
from shredder_core.experiment.holdout import HoldOut
from shredder_core.ml.defence import Diverged, FitResult
from shredder_core.ml.modules import module_digest
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.learning_record import Epoch
from shredder_core.spec.methods import METHODS

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Learned:
    fit: FitResult
    history: list[Epoch]

    @property
    def final(self):
        return self.history[-1]


@pytest.fixture(scope="module")
def holdout(prepared):
    baseline = Baseline(prepared, "standard")
    return HoldOut(prepared, 0, baseline.frozen_attacker(baseline.labels[0]))


@pytest.fixture(scope="module")
def learn(problem, holdout):
    """Learns a small collection and records its history. The same arguments give the same result without learning."""

    @cache
    def learn_once(name, within_budget=None, **settings):
        method = METHODS[name]
        history = []
        watched_problem = replace(
            problem,
            within_budget=within_budget,
            on_epoch=lambda epoch, _, defence: history.append(holdout.history_point(epoch, defence)),
        )
        sizes = {"members": 4, "epochs": 14} if "members" in method.fields else {}
        fit = method.implementation().fit(watched_problem, method.settings.model_validate(sizes | settings))
        return Learned(fit, history)

    return learn_once


@pytest.mark.parametrize("method", ["shredder", "shredder-self-supervised"])
def test_noise_grows_and_levels_off(learn, method):
    noise = [point.inverse_snr for point in learn(method).history]
    assert noise[-1] > 3 * noise[0]
    assert noise[-1] == pytest.approx(noise[-2], rel=0.03)


@pytest.mark.parametrize("method", ["shredder", "shredder-self-supervised"])
def test_noise_shrinks_under_plain_cross_entropy(learn, method):
    noise = [point.inverse_snr for point in learn(method, **METHODS[method].plain).history]
    assert noise[-1] < 0.7 * noise[0]


def test_a_larger_lambda_fools_the_frozen_attacker_more(learn):
    without, weak, strong = (learn("shredder-self-supervised", **{"lambda": value}).final for value in (0, 0.1, 2))
    assert weak.private_accuracy < without.private_accuracy - 0.05
    assert strong.private_accuracy < weak.private_accuracy - 0.15
    assert strong.accuracy > 0.96


def test_gamma_fools_a_frozen_attacker_that_it_never_trained_against(learn):
    without = learn("shredder-private", gamma=0).final
    with_term = learn("shredder-private", gamma=0.2).final
    assert with_term.private_accuracy < without.private_accuracy - 0.2
    assert with_term.accuracy > 0.97


def test_a_fast_decay_of_alpha_leaves_less_noise(learn):
    decayed = learn("shredder", alpha_decay=0.1, decay_steps=100).final
    assert decayed.inverse_snr < learn("shredder").final.inverse_snr / 3


def test_learned_noise_keeps_more_accuracy_than_laplace_noise_of_the_same_power(learn, holdout):
    learned = learn("shredder").final
    same_power = learn("laplace", scale=(learned.inverse_snr / 2) ** 0.5)  # The variance is 2 · scale².
    laplace = holdout.history_point(0, same_power.fit.defence)
    assert laplace.inverse_snr == pytest.approx(learned.inverse_snr, rel=0.1)
    assert learned.accuracy > laplace.accuracy + 0.15


def test_the_literal_recipe_loses_accuracy_once_it_is_sampled(learn):
    assert learn("shredder", recipe="literal", alpha=0.001).final.accuracy < 0.9


def test_the_literal_recipe_has_the_papers_decay(learn):
    assert learn("shredder", recipe="literal", alpha=0.001).fit.resolved["alpha_decay"] == 0.1


def test_the_network_is_not_changed(learn, problem):
    before = module_digest(problem.network.cloud)
    defence = learn.__wrapped__("shredder", epochs=1).fit.defence  # A cached result would prove nothing.
    assert defence.cloud is problem.network.cloud
    assert module_digest(defence.cloud) == before


def test_the_sse_gate_keeps_only_the_members_that_are_close_to_laplace():
    tensors = standard_laplace((4, 500), seeded_generator(0, "tensors"))
    tensors[1] = tensors[1].sign()
    assert admit_members({"additive": tensors}, 0.05) == Admission([0, 2, 3])


def test_if_the_sse_gate_admits_none_it_says_so_and_keeps_all(learn):
    fit = learn("shredder", within_budget=lambda defence: True, epochs=1, sse_threshold=1e-6).fit
    assert fit.noise.admitted == 0
    assert len(fit.defence.mechanism) == 4
    assert "0 of 4 tensors passed the SSE gate" in fit.shortfall


def test_without_a_budget_all_are_admitted(learn):
    assert learn("shredder", epochs=1, sse_threshold=1e-6).fit.noise.admitted == 4


def test_a_huge_alpha_neither_runs_away_nor_destroys_the_answer(learn):
    final = learn("shredder", alpha=3).final
    assert final.inverse_snr < 1e4
    assert final.accuracy > 0.7


def test_noise_that_runs_away_fails_although_it_is_finite(learn):
    with pytest.raises(Diverged, match=r"the noise grew to [\d,]+ times the size of the activation"):
        learn("shredder", recipe="literal", alpha=1, learning_rate=100)


def test_divergence_is_explained(learn):
    with pytest.raises(Diverged, match="learning_rate"):
        learn("shredder", learning_rate=1e5)


@pytest.mark.parametrize("name", ["none", "laplace", "shredder", "shredder-self-supervised"])
def test_what_is_stored_sends_the_same_again(learn, problem, name):
    method = METHODS[name]
    defence = learn(name).fit.defence
    untrained = method.implementation().build(problem, method.settings())
    restored = untrained.with_arrays(defence.arrays(problem.network), problem.network)
    clean = problem.train.activations[:50]
    sent = send(defence.mechanism, clean, seeded_generator(0, "q"), CPU)
    assert np.array_equal(send(restored.mechanism, clean, seeded_generator(0, "q"), CPU), sent)
    assert (inverse_snr(clean, sent) > 0) == method.defends
