"""Random rounding: each value goes up or down to a coarse grid, so that its mean stays the same.

sent = step · floor(a / step + u),  u ~ Uniform[0, 1)
"""

import numpy as np
import torch
from torch import Tensor

from shredder_core.plugin import Defence, FitResult, LearnedMechanism, Problem, Site, uniform
from shredder_example_plugin import RoundingSettings

MAX_ROWS = 256


class RandomRounding(LearnedMechanism):
    """Rounds to a grid whose spacing is fitted for each channel."""

    deviation: Tensor

    def __init__(self, shape: tuple[int, ...], step: float) -> None:
        super().__init__()
        self.step = step
        # A buffer is stored with the run, and comes back in its bundle. Its shape is [channels, 1, ...].
        self.register_buffer("deviation", torch.ones(shape[0], *[1] * len(shape[1:])))

    def forward(self, activation: Tensor, random: torch.Generator) -> Tensor:
        spacing = (self.step * self.deviation).clamp_min(1e-6)
        # `uniform` is seeded in a run, and cryptographic on a deployed edge.
        offset = uniform(activation.shape, random).to(activation.device)
        return spacing * torch.floor(activation / spacing + offset)


def build(site: Site, settings: RoundingSettings) -> Defence:
    """The defence before fitting. Shredder loads a stored run's buffers into it."""
    return site.defended_by(RandomRounding(site.cut.shape, settings.step).to(site.device))


def fit(problem: Problem, settings: RoundingSettings) -> FitResult:
    """Measure each channel's deviation on some of the training split's clean activations."""
    rows = np.arange(min(MAX_ROWS, len(problem.train)))
    activations = problem.read(problem.train.activations, rows)  # [rows, channels, ...]
    deviation = activations.transpose(0, 1).flatten(1).std(1)  # [channels]

    mechanism = RandomRounding(problem.cut.shape, settings.step).to(problem.device)
    mechanism.deviation.copy_(deviation.view_as(mechanism.deviation))
    return FitResult(problem.defended_by(mechanism), edge_operations=4 * problem.cut.size)
