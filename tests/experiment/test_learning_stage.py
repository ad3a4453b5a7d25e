"""The learning stage of whole runs, on a part of MNIST: budgets, and learning that is read from the cache."""

from dataclasses import replace

import numpy as np
import pytest

from shredder_core.data.splits import Split
from shredder_core.experiment import pipeline
from shredder_core.spec.request import make_request


def run(workload, **request):
    return pipeline.run(make_request(workload.scenario, **request), workload, device="cpu").report


def without_private_label(workload):
    """With no private label to attack, a run takes less time."""
    return replace(workload, scenario=workload.scenario.model_copy(update={"private": None}))


def with_splits(workload, **splits):
    return replace(workload, splits=replace(workload.splits, **splits))


def test_a_budget_holds_and_never_looks_at_the_test_split(lenet):
    workload = without_private_label(lenet)
    report = run(workload, method="laplace", budget=3)
    assert report.budget.met
    assert report.accuracy.loss > 0.01
    assert report.accuracy.loss < 0.03 + report.accuracy.ci95

    test = lenet.splits.test
    wrong_test = Split(test.inputs[:200], 1 - test.public[:200], test.private[:200])
    with_wrong_test = run(with_splits(workload, test=wrong_test), method="laplace", budget=3)
    assert with_wrong_test.budget.trials == report.budget.trials


def test_on_few_rows_lucky_gains_do_not_buy_noise(lenet):
    rows = lenet.splits.holdout.take(np.arange(60))
    # Half of these labels are wrong, so that any noise gains as much as it loses.
    holdout = Split(rows.inputs, np.arange(60) % 2, rows.private)
    workload = with_splits(without_private_label(lenet), holdout=holdout, attack=holdout)
    report = run(workload, method="laplace", budget=1)
    assert not report.budget.conclusive
    assert report.accuracy.loss < 0.04
    for trial in report.budget.trials:
        assert trial.fits == (trial.charged <= 0.01)
        assert trial.charged >= max(trial.loss, 0)


def test_a_budget_out_of_reach_reports_the_cheapest_setting(lenet):
    settings = {"recipe": "literal", "members": 2, "epochs": 0.1, "initial_scale": 20}
    report = run(without_private_label(lenet), method="shredder", settings=settings, budget=1)
    assert not report.budget.met
    assert report.chosen_trial.charged == min(trial.charged for trial in report.budget.trials)
    assert "No setting met the budget" in report.warnings[0]
    assert "It is over the budget of 1 point" in report.verdict


@pytest.mark.parametrize("method", ["shredder", "shredder-self-supervised"])
def test_shredder_spends_its_budget_in_one_training(lenet, method):
    report = run(without_private_label(lenet), method=method, settings={"members": 4}, budget=3)
    (trial,) = report.budget.trials
    assert report.budget.met
    assert trial.value == report.knob
    assert 0.027 < trial.charged <= 0.03
    assert 0.7 < report.noise.calibration < 1.4
    assert report.history[-1].inverse_snr == pytest.approx(report.noise.inverse_snr, rel=0.05)


def test_learning_that_is_read_from_the_cache_gives_the_same_report(lenet, tmp_path, monkeypatch):
    monkeypatch.setenv("SHREDDER_HOME", str(tmp_path))

    def run_disco(ratio):
        return run(without_private_label(lenet), method="disco", settings={"epochs": 1, "ratio": ratio})

    learned = run_disco(0.5)
    stronger = run_disco(0.99)
    cached = run_disco(0.5)
    assert cached.model_dump(exclude={"seconds"}) == learned.model_dump(exclude={"seconds"})
    assert stronger.history == learned.history
    assert stronger.accuracy.defended < learned.accuracy.defended
