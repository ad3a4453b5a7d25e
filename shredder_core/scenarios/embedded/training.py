"""Training the embedded networks, whose features hold more than their public label needs."""

from collections import OrderedDict

import torch
from torch import nn

from shredder_core.data.splits import Split
from shredder_core.ml.batches import map_all
from shredder_core.networks.training import train_network

HEAD_EPOCHS = 5


def with_new_head(trained: nn.Module, untrained: nn.Module, train: Split, random: torch.Generator) -> nn.Module:
    """Return the features of `trained`, unchanged, under the dense layers of `untrained`, fitted to the public label.

    Both networks are sequences of the same layers, of which one is named `flatten`.
    """
    layers = list(untrained.named_children())
    head_start = [name for name, _ in layers].index("flatten") + 1
    features = nn.Sequential(OrderedDict(list(trained.named_children())[:head_start])).eval()
    head = nn.Sequential(OrderedDict(layers[head_start:]))
    train_network(head, map_all(features, train.inputs), train.public, epochs=HEAD_EPOCHS, random=random)
    return nn.Sequential(OrderedDict([*features.named_children(), *head.named_children()]))
