"""The residual networks of the second pass. Each takes whatever is sent as a grid of channels."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.decoders import TokensToGrid, clip_to_picture, shape_as_grid
from shredder_core.ml.layers import StandardiseChannels, WhitenChannels, dense_input_layers, is_spatial
from shredder_core.spec.audit_plan import MAX_CLASSIFIER_POSITIONS
from shredder_core.system.arrays import Arrays

RESIDUAL = "residual"
"""The name that reports, artefacts and the cache hold."""

_LEARNING_RATE = 3e-3
_DECODER_BLOCKS = 3
_MIN_DECODER_WIDTH = 24
# A decoder's blocks work on a grid whose sides are at most this many times shorter than the picture's, and its last
# layer outputs a patch of pixels of at most this side for each position.
_PATCH_SIDE = 4
# A decoder is twice as wide on a grid that is this many times shorter than the picture, or more.
_COARSE_ZOOM = 16
_FINAL_CLASSIFIER_POSITIONS = 16
# A first layer reads more channels than this one position at a time.
_MAX_CHANNELS_FOR_3X3 = 64


class _Block(nn.Module):
    """Two convolutions that are added to their input."""

    def __init__(self, width: int, kernel: tuple[int, int] = (3, 3), *, batch_norm: bool = False) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(width, width, kernel, padding="same", bias=not batch_norm),
            nn.BatchNorm2d(width) if batch_norm else nn.Identity(),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, kernel, padding="same"),
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.layers(features), alpha=0.5)


class Width(nn.Module):
    """Holds a network's width among its weights, so that it can be built again in order to load them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("residual_width", torch.tensor([width]))

    def forward(self, features: Tensor) -> Tensor:
        return features


def stored_width(arrays: Arrays) -> int:
    """Return the width of the network whose weights these are."""
    return next(int(array[0]) for name, array in arrays.items() if name.endswith("residual_width"))


class _AsGrid(nn.Module):
    """Reshapes each row."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._shape = shape

    def forward(self, values: Tensor) -> Tensor:
        return values.reshape(len(values), *self._shape)


class _MeanAndMaximum(nn.Module):
    """Pools over all positions. The maximum keeps what shows in only one place, such as a word."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1)


