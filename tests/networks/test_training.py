"""Training a network for pictures from random weights."""

import numpy as np
import pytest
import torch
from torch import nn

from shredder_core.ml.augmentation import training_augmentation
from shredder_core.ml.optimiser import CosineMuon
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.training import accuracy, train_network
from shredder_core.scenarios.recipes import make_recipe
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.input_kind import INPUT_KINDS


def test_muon_teaches_a_new_network_the_digits_within_two_epochs(lenet):
    train, holdout = lenet.splits.train, lenet.splits.holdout
    with seeded(0, "training") as random:
        network = build("lenet", 10)
        train_network(network, train.inputs, train.private, epochs=2, random=random, muon=True)
    assert accuracy(network, holdout.inputs, holdout.private) > 0.93


def test_muon_steps_every_trainable_parameter_once_and_no_frozen_one():
    with seeded(0, "layers"):
        frozen, shared, last = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4), nn.Linear(4, 2)
        network = nn.Sequential(frozen, shared, nn.Tanh(), shared, last)
        before = [parameter.clone() for parameter in network.parameters()]
        CosineMuon(network, 0.01, 0.01, steps=1).minimise(network(torch.randn(8, 4)).square().sum())
    moved = [not torch.equal(old, new) for old, new in zip(before, network.parameters(), strict=True)]
    assert moved == [False, False, True, True, True, True]


def test_pictures_are_mirrored_only_if_their_classes_look_the_same_in_a_mirror(lenet):
    digits = lenet.splits.train
    pictures = digits.inputs[:500]
    assert not training_augmentation(pictures, digits.private[:500]).mirror
    assert training_augmentation(np.maximum(pictures, pictures[..., ::-1]), digits.private[:500]).mirror


def test_the_default_network_for_pictures_has_the_cuts_that_release_1s_had():
    def cut_names(architecture):
        network = trace_network(build(architecture, 2, (3, 32, 32)), np.zeros((3, 3, 32, 32), np.uint8))
        return {cut.name for cut in network.cuts}

    assert cut_names("cifar") <= cut_names(INPUT_KINDS["picture"].default_architecture)


@pytest.mark.parametrize("preset", ["cifar10", "cifar10-living"])
def test_weights_for_a_cifar_preset_are_still_for_release_1s_network(preset, tmp_path):
    weights = tmp_path / "weights.safetensors"
    weights.touch()
    assert make_recipe(preset).network == "convnet"
    assert make_recipe(preset, weights=weights).network == "cifar"
    assert make_recipe(preset, weights=weights, network="svhn").network == "svhn"
