"""U-Noise, and the masks that it is compared with."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from shredder_core.audit.masks import rivals
from shredder_core.audit.masks.comparison import pixel_ranks
from shredder_core.defences.u_noise import UNoiseSettings, defence
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import seeded, seeded_generator
from shredder_core.ml.task import Classes
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.scenarios.registry import find_scenario
from shredder_core.scenarios.storage import load_workload


@pytest.fixture(scope="module")
def digits():
    workload = load_workload(find_scenario("unet-digits"))
    workload = replace(workload, splits=replace(workload.splits, train=workload.splits.train.take(np.arange(640))))
    return PreparedCut(workload, workload.scenario.cut(), torch.device("cpu"))


def noise_deviations(digits, weight):
    """Learn briefly, and return the noise's deviation inside the true masks and outside them."""
    settings = UNoiseSettings.model_validate({"lambda": weight, "epochs": 1, "batch_size": 8})
    with seeded(0, "defence"):
        mechanism = defence.fit(digits.problem(), settings).defence.mechanism
    pictures = as_tensor(digits.splits.test.inputs[:64])
    noise = (mechanism(pictures, seeded_generator(0, "query")) - pictures)[:, 0]
    inside = torch.tensor(digits.splits.test.truth[:64] > 0)
    return noise[inside].std(), noise[~inside].std()


def test_the_privacy_term_raises_the_noise_and_most_where_the_digit_is_not(digits):
    inside, outside = noise_deviations(digits, 0.3)
    assert outside > 1.15 * inside
    assert outside > 2 * noise_deviations(digits, 0)[1]


def test_ranks_put_the_most_important_pixel_first():
    assert pixel_ranks(torch.tensor([[[0.1, 5.0], [-2.0, 0.1]]])).tolist() == [[[0.25, 0], [0.75, 0.5]]]


@pytest.mark.parametrize("rival", ["occlusion", "grad-cam"])
@torch.no_grad()
def test_a_rival_finds_the_pixels_that_decide(rival):
    """The network answers by the picture's brightness, all of which is in one patch."""
    network = nn.Sequential(nn.Conv2d(1, 1, 2, 2, bias=False), nn.Flatten(), nn.Linear(64, 2, bias=False))
    nn.init.ones_(network[0].weight)
    network[2].weight.copy_(torch.tensor([[0.0], [0.2]]))
    picture = torch.zeros(1, 1, 16, 16)
    picture[..., 10:14, 2:6] = 1
    scoring = Classes("ab")
    if rival == "occlusion":
        importance = rivals.occlusion(network, scoring, torch.zeros(1, 1, 1))
    else:
        importance = rivals.grad_cam(network, scoring, picture)
    assert torch.equal(pixel_ranks(importance(picture)) < 16 / 256, picture[:, 0] > 0)


def test_grad_cam_is_left_out_where_there_is_no_feature_map():
    assert rivals.grad_cam(nn.Sequential(nn.Flatten(), nn.Linear(9, 2)), Classes("ab"), torch.ones(1, 1, 3, 3)) is None
