"""An attacker's network, and the training loop that all the built-in attackers share.

Attackers train on the attack split. Its last rows are kept back as their validation data.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.ml.batches import LazyRows, Rows, as_tensor, batch_slices, map_batches, shuffled_batches
from shredder_core.ml.layers import MAX_DENSE_INPUTS, FittedLayer, RestoreMoments
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.system.arrays import Arrays
from shredder_core.system.cache import concatenate_batches

VALIDATION_SHARE = 0.15
MAX_VALIDATION_ROWS = 1500
_CHECKPOINTS = 4
_MIN_BATCH_SIZE = 4
# A forward and a backward pass cost about three forward passes.
_TRAINING_COST_FACTOR = 3


class AttackerNetwork(nn.Module):
    """A `front` of preprocessing layers that are fitted to the data, followed by a `body` that is trained.

    `operations` is the cost of the body's forward pass on one row.
    """

    def __init__(
        self, front: Sequence[nn.Module], body: nn.Module, operations: float, *, learning_rate: float = 5e-3
    ) -> None:
        super().__init__()
        self.front = nn.Sequential(*front)
        self.body = body
        self.operations = operations
        self.learning_rate = learning_rate
        self.validation_score = -math.inf
        """Set by `train_attacker`. Higher is better."""

    def forward(self, sent: Tensor) -> Tensor:
        return self.body(self.front(sent))

    def fit_front(self, rows: Rows, device: torch.device) -> Rows:
        """Fit the front to `rows`, layer by layer, and return its output for them."""
        for layer in self.front.to(device):
            if isinstance(layer, FittedLayer):
                layer.fit(rows)
            rows = LazyRows(layer, rows, device)
            # Narrow rows are computed once and kept. Wide ones are computed again whenever they are read.
            if math.prod(rows.shape[1:]) <= MAX_DENSE_INPUTS:
                rows = concatenate_batches(map_batches(lambda batch: batch, rows))
        return rows

    def arrays(self) -> Arrays:
        """Return all that was fitted or trained. Frozen layers copied from the cloud half are left out."""
        return state_arrays(self._stored_layers())

    def load(self, arrays: Arrays) -> None:
        """Load what `arrays` returned, and switch to evaluation mode."""
        load_arrays(self._stored_layers(), arrays)
        self.eval()

    def start_from(self, other: "AttackerNetwork") -> None:
        """Copy the body's weights from a network of the same architecture."""
        self.body.load_state_dict(other.body.state_dict())

    def _stored_layers(self) -> nn.Module:
        fitted = [layer for layer in self.front if isinstance(layer, FittedLayer | RestoreMoments)]
        return nn.ModuleList([*fitted, self.body])


class TrainingPlan(NamedTuple):
    """How one network is trained."""

    batch_size: int
    steps: int


@dataclass(frozen=True)
class TrainingLimits:
    """How much training an attacker may have."""

    batch_size: int
    steps: int
    min_steps: int
    operations: float
    """What all the steps together may cost. A heavy network gets fewer steps, and then smaller batches."""
    max_epochs: int = 60

    def plan(self, network: AttackerNetwork, rows: int) -> TrainingPlan:
        """Choose the most training within these limits for a network with this many training rows."""
        affordable_examples = self.operations / (_TRAINING_COST_FACTOR * network.operations)
        examples = min(self.steps * self.batch_size, self.max_epochs * rows, affordable_examples)
        batch_size = int(max(_MIN_BATCH_SIZE, min(self.batch_size, examples / self.min_steps)))
        return TrainingPlan(batch_size, steps=max(self.min_steps, int(examples / batch_size)))


def validation_start(rows: int) -> int:
    """Return the first row of the validation data, in an attack split of this many rows."""
    return rows - max(1, min(MAX_VALIDATION_ROWS, round(rows * VALIDATION_SHARE)))


def train_attacker(
    network: AttackerNetwork,
    sent: Rows,
    targets: Rows,
    *,
    loss: Callable[[Tensor, Tensor], Tensor],
    validation_score: Callable[[Tensor, Tensor], Tensor],
    limits: TrainingLimits,
    random: torch.Generator,
    device: torch.device,
) -> None:
    """Train `network` in place, and keep the checkpoint that scores best on the validation data.

    `sent` is [draws × n, ...]: one or more noisy draws of the n rows of `targets`, one whole draw after another.
    `validation_score` takes outputs and targets, and returns a score for each row. Higher is better.
    """
    total_rows = len(targets)
    training_rows = validation_start(total_rows)
    draws = len(sent) // total_rows
    features = network.fit_front(sent, device)
    body = network.body.to(device).to(memory_format=torch.channels_last)
    plan = limits.plan(network, training_rows)
    optimiser = CosineAdam(body.parameters(), network.learning_rate, plan.steps, warm_up=0.05, weight_decay=0.05)

    def read_features(rows: slice | np.ndarray) -> Tensor:
        values = as_tensor(features[rows], device)
        # Convolutions and pooling of few channels run about twice as fast in this layout.
        return values.contiguous(memory_format=torch.channels_last) if values.ndim == 4 else values

    @torch.no_grad()
    def validate() -> float:
        row_width = math.prod(features.shape[1:]) + math.prod(targets.shape[1:])
        scores = [
            validation_score(body(read_features(rows)), as_tensor(targets[rows], device))
            for rows in batch_slices(training_rows, total_rows, row_width)
        ]
        return float(torch.cat(scores).cpu().double().mean())

    best_score = -math.inf
    best_weights = copy.deepcopy(body.state_dict())
    checkpoint_steps = {round(plan.steps * (index + 1) / _CHECKPOINTS) for index in range(_CHECKPOINTS)}
    batches = shuffled_batches(training_rows * draws, plan.batch_size, random)
    body.train()
    for step, positions in enumerate(islice(batches, plan.steps), 1):
        draw, rows = np.divmod(positions, training_rows)
        output = body(read_features(draw * total_rows + rows))
        optimiser.minimise(loss(output, as_tensor(targets[rows], device)))
        if step in checkpoint_steps:
            body.eval()
            score = validate()
            if score >= best_score:
                best_score = score
                best_weights = copy.deepcopy(body.state_dict())
            body.train()
    body.load_state_dict(best_weights)
    network.eval()
    network.validation_score = best_score
