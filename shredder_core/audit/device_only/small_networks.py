"""Untrained networks that are as large as a number of operations allows. They read inputs or frozen layers' outputs."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit.device_only.candidate import largest_fitting
from shredder_core.ml.layers import Standardise, StandardiseChannels
from shredder_core.ml.operations import count_operations
from shredder_core.ml.portable import adaptive_average

Grid = tuple[int, int]
_MAX_CONVOLUTION_WIDTH = 128
_MAX_DENSE_WIDTH = 512
_MIN_WIDTH = 8
_MIN_HEAD_WIDTH = 16
# A convolutional network needs a side this long, and reads at most this many positions.
_MIN_INPUT_SIDE = 16
_MAX_INPUT_POSITIONS = 128 * 128
_MAX_HEAD_POSITIONS = 64
_MAX_DENSE_INPUTS = 4096
_WHITENING_RIDGE = 0.01
_WHITENING_ROWS = 200


class Sized(NamedTuple):
    """A network with what it costs."""

    network: nn.Module
    operations: int


class AsGrid(nn.Module):
    """Gives rows the shape [channels, height, width], and averages them down to `grid`. A signal has a height of 1."""

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self._grid = grid

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows.reshape(len(rows), *_grid_shape(rows)).float()
        return rows if rows.shape[2:] == self._grid else adaptive_average(rows, self._grid)


class _WhitenedConvolution(nn.Conv2d):
    """A strided first layer that learns on whitened patches, which is faster. The whitening is part of its weights."""

    whitening: Tensor

    def __init__(self, channels: int, width: int, grid: Grid) -> None:
        kernel = _per_axis(grid, 4, 1)
        super().__init__(channels, width, kernel, _per_axis(grid, 2, 1), _per_axis(grid, 1, 0), bias=False)
        self.register_buffer("whitening", torch.eye(self.weight[0].numel()))

    def fit(self, rows: Tensor) -> None:
        patches = F.unfold(rows[:_WHITENING_ROWS], self.kernel_size, stride=self.kernel_size)
        patches = patches.transpose(1, 2).flatten(0, 1).nan_to_num()
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        self.whitening.copy_(axes * (variances.clamp_min(0) + _WHITENING_RIDGE).rsqrt() @ axes.T)

    def forward(self, input: Tensor) -> Tensor:
        weight = (self.weight.flatten(1) @ self.whitening).view(self.weight.shape)
        return self._conv_forward(input, weight.contiguous(memory_format=torch.channels_last), None)


def convolutional_network(sample: Tensor, classes: int, allowed: int) -> Sized | None:
    """Make four convolutions and a dense layer for inputs like `sample`. None if too few operations are allowed.

    It reads the finest grid at which it can be about half as wide as that grid's side.
    """
    channels, *sides = _grid_shape(sample)
    for grid in _grids((sides[0], sides[1]), _MAX_INPUT_POSITIONS):
        if max(grid) < _MIN_INPUT_SIDE:
            break
        build = partial(_convolutions, channels, grid, classes)
        min_width = max(_MIN_WIDTH, math.isqrt(math.prod(grid)) // 2)
        if sized := _widest(build, sample, allowed, min_width, _MAX_CONVOLUTION_WIDTH):
            return sized
    return None


def convolutional_head(sample: Tensor, classes: int, allowed: int) -> Sized | None:
    """Make two convolutions and a dense layer for features like `sample`. None if they have no grid, or do not fit."""
    channels, *sides = _grid_shape(sample)
    for grid in _grids((sides[0], sides[1]), _MAX_HEAD_POSITIONS):
        if max(grid) < 4:
            break
        build = partial(_head, channels, grid, classes)
        if sized := _widest(build, sample, allowed, _MIN_HEAD_WIDTH, _MAX_CONVOLUTION_WIDTH):
            return sized
    return None


def dense_network(sample: Tensor, classes: int, allowed: int, *, hidden_layers: int) -> Sized | None:
    """Make dense layers on the finest grid that leaves room for them, or else one dense layer alone."""
    channels, *sides = _grid_shape(sample)
    grids = list(_grids((sides[0], sides[1]), max(1, _MAX_DENSE_INPUTS // channels)))
    for grid in grids if hidden_layers else ():
        if grid != grids[0] and math.prod(grid) < _MAX_HEAD_POSITIONS // 2:
            break
        build = partial(_dense, channels, grid, classes, hidden_layers)
        min_width = max(_MIN_WIDTH, math.isqrt(math.prod(grid)) * 2)
        if sized := _widest(build, sample, allowed, min_width, _MAX_DENSE_WIDTH):
            return sized
    for grid in grids:
        if sized := _widest(partial(_dense, channels, grid, classes, 0), sample, allowed, 1, 1):
            return sized
    return None


def _widest(build: Callable[[int], nn.Sequential], sample: Tensor, allowed: int, low: int, high: int) -> Sized | None:
    """Build the widest network that fits, with its input layers fitted to the sample."""
    width = largest_fitting(lambda width: count_operations(build(width), sample[:1]) <= allowed, low, high)
    if width is None:
        return None
    network = build(width)
    rows = sample
    with torch.no_grad():
        for layer in network[:3]:
            if isinstance(layer, Standardise | _WhitenedConvolution):
                layer.fit(rows)
            if not list(layer.parameters()):
                rows = layer(rows)
    return Sized(network.to(memory_format=torch.channels_last), count_operations(network, sample[:1]))


def _convolutions(channels: int, grid: Grid, classes: int, width: int) -> nn.Sequential:
    layers = [AsGrid(grid), StandardiseChannels((channels, *grid)), _WhitenedConvolution(channels, width, grid)]
    grid = _halved(grid)
    layers += [nn.MaxPool2d(_per_axis(grid, 2, 1)), nn.BatchNorm2d(width), nn.ReLU()]
    grid = _halved(grid)
    layers += _block(width, 3 * width // 2, grid, pool=False)
    layers += _block(3 * width // 2, 7 * width // 4, grid, pool=True)
    grid = _halved(grid)
    layers += _block(7 * width // 4, 2 * width, grid, pool=False)
    return nn.Sequential(*layers, *_scores(2 * width, grid, classes))


def _head(channels: int, grid: Grid, classes: int, width: int) -> nn.Sequential:
    layers = [AsGrid(grid), StandardiseChannels((channels, *grid)), *_block(channels, width, grid, pool=True)]
    grid = _halved(grid)
    return nn.Sequential(
        *layers, *_block(width, 3 * width // 2, grid, pool=False), *_scores(3 * width // 2, grid, classes)
    )


def _dense(channels: int, grid: Grid, classes: int, hidden_layers: int, width: int) -> nn.Sequential:
    features = channels * math.prod(grid)
    layers = [AsGrid(grid), Standardise((channels, *grid)), nn.Flatten()]
    for _ in range(hidden_layers):
        layers += [nn.Linear(features, width), nn.ReLU()]
        features = width
    return nn.Sequential(*layers, nn.Linear(features, classes))


def _block(channels: int, width: int, grid: Grid, *, pool: bool) -> list[nn.Module]:
    """Pooling comes straight after the convolution, so that the other layers have fewer values to work on."""
    convolution = nn.Conv2d(channels, width, _per_axis(grid, 3, 1), padding=_per_axis(grid, 1, 0), bias=False)
    pooling = [nn.MaxPool2d(_per_axis(grid, 2, 1))] if pool else []
    return [convolution, *pooling, nn.BatchNorm2d(width), nn.ReLU()]


def _scores(channels: int, grid: Grid, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]


def _grid_shape(rows: Tensor) -> tuple[int, int, int]:
    """Read rows of any shape as [channels, height, width]."""
    shape = rows.shape[1:]
    if len(shape) < 3:
        return shape[0], 1, math.prod(shape[1:])
    return math.prod(shape[:-2]), shape[-2], shape[-1]


def _grids(sides: Grid, max_positions: int) -> Iterator[Grid]:
    """Yield ever coarser grids of about the same proportions, down to a single position."""
    scale = 1.0
    previous = None
    while previous != (1, 1):
        grid = (max(1, round(scale * sides[0])), max(1, round(scale * sides[1])))
        if grid != previous and math.prod(grid) <= max_positions:
            yield grid
        previous = grid
        scale *= math.sqrt(0.5)


def _per_axis(grid: Grid, value: int, otherwise: int) -> Grid:
    """Give each axis `value`, unless it has a single position."""
    return (value if grid[0] > 1 else otherwise, value if grid[1] > 1 else otherwise)


def _halved(grid: Grid) -> Grid:
    return max(1, grid[0] // 2), max(1, grid[1] // 2)
