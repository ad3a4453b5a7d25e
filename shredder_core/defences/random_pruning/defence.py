"""Random pruning: each query zeroes another random choice of channels. DISCO's baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor

from shredder_core.ml.defence import Arrays, Defence, Fit, Mechanism, Problem, Site
from shredder_core.ml.randomness import uniform
from shredder_core.spec.settings import PruningSettings


def highest(scores: Tensor, ratio: float) -> Tensor:
    """[n, channels]: 1 for each row's best channels, and 0 for the `ratio` that go. One always stays."""
    kept = max(1, round((1 - ratio) * scores.shape[1]))
    return torch.zeros_like(scores).scatter_(1, scores.topk(kept).indices, 1.0)


def by_channel(activation: Tensor, factors: Tensor) -> Tensor:
    return activation * factors.view(*factors.shape, *(1 for _ in activation.shape[2:]))


def where_sent(activation: Tensor, seen: Tensor) -> Tensor:
    """A channel that arrives all zero says nothing of its values."""
    arrived = seen.reshape(*seen.shape[:2], -1).abs().amax(2) > 0
    return by_channel(activation - seen, arrived.float())


@dataclass(frozen=True)
class RandomPruning(Mechanism):
    ratio: float

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        scores = uniform(activation.shape[:2], random).to(activation.device)
        return by_channel(activation, highest(scores, self.ratio))

    def mismatch(self, activation: Tensor, seen: Tensor) -> Tensor:
        return where_sent(activation, seen)


def fit(problem: Problem, settings: PruningSettings) -> Fit:
    return Fit(restore(problem, settings, {}), edge_operations=problem.cut.size)


def restore(site: Site, settings: PruningSettings, arrays: Arrays) -> Defence:
    return site.defended_by(RandomPruning(settings.ratio))
