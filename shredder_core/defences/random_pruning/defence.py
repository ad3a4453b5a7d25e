"""Random pruning: each query zeroes another random choice of channels. DISCO's baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor

from shredder_core.defences.random_pruning import PruningSettings
from shredder_core.defences.shared.pruning import by_channel, highest, where_sent
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import uniform


@dataclass(frozen=True)
class RandomPruning(Mechanism):
    ratio: float

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        scores = uniform(activation.shape[:2], random).to(activation.device)
        return by_channel(activation, highest(scores, self.ratio))

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return where_sent(activation, seen)


def fit(problem: Problem, settings: PruningSettings) -> FitResult:
    return FitResult(build(problem, settings), edge_operations=problem.cut.size)


def build(site: Site, settings: PruningSettings) -> Defence:
    return site.defended_by(RandomPruning(settings.ratio))
