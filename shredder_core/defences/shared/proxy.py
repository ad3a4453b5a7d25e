"""The defender's own attackers. They guide learning and never grade it."""

import math

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.data.splits import take_rows
from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Problem
from shredder_core.ml.distances import as_points
from shredder_core.ml.layers import PooledFlatten
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.randomness import seeded
from shredder_core.networks.training import BATCH, train_network
from shredder_core.spec.scenario import UNLABELLED

_STEPS = 800


def private_proxy(problem: Problem) -> tuple[nn.Module, np.ndarray]:
    """A frozen classifier trained on the clean training activations, and their private labels."""
    activations, labels = problem.train.activations, _labels(problem)
    if (labels == UNLABELLED).any():
        activations = take_rows(activations, np.flatnonzero(labels != UNLABELLED))
    known = labels[labels != UNLABELLED]
    front = PooledFlatten(problem.cut.shape)
    with seeded(problem.seed, "proxy") as random:
        proxy = nn.Sequential(front, nn.Linear(front.size, 84), nn.ReLU(), nn.Linear(84, int(labels.max()) + 1))
        epochs = min(30, _STEPS * BATCH / len(known))
        train_network(proxy, activations, known, epochs=epochs, random=random, device=problem.device)
    return proxy.requires_grad_(False), labels


class ProxyAdversary:
    """A proxy attacker that keeps learning while the defence learns against it."""

    def __init__(self, problem: Problem, steps: int, *, of_input: bool = False) -> None:
        self._problem, self._of_input, narrow = problem, of_input, PooledFlatten(problem.cut.shape)
        outputs = self.truth(np.arange(2)).shape[1] if of_input else int(_labels(problem).max()) + 1
        with seeded(problem.seed, "sparring"):
            # It standardises each batch, or shrinking the activation would be enough to fool it.
            layers = (
                narrow,
                nn.BatchNorm1d(narrow.size, 1e-6),
                nn.Linear(narrow.size, 128),
                nn.ReLU(),
                nn.Linear(128, outputs),
            )
        self.network = nn.Sequential(*layers).to(problem.device)
        # It never slows down, so that the defence cannot win by outlasting it.
        self._optimiser = CosineAdam(self.network.parameters(), 3e-3, 100 * steps)
        self.classes = outputs

    def truth(self, rows: np.ndarray) -> Tensor:
        """The private labels, or a small copy of the inputs."""
        if not self._of_input:
            return self._problem.read(_labels(self._problem), rows)
        inputs = self._problem.read(self._problem.train.inputs, rows)
        return F.adaptive_avg_pool2d(inputs, 16).flatten(1) if inputs.ndim == 4 else as_points(inputs)

    def losses(self, sent: Tensor, rows: np.ndarray) -> Tensor:
        """[n]. Rows without a private label give zero."""
        guess, truth = self.network(sent), self.truth(rows)
        if self._of_input:
            return (guess - truth).square().mean(1) / truth.var(0).mean().clamp_min(1e-12)
        return F.cross_entropy(guess, truth, ignore_index=UNLABELLED, reduction="none")

    def confusion(self, sent: Tensor, rows: np.ndarray) -> Tensor:
        """Its mean loss, capped for each row at a guess's. Past that, being wrong would itself tell."""
        return self.losses(sent, rows).clamp(max=2 if self._of_input else math.log(self.classes)).mean()

    def practise(self, sent: Tensor, rows: np.ndarray) -> None:
        self._optimiser.minimise(self.losses(sent.detach(), rows).mean())


def _labels(problem: Problem) -> np.ndarray:
    if problem.train.private is None:
        raise ShredderError("This defence needs private labels, and the data has none.")
    return problem.train.private
