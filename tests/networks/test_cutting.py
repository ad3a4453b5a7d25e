"""Cutting any network in two."""

import pytest
import torch
from tiny_networks import transformer
from torch import nn
from torchvision import models

from shredder_core import ShredderError
from shredder_core.ml.modules import module_digest
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork, Normalise


class Untraceable(nn.Module):
    """Branches on its input's values. With a `tail`, its children alone do not reproduce its output."""

    def __init__(self, tail=lambda scores: scores):
        super().__init__()
        self.first = nn.Conv2d(3, 4, 3, 4)
        self.second = nn.Conv2d(4, 4, 3)
        self.head = nn.Linear(144, 3)
        self.tail = tail

    def forward(self, x):
        if x.sum().isnan():
            return x
        return self.tail(self.head(self.second(self.first(x)).flatten(1)))


@pytest.mark.parametrize(
    ("make_network", "side", "natural_cuts"),
    [
        (models.resnet18, 64, "conv1 layer1.0 layer1 layer2.0 layer2 layer3.0 layer3 layer4.0 layer4 avgpool"),
        (lambda: models.alexnet(num_classes=4), 64, "conv1 conv2 conv3 conv4 conv5 avgpool fc1 fc2"),
        (lambda: models.mobilenet_v2(width_mult=0.25), 32, None),
        (transformer, 32, None),
        (lambda: build("cifar", 10, (3, 32, 32)), 32, "conv1 conv2 fc1 fc2"),
        (lambda: build("svhn", 10, (3, 32, 32)), 32, "conv1 conv2 conv3 conv4 conv5 conv6 conv7"),
        (Untraceable, 32, "first second"),
    ],
    ids=["resnet18", "alexnet", "mobilenet", "transformer", "cifar", "svhn", "untraceable"],
)
def test_edge_then_cloud_is_exactly_the_network_and_the_original_is_untouched(make_network, side, natural_cuts):
    with seeded(0, "network"):
        network = make_network().train()
        inputs = torch.rand(4, 3, side, side)
        network(inputs)  # gives BatchNorm statistics of its own
    key_before = module_digest(network)
    normalise = Normalise([0.5], [0.2, 0.3, 0.4])
    traced = CutNetwork(network, inputs[:3], normalise)
    assert module_digest(network) == key_before
    assert network.training
    assert all(parameter.requires_grad for parameter in network.parameters())

    assert len(traced.cuts) > 1
    if natural_cuts is not None:
        assert [cut.name for cut in traced.cuts if cut.natural] == natural_cuts.split()
    with torch.no_grad():
        expected = network.eval()(normalise(inputs))
        assert not torch.equal(expected[0], expected[1]), "a constant output would prove nothing"
        for cut in traced.cuts:
            halves = traced.at(cut)
            sent = halves.edge(inputs)
            sent_before = sent.clone()
            assert torch.equal(halves.cloud(sent), expected)
            assert torch.equal(sent, sent_before)
            assert cut.edge_operations > 0
            assert cut.cloud_operations > 0


def test_a_network_that_is_cut_only_between_its_children_says_why():
    assert "control flow" in CutNetwork(Untraceable(), torch.rand(3, 3, 32, 32)).notice


def test_a_network_that_cannot_be_cut_gets_the_reason_and_a_way_forward():
    with pytest.raises(ShredderError, match=r"control flow.*nn\.Sequential"):
        CutNetwork(Untraceable(torch.tanh), torch.rand(3, 3, 32, 32))


def test_a_cut_is_found_again_if_torch_renames_its_nodes(lenet):
    renamed = lenet.scenario.cut("conv2").model_copy(update={"sends": "other", "follows": "other"})
    assert lenet.network.at(renamed).edge(torch.zeros(1, 1, 32, 32)).shape == (1, 16, 5, 5)
