"""Whole runs, on a part of MNIST."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from shredder_core.analysis.verdict import conclude
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.data.splits import Split
from shredder_core.experiment import pipeline
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.traffic_file import write_traffic
from shredder_core.ml.mechanism import Mechanism
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import select_prefix
from shredder_core.system.fork import run_in_fork

SMALL = {"members": 6, "epochs": 16}


def run(workload, **request):
    return pipeline.run(make_request(workload.scenario, **request), workload, device="cpu")


@pytest.fixture(scope="module")
def outcome(lenet):
    return run(lenet, settings=SMALL)


def test_the_papers_measures_look_good_but_a_capable_attacker_wins(outcome):
    report = outcome.report
    assert report.accuracy.loss < 0.03
    assert report.mutual_information.loss > 0.7
    assert report.private.frozen < 0.7 < 0.9 < report.private.retrained <= report.private.informed + 0.01
    assert report.private.best == getattr(report.private, report.private.best_attacker)
    reconstruction = report.reconstruction
    assert reconstruction.floor_ssim + 0.3 < reconstruction.ssim < reconstruction.clean_ssim
    assert f"still reads the digit {report.private.best:.0%} of the time" in report.verdict


def test_the_same_seed_gives_the_same_report_and_another_does_not(lenet, outcome):
    again, other = (run(lenet, settings=SMALL, seed=seed).report for seed in (0, 1))
    assert again.model_dump(exclude={"seconds"}) == outcome.report.model_dump(exclude={"seconds"})
    assert other.history != again.history


@pytest.mark.filterwarnings("ignore:.*fork")
def test_work_aside_is_done_elsewhere_or_else_here():
    here = os.getpid()
    with (
        run_in_fork(os.getpid, spare_core=True) as done,
        run_in_fork(lambda: os.getpid() == here or os._exit(1), spare_core=True) as redone,
    ):
        assert (done() != here, redone()) == (True, True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_spare_core_changes_nothing_but_the_time(lenet, outcome):
    shared = pipeline.run(make_request(lenet.scenario, settings=SMALL), lenet, device="cpu", spare_core=lambda: True)
    assert shared.report.model_dump(exclude={"seconds"}) == outcome.report.model_dump(exclude={"seconds"})
    np.testing.assert_equal(shared.artefacts, outcome.artefacts)


def test_no_defence_loses_nothing_and_hides_nothing(lenet):
    report = run(lenet, method="none").report
    assert (report.accuracy.loss, report.mutual_information.loss, report.noise.inverse_snr) == (0, 0, 0)
    assert report.private.retrained == report.private.clean
    assert report.reconstruction.ssim == report.reconstruction.clean_ssim
    assert report.private.informed is None


def test_overwhelming_noise_leaves_attackers_nothing(lenet):
    report = run(lenet, method="laplace", settings={"scale": 1000}).report
    assert report.private.best < report.private.floor
    assert report.private.bits < 0.02
    assert report.reconstruction.psnr < report.reconstruction.floor_psnr


def test_shrinking_and_shifting_hide_nothing(prepared, problem):
    class Shrink(Mechanism):
        def __call__(self, activation, random):
            return activation / 1000 + 1

    private = Auditor(prepared, Baseline(prepared), problem.defended_by(Shrink()), 0).private()
    assert private.frozen < 0.3
    assert private.retrained > private.clean - 0.01


def test_a_budget_holds_and_never_looks_at_the_test_split(lenet):
    report = run(lenet, method="laplace", budget=3).report
    assert report.budget.met
    assert 0.01 < report.accuracy.loss < 0.03 + report.accuracy.ci95
    test = lenet.splits.test
    spoiled = replace(
        lenet, splits=replace(lenet.splits, test=Split(test.inputs[:200], 1 - test.public[:200], test.private[:200]))
    )
    assert run(spoiled, method="laplace", budget=3).report.budget.trials == report.budget.trials


def test_on_a_small_hold_out_noise_may_change_only_as_many_answers_as_the_budget(lenet):
    few = lenet.splits.holdout.take(np.arange(60))
    # Half of these labels are wrong, so that any noise gains as much as it loses.
    muddled = replace(lenet, splits=replace(lenet.splits, holdout=Split(few.inputs, np.arange(60) % 2, few.private)))
    report = run(muddled, method="laplace", budget=2).report
    assert (report.budget.conclusive, report.accuracy.loss < 0.04) == (False, True)
    assert all(trial.fits == (trial.changed <= 0.02) for trial in report.budget.trials)


def test_a_budget_out_of_reach_shows_the_nearest(lenet):
    settings = {"members": 2, "epochs": 0.1, "initial_scale": 20}
    report = run(lenet, method="shredder", settings=settings, budget=1).report
    assert not report.budget.met
    assert "No setting met the budget" in report.warnings[0]
    assert "the nearest it came" in report.verdict


def test_the_verdict_says_when_nothing_can_be_hidden_and_when_noise_helps(outcome, lenet):
    report = outcome.report.model_copy(deep=True)
    report.private.floor, report.accuracy.loss = 1.0, -0.05
    conclude(report, lenet.scenario)
    assert "nothing can hide it" in report.verdict
    assert "raised accuracy by 5.0" in report.warnings[0]
    assert "do not reach the floor" in report.warnings[1]


def test_an_outsider_gets_no_more_from_the_exported_traffic(outcome, lenet, prepared, tmp_path):
    report = outcome.report
    write_traffic(
        FinishedRun(report, lenet, partial(select_prefix, arrays=outcome.artefacts)), tmp_path / "traffic.npz"
    )
    traffic = np.load(tmp_path / "traffic.npz")
    assert set(traffic) == {f"{a}_{b}" for a in ("x", "z", "public", "private") for b in ("attack", "test")} | {
        "prediction_test"
    }
    sent, clean = torch.tensor(traffic["z_test"]), prepared.network.edge(torch.tensor(traffic["x_test"]))
    assert (sent - clean).var() / clean.square().mean() == pytest.approx(report.noise.inverse_snr, rel=1e-4)
    assert np.array_equal(prepared.network.cloud(sent).argmax(1), traffic["prediction_test"])
    outsider = make_pipeline(StandardScaler(), MLPClassifier((256,), early_stopping=True, random_state=0))
    outsider.fit(traffic["z_attack"].reshape(-1, 120), traffic["private_attack"])
    assert outsider.score(traffic["z_test"].reshape(-1, 120), traffic["private_test"]) < report.private.best + 0.01
