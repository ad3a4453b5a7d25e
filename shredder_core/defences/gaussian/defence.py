"""Gaussian noise: a baseline that learns nothing.

With a the activation, and RMS its root mean square over the training split:

    sent = a + scale · RMS · ε,    ε ~ N(0, I)

The sum is rounded to a fine grid, since its low bits would show where the activation is zero.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.shared.grid import SendsOnGrid, round_to_grid, step_for
from shredder_core.defences.shared.settings import NoiseSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import normal_like
from shredder_core.system.arrays import Arrays


@dataclass(frozen=True)
class GaussianNoise(Mechanism, SendsOnGrid):
    """Adds independent Gaussian noise to each element. `deviation` is in the activation's own units."""

    deviation: float
    draws_on_device = True

    @property
    def grid_step(self) -> float:
        return step_for(self.deviation)

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return round_to_grid(activation + self.deviation * normal_like(activation, random), self.grid_step)

    def arrays(self) -> Arrays:
        return {"deviation": np.array([self.deviation])}

    def with_arrays(self, arrays: Arrays) -> Mechanism:
        return GaussianNoise(arrays["deviation"].item())


def build(site: Site, settings: NoiseSettings) -> Defence:
    """Make the defence with no noise. The stored arrays give its deviation."""
    return site.defended_by(GaussianNoise(0.0))


def fit(problem: Problem, settings: NoiseSettings) -> FitResult:
    """Scale the noise to the activation's RMS."""
    mechanism = GaussianNoise(settings.scale * problem.rms)
    return FitResult(problem.defended_by(mechanism), edge_operations=2 * problem.cut.size)