class _PositionBias(nn.Module):
    """Adds a learned value at each position, by which convolutions can tell where they are in an aligned picture."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(1, *shape))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.bias.to(features.dtype)


class _ToPicture(nn.Module):
    """Crops a decoder's output to the picture's size, and brings it into [0, 1]."""

    def __init__(self, picture_shape: tuple[int, ...]) -> None:
        super().__init__()
        self._size = picture_shape[1:]

    def forward(self, output: Tensor) -> Tensor:
        cropped = F.pad(output, _centred_padding(output.shape[2:], self._size))
        return clip_to_picture(0.45 + cropped.float() / 4)


def classifier(sent_shape: tuple[int, ...], outputs: int, width: int, bias: Tensor | None = None) -> AttackerNetwork:
    """Build a network that halves the grid until it is small, pools it, and gives `outputs` scores."""
    front: list[nn.Module]
    if math.prod(sent_shape[1:]) == 1:
        front, channels = dense_input_layers(sent_shape, whiten_long=True)
        front.append(_AsGrid((channels, 1, 1)))
        grid = (1, 1)
        first_width = 4 * width  # With one position, the layers cost next to nothing.
    else:
        channels = sent_shape[0]
        grid = (math.prod(sent_shape[1:-1]), sent_shape[-1])
        # Whitening the channels, which helps a decoder, cost a classifier two points on CIFAR-10.
        front = [_AsGrid((channels, *grid)), StandardiseChannels((channels, *grid))]
        first_width = width

    def kernel() -> tuple[int, int]:
        return (3 if grid[0] > 1 else 1, 3 if grid[1] > 1 else 1)

    def convolution(inputs: int, outputs: int, size: tuple[int, int], stride: int) -> list[nn.Module]:
        padding = (size[0] // 2, size[1] // 2)
        return [nn.Conv2d(inputs, outputs, size, stride, padding, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)]

    # The first layer brings a large grid down at once, with a kernel that covers its stride.
    stride = 1
    while math.prod(math.ceil(side / stride) for side in grid) > MAX_CLASSIFIER_POSITIONS:
        stride *= 2
    first_side = max(stride // 2 * 2 + 1, 3 if channels <= _MAX_CHANNELS_FOR_3X3 else 1)
    first_kernel = (first_side if grid[0] > 1 else 1, first_side if grid[1] > 1 else 1)
    layers = [Width(width), *convolution(channels, first_width, first_kernel, stride)]
    grid = (math.ceil(grid[0] / stride), math.ceil(grid[1] / stride))
    channels = first_width
    layers.append(_Block(channels, kernel(), batch_norm=True))
    while math.prod(grid) > _FINAL_CLASSIFIER_POSITIONS:
        layers += [*convolution(channels, 2 * width, kernel(), stride=1), nn.MaxPool2d(2, ceil_mode=True)]
        grid = (math.ceil(grid[0] / 2), math.ceil(grid[1] / 2))
        channels = 2 * width
        layers.append(_Block(channels, kernel(), batch_norm=True))
    last = nn.Linear(2 * channels, outputs)
    last.weight.data /= 10
    if bias is not None:
        last.bias.data.copy_(bias)
    body = nn.Sequential(*layers, nn.BatchNorm2d(channels), nn.ReLU(), _MeanAndMaximum(), nn.Dropout(0.2), last)
    return AttackerNetwork(front, body, learning_rate=_LEARNING_RATE)


def picture_classifier(sent_shape: tuple[int, ...], outputs: int, width: int) -> AttackerNetwork:
    """Build a `classifier` for a picture's activation, which may be a vision transformer's tokens."""
    network = classifier(shape_as_grid(sent_shape), outputs, width)
    if shape_as_grid(sent_shape) != sent_shape:
        network.front.insert(0, TokensToGrid())
    return network


def decoder(sent_shape: tuple[int, ...], picture_shape: tuple[int, ...], width: int) -> AttackerNetwork:
    """Build a network that works at the activation's resolution, and then doubles it with PixelShuffle.

    It has no BatchNorm, which made it slower and no better on batches as small as a photograph's.
    """
    picture_channels, *picture_size = picture_shape
    grid_shape = shape_as_grid(sent_shape)
    is_grid = is_spatial(grid_shape)
    # The zoom is how many pixels one position stands for, along each side. A vector becomes a grid of about 4×4.
    sent_size = grid_shape[1:] if is_grid else (4, 4)
    sent_zoom = 2 ** max(0, int(math.log2(min(picture_size[0] / sent_size[0], picture_size[1] / sent_size[1]))))
    zoom = max(_PATCH_SIDE, sent_zoom)
    grid = tuple(math.ceil(side / zoom) for side in picture_size)
    channels = 2 * width if zoom >= _COARSE_ZOOM else width

    front: list[nn.Module]
    layers: list[nn.Module] = [Width(width)]
    if is_grid:
        front = [] if grid_shape == sent_shape else [TokensToGrid()]
        front += [StandardiseChannels(grid_shape), WhitenChannels(grid_shape[0])]
        folding = zoom // sent_zoom
        inputs = grid_shape[0] * folding**2
        layers += [
            # Unpadded convolutions trim the border. Padding it back lines each position up with its pixels.
            nn.ZeroPad2d(_centred_padding(sent_size, tuple(side * folding for side in grid))),
            nn.PixelUnshuffle(folding),
            nn.Conv2d(inputs, channels, 3 if inputs <= _MAX_CHANNELS_FOR_3X3 else 1, padding="same"),
        ]
    else:
        front, features = dense_input_layers(sent_shape, whiten_long=True)
        layers += [nn.Linear(features, 4 * width), nn.ReLU(), nn.Linear(4 * width, channels * math.prod(grid))]
        layers.append(_AsGrid((channels, *grid)))
    layers += [_PositionBias((channels, *grid)), *(_Block(channels) for _ in range(_DECODER_BLOCKS))]

    patch_side = min(_PATCH_SIDE, zoom // 2)
    while zoom > patch_side:
        narrower = max(_MIN_DECODER_WIDTH, channels // 2)
        layers += [nn.Conv2d(channels, 4 * narrower, 1), nn.PixelShuffle(2), _Block(narrower)]
        channels = narrower
        zoom //= 2
    last = nn.Conv2d(channels, picture_channels * patch_side**2, 3, padding=1)
    last.weight.data /= 10
    body = nn.Sequential(*layers, last, nn.PixelShuffle(patch_side), _ToPicture(picture_shape))
    return AttackerNetwork(front, body, learning_rate=_LEARNING_RATE)


def _centred_padding(size: tuple[int, ...], wanted: tuple[int, ...]) -> tuple[int, int, int, int]:
    """Return the padding, left, right, top and bottom, that brings a grid to the wanted size. It crops if negative."""
    rows = wanted[0] - size[0]
    columns = wanted[1] - size[1]
    return (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
