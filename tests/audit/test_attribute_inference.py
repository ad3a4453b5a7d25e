"""Attacks on private labels that are hidden in ways which a weak attacker misses."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up_audits import Transparent, audit, transparent_workload
from torch import nn

from shredder_core.audit.attacks import Attacks
from shredder_core.audit.auditor import Auditor
from shredder_core.audit.baseline import Baseline
from shredder_core.audit.ceiling import fano_ceiling
from shredder_core.audit.private_label import PrivateLabel
from shredder_core.ml.mechanism import Mechanism, Unchanged
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.figures import Bound
from shredder_core.spec.scenario import UNLABELLED


def attack(prepared, mechanism, weaken=lambda outcomes: outcomes):
    baseline = Baseline(prepared, "quick")
    defence = prepared.site.defended_by(mechanism)
    attacks = Attacks(prepared, baseline, defence, Auditor(prepared, baseline, defence, 0), 0)
    return attacks.private(baseline.labels[0], weaken(attacks.first_pass_on_label(baseline.labels[0])))


def rotated(values, random):
    """Mix the columns, so that no single value holds the secret."""
    return (values @ np.linalg.qr(random.normal(size=(values.shape[1],) * 2))[0]).astype(np.float32)


class ShrinkAndShift(Mechanism):
    def __call__(self, activation, random):
        return activation / 1000 + 1


def test_shrinking_and_shifting_fool_the_frozen_attacker_but_not_a_retrained_one(prepared):
    private = attack(prepared, ShrinkAndShift())
    assert private.frozen < 0.3
    assert private.retrained > private.clean - 0.01


def test_a_label_in_two_directions_ten_thousand_times_quieter_than_the_rest_is_found():
    random = np.random.default_rng(0)
    values = random.normal(size=(2000, 12))
    private = (values[:, 0] * values[:, 1] > 0).astype(int)  # No linear attacker can read this.
    values[:, :2] *= 1e-4
    assert audit(transparent_workload(rotated(values, random), private)).report.private.best > 0.85


def test_a_quiet_label_in_more_than_1024_values_is_found():
    size = 1100
    random = np.random.default_rng(0)
    private = random.integers(0, 2, 700)
    loud = random.normal(size=(700, 30)) @ random.normal(size=(30, size))
    values = loud + 1e-3 * private[:, None] * random.normal(size=size)
    workload = transparent_workload(values.astype(np.float32), private, test_rows=200)
    assert audit(workload).report.private.best > 0.95


def test_pooled_features_find_a_label_that_few_rows_of_a_long_signal_hold():
    random = np.random.default_rng(0)
    private = random.integers(0, 2, 500)
    signals = random.normal(size=(500, 4, 100)) * (1 + 0.2 * private[:, None, None])
    figures = audit(transparent_workload(signals.astype(np.float32), private, test_rows=200)).report.private
    scores = {curve.network: curve.scores[-1] for curve in figures.curves}
    assert scores["forest"] > scores["dense"] + 0.2
    assert figures.best > 0.93


def test_a_rare_label_is_judged_by_balanced_accuracy_and_auc():
    random = np.random.default_rng(0)
    private = (random.random(4000) < 0.03).astype(int)
    values = random.normal(size=(4000, 8)).astype(np.float32)
    values[:, 0] += 1.75 * private  # The best possible AUC is 0.89, and balanced accuracy 81%.
    figures = audit(transparent_workload(values, private, test_rows=2000)).report.private
    assert figures.best == pytest.approx(figures.floor, abs=0.01)
    assert figures.auc == pytest.approx(0.89, abs=0.05)
    assert figures.balanced == pytest.approx(0.81, abs=0.07)
    assert figures.status == "exposed"


def test_a_few_enormous_values_do_not_blind_the_attackers():
    values = np.random.default_rng(0).normal(size=(1000, 6)).astype(np.float32)
    private = (values[:, 1] > 0).astype(int)
    values[100:1000:90, 1] = 1e30
    assert audit(transparent_workload(values, private)).report.private.best > 0.93


def test_test_classes_that_the_attack_split_lacks_are_counted():
    random = np.random.default_rng(0)
    private = np.r_[random.integers(0, 2, 800), np.full(100, 2)]
    values = (random.normal(size=(900, 4)) + 8 * private[:, None]).astype(np.float32)
    figures = audit(transparent_workload(values, private)).report.private
    assert figures.unseen_share == 0.25
    assert figures.balanced > 0.98
    assert figures.status == "inconclusive"


def test_a_defended_attacker_that_clearly_beats_the_undefended_one_takes_its_place(prepared):
    def with_blind_baseline(outcomes):
        grades = {name: np.roll(evidence, 1, axis=0) for name, evidence in outcomes.clean.grades.items()}
        return replace(outcomes, clean=replace(outcomes.clean, grades=grades))

    private = attack(prepared, ShrinkAndShift(), with_blind_baseline)
    assert private.outdone_clean < 0.2
    assert private.balanced_clean == private.balanced


def test_the_ceiling_allows_for_a_bound_that_is_all_spent_on_the_labelled_rows(prepared):
    class TenthOfABit(Unchanged):
        def bound(self, fitting, held_out, random, device):
            return Bound(bits=0.1, estimate=0.1, ci95=0, guarantee=100)

    values = np.random.default_rng(0).normal(size=(1000, 4)).astype(np.float32)
    rows = np.arange(1000)
    workload = transparent_workload(values, np.where(rows % 10 == 0, rows // 10 % 2, UNLABELLED))
    private = attack(PreparedCut(workload, workload.scenario.cuts[0], prepared.device), TenthOfABit())
    # A tenth of a bit on average is a whole bit for each of the labelled tenth, which is all that the label holds.
    assert fano_ceiling(0.1, 0.5) < 0.7
    assert private.ceiling == 1


@pytest.mark.parametrize("wild", [float("nan"), float("inf")])
def test_a_value_that_is_not_finite_in_every_query_hides_nothing(prepared, wild):
    class OneWildValue(Unchanged):
        def __call__(self, activation, random):
            return activation.index_fill(1, torch.tensor([0]), wild)

    values = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
    workload = transparent_workload(values, (values[:, 1] > 0).astype(int), test_rows=200)
    assert attack(PreparedCut(workload, workload.scenario.cuts[0], prepared.device), OneWildValue()).best > 0.9


def test_a_class_of_three_rows_has_one_to_validate_on_and_counts_as_few_rows(prepared):
    private = (np.arange(780) % 100 == 0).astype(int)
    workload = transparent_workload(np.random.default_rng(0).normal(size=(780, 4)).astype(np.float32), private)
    label = PrivateLabel(PreparedCut(workload, workload.scenario.cuts[0], prepared.device))
    assert label.validation.private.sum() == 1
    assert label.attack.effective_rows == 12


def test_a_cloud_half_that_flattens_with_view_can_be_fine_tuned():
    class Viewing(Transparent):
        def __init__(self, shape):
            super().__init__(shape)
            self.convolution = nn.Conv2d(3, 3, 3, padding=1)

        def forward(self, inputs):
            features = self.convolution(self.edge(inputs).relu())
            return self.cloud[1](features.view(features.size(0), -1))

    pictures = np.random.default_rng(0).integers(0, 256, (200, 3, 4, 4), dtype=np.uint8)
    workload = transparent_workload(pictures, np.arange(200) % 3, test_rows=50, network_class=Viewing)
    assert audit(workload).report.private.curves[0].network == "cloud-shaped"
