"""The training loop that all the built-in attackers share.

The learning rate is held until the validation score flattens, or until half of the allowed steps are spent. It then
cools to zero, which is worth as much as a good deal more training at the full rate.
"""

import copy
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from shredder_core.ml.mixed_precision import mixed_precision
from shredder_core.ml.optimiser import AdamW, Muon, minimise
from shredder_core.spec.leaks import Curve

VALIDATION_SHARE = 0.15
MAX_VALIDATION_ROWS = 1500
# A rise of less than this in the validation score, over the last third of training, counts as flat.
_FLAT_RISE = 0.002
_MIN_POINTS_TO_STOP = 8
_WARM_UP_SHARE = 0.04
# The last weights are kept unless an earlier checkpoint scored this much more. A smaller lead is usually luck.
_OVERFITTING_DROP = 0.02
# A score this far below the best means that training has diverged. It goes back to the best weights, at half the rate.
_DIVERGED_DROP = 0.3

Batch = tuple[Tensor, Tensor]
"""What the trained layers are given, and what they should output."""


def validation_start(rows: int) -> int:
    """Return how many of an attacker's rows are for training. The rest are its validation data."""
    return rows - max(1, min(MAX_VALIDATION_ROWS, round(rows * VALIDATION_SHARE)))


def has_flattened(scores: Sequence[float]) -> bool:
    """Say whether the last third of the scores is no higher than the third before it, allowing for their scatter."""
    # A few scores are compared by halves, since the last two alone differ little once the rate has cooled.
    window = max(1, len(scores) // (3 if len(scores) >= _MIN_POINTS_TO_STOP else 2))
    earlier, recent = scores[-2 * window : -window], scores[-window:]
    if not earlier:
        return False
    # On a few hundred rows, a classifier's score jumps by more from one checkpoint to the next than it rises.
    scatter = max(abs(after - before) for before, after in pairwise([*earlier, *recent]))
    return statistics.fmean(recent) - statistics.fmean(earlier) + scatter < _FLAT_RISE


def recent_gain(curves: Sequence[Curve]) -> float:
    """Return how far the best score would rise if each attacker gained again what it did in its second half."""

    def gain(curve: Curve) -> float:
        return 0 if curve.flattened else max(0, curve.scores[-1] - max(curve.scores[: (len(curve.scores) + 1) // 2]))

    return max(curve.scores[-1] + gain(curve) for curve in curves) - max(curve.scores[-1] for curve in curves)


@dataclass(frozen=True)
class Training:
    """One attacker's training, ready to run."""

    body: nn.Module
    optimisers: Sequence[AdamW | Muon]
    batches: Iterator[Batch]
    loss: Callable[[Tensor, Tensor], Tensor]
    validate: Callable[[], float]
    """Scores `body` on the validation data. Higher is better."""
    max_steps: int
    checkpoints: int
    """How many times it is validated, if it takes all of its steps."""
    hold_share: float = 0.5
    """The share of the steps that it may take before the rate starts to cool."""
    mixed_precision: bool = False

    def run(self, curve: Curve, on_checkpoint: Callable[[], None] = lambda: None) -> float:
        """Train the body in place, add its points to `curve`, and return the score of the weights that it keeps."""
        interval = max(1, self.max_steps // self.checkpoints)
        last_step = interval * self.checkpoints
        cooling_starts = interval * round(self.hold_share * self.checkpoints)
        earlier_steps = curve.steps[-1] if curve.steps else 0
        curve.max_steps = earlier_steps + last_step
        scores: list[float] = []
        best_weights = {}
        step = 0
        caution = 1.0
        while step < last_step:
            self.body.train()
            for _ in range(interval):
                step += 1
                warm_up = step / (_WARM_UP_SHARE * self.max_steps + 1)
                cooling = (last_step + 1 - step) / (last_step + 1 - cooling_starts)
                self._take_step(share_of_rate=caution * min(1, warm_up, cooling))
            self.body.eval()
            with torch.no_grad():
                score = self.validate()
            if score >= max(scores, default=score):
                best_weights = copy.deepcopy(self.body.state_dict())
            elif max(scores) - score > _DIVERGED_DROP:
                self.body.load_state_dict(best_weights)
                caution /= 2
                score = max(scores)
            scores.append(score)
            if step < cooling_starts and len(scores) >= _MIN_POINTS_TO_STOP and has_flattened(scores):
                cooling_starts = step
                last_step = step + interval * (len(scores) // 2)
            curve.steps.append(earlier_steps + step)
            curve.scores.append(score)
            on_checkpoint()
        curve.flattened = earlier_steps + last_step < curve.max_steps or has_flattened(scores)
        if max(scores) - scores[-1] > _OVERFITTING_DROP:
            self.body.load_state_dict(best_weights)
            return max(scores)
        return scores[-1]

    def _take_step(self, share_of_rate: float) -> None:
        features, targets = next(self.batches)
        if self.mixed_precision:
            with mixed_precision(features.device):
                outputs = self.body(features)
        else:
            outputs = self.body(features)
        minimise(self.loss(outputs.float(), targets), self.optimisers, share_of_rate)
