"""Segmentation as a task: its score, users' own networks, and whole runs."""

import numpy as np
import pytest
import torch
from helpers import cloud
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from segmentation_data import SIDE, save_pairs, squares
from torch import nn
from torch.nn import functional as F

import shredder_core
from shredder_core.errors import ShredderError
from shredder_core.ml.masks import dice, mask_loss, one_hot
from shredder_core.scenarios.live import live_workload
from shredder_core.scenarios.registry import find_scenario

PICTURES, MASKS, IS_BRIGHT = squares(260)
small_masks = arrays(np.int8, (2, 3, 4), elements=st.integers(0, 2))


@pytest.mark.parametrize(
    ("found", "truth", "expected"),
    [
        ([1, 1, 0, 0], [1, 0, 0, 0], 2 / 3),
        ([0, 0, 0, 0], [0, 0, 0, 0], 1),
        ([1, 0, 0, 0], [0, 0, 0, 0], 0),
        ([1, 2, 2, 0], [1, 2, 0, 0], (1 + 2 / 3) / 2),
        ([1, 1, 2, 0], [1, 1, 0, 0], 1),
        ([1, 1, 0, 0], [1, -1, 0, 0], 1),
    ],
)
def test_dice_has_its_known_values(found, truth, expected):
    assert dice(np.array([[found]]), np.array([[truth]]), 3) == pytest.approx(expected)


def test_dice_is_over_all_pixels_and_its_margin_is_the_bootstraps():
    random = np.random.default_rng(0)
    truth = random.random((400, 4, 4)) < random.random((400, 1, 1))
    found = truth ^ (random.random(truth.shape) < 0.2)

    def pooled(rows):
        return 2 * (found[rows] & truth[rows]).sum() / (found[rows].sum() + truth[rows].sum())

    values = dice(found.astype(np.int8), truth.astype(np.int8), 2)
    assert values.mean() == pytest.approx(pooled(slice(None)))
    resampled = [pooled(random.integers(0, 400, 400)) for _ in range(500)]
    assert values.std() / 400**0.5 == pytest.approx(np.std(resampled), rel=0.1)


@given(small_masks, small_masks)
def test_dice_is_1_only_for_equal_masks(first, second):
    first, second = first % 2, second % 2
    scores = dice(first, second, 2)
    assert np.isclose(scores.mean(), 1) == (first == second).all()


@given(small_masks)
def test_the_loss_is_zero_for_sure_and_right_scores(masks):
    masks = torch.tensor(masks)
    assert mask_loss(50 * one_hot(masks, 3), masks) == pytest.approx(0, abs=1e-5)
    assert mask_loss(50 * one_hot((masks + 1) % 3, 3), masks) > 10


class Threshold(nn.Module):
    """Finds the bright pixels, and gives its logits in whichever form `finish` makes of them."""

    def __init__(self, finish):
        super().__init__()
        self.finish = finish
        self.layer = nn.Conv2d(1, 1, 1)
        nn.init.constant_(self.layer.weight, 100)
        nn.init.constant_(self.layer.bias, -39)

    def forward(self, x):
        return self.finish(self.layer(x))


def two_channels(logits):
    return torch.cat([-logits, logits], 1)


@pytest.mark.parametrize(
    "finish",
    [
        lambda logits: logits,
        lambda logits: logits.sigmoid().squeeze(1),
        lambda logits: two_channels(logits).softmax(1),
        lambda logits: {"aux": -two_channels(logits), "out": two_channels(logits)},
        lambda logits: (F.avg_pool2d(logits, 2), logits),
        lambda logits: F.interpolate(logits, scale_factor=2),
        lambda logits: logits if logits.sum() != 0.123 else -logits,
    ],
    ids=["one logit", "sigmoid", "softmax", "dictionary", "several sizes", "another size", "untraceable"],
)
def test_a_network_of_ones_own_is_read_whatever_form_its_scores_have(finish):
    data = list(zip(torch.tensor(PICTURES[:, None] / 255).float(), torch.tensor(255 * MASKS), strict=True))
    workload = live_workload(Threshold(finish), data, None)
    scenario = workload.scenario
    assert (scenario.task, scenario.default_cut, scenario.clean_accuracy) == ("segmentation", "input", 1)
    halves = workload.network.at(scenario.cut())
    example = data[0][0][None]
    assert torch.equal(halves.edge(example), example)
    assert halves.cloud(example).shape == (1, 2, SIDE, SIDE)


def test_a_unet_is_cut_before_its_skip_connections_begin():
    assert [cut.name for cut in find_scenario("unet-digits").natural_cuts] == ["input", "conv1"]


def test_a_classifier_is_refused_for_masks(home, tmp_path):
    np.savez(tmp_path / "data.npz", x=PICTURES, y=MASKS)
    with pytest.raises(ShredderError, match=r"cannot segment with LeNet.*--network unet"):
        shredder_core.add_scenario("squares", tmp_path / "data.npz", network="lenet")


def test_folders_become_a_scenario_whose_run_is_judged_by_dice(home, tmp_path):
    save_pairs(tmp_path / "data", PICTURES, 255 * MASKS)
    table = [f"{row:03},{'bright' if bright else 'dim'}" for row, bright in enumerate(IS_BRIGHT)]
    (tmp_path / "data" / "shades.csv").write_text("\n".join(["file,shade", *table]))
    shredder_core.add_scenario("squares", tmp_path / "data", private="shade", epochs=50)
    scenario = find_scenario("squares")
    assert scenario.input_shape == (1, SIDE, SIDE)
    assert scenario.clean_accuracy > 0.9

    report = shredder_core.run("squares", method="u-noise", settings={"epochs": 2})
    assert report.accuracy.metric == "dice"
    assert "Dice" in report.verdict
    assert report.accuracy.clean == pytest.approx(scenario.clean_accuracy)
    assert report.private.clean > 0.8
    assert list(report.masks) == list(report.seconds.masks) == ["u-noise", "random", "fixed", "grad-cam", "occlusion"]
    for curve in report.masks.values():
        assert (curve[-1].visible, curve[-1].utility) == (1, pytest.approx(scenario.clean_accuracy))
    shredder_core.export_report(report.id, tmp_path / "report.html")
    assert "True mask" in (tmp_path / "report.html").read_text()

    shredder_core.export_bundle(report.id, tmp_path / "bundle")
    with cloud(tmp_path / "bundle") as server, shredder_core.connect(tmp_path / "bundle", server.url) as client:
        answers = client.infer(list(PICTURES[:40]))
    served = dice(np.array([answer.mask for answer in answers]), MASKS[:40], 2).mean()
    assert served == pytest.approx(report.accuracy.defended, abs=0.1)
    assert answers[0].label == 1
