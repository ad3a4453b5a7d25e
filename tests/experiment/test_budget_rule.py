"""What the one rule charges a defence, on made-up answers and on a part of MNIST."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from shredder_core.experiment.budget_rule import HeldOutAllowance, charge, is_conclusive
from shredder_core.ml.task import scoring_for
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.methods import METHODS

SCORING = scoring_for("classes", ["right", "wrong"])


def charge_for(rows, *, lost, gained, points=2):
    """Charge one draw in which so many answers turn from right to wrong, and so many from wrong to right."""
    labels = np.zeros(rows, int)
    clean, defended = labels.copy(), labels.copy()
    clean[:gained] = 1
    defended[gained : gained + lost] = 1
    return charge(SCORING, clean, defended[None], labels, points, rows)


def laplace(problem, scale):
    method = METHODS["laplace"]
    return method.implementation().fit(problem, method.settings(scale=scale)).defence


def allowance(prepared):
    return HeldOutAllowance(prepared, 2, 0, "float32", "quick")


def test_the_charge_is_the_loss_and_a_one_sided_margin():
    cost = charge_for(4000, lost=220, gained=180)
    assert cost.loss == pytest.approx(0.01)
    assert cost.changed == pytest.approx(0.1)
    assert cost.margin == pytest.approx(1.645 * (0.1 / 4000) ** 0.5, rel=0.01)
    assert cost.charged == cost.loss + cost.margin


def test_with_enough_rows_a_defence_may_change_many_answers_if_it_loses_none():
    assert charge_for(4000, lost=400, gained=400).charged < 0.02


def test_on_few_rows_lucky_gains_do_not_hide_losses():
    cost = charge_for(60, lost=2, gained=6)
    assert cost.loss < 0
    assert cost.charged == pytest.approx(1.645 * (10**0.5 - 2**0.5) / 62, rel=1e-3)


def test_on_few_rows_a_defence_that_changes_nothing_is_charged_nothing():
    assert charge_for(60, lost=0, gained=0).charged == 0


def test_more_draws_shrink_the_margin():
    labels = np.zeros(2000, int)
    answers = (np.random.default_rng(0).random((8, 2000)) < 0.05).astype(int)
    many, one = (charge(SCORING, labels, draws, labels, 2, 2000) for draws in (answers, answers[:1]))
    assert many.margin < one.margin / 2


def test_sixty_rows_are_too_few_for_a_budget_of_two_points():
    assert not is_conclusive(60, 2)


def test_the_mnist_hold_out_is_enough_for_a_budget_of_half_a_point():
    assert is_conclusive(4800, 0.5)


def test_a_recoded_defence_is_charged_as_noise_is(prepared, problem):
    noise = laplace(problem, 0.5)
    assert allowance(prepared).charge(replace(noise, same_representation=False)) == allowance(prepared).charge(noise)


def test_the_attack_split_counts_only_if_the_network_never_saw_it(lenet, prepared):
    assert allowance(prepared).rows == 1500 + 2000
    trained_elsewhere = replace(lenet, scenario=lenet.scenario.model_copy(update={"embedded_data": None}))
    assert allowance(PreparedCut(trained_elsewhere, prepared.cut, torch.device("cpu"))).rows == 1500


def test_estimates_from_few_queries_average_to_the_full_measure(prepared, problem):
    budget = allowance(prepared)
    noise = laplace(problem, 1.2)
    estimates = [budget.estimate_spent(noise, 500) for _ in range(21)]
    assert len(set(estimates)) > 10
    assert np.mean(estimates) == pytest.approx(budget.spent(noise), rel=0.15)
