"""Laplace noise: the baseline that Shredder's learned noise has to beat. It learns nothing.

With a the activation, and RMS its root mean square over the training split:

    sent = a + scale · RMS · ε,    each element of ε ~ Laplace(0, 1)

The sum is rounded to a fine grid, since its low bits would show where the activation is zero.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.shared.grid import SendsOnGrid, round_to_grid, step_for
from shredder_core.defences.shared.laplace_distribution import noise_histogram, standard_laplace
from shredder_core.defences.shared.settings import NoiseSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.learning_record import Noise
from shredder_core.system.arrays import Arrays


@dataclass(frozen=True)
class LaplaceNoise(Mechanism, SendsOnGrid):
    """Adds independent Laplace noise to each element. `scale` is in the activation's own units."""

    scale: float
    draws_on_device = True

    @property
    def grid_step(self) -> float:
        return step_for(self.scale)

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        noise = self.scale * standard_laplace(activation.shape, random).to(activation.device)
        return round_to_grid(activation + noise, self.grid_step)

    def arrays(self) -> Arrays:
        return {"scale": np.array([self.scale])}

    def with_arrays(self, arrays: Arrays) -> Mechanism:
        return LaplaceNoise(arrays["scale"].item())


def build(site: Site, settings: NoiseSettings) -> Defence:
    """Make the defence with no noise. The stored arrays give its scale."""
    return site.defended_by(LaplaceNoise(0.0))


def fit(problem: Problem, settings: NoiseSettings) -> FitResult:
    """Scale the noise to the activation's RMS, and draw it once for the report's histogram."""
    mechanism = LaplaceNoise(settings.scale * problem.rms)
    draw = mechanism.scale * standard_laplace((problem.cut.size,), seeded_generator(problem.seed, "histogram"))
    histograms = [noise_histogram("One draw of the noise", draw)] if settings.scale else []
    return FitResult(problem.defended_by(mechanism), Noise(histograms=histograms), edge_operations=2 * problem.cut.size)
