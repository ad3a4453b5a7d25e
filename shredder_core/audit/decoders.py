"""The small networks with which the first pass reconstructs a picture."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.ml.layers import Standardise, dense_input_layers, is_spatial

# A dense decoder outputs at most this many pixels a side, and the result is upsampled.
_MAX_DENSE_SIDE = 32
_MAX_PATCH_SIDE = 8
# A rough cost of the output layer and the loss, for each value of a picture.
_OPERATIONS_PER_PIXEL = 100
_LEARNING_RATE = 4e-3


class _PictureOutput(nn.Module):
    """Upsamples a decoder's output to the picture's size, adds a learned background and clips to [0, 1]."""

    def __init__(self, picture_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.background = nn.Parameter(torch.full(picture_shape, 0.25))

    def forward(self, output: Tensor) -> Tensor:
        if output.shape[1:] != self.background.shape:
            output = F.interpolate(output, self.background.shape[1:], mode="bilinear")
        return clip_to_picture(self.background + output / 4)


def clip_to_picture(unbounded: Tensor) -> Tensor:
    """Clip values to [0, 1], which gives the exact black that SSIM rewards.

    A little gradient gets through, so that a decoder cannot stick at an all-black picture as it does behind a sigmoid.
    """
    clipped = unbounded.clamp(0, 1)
    excess = unbounded - clipped
    return clipped + 0.1 * (excess - excess.detach())


class _Residual(nn.Module):
    """A ReLU and a 3×3 convolution, added to their input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.convolution(features.relu())


class TokensToGrid(nn.Module):
    """Turns a vision transformer's [n, 1 + patches, width] into [n, width, rows, columns]."""

    def forward(self, tokens: Tensor) -> Tensor:
        side = math.isqrt(tokens.shape[1])
        return tokens[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))


def shape_as_grid(sent_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape that `TokensToGrid` gives if `sent_shape` looks like patch tokens, or else `sent_shape`."""
    side = math.isqrt(sent_shape[0])
    extra_tokens = sent_shape[0] - side * side
    if len(sent_shape) == 2 and extra_tokens <= 1 and side >= 3:
        return (sent_shape[1], side, side)
    return sent_shape


def dense(sent_shape: tuple[int, ...], picture_shape: tuple[int, ...]) -> AttackerNetwork:
    """Build a multi-layer perceptron from the flattened activation to a small picture."""
    front, features = dense_input_layers(sent_shape)
    output_shape = (picture_shape[0], *(min(side, _MAX_DENSE_SIDE) for side in picture_shape[1:]))
    outputs = math.prod(output_shape)
    body = nn.Sequential(
        nn.Linear(features, 256),
        nn.ReLU(),
        nn.Linear(256, 256),
        nn.ReLU(),
        nn.Linear(256, outputs),
        nn.Unflatten(1, output_shape),
        _PictureOutput(picture_shape),
    )
    operations = 2 * 256 * (features + 256 + outputs) + _OPERATIONS_PER_PIXEL * math.prod(picture_shape)
    return AttackerNetwork(front, body, operations, learning_rate=_LEARNING_RATE)


def convolutional(sent_shape: tuple[int, ...], picture_shape: tuple[int, ...]) -> AttackerNetwork:
    """Build a decoder that works at the activation's resolution, and outputs a patch of pixels for each position."""
    grid_shape = shape_as_grid(sent_shape)
    front: list[nn.Module] = [] if grid_shape == sent_shape else [TokensToGrid()]
    channels, height, width = grid_shape
    picture_channels, picture_height, picture_width = picture_shape
    zoom = 2 ** max(0, int(math.log2(picture_height / height)))
    # Unpadded convolutions trim the border. Padding it back lines each position up with its pixels.
    pad_rows = max(0, picture_height // zoom - height)
    pad_columns = max(0, picture_width // zoom - width)
    patch_side = min(zoom, _MAX_PATCH_SIDE)
    patch_values = picture_channels * patch_side**2
    hidden = 32 if height * width > 100 else 64
    kernel = 3 if channels <= 64 else 1
    body = nn.Sequential(
        # A deep cut has many channels and few positions to learn from, which invites overfitting.
        nn.Dropout(0.5 if channels >= 256 else 0),
        nn.ZeroPad2d((pad_columns // 2, pad_columns - pad_columns // 2, pad_rows // 2, pad_rows - pad_rows // 2)),
        nn.Conv2d(channels, hidden, kernel, padding=kernel // 2),
        _Residual(hidden),
        nn.Conv2d(hidden, patch_values, 3, padding=1),
        nn.PixelShuffle(patch_side),
        _PictureOutput(picture_shape),
    )
    positions = (height + pad_rows) * (width + pad_columns)
    operations_per_position = 2 * hidden * (channels * kernel**2 + 9 * hidden + 9 * patch_values)
    operations = operations_per_position * positions + _OPERATIONS_PER_PIXEL * math.prod(picture_shape)
    return AttackerNetwork([*front, Standardise(grid_shape)], body, operations, learning_rate=_LEARNING_RATE)


BUILDERS = {"dense": dense, "convolutional": convolutional}
"""By the names that reports, artefacts and the cache hold."""


def architectures_for(sent_shape: tuple[int, ...], picture_shape: tuple[int, ...]) -> list[str]:
    """Return the names of the architectures that suit what is sent."""
    if not is_spatial(shape_as_grid(sent_shape)):
        return ["dense"]
    # A dense decoder's upsampled output cannot compete on large pictures.
    if max(picture_shape[1:]) > 2 * _MAX_DENSE_SIDE:
        return ["convolutional"]
    return ["convolutional", "dense"]
