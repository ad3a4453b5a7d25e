import math

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial import cKDTree
from skimage import metrics

from shredder_core.audit import information, similarity, utility
from shredder_core.audit.attribute import AttributeAttack
from shredder_core.audit.information import Inputs
from shredder_core.experiment import budget
from shredder_core.ml.randomness import seeded_generator
from shredder_core.ml.statistics import wilson_margin
from shredder_core.spec.methods import Knob
from shredder_core.spec.report import Trial


def correlated(rows, correlation, width=1):
    x, other = torch.randn(2, rows, width, generator=seeded_generator(0, "pairs"))
    return x, correlation * x + math.sqrt(1 - correlation**2) * other


def test_the_estimate_is_the_formula_on_a_kd_tree():
    x, z = correlated(600, 0.8, width=12)
    random = seeded_generator(0, "order")
    order, again = torch.randperm(600, generator=random), torch.randperm(300, generator=random)
    joint = np.hstack([x[order[:300]], z[order[:300]]])
    product = np.hstack([x[order[300:]], z[order[300:][again]]])
    rho, nu = cKDTree(joint).query(joint, 4)[0][:, 3], cKDTree(product).query(joint, 3)[0][:, 2]
    expected = 24 * np.log(nu / rho).mean() + math.log(300 / 299)
    assert information.estimate(Inputs(x), z, [seeded_generator(0, "order")])[0] == pytest.approx([expected], rel=1e-5)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_in_one_dimension_it_finds_the_true_information(correlation):
    x, z = correlated(6000, correlation)
    assert information.repeated(Inputs(x), z).mean() == pytest.approx(-math.log(1 - correlation**2) / 2, abs=0.07)


def test_shared_work_gives_what_each_estimate_gives_alone():
    x, z = correlated(700, 0.8, width=12)
    kept = Inputs(x, np.vstack(list(information.products(x))))
    together = information.estimate(kept, z, [seeded_generator(seed, "order") for seed in range(2)], [1, 0.3])
    alone = [
        [information.estimate(Inputs(x), scale * z, [seeded_generator(seed, "order")])[0, 0] for scale in (1, 0.3)]
        for seed in range(2)
    ]
    assert together == pytest.approx(np.array(alone), rel=1e-5)


def test_duplicate_rows_leave_it_finite():
    x, z = (values.repeat(50, 1) for values in correlated(8, 0.9))
    assert np.isfinite(information.repeated(Inputs(x), z, [1, 0])).all()


def test_rescaling_moves_the_loss_but_not_the_rescaled_loss():
    x, z = correlated(1000, 0.99, width=10)
    figures = information.measure(
        Inputs(x), z / 10, float(z.square().mean().sqrt()), information.clean_figures(Inputs(x), z)
    )
    assert figures.loss > 0.5
    assert figures.rescaled_loss == pytest.approx(0, abs=1e-3)


def test_the_loss_is_withheld_when_clean_pairs_look_unrelated():
    x, z = correlated(200, 0, width=50)
    figures = information.measure(Inputs(x), z, 1, information.clean_figures(Inputs(x), z))
    assert figures.loss is None
    assert "200 test inputs" in figures.withheld


def test_wide_inputs_lose_their_constant_and_repeated_features():
    base = torch.randn(300, 10, generator=seeded_generator(0, "wide"))
    assert len(information.choose_features(torch.cat([base.repeat(1, 200), torch.ones(300, 500)], 1))) == 10


def test_picture_measures_are_scikit_images():
    truth, guess = np.random.default_rng(0).random((2, 3, 3, 20, 16), dtype=np.float32)
    guess = (truth + guess) / 2
    expected = [
        [
            metrics.structural_similarity(a, b, channel_axis=0, data_range=1),
            metrics.peak_signal_noise_ratio(a, b, data_range=1),
            np.abs(a - b).mean(),
        ]
        for a, b in zip(truth, guess, strict=True)
    ]
    assert similarity.compare(truth, guess) == pytest.approx(np.array(expected), rel=1e-4)
    trainable = similarity.trainable_ssim(torch.tensor(guess), torch.tensor(truth))
    assert trainable.numpy() == pytest.approx(np.array(expected)[:, 0], rel=1e-3)


def test_the_margin_is_wilsons():
    interval = stats.binomtest(970, 1000).proportion_ci(method="wilson")
    assert wilson_margin(0.97, 1000) == pytest.approx((interval.high - interval.low) / 2)


def test_accuracy_by_hand():
    labels, clean = np.array([0, 0, 1, 1]), np.array([0, 0, 1, 0])
    figures = utility.compare(clean, np.array([[0, 1, 1, 0], [0, 0, 1, 0]]), labels, ["cat", "dog"])
    assert (figures.clean, figures.defended, figures.loss, figures.agreement) == (0.75, 0.625, 0.125, 0.875)
    assert [(hit.name, hit.clean, hit.defended) for hit in figures.worst_classes] == [("cat", 1, 0.75)]


def test_private_bits_run_from_nothing_to_all_that_the_answer_leaves(prepared):
    attack, known, secret = (
        AttributeAttack(prepared),
        prepared.splits.attack.private[-300:],
        prepared.splits.test.private,
    )
    certain = [30 * torch.eye(10)[labels] for labels in (known, secret)]
    blind = [torch.randn(len(labels), 10, generator=seeded_generator(0, "blind")) for labels in (known, secret)]
    # Six digits in ten are one of six, and the rest one of four.
    assert attack.bits(*certain) == pytest.approx(0.6 * math.log2(6) + 0.4 * 2, abs=0.03)
    assert attack.bits(*blind) == pytest.approx(0, abs=0.01)
    assert attack.floor() == pytest.approx(0.21, abs=0.025)


def search(loss):
    def attempt(value):
        return Trial(value=value, loss=loss(value), margin=0.002, fits=loss(value) + 0.002 <= 0.02), value

    return budget.search(Knob("k", (0, 0.1, 1, 10), limit=100), 2, 6, attempt)


@pytest.mark.parametrize("edge", [0.1, 0.7, 3, 20])
def test_a_budget_comes_close_to_the_strongest_setting_that_fits(edge):
    _, chosen, result = search(lambda value: 0.018 * (value / edge) ** 1.3)
    assert chosen.fits
    assert 0.8 * edge <= result <= edge


def test_a_budget_that_nothing_meets_gives_the_nearest():
    trials, chosen, _ = search(lambda value: 0.05 + value)
    assert (chosen.fits, chosen.value, len(trials)) == (False, 0, 6)


def test_a_budget_that_everything_meets_stops_at_the_limit():
    assert search(lambda value: 0)[1].value == 100


def test_sixty_images_are_too_few_to_tell():
    assert not budget.can_tell(60, 2)
    assert budget.can_tell(4800, 0.5)
