"""What the provider is asked: inputs as they are, and inputs as Cloak might send them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.cloak.defence import quietest
from shredder_core.defences.cloak.smoothing import smoothed
from shredder_core.defences.cloak_black_box.provider import Provider
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import normal_like
from shredder_core.spec.scenario import Scenario

# The inputs of one batch share a disturbance.
_BATCH_SIZE = 8
_NOISY_SHARE = 0.5
# These two are in units of the input's range.
_MAX_NOISE = 0.5
_MAX_CONSTANTS_SPREAD = 0.2
_MIN_RATIO = 0.3
_MAX_RATIO = 0.95
_MAX_SMOOTHING = 0.1

Disturbance = Callable[[Tensor], Tensor]


class Transcript(NamedTuple):
    """What the provider was asked, and what it answered."""

    inputs: Tensor
    answers: Tensor

    def followed_by(self, later: "Transcript") -> "Transcript":
        return Transcript(torch.cat([self.inputs, later.inputs]), torch.cat([self.answers, later.answers]))


def query(provider: Provider, inputs: np.ndarray, count: int, disturb: Disturbance) -> Transcript:
    """Ask about the next `count` of the inputs, each disturbed. If they run out, the first ones are used again."""
    rows = torch.arange(provider.queries, provider.queries + count) % len(inputs)
    asked = torch.cat([disturb(as_tensor(inputs[batch.numpy()])) for batch in rows.split(_BATCH_SIZE)])
    return Transcript(asked, torch.from_numpy(provider.ask(asked)))


def some_noise(scenario: Scenario, random: torch.Generator) -> Disturbance:
    """Leave half of the batches alone, and add Gaussian noise of a random strength to the others."""

    def disturb(inputs: Tensor) -> Tensor:
        if _uniform(0, 1, random) > _NOISY_SHARE:
            return inputs
        return inputs + _uniform(0, _MAX_NOISE * _span(scenario), random) * normal_like(inputs, random)

    return disturb


def some_suppression(scenario: Scenario, rho: Tensor, mean_input: Tensor, random: torch.Generator) -> Disturbance:
    """Suppress a random share of the features that bear most noise, by Cloak's ρ, to constants near their means."""
    max_smoothing = _MAX_SMOOTHING if scenario.kind == "picture" else 0

    def disturb(inputs: Tensor) -> Tensor:
        kept = quietest(smoothed(rho, _uniform(0, max_smoothing, random)), _uniform(_MIN_RATIO, _MAX_RATIO, random))
        spread = _uniform(0, _MAX_CONSTANTS_SPREAD * _span(scenario), random)
        return torch.where(kept, inputs, mean_input + spread * normal_like(inputs, random))

    return disturb


def _span(scenario: Scenario) -> float:
    low, high = scenario.input_range
    return high - low


def _uniform(low: float, high: float, random: torch.Generator) -> float:
    return low + (high - low) * float(torch.rand((), generator=random))
