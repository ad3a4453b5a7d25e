"""How every attacker's network is trained: on the attack split, judged on a part of it that is kept aside."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.ml.batches import LazyRows, Rows, as_tensor, batch_slices, map_batches, shuffled_batches
from shredder_core.ml.layers import MAX_DENSE_INPUTS, FittedLayer, RestoreMoments
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.system.cache import concatenate_batches

VALIDATION_SHARE, MAX_VALIDATION = 0.15, 1500
_CHECKS = 4


class Learner(nn.Module):
    """A `front` that is fitted but not trained, and a trained `body`."""

    def __init__(self, front: Sequence[nn.Module], body: nn.Module, operations: float, *, rate: float = 5e-3) -> None:
        super().__init__()
        self.front, self.body = nn.Sequential(*front), body
        self.operations, self.rate = operations, rate
        self.validation_score = -math.inf
        """On validation data, once it is trained."""

    def forward(self, sent: Tensor) -> Tensor:
        return self.body(self.front(sent))

    def features(self, rows: Rows, device: torch.device) -> Rows:
        """Fit the front to `rows`, layer by layer, and give what the body will see of them."""
        for layer in self.front.to(device):
            if isinstance(layer, FittedLayer):
                layer.fit(rows)
            rows = LazyRows(layer, rows, device)
            if math.prod(rows.shape[1:]) <= MAX_DENSE_INPUTS:
                rows = concatenate_batches(map_batches(lambda batch: batch, rows))
        return rows

    def arrays(self) -> dict[str, np.ndarray]:
        """What was learned. Layers borrowed from the network are left out."""
        return state_arrays(self._own())

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        load_arrays(self._own(), arrays)
        self.eval()

    def start_from(self, other: "Learner") -> None:
        self.body.load_state_dict(other.body.state_dict())

    def _own(self) -> nn.Module:
        fitted = [layer for layer in self.front if isinstance(layer, FittedLayer | RestoreMoments)]
        return nn.ModuleList([*fitted, self.body])


@dataclass(frozen=True)
class Effort:
    batch: int
    steps: int
    min_steps: int
    operations: float
    """What the steps may cost in all. A heavy network gets fewer, down to `min_steps`."""
    max_passes: int = 60

    def plan(self, learner: Learner, rows: int) -> tuple[int, int]:
        """The batch size and the number of steps."""
        affordable = self.operations / (3 * learner.operations)
        wanted = min(self.steps * self.batch, self.max_passes * rows, affordable)
        batch = int(max(4, min(self.batch, wanted / self.min_steps)))
        return batch, max(self.min_steps, int(wanted / batch))


def validation_start(count: int) -> int:
    """The attack split's rows from here on are the attacker's validation data."""
    return count - max(1, min(MAX_VALIDATION, round(count * VALIDATION_SHARE)))


def train(
    learner: Learner,
    sent: Rows,
    targets: Rows,
    *,
    loss: Callable[[Tensor, Tensor], Tensor],
    validation_score: Callable[[Tensor, Tensor], Tensor],
    effort: Effort,
    random: torch.Generator,
    device: torch.device,
) -> float:
    """Train on `sent`, which holds one or more draws of each target's row. Gives the validation merit.

    `validation_score` scores each row of a batch, higher for better. The best of a few checkpoints is kept.
    """
    count, start = len(targets), validation_start(len(targets))
    features, body = (learner.features(sent, device), learner.body.to(device).to(memory_format=torch.channels_last))
    batch, steps = effort.plan(learner, start)
    optimiser = CosineAdam(body.parameters(), learner.rate, steps, warm_up=0.05, weight_decay=0.05)

    def read(rows: slice | np.ndarray) -> Tensor:
        values = as_tensor(features[rows], device)
        # Convolutions and pooling of few channels run about twice as fast in this layout.
        return values.contiguous(memory_format=torch.channels_last) if values.ndim == 4 else values

    @torch.no_grad()
    def validate() -> float:
        parts = batch_slices(start, count, math.prod(features.shape[1:]) + math.prod(targets.shape[1:]))
        scores = [validation_score(body(read(part)), as_tensor(targets[part], device)) for part in parts]
        return float(torch.cat(scores).cpu().double().mean())

    best, kept = -math.inf, copy.deepcopy(body.state_dict())
    checks = {round(steps * (check + 1) / _CHECKS) for check in range(_CHECKS)}
    body.train()
    for step, drawn in enumerate(islice(shuffled_batches(start * (len(sent) // count), batch, random), steps), 1):
        draw, rows = np.divmod(drawn, start)
        output = body(read(draw * count + rows))
        optimiser.minimise(loss(output, as_tensor(targets[rows], device)))
        if step in checks:
            body.eval()
            if (score := validate()) >= best:
                best, kept = score, copy.deepcopy(body.state_dict())
            body.train()
    body.load_state_dict(kept)
    learner.eval().validation_score = best
    return best
