"""DISCO's likelihood maximisation: an untrained image prior is fitted to one intercepted query.

It needs no data. It never sees the true picture, not even to pick an iterate: the last one is the answer.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from shredder_core.ml.defence import Defence
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.randomness import seeded

STEPS = 400
_WIDTH = 16


def _prior(count: int, shape: tuple[int, ...]) -> tuple[nn.Module, Tensor]:
    """One small network for each picture, side by side as groups, and their fixed random input."""
    doublings = max(1, min(4, int(math.log2(min(shape[1:]))) - 2))
    width, layers = count * _WIDTH, []
    for level in reversed(range(doublings)):
        size = (math.ceil(shape[1] / 2**level), math.ceil(shape[2] / 2**level))
        convolution = nn.Conv2d(width, width, 3, padding=1, groups=count)
        layers += [nn.Upsample(size, mode="bilinear"), convolution, nn.GroupNorm(width, width), nn.LeakyReLU(0.2)]
    last = nn.Conv2d(width, count * shape[0], 1, groups=count)
    return nn.Sequential(*layers, last, nn.Sigmoid()), torch.randn(
        1, width, *(math.ceil(s / 2**doublings) for s in shape[1:])
    )


def maximise_likelihood(
    defence: Defence,
    seen: Tensor,
    shape: tuple[int, ...],
    span: tuple[float, float],
    *,
    steps: int = STEPS,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Tensor:
    """Pictures in [0, 1] that make `seen` likely. `span` is what black and white are to the network."""
    with seeded(0, "image prior"):
        prior, noise = (part.to(seen.device) for part in _prior(len(seen), shape))
    optimiser = CosineAdam(prior.parameters(), 0.02, steps, warm_up=0.05)  # type: ignore[union-attr]

    def pictures() -> Tensor:
        return prior(noise).reshape(len(seen), *shape)  # type: ignore[operator]

    for step in range(steps):
        residuals = defence.mechanism.residuals(defence.edge(span[0] + (span[1] - span[0]) * pictures()), seen)
        optimiser.minimise(residuals.square().flatten(1).mean(1).add(1e-12).log().sum())
        if step % 20 == 0:
            progress(step / steps)
    return pictures().detach()
