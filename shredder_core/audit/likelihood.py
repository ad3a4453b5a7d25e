"""DISCO's likelihood maximisation: an untrained image prior is fitted to one intercepted query.

The attack needs no data. It never sees the true picture, not even to choose an iterate: the last one is its answer.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from shredder_core.ml.defence import Defence
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.randomness import seeded

_STEPS_PER_PROGRESS_REPORT = 20
_LEARNING_RATE = 0.02
_CHANNELS_PER_PICTURE = 16
_MAX_UPSAMPLINGS = 4


class _ImagePrior(nn.Module):
    """One small generator for each picture, with a fixed random input. They run side by side as groups."""

    noise: Tensor

    def __init__(self, count: int, picture_shape: tuple[int, ...]) -> None:
        super().__init__()
        picture_channels, height, width = picture_shape
        channels = count * _CHANNELS_PER_PICTURE
        upsamplings = max(1, min(_MAX_UPSAMPLINGS, int(math.log2(min(height, width))) - 2))

        def size_after(halvings: int) -> tuple[int, int]:
            return math.ceil(height / 2**halvings), math.ceil(width / 2**halvings)

        layers: list[nn.Module] = []
        for halvings in reversed(range(upsamplings)):
            layers += [
                nn.Upsample(size_after(halvings), mode="bilinear"),
                nn.Conv2d(channels, channels, 3, padding=1, groups=count),
                nn.GroupNorm(channels, channels),
                nn.LeakyReLU(0.2),
            ]
        layers += [nn.Conv2d(channels, count * picture_channels, 1, groups=count), nn.Sigmoid()]
        self.layers = nn.Sequential(*layers)
        self.register_buffer("noise", torch.randn(1, channels, *size_after(upsamplings)))
        self._output_shape = (count, *picture_shape)

    def forward(self) -> Tensor:
        return self.layers(self.noise).reshape(self._output_shape)


def maximise_likelihood(
    defence: Defence,
    intercepted: Tensor,
    picture_shape: tuple[int, ...],
    input_range: tuple[float, float],
    steps: int,
    on_progress: Callable[[float], None],
) -> Tensor:
    """Return pictures in [0, 1] that make the intercepted queries likely.

    `input_range` holds the values of black and white in the network's input.
    """
    black, white = input_range
    with seeded(0, "image prior"):
        prior = _ImagePrior(len(intercepted), picture_shape).to(intercepted.device)
    optimiser = CosineAdam(prior.parameters(), _LEARNING_RATE, steps, warm_up=0.05)
    for step in range(steps):
        activations = defence.edge(black + (white - black) * prior())
        squared_errors = defence.mechanism.residuals(activations, intercepted).square().flatten(1).mean(1)
        # The logarithm makes each picture's gradient independent of the size of its error.
        optimiser.minimise(squared_errors.add(1e-12).log().sum())
        if step % _STEPS_PER_PROGRESS_REPORT == 0:
            on_progress(step / steps)
    return prior().detach()
