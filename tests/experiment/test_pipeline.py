"""Whole runs on a part of MNIST: their figures, their verdicts and their exported traffic."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from shredder_core.experiment import pipeline
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.experiment.traffic_file import write_traffic
from shredder_core.spec.request import make_request
from shredder_core.system.arrays import select_prefix

QUICK_SETTINGS = {"members": 6, "epochs": 16}


def run(workload, **request):
    return pipeline.run(make_request(workload.scenario, **request), workload, device="cpu")


def without_times(report):
    return report.model_dump(exclude={"seconds"})


@pytest.fixture(scope="module")
def result(lenet):
    """A run of the default defence."""
    return run(lenet, settings=QUICK_SETTINGS)


@pytest.fixture(scope="module")
def traffic(result, lenet, tmp_path_factory):
    """The arrays in that run's traffic file."""
    path = tmp_path_factory.mktemp("traffic") / "traffic.npz"
    write_traffic(FinishedRun(result.report, lenet, partial(select_prefix, arrays=result.artefacts)), path)
    with np.load(path) as arrays:
        return dict(arrays)


def test_the_papers_measures_look_good(result):
    report = result.report
    assert report.accuracy.loss < 0.03
    assert report.mutual_information.loss > 0.7
    assert report.private.frozen < 0.7


def test_a_retrained_attacker_still_reads_the_digit(result):
    private = result.report.private
    assert private.status == "exposed"
    assert private.retrained > 0.9
    assert private.informed >= private.retrained - 0.01
    assert private.best == getattr(private, private.best_attacker)
    assert f"still reads the digit {private.best:.0%} of the time" in result.report.verdict


def test_reconstructions_are_worse_than_clean_ones_but_far_above_the_floor(result):
    reconstruction = result.report.reconstruction
    assert reconstruction.ssim < reconstruction.clean_ssim
    assert reconstruction.ssim > reconstruction.floor_ssim + 0.3


def test_the_same_seed_gives_the_same_report(lenet, result):
    assert without_times(run(lenet, settings=QUICK_SETTINGS, seed=0).report) == without_times(result.report)


def test_another_seed_learns_differently(lenet, result):
    assert run(lenet, settings=QUICK_SETTINGS, seed=1).report.history != result.report.history


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_spare_core_changes_nothing_but_the_time(lenet, result):
    request = make_request(lenet.scenario, settings=QUICK_SETTINGS)
    forked = pipeline.run(request, lenet, device="cpu", spare_core=lambda: True)
    assert without_times(forked.report) == without_times(result.report)
    np.testing.assert_equal(forked.artefacts, result.artefacts)


def test_no_defence_loses_nothing_and_hides_nothing(lenet):
    report = run(lenet, method="none").report
    assert report.accuracy.loss == 0
    assert report.mutual_information.loss == 0
    assert report.noise.inverse_snr == 0
    assert report.private.retrained == report.private.clean
    assert report.private.informed is None
    assert report.reconstruction.ssim == report.reconstruction.clean_ssim


def test_overwhelming_noise_leaves_attackers_nothing(lenet):
    report = run(lenet, method="laplace", settings={"scale": 1000}).report
    assert report.private.best < report.private.floor
    assert report.private.bits < 0.02
    assert report.reconstruction.psnr < report.reconstruction.floor_psnr


def test_the_bottleneck_hides_the_digit_and_no_attacker_beats_its_bound(lenet):
    report = run(lenet, method="bottleneck", settings={"epochs": 8}).report
    private = report.private
    bound = report.mutual_information.upper_bound_bits
    assert bound < 1.5
    assert private.share < 0.1
    assert private.bits < bound
    assert private.best < private.floor + 0.04
    assert private.ceiling > private.floor + 0.04
    assert f"at most {math.ceil(10 * bound) / 10} bits" in report.verdict
    assert report.accuracy.defended > 0.98
    assert report.accuracy.edge_only > 0.98
    assert report.cost.sent_values == 1
    assert report.cost.edge_operations == 2 * 32 * 121
    # Neither applies to a code, which is not the network's own activation.
    assert private.frozen is None
    assert report.noise.inverse_snr is None


def test_the_traffic_file_holds_both_splits_and_the_clouds_answers(traffic):
    by_split = {f"{name}_{split}" for name in ("x", "z", "public", "private") for split in ("attack", "test")}
    assert set(traffic) == by_split | {"prediction_test"}


def test_the_traffic_file_holds_what_the_audit_saw(traffic, result, prepared):
    sent = torch.tensor(traffic["z_test"])
    clean = prepared.network.edge(torch.tensor(traffic["x_test"]))
    assert (sent - clean).var() / clean.square().mean() == pytest.approx(result.report.noise.inverse_snr, rel=1e-4)
    assert np.array_equal(prepared.network.cloud(sent).argmax(1), traffic["prediction_test"])


def test_an_outsider_gets_no_more_from_the_traffic_file_than_the_audit_did(traffic, result):
    outsider = make_pipeline(StandardScaler(), MLPClassifier((256,), early_stopping=True, random_state=0))
    outsider.fit(traffic["z_attack"].reshape(-1, 120), traffic["private_attack"])
    accuracy = outsider.score(traffic["z_test"].reshape(-1, 120), traffic["private_test"])
    assert accuracy < result.report.private.best + 0.01
