"""Cloak without the model: what it may reach, how much it asks, and whether its mask transfers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from shredder_core.defences.cloak_black_box import BlackBoxSettings, defence
from shredder_core.defences.cloak_black_box.provider import Provider
from shredder_core.errors import ShredderError
from shredder_core.experiment.budget_rule import HeldOutAllowance
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Halves
from shredder_core.ml.task import scoring_for
from shredder_core.runs.guest_limits import check_guest_limits
from shredder_core.scenarios.registry import find_scenario
from shredder_core.spec.request import make_request
from shredder_core.spec.scenario import Outputs

BRIEF = {"epochs": 0.6, "queries": 300}


class RemoteNetwork(nn.Module):
    """Stands for a service. It has no weights to find, answers through NumPy, and keeps a log."""

    def __init__(self, network, distort=lambda scores: scores):
        super().__init__()
        self.asked = []

        def answer(inputs):
            self.asked.append(inputs)
            return distort(network.cloud(network.edge(torch.from_numpy(inputs))).numpy())

        self._answer = answer

    def forward(self, inputs):
        return torch.from_numpy(self._answer(inputs.numpy()))  # `numpy` refuses a tensor that wants a gradient.


def fit_remotely(problem, remote, **settings):
    """Fit with the network out of reach, and with no training split at all."""
    sealed = replace(problem, network=Halves(nn.Identity(), remote), train=None)
    return defence.fit(sealed, BlackBoxSettings(**BRIEF | settings))


def assert_same_mechanism(first, second):
    np.testing.assert_equal(first.defence.mechanism.arrays(), second.defence.mechanism.arrays())


def test_no_weight_gradient_or_training_row_is_needed_and_every_query_is_counted(problem):
    remote = RemoteNetwork(problem.network)
    sealed = fit_remotely(problem, remote)
    assert_same_mechanism(sealed, defence.fit(problem, BlackBoxSettings(**BRIEF)))
    assert sum(map(len, remote.asked)) == sealed.queries == 300


def test_the_queries_are_inputs_that_neither_trained_the_provider_nor_judge_the_defence(problem, prepared):
    remote = RemoteNetwork(problem.network)
    fit_remotely(problem, remote)
    asked = {row.tobytes() for row in np.concatenate(remote.asked)}
    splits = prepared.splits
    assert asked & {row.tobytes() for row in as_tensor(splits.attack.inputs).numpy()}
    budget_rows = HeldOutAllowance(prepared, 2, 0, "float32", "quick", has_queried=True).rows
    judged_on = np.concatenate([splits.holdout.inputs, splits.attack.inputs])[:budget_rows]
    for inputs in (splits.train.inputs, judged_on, splits.test.inputs):
        assert not asked & {row.tobytes() for row in as_tensor(inputs).numpy()}


def test_with_labels_only_the_probabilities_make_no_difference(problem):
    def fit(answers, factor):
        return fit_remotely(problem, RemoteNetwork(problem.network, lambda scores: factor * scores), answers=answers)

    assert_same_mechanism(fit("labels", 1), fit("labels", 0.1))
    assert not torch.equal(
        fit("probabilities", 1).defence.mechanism.rho, fit("probabilities", 0.1).defence.mechanism.rho
    )


def test_the_mask_transfers_to_the_real_network(problem, prepared):
    fit = defence.fit(problem, BlackBoxSettings(ratio=0.55, epochs=16, queries=2000))
    sigma = fit.defence.mechanism.sigma[0]
    # σ starts at 0.018 everywhere, and cross-entropy alone would only lower it.
    assert sigma[:3].mean() > 2 * sigma[12:20, 12:20].mean() > 0.04
    assert fit.maps["kept"][12:20, 12:20].mean() > 0.8
    assert HeldOutAllowance(prepared, 2, 0, "float32", "quick").charge(fit.defence).loss < 0.05


@pytest.mark.parametrize("task", ["classes", "multi-label", "regression"])
@pytest.mark.parametrize("labels_only", [True, False])
def test_the_answers_to_any_task_are_targets_for_its_loss(task, labels_only):
    scoring = scoring_for(task, "ab", None if task == "classes" else Outputs(names=("a", "b")))
    provider = Provider(lambda rows: rows, scoring, torch.device("cpu"), labels_only=labels_only, max_queries=2)
    scores = torch.tensor([[3.0, -3.0], [-3.0, 3.0]])
    answers = torch.from_numpy(provider.ask(scores))
    assert scoring.loss(scores, answers) < scoring.loss(-scores, answers)
    with pytest.raises(ShredderError, match="limit on queries, 2, has been reached"):
        provider.ask(scores[:1])


def test_a_guest_may_not_fill_the_memory_with_queries():
    request = make_request(find_scenario("lenet-mnist"), method="cloak-black-box", settings={"queries": 100_000})
    with pytest.raises(ShredderError, match="at most 20,000 queries"):
        check_guest_limits(request)
