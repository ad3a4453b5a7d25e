"""The networks with which an attacker redraws the input."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit.learner import Learner
from shredder_core.ml.layers import Standardise, as_vectors, is_spatial

# A dense decoder draws at most this many pixels a side, and stretches the result.
_DENSE_SIDE = 32


class _Canvas(nn.Module):
    """Stretches a drawing to the picture's size, lays it over a learned background and brings it into [0, 1]."""

    def __init__(self, picture: tuple[int, ...]) -> None:
        super().__init__()
        self.background = nn.Parameter(torch.full(picture, 0.25))

    def forward(self, drawing: Tensor) -> Tensor:
        if drawing.shape[1:] != self.background.shape:
            drawing = F.interpolate(drawing, self.background.shape[1:], mode="bilinear")
        unbounded = self.background + drawing / 4
        clipped = unbounded.clamp(0, 1)
        # Clipping gives exact black, which SSIM rewards. A little gradient gets through it, so that a
        # decoder cannot stick at an all-black picture as it does behind a sigmoid.
        excess = unbounded - clipped
        return clipped + 0.1 * (excess - excess.detach())


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.convolution(features.relu())


class _OnAGrid(nn.Module):
    """A vision transformer's [n, 1 + patches, width] as [n, width, rows, columns]."""

    def forward(self, tokens: Tensor) -> Tensor:
        side = math.isqrt(tokens.shape[1])
        return tokens[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))


def _grid(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape once patch tokens, if that is what it holds, are put back in their places."""
    side = math.isqrt(shape[0])
    return (shape[1], side, side) if len(shape) == 2 and shape[0] - side * side <= 1 and side >= 3 else shape


def dense(shape: tuple[int, ...], picture: tuple[int, ...]) -> Learner:
    front, size = as_vectors(shape)
    drawing = (picture[0], *(min(side, _DENSE_SIDE) for side in picture[1:]))
    body = nn.Sequential(
        nn.Linear(size, 256),
        nn.ReLU(),
        nn.Linear(256, 256),
        nn.ReLU(),
        nn.Linear(256, math.prod(drawing)),
        nn.Unflatten(1, drawing),
        _Canvas(picture),
    )
    return Learner(front, body, 512 * (size + 256 + math.prod(drawing)) + 100 * math.prod(picture), rate=4e-3)


def convolutional(shape: tuple[int, ...], picture: tuple[int, ...]) -> Learner:
    """Works at the activation's resolution, where it is cheap, and draws a patch of pixels for each position."""
    front: list[nn.Module] = [] if _grid(shape) == shape else [_OnAGrid()]
    channels, height, width = shape = _grid(shape)
    zoom = 2 ** max(0, int(math.log2(picture[1] / height)))
    # Unpadded convolutions trim the border. Padding it back lines each position up with its pixels.
    rows, columns = (max(0, side // zoom - have) for side, have in zip(picture[1:], shape[1:], strict=True))
    patch = min(zoom, 8)
    inner = 32 if height * width > 100 else 64
    kernel = 3 if channels <= 64 else 1
    body = nn.Sequential(
        # A deep cut has many channels and few positions to learn from, which invites memorising.
        nn.Dropout(0.5 if channels >= 256 else 0),
        nn.ZeroPad2d((columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)),
        nn.Conv2d(channels, inner, kernel, padding=kernel // 2),
        _Residual(inner),
        nn.Conv2d(inner, picture[0] * patch**2, 3, padding=1),
        nn.PixelShuffle(patch),
        _Canvas(picture),
    )
    each = 2 * inner * (channels * kernel**2 + 9 * inner + 9 * picture[0] * patch**2)
    operations = each * (height + rows) * (width + columns) + 100 * math.prod(picture)
    return Learner([*front, Standardise(shape)], body, operations, rate=4e-3)


def kinds(shape: tuple[int, ...], picture: tuple[int, ...]) -> list[str]:
    if not is_spatial(_grid(shape)):
        return ["dense"]
    # Stretched from 32 pixels a side, a dense decoder's drawing cannot compete on large pictures.
    return ["convolutional", *(["dense"] if max(picture[1:]) <= 2 * _DENSE_SIDE else [])]


def build(kind: str, shape: tuple[int, ...], picture: tuple[int, ...]) -> Learner:
    return {"dense": dense, "convolutional": convolutional}[kind](shape, picture)
