"""A small network that learns to imitate the provider."""

import math
from itertools import islice

import torch
from torch import Tensor, nn

from shredder_core.defences.cloak_black_box.queries import Transcript
from shredder_core.ml.batches import shuffled_batches
from shredder_core.ml.masks import MaskScores
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.task import Scoring
from shredder_core.ml.unet import unet

_FIRST_WIDTH = 16
_MAX_WIDTH = 64
_SMALLEST_SIDE = 4
_DENSE_WIDTH = 128
_UNET_WIDTHS = (12, 24, 36)
_BATCH_SIZE = 64
_LEARNING_RATE = 0.004
_WARM_UP_SHARE = 0.05
_WEIGHT_DECAY = 0.05


class Substitute(nn.Module):
    """A network that owes nothing to the real one, but takes the same inputs and gives scores of the same form."""

    def __init__(self, input_shape: tuple[int, ...], input_range: tuple[float, float], scoring: Scoring) -> None:
        super().__init__()
        self._middle = sum(input_range) / 2
        self._half_range = (input_range[1] - input_range[0]) / 2 or 1.0
        outputs = len(scoring.names)
        if scoring.takes_maps:
            segmenter = unet(input_shape[0], outputs, _UNET_WIDTHS, stride=2)
            self.layers = nn.Sequential(segmenter, MaskScores((input_shape[1], input_shape[2])))
        else:
            self.layers = _classifier(input_shape, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers((inputs - self._middle) / self._half_range)


def _classifier(input_shape: tuple[int, ...], outputs: int) -> nn.Sequential:
    """Make strided convolutions, if the input has sides, and then two dense layers."""
    channels, *sides = input_shape
    layers: list[nn.Module] = []
    width = _FIRST_WIDTH
    while 1 <= len(sides) <= 2 and max(sides) > _SMALLEST_SIDE:
        convolution = nn.Conv2d if len(sides) == 2 else nn.Conv1d
        layers += [convolution(channels, width, 3, stride=2, padding=1), nn.ReLU()]
        channels, width = width, min(_MAX_WIDTH, 2 * width)
        sides = [math.ceil(side / 2) for side in sides]
    features = channels * math.prod(sides)
    return nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(features, _DENSE_WIDTH), nn.ReLU(), nn.Linear(_DENSE_WIDTH, outputs)
    )


def train_substitute(
    substitute: Substitute, transcript: Transcript, scoring: Scoring, steps: int, random: torch.Generator
) -> None:
    """Train the substitute, in place, to give the provider's answers."""
    substitute.train().requires_grad_(True)
    device = next(substitute.parameters()).device
    optimiser = CosineAdam(
        substitute.parameters(), _LEARNING_RATE, steps, warm_up=_WARM_UP_SHARE, weight_decay=_WEIGHT_DECAY
    )
    for rows in islice(shuffled_batches(len(transcript.inputs), _BATCH_SIZE, random), steps):
        scores = substitute(transcript.inputs[rows].to(device))
        optimiser.minimise(scoring.loss(scores, transcript.answers[rows].to(device)))
