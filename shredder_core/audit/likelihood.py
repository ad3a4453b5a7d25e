"""DISCO's likelihood maximisation: an untrained image prior is fitted to one intercepted query.

The attack needs no data. It never sees the true picture, not even to choose an iterate. Every effort starts with the
same short fit. A prior that is fitted for long draws the noise too, so a picture takes further steps only until it
explains the query as well as the true picture would (Morozov's discrepancy principle).
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism, Undo
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.randomness import seeded, seeded_generator
from shredder_core.spec.extra_attacks import MIN_LIKELIHOOD_STEPS

# Progress is reported, and the noise is measured anew, at this interval.
_STEPS_PER_CHECK = 20
_NOISE_DRAWS = 12
_LEARNING_RATE = 0.02
_WARM_UP = 0.05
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
    undo: Undo | None,
    intercepted: Tensor,
    picture_shape: tuple[int, ...],
    input_range: tuple[float, float],
    steps: int,
    on_progress: Callable[[float], None],
) -> Tensor:
    """Return pictures in [0, 1] that make the intercepted queries likely, after at most `steps` steps.

    `input_range` holds the values of black and white in the network's input.
    """
    black, white = input_range
    count, device = len(intercepted), intercepted.device
    seen = undo(intercepted) if undo else intercepted
    with seeded(0, "image prior"):
        prior = _ImagePrior(count, picture_shape).to(device)
    optimiser = CosineAdam(prior.parameters(), _LEARNING_RATE, MIN_LIKELIHOOD_STEPS, warm_up=_WARM_UP)
    random = seeded_generator(0, "simulated queries")
    answers = torch.zeros(count, *picture_shape, device=device)
    least_errors = torch.full((count,), math.inf, device=device)
    noise_levels = torch.zeros(count, device=device)
    settled = torch.zeros(count, dtype=torch.bool, device=device)
    for step in range(steps):
        if step == MIN_LIKELIHOOD_STEPS:
            optimiser = CosineAdam(prior.parameters(), _LEARNING_RATE, steps - step, warm_up=_WARM_UP)
        pictures = prior()
        activations = defence.edge(black + (white - black) * pictures)
        squared_errors = defence.mechanism.residuals(activations, seen).square().flatten(1).mean(1)
        improved = ~settled & (squared_errors < least_errors)
        answers = torch.where(improved.view(-1, 1, 1, 1), pictures.detach(), answers)
        least_errors = torch.where(improved, squared_errors.detach(), least_errors)
        if step % _STEPS_PER_CHECK == 0:
            if settled.all():
                break
            on_progress(step / steps)
            if step >= MIN_LIKELIHOOD_STEPS:
                noise_levels = _noise_levels(defence.mechanism, undo, activations.detach(), random)
        settled |= least_errors < noise_levels
        # The logarithm makes each picture's gradient independent of the size of its error.
        optimiser.minimise(squared_errors.add(1e-12).log().sum())
    return answers


@torch.no_grad()
def _noise_levels(mechanism: Mechanism, undo: Undo | None, activations: Tensor, random: torch.Generator) -> Tensor:
    """Return for each activation the mean squared error that noise alone causes, by sending it several times."""
    if not mechanism.random:
        return activations.new_zeros(len(activations))
    draws = []
    for _ in range(_NOISE_DRAWS):
        sent = mechanism(activations, random)
        draws.append(mechanism.residuals(activations, undo(sent) if undo else sent).flatten(1))
    # What all draws share is a bias and no noise. Counting it would stop the attack early, and flatter the defence.
    return torch.stack(draws).var(0).mean(1)
