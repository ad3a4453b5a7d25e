"""Training a small attacker on stored traffic, which takes seconds."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.training import Batch, Training
from shredder_core.ml.batches import DeviceRows, Rows, as_tensor, batch_slices, shuffled_batches
from shredder_core.ml.optimiser import AdamW
from shredder_core.spec.audit_plan import FIRST_PASS_WORK, TRAINING_COST_FACTOR
from shredder_core.spec.effort import Effort
from shredder_core.spec.leaks import Curve

_CHECKPOINTS = 4
_MIN_BATCH_SIZE = 4
_MAX_EPOCHS = 60
_WEIGHT_DECAY = 0.05


class TrainingPlan(NamedTuple):
    """How one network is trained."""

    batch_size: int
    steps: int


@dataclass(frozen=True)
class TrainingLimits:
    """How much training an attacker may have in one round."""

    batch_size: int
    steps: int
    min_steps: int
    operations: float
    """What all the steps together may cost. A heavy network gets fewer steps, and then smaller batches."""

    def plan(self, network: AttackerNetwork, rows: int, effort: Effort) -> TrainingPlan:
        """Choose the most training within these limits for a network with this many training rows."""
        affordable_examples = self.operations / (TRAINING_COST_FACTOR * network.operations)
        examples = min(self.steps * self.batch_size, _MAX_EPOCHS * rows, affordable_examples)
        batch_size = int(max(_MIN_BATCH_SIZE, min(self.batch_size, examples / self.min_steps)))
        steps = max(self.min_steps, examples / batch_size)
        return TrainingPlan(batch_size, int(steps * FIRST_PASS_WORK[effort]))


@dataclass(frozen=True)
class Objective:
    """What an attacker is to learn from the attack split, and how it is judged."""

    targets: Rows
    """What it should output, for each row of the split."""
    training_rows: np.ndarray
    validation_rows: np.ndarray
    loss: Callable[[Tensor, Tensor], Tensor]
    row_scores: Callable[[Tensor, Tensor], Tensor]
    """Scores each row of a batch, given the outputs and the targets. Higher is better."""
    validation_weights: Tensor | None = None
    """What each validation row counts for, if not all count the same. They add up to 1."""
    sampling_weights: Tensor | None = None
    """How often each training row is drawn, if not all equally often."""

    def batch_positions(self, draws: int, plan: TrainingPlan, random: torch.Generator) -> Tensor:
        """Return [steps, batch size] positions in `draws` copies of the training rows, one after another."""
        if self.sampling_weights is None:
            batches = shuffled_batches(draws * len(self.training_rows), plan.batch_size, random)
            return torch.as_tensor(np.stack(list(islice(batches, plan.steps))))
        weights = self.sampling_weights.repeat(draws)
        positions = torch.multinomial(weights, plan.steps * plan.batch_size, replacement=True, generator=random)
        return positions.view(plan.steps, plan.batch_size)

    def validate(self, model: Callable[[Tensor], Tensor], inputs: Rows, device: torch.device) -> float:
        """Return a model's score on the validation rows. `inputs` holds what it is given for the attack split."""
        row_width = math.prod(inputs.shape[1:]) + math.prod(self.targets.shape[1:])
        batches = [self.validation_rows[rows] for rows in batch_slices(0, len(self.validation_rows), row_width)]
        scores = [
            self.row_scores(model(as_tensor(inputs[rows], device)), as_tensor(self.targets[rows], device))
            for rows in batches
        ]
        row_scores = torch.cat(scores).cpu().double().nan_to_num()
        return float(row_scores.mean() if self.validation_weights is None else row_scores @ self.validation_weights)


def train_on_stored_traffic(
    network: AttackerNetwork,
    sent: Rows,
    objective: Objective,
    curve: Curve,
    *,
    limits: TrainingLimits,
    effort: Effort,
    random: torch.Generator,
    device: torch.device,
) -> float:
    """Train `network` in place for one round, add its points to `curve`, and return its validation score.

    `sent` is [draws × n, ...]: one or more noisy draws of the attack split's n rows, one whole draw after another.
    """
    split_rows = len(objective.targets)
    features = network.fit_front(sent, device)
    body = network.body.to(device)
    layout = _use_fastest_layout(body, as_tensor(features[:2], device))
    plan = limits.plan(network, len(objective.training_rows), effort)
    positions = objective.batch_positions(len(sent) // split_rows, plan, random)
    draws = positions // len(objective.training_rows)
    rows = torch.as_tensor(objective.training_rows)[positions % len(objective.training_rows)]

    def batches() -> Iterator[Batch]:
        stored_features = DeviceRows(features, device)
        targets = DeviceRows(objective.targets, device)
        for feature_rows, target_rows in zip((draws * split_rows + rows).to(device), rows.to(device), strict=True):
            yield layout(stored_features[feature_rows]), targets[target_rows]

    training = Training(
        body,
        [AdamW(body.parameters(), network.learning_rate, weight_decay=_WEIGHT_DECAY)],
        batches(),
        objective.loss,
        validate=lambda: objective.validate(lambda batch: body(layout(batch)), features, device),
        max_steps=plan.steps,
        checkpoints=_CHECKPOINTS,
        # A network that has had a round already loses much of it if the rate stays high for long.
        hold_share=0 if curve.steps else 0.5,
    )
    score = training.run(curve)
    network.eval()
    return score


def _use_fastest_layout(body: nn.Module, example: Tensor) -> Callable[[Tensor], Tensor]:
    """Put a body's weights in channels-last layout if it works so, and return what to apply to its inputs."""
    if example.ndim != 4:
        return Tensor.contiguous
    try:
        with torch.no_grad():
            copy.deepcopy(body).eval().to(memory_format=torch.channels_last)(channels_last(example.clone()))
    except RuntimeError:  # The body holds a user's cloud half, which may flatten its feature maps with `view`.
        return Tensor.contiguous
    body.to(memory_format=torch.channels_last)
    return channels_last


def channels_last(values: Tensor) -> Tensor:
    """Convolutions and pooling of few channels run about twice as fast in this layout."""
    return values.contiguous(memory_format=torch.channels_last) if values.ndim == 4 else values
