"""DISCO's spatial decoupler, which gives each channel one tile of the picture, so that pruning it hides that tile."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Site


class Decoupler(nn.Module):
    """Takes the place of a network's first convolution, with one tile for each of its output channels.

    Each tile is enlarged to the picture's size, convolved, and averaged over the filters.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        tiles = convolution.out_channels
        # The grid is as near to square as the number of tiles allows.
        self._rows = max(rows for rows in range(1, math.isqrt(tiles) + 1) if tiles % rows == 0)
        self._columns = tiles // self._rows
        self.convolution = convolution
        # Averaging the filters shrinks the output, and this gain makes up for it.
        self.gain = nn.Parameter(torch.full((tiles, 1, 1), math.sqrt(tiles)))

    def forward(self, pictures: Tensor) -> Tensor:
        batch, channels, height, width = pictures.shape
        enlarged = F.interpolate(pictures, (self._rows * height, self._columns * width), mode="bilinear")
        tiles = enlarged.reshape(batch, channels, self._rows, height, self._columns, width).permute(0, 2, 4, 1, 3, 5)
        stacked = tiles.reshape(batch, -1, height, width)  # [batch, tiles × channels, height, width]
        # Averaging the filters before convolving gives the same result, and costs only one filter for each tile.
        layer = self.convolution
        mean_filter = layer.weight.mean(0, keepdim=True).expand_as(layer.weight)
        return self.gain * F.conv2d(
            stacked, mean_filter, layer.bias, layer.stride, layer.padding, layer.dilation, groups=len(self.gain)
        )


def insert_decoupler(edge: nn.Module, site: Site) -> None:
    """Replace the edge's first convolution by a `Decoupler`, or raise `ShredderError` if it has no suitable one."""
    convolutions = ((name, layer) for name, layer in edge.named_modules() if isinstance(layer, nn.Conv2d))
    name, first = next(convolutions, ("", None))
    if first is None or first.groups > 1 or first.in_channels != site.scenario.input_shape[0]:
        raise ShredderError("DISCO's decoupler needs an edge that starts with a plain convolution. Set decoupler=off.")
    edge.set_submodule(name, Decoupler(first).to(site.device))


def count_tiles(edge: nn.Module) -> int:
    """The number of tiles in the edge's decoupler, or zero if it has none."""
    return next((len(layer.gain) for layer in edge.modules() if isinstance(layer, Decoupler)), 0)
