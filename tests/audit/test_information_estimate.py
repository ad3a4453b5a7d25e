"""The papers' estimate of mutual information, and the share of it that a defence removes."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree

from shredder_core.audit import information
from shredder_core.audit.information import InputFeatures
from shredder_core.audit.information_loss import (
    CleanEstimates,
    estimate_clean,
    measure_loss,
    repeated_estimates,
    summarise,
)
from shredder_core.ml.randomness import seeded_generator


def correlated_normals(rows, correlation, width=1):
    x, noise = torch.randn(2, rows, width, generator=seeded_generator(0, "pairs"))
    return x, correlation * x + math.sqrt(1 - correlation**2) * noise


def test_the_estimate_matches_its_formula_on_a_kd_tree():
    x, z = correlated_normals(600, 0.8, width=12)
    random = seeded_generator(0, "order")
    order = torch.randperm(600, generator=random)
    partners = torch.randperm(300, generator=random)
    joint = np.hstack([x[order[:300]], z[order[:300]]])
    product = np.hstack([x[order[300:]], z[order[300:][partners]]])
    rho = cKDTree(joint).query(joint, 4)[0][:, 3]
    nu = cKDTree(product).query(joint, 3)[0][:, 2]
    expected = 24 * np.log(nu / rho).mean() + math.log(300 / 299)
    assert information.estimate(InputFeatures(x), z, [seeded_generator(0, "order")])[0] == pytest.approx(
        [expected], rel=1e-5
    )


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_in_one_dimension_the_estimate_is_the_true_information(correlation):
    x, z = correlated_normals(6000, correlation)
    assert repeated_estimates(InputFeatures(x), z).mean() == pytest.approx(-math.log(1 - correlation**2) / 2, abs=0.07)


def test_estimates_that_share_their_distances_match_those_made_alone():
    x, z = correlated_normals(700, 0.8, width=12)
    with_distances = InputFeatures(x, np.vstack(list(information.ranking_distances(x))))
    together = information.estimate(with_distances, z, [seeded_generator(seed, "order") for seed in range(2)], [1, 0.3])
    alone = [
        [
            information.estimate(InputFeatures(x), scale * z, [seeded_generator(seed, "order")])[0, 0]
            for scale in (1, 0.3)
        ]
        for seed in range(2)
    ]
    assert together == pytest.approx(np.array(alone), rel=1e-5)


def test_duplicate_rows_leave_the_estimate_finite():
    x, z = correlated_normals(8, 0.9)
    assert np.isfinite(repeated_estimates(InputFeatures(x.repeat(50, 1)), z.repeat(50, 1), [1, 0])).all()


def test_shrinking_the_activation_moves_the_loss_but_not_the_rescaled_loss():
    x, z = correlated_normals(1000, 0.99, width=10)
    clean_rms = float(z.square().mean().sqrt())
    figures = measure_loss(InputFeatures(x), z / 10, clean_rms, estimate_clean(InputFeatures(x), z))
    assert figures.loss > 0.5
    assert figures.rescaled_loss == pytest.approx(0, abs=1e-3)


def test_the_loss_is_withheld_when_clean_pairs_look_unrelated():
    x, z = correlated_normals(200, 0, width=50)
    figures = measure_loss(InputFeatures(x), z, 1, estimate_clean(InputFeatures(x), z))
    assert figures.loss is None
    assert "200 test inputs" in figures.withheld


def test_wide_inputs_lose_their_constant_and_repeated_features():
    distinct = torch.randn(300, 10, generator=seeded_generator(0, "wide"))
    wide = torch.cat([distinct.repeat(1, 200), torch.ones(300, 500)], 1)
    assert len(information.choose_features(wide)) == 10


def loss_of_halving(x, z):
    inputs = InputFeatures(information.take_features(x, np.arange(x.shape[1])))
    z = information.take_features(z, np.arange(z.shape[1]))
    return measure_loss(inputs, z / 2, float(z.double().square().mean().sqrt()), estimate_clean(inputs, z))


def test_a_few_huge_cells_hardly_move_the_loss():
    x, z = correlated_normals(1000, 0.99, width=10)
    expected = loss_of_halving(x, z).loss
    x[:10, 0] = 1e30
    z[:10] = 1e30
    assert loss_of_halving(x, z).loss == pytest.approx(expected, abs=0.05)


def test_the_loss_is_withheld_when_all_distances_overflow():
    x, z = correlated_normals(200, 0.99, width=10)
    figures = loss_of_halving(1e30 * x, z)
    assert figures.clean is None
    assert "overflow" in figures.withheld


def test_the_loss_is_withheld_when_reshuffling_moves_it_too_far():
    clean = CleanEstimates(paired=np.array([99.0, 100, 101]), independent=np.array([-1.0, 0, 1]))
    defended = np.array([-51.0, -6, 39])
    figures = summarise(clean, defended, defended, 200)
    assert figures.loss is None
    assert "moves by 45 points" in figures.withheld
