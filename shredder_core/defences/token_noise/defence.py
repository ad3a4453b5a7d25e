"""Token noise: the mechanism of dχ-privacy, applied to each token's vector.

From Feyisetan et al., "Privacy- and Utility-Preserving Textual Analysis via Calibrated Multivariate Perturbations"
(WSDM 2020). With a the vector of d values, and u a direction that is uniform on the sphere:

    sent = a + r · u,    r ~ Gamma(d, 1/η)

The noise's density is then proportional to exp(−η · its norm), and its mean norm is d / η.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.defences.shared.grid import SendsOnGrid, round_to_grid, step_for
from shredder_core.defences.token_noise import TokenNoiseSettings
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import exponential, normal_like
from shredder_core.system.arrays import Arrays

# Two random numbers, the norm of the direction, the scaling and the sum.
_OPERATIONS_PER_VALUE = 5


@dataclass(frozen=True)
class TokenNoise(Mechanism, SendsOnGrid):
    """Adds noise to [n, width, tokens]. `mean_norm` is d / η, in the activation's own units."""

    mean_norm: float
    width: int

    @property
    def grid_step(self) -> float:
        return step_for(self.mean_norm / math.sqrt(self.width))

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        direction = F.normalize(normal_like(activation, random), dim=1)
        # The sum of d exponential numbers is Gamma(d, 1).
        radius = self.mean_norm * exponential(activation.shape, random).mean(1, keepdim=True).to(activation.device)
        return round_to_grid(activation + radius * direction, self.grid_step)

    def arrays(self) -> Arrays:
        return {"mean_norm": np.array([self.mean_norm])}

    def with_arrays(self, arrays: Arrays) -> Mechanism:
        return TokenNoise(arrays["mean_norm"].item(), self.width)


def build(site: Site, settings: TokenNoiseSettings) -> Defence:
    """Make the defence with no noise. The stored arrays give its norm."""
    return site.defended_by(TokenNoise(0.0, site.cut.shape[0]))


def fit(problem: Problem, settings: TokenNoiseSettings) -> FitResult:
    """Work out η from the scale, or the scale from η."""
    width = problem.cut.shape[0]
    token_norm = problem.rms * math.sqrt(width)
    mean_norm = width / settings.eta if settings.eta else settings.scale * token_norm
    resolved = {"scale": mean_norm / token_norm} if settings.eta else {}
    if mean_norm:
        resolved["eta"] = float(f"{width / mean_norm:.4g}")
    defence = problem.defended_by(TokenNoise(mean_norm, width))
    return FitResult(defence, resolved=resolved, edge_operations=_OPERATIONS_PER_VALUE * problem.cut.size)
