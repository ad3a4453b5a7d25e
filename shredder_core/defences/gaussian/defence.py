"""Independent Gaussian noise. Nothing is learned."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.shared.settings import NoiseSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import normal_like
from shredder_core.system.arrays import Arrays


@dataclass(frozen=True)
class GaussianNoise(Mechanism):
    deviation: float

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return activation + self.deviation * normal_like(activation, random)

    def arrays(self) -> Arrays:
        return {"deviation": np.array([self.deviation])}

    def with_arrays(self, arrays: Arrays) -> Mechanism:
        return GaussianNoise(arrays["deviation"].item())


def fit(problem: Problem, settings: NoiseSettings) -> FitResult:
    return FitResult(
        problem.defended_by(GaussianNoise(settings.scale * problem.rms)), edge_operations=2 * problem.cut.size
    )


def build(site: Site, settings: NoiseSettings) -> Defence:
    return site.defended_by(GaussianNoise(0.0))
