"""Random pruning: a baseline that learns nothing.

From Singh et al., "DISCO: Dynamic and Invariant Sensitive Channel Obfuscation for Deep Neural Networks" (CVPR 2021),
which compares its learned filter with this. With a the activation:

    sent = a, with a share of its channels zeroed, chosen at random for each query
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from shredder_core.defences.random_pruning import PruningSettings
from shredder_core.defences.shared.pruning import mask_channels, top_channels_mask, unpruned_residuals
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import uniform


@dataclass(frozen=True)
class RandomPruning(Mechanism):
    """Zeroes a random `ratio` of each row's channels."""

    ratio: float

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        scores = uniform(activation.shape[:2], random).to(activation.device)
        return mask_channels(activation, top_channels_mask(scores, self.ratio))

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return unpruned_residuals(activation, seen)


def build(site: Site, settings: PruningSettings) -> Defence:
    """Make the defence from its one setting."""
    return site.defended_by(RandomPruning(settings.ratio))


def fit(problem: Problem, settings: PruningSettings) -> FitResult:
    """There is nothing to learn."""
    return FitResult(build(problem, settings), edge_operations=problem.cut.size)
