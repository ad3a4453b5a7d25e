"""U-Noise: a small U-Net looks at each picture, and decides how much noise each of its pixels can bear.

From Koker et al., "U-Noise: Learnable Noise Masks for Interpretable Image Segmentation" (ICIP 2021). With x the
picture, s the standard deviation of the training pixels, and ε standard Gaussian noise:

    B    = sigmoid(U(x))
    sent = x + s · (σmin + (σmax − σmin) · B) · ε
    loss = the frozen network's own loss − λ · mean log B

The whole network runs in the cloud. The noise's strength depends on the picture, so its pattern shows where the object
is. Our U works on a coarser grid than the picture's, which costs the device far less.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.defences.shared.grid import SendsOnGrid, round_to_grid, step_for
from shredder_core.defences.shared.on_input import before_whole_network
from shredder_core.defences.shared.training import channels_last, count_values, resolved_sizes, train
from shredder_core.defences.u_noise import UNoiseSettings
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.operations import count_operations
from shredder_core.ml.randomness import normal_like, seeded_generator
from shredder_core.ml.unet import unet

# U's grid is at least twice as coarse as the picture's, and has at most this side.
_MAX_GRID_SIDE = 56
_INITIAL_LOGIT = -3.0  # B starts at about 0.05, where the network's answers still give a useful gradient.
_STATISTICS_VALUES = 1 << 22
# Drawing the noise, enlarging B, and scaling and adding the noise.
_OPERATIONS_PER_VALUE = 12
_RESIDUAL_SIGMA = 0.1


class UNoise(LearnedMechanism, SendsOnGrid):
    """Adds to each picture the noise that its own mask allows. `mean` and `deviation` are each channel's."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: tuple[int, ...], value_range: float, settings: UNoiseSettings) -> None:
        super().__init__()
        channels, *self._size = shape
        self._value_range = value_range
        self._sigma_min, self._sigma_max = settings.sigma_min, settings.sigma_max
        width, stride = settings.width, max(2, math.ceil(max(self._size) / _MAX_GRID_SIDE))
        self.network = unet(channels, 1, (width, 2 * width, 4 * width), stride)
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("deviation", torch.ones(channels, 1, 1))

    @property
    def grid_step(self) -> float:
        return step_for(self._value_range)

    def logits(self, pictures: Tensor) -> Tensor:
        """Return U(x) at the pictures' own size, as [n, 1, height, width]."""
        coarse = self.network((pictures - self.mean) / self.deviation) + _INITIAL_LOGIT
        return F.interpolate(coarse, self._size, mode="bilinear")

    def sigma(self, logits: Tensor) -> Tensor:
        return self.deviation * (self._sigma_min + (self._sigma_max - self._sigma_min) * logits.sigmoid())

    def forward(self, pictures: Tensor, random: torch.Generator) -> Tensor:
        noise = self.sigma(self.logits(pictures)) * normal_like(pictures, random)
        return round_to_grid(pictures + noise, self.grid_step)

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        # σ is held fixed, or a guess could seem likely merely by asking for more noise.
        sigma = self.sigma(self.logits(activation.detach()))
        return (activation - seen) / (sigma + _RESIDUAL_SIGMA * self.deviation)


def build(site: Site, settings: UNoiseSettings) -> Defence:
    """Make the defence with a random mask."""
    return _as_defence(site, _new_mechanism(site, settings))


def fit(problem: Problem, settings: UNoiseSettings) -> FitResult:
    """Train the mask's U-Net through the frozen network."""
    mechanism = _new_mechanism(problem, settings).eval()
    inputs = problem.train.inputs
    sample = as_tensor(inputs[: 1 + _STATISTICS_VALUES // inputs[0].size], problem.device)
    mechanism.mean.copy_(sample.mean((0, 2, 3)).view(-1, 1, 1))
    mechanism.deviation.copy_(sample.std((0, 2, 3)).clamp_min(mechanism.grid_step).view(-1, 1, 1))
    defence = _as_defence(problem, mechanism)
    random = seeded_generator(problem.seed, "u-noise")

    def loss(rows: np.ndarray) -> Tensor:
        pictures = problem.read(inputs, rows)
        # Between steps the mask is measured, and must then use BatchNorm's running statistics.
        logits = mechanism.train().logits(pictures)
        mechanism.eval()
        scores = defence.cloud(pictures + mechanism.sigma(logits) * normal_like(pictures, random))
        return problem.cross_entropy(scores, rows) - settings.lambda_ * F.logsigmoid(logits).mean()

    schedule = settings.schedule(problem.cut, len(inputs), problem.effort)
    parameters: list[Tensor] = list(mechanism.parameters())
    with channels_last(problem, mechanism.network, defence.cloud):
        train(problem, settings, schedule, parameters, loss, defence)

    operations = count_operations(mechanism.network, sample[:1]) + _OPERATIONS_PER_VALUE * inputs[0].size
    return FitResult(
        defence.frozen(),
        resolved=resolved_sizes(schedule),
        parameters=count_values(parameters),
        edge_operations=operations - problem.cut.edge_operations,
        importance=lambda pictures: -mechanism.logits(pictures)[:, 0],
    )


def _new_mechanism(site: Site, settings: UNoiseSettings) -> UNoise:
    black, white = site.scenario.input_range
    return UNoise(site.scenario.input_shape, white - black, settings).to(site.device)


def _as_defence(site: Site, mechanism: UNoise) -> Defence:
    # At the input, what is sent is the cut's own activation with noise, so it has a 1/SNR and a frozen attacker.
    return site.defended_by(mechanism) if site.cut.is_input else before_whole_network(site, mechanism)
