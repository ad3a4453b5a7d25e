"""The networks that recover a signal or a row of numbers. Each gives [channels, time]."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.residual import Width
from shredder_core.ml.layers import Standardise, dense_input_layers

Shape = tuple[int, ...]

_LEARNING_RATE = 4e-3
_RESIDUAL_LEARNING_RATE = 3e-3
_RESIDUAL_BLOCKS = 4
# A dense decoder's output is a matrix with a row for each value, so a longer signal is drawn coarsely and stretched.
_MAX_DENSE_OUTPUTS = 4096


class _Residual(nn.Module):
    """Two layers that are added to their input."""

    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(first, nn.GELU(), second)

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.layers(features), alpha=0.5)


class _WithLinearPath(nn.Module):
    """A network beside one linear layer. An early cut is often nearly linear, which a network learns slowly."""

    def __init__(self, network: nn.Module, linear: nn.Linear | nn.Conv1d) -> None:
        super().__init__()
        self.linear = linear
        self.network = network
        nn.init.zeros_(linear.weight)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features) + self.network(features)


class _ToSignal(nn.Module):
    """Takes `zoom` steps of every channel at each position, lays them out in time, and gives them the right length."""

    def __init__(self, shape: Shape, zoom: int) -> None:
        super().__init__()
        self._shape = shape
        self._zoom = zoom

    def forward(self, output: Tensor) -> Tensor:
        channels, steps = self._shape
        signal = output.reshape(len(output), channels, self._zoom, -1).transpose(2, 3).flatten(2)
        return signal[:, :, :steps] if signal.shape[2] >= steps else F.interpolate(signal, steps, mode="linear")


def dense(sent_shape: Shape, shape: Shape, width: int = 256, blocks: int = 1) -> AttackerNetwork:
    """Build a multi-layer perceptron on the whitened activation."""
    front, features = dense_input_layers(sent_shape, whiten_long=True)
    outputs = shape[0] * max(1, min(shape[1], _MAX_DENSE_OUTPUTS // shape[0]))
    hidden = [_Residual(nn.Linear(width, width), nn.Linear(width, width)) for _ in range(blocks)]
    network = nn.Sequential(nn.Linear(features, width), *hidden, nn.GELU(), nn.Linear(width, outputs))
    # With more inputs and outputs than this, the linear path would be by far the largest layer.
    if features * outputs <= 2**20:
        network = nn.Sequential(_WithLinearPath(network, nn.Linear(features, outputs)))
    operations = 2 * sum(layer.weight.numel() for layer in network.modules() if isinstance(layer, nn.Linear))
    return AttackerNetwork(
        front, nn.Sequential(*network, _ToSignal(shape, 1)), operations, learning_rate=_LEARNING_RATE
    )


def convolutional(sent_shape: Shape, shape: Shape, width: int = 64, blocks: int = 1) -> AttackerNetwork:
    """Build a decoder that works at the activation's resolution, and gives a few steps for each of its positions."""
    sent_channels, positions = sent_shape
    channels, steps = shape
    zoom = max(1, round(steps / positions))
    # Unpadded convolutions trim both ends. Padding them back lines each position up with its steps.
    missing = max(0, math.ceil(steps / zoom) - positions)

    def convolution(inputs: int, outputs: int, size: int = 5) -> nn.Conv1d:
        return nn.Conv1d(inputs, outputs, size, padding="same")

    hidden = [_Residual(convolution(width, width), convolution(width, width, 3)) for _ in range(blocks)]
    network = nn.Sequential(
        convolution(sent_channels, width), *hidden, nn.GELU(), convolution(width, channels * zoom, 3)
    )
    body = nn.Sequential(
        nn.ZeroPad1d((missing // 2, missing - missing // 2)),
        _WithLinearPath(network, convolution(sent_channels, channels * zoom)),
        _ToSignal(shape, zoom),
    )
    weights = sum(layer.weight.numel() for layer in body.modules() if isinstance(layer, nn.Conv1d))
    return AttackerNetwork([Standardise(sent_shape)], body, 2 * weights * positions, learning_rate=_LEARNING_RATE)


def residual(sent_shape: Shape, shape: Shape, width: int) -> AttackerNetwork:
    """Build the second pass's decoder, which is the first that suits, made wider and deeper."""
    if _keeps_time(sent_shape, shape):
        network = convolutional(sent_shape, shape, 2 * width, _RESIDUAL_BLOCKS)
    else:
        network = dense(sent_shape, shape, 8 * width, _RESIDUAL_BLOCKS // 2)
    body = nn.Sequential(Width(width), network.body)
    return AttackerNetwork(list(network.front), body, learning_rate=_RESIDUAL_LEARNING_RATE)


BUILDERS = {"dense": dense, "convolutional": convolutional}
"""By the names that reports, artefacts and the cache hold."""


def architectures_for(sent_shape: Shape, shape: Shape) -> list[str]:
    """Return the names of the first pass's architectures that suit what is sent."""
    return ["convolutional", "dense"] if _keeps_time(sent_shape, shape) else ["dense"]


def _keeps_time(sent_shape: Shape, shape: Shape) -> bool:
    """Say whether what is sent is [channels, positions], with positions that stand for the signal's steps."""
    return len(sent_shape) == 2 and 1 < sent_shape[1] <= shape[1]
