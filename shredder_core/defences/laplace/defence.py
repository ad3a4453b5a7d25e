"""Independent Laplace noise: what Shredder's learned noise has to beat."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.shared.laplace_distribution import histogram, standard_laplace
from shredder_core.defences.shared.settings import NoiseSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.report import Noise
from shredder_core.system.arrays import Arrays


@dataclass(frozen=True)
class LaplaceNoise(Mechanism):
    scale: float

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return activation + self.scale * standard_laplace(activation.shape, random).to(activation.device)

    def arrays(self) -> Arrays:
        return {"scale": np.array([self.scale])}

    def with_arrays(self, arrays: Arrays) -> Mechanism:
        return LaplaceNoise(arrays["scale"].item())


def fit(problem: Problem, settings: NoiseSettings) -> FitResult:
    mechanism = LaplaceNoise(settings.scale * problem.rms)
    draw = mechanism(torch.zeros(problem.cut.size), seeded_generator(problem.seed, "histogram"))
    histograms = [histogram("One draw of the noise", draw)] if settings.scale else []
    return FitResult(problem.defended_by(mechanism), Noise(histograms=histograms), edge_operations=2 * problem.cut.size)


def build(site: Site, settings: NoiseSettings) -> Defence:
    return site.defended_by(LaplaceNoise(0.0))
