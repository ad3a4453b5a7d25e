"""The defender's own classifier of the private label. It guides learning and never grades it."""

import numpy as np
from torch import nn

from shredder_core.audit.layers import Narrow
from shredder_core.data.splits import UNLABELLED, take_rows
from shredder_core.defences.interface import Problem
from shredder_core.errors import ShredderError
from shredder_core.networks.training import BATCH, train_network
from shredder_core.tensors import seeded

_STEPS = 800


def private_proxy(problem: Problem) -> tuple[nn.Module, np.ndarray]:
    """A frozen classifier trained on the clean training activations, and their private labels."""
    activations, labels = problem.train.activations, problem.train.private
    if labels is None:
        raise ShredderError("This defence needs private labels, and the data has none.")
    if (labels == UNLABELLED).any():
        activations = take_rows(activations, np.flatnonzero(labels != UNLABELLED))
    known = labels[labels != UNLABELLED]
    front = Narrow(problem.cut.shape)
    with seeded(problem.seed, "proxy") as random:
        proxy = nn.Sequential(front, nn.Linear(front.size, 84), nn.ReLU(), nn.Linear(84, int(labels.max()) + 1))
        epochs = min(30, _STEPS * BATCH / len(known))
        train_network(proxy, activations, known, epochs=epochs, random=random, device=problem.device)
    return proxy.requires_grad_(False), labels
