"""The U-Net of Ronneberger et al. (2015), for pictures of any size. Its layers' names are part of the stored format."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class CoarserLevels(nn.Module):
    """Works on a feature map at half its size, and joins the result to it. So it doubles the channels.

    `widths` are the channels of that map, and of each coarser level.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        outer, width, *deeper = widths
        layers = [nn.MaxPool2d(2, ceil_mode=True), *_convolution(outer, width), *_convolution(width, width)]
        if deeper:
            layers += [CoarserLevels(widths[1:]), *_convolution(2 * width, width)]
        self.body = nn.Sequential(*layers, nn.Conv2d(width, outer, 1))

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, F.interpolate(self.body(features), features.shape[2:])], 1)


def unet(channels: int, outputs: int, widths: Sequence[int], stride: int = 1) -> nn.Sequential:
    """Build a U-Net with a level for each width. With a `stride`, it works and answers on a grid that much coarser."""
    width = widths[0]
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(channels, width, 2 * stride + 1, stride, padding=stride, bias=False),
            norm1=nn.BatchNorm2d(width),
            relu1=nn.ReLU(),
            levels=CoarserLevels(widths),
            conv2=nn.Conv2d(2 * width, width, 3, padding=1, bias=False),
            norm2=nn.BatchNorm2d(width),
            relu2=nn.ReLU(),
            scores=nn.Conv2d(width, outputs, 1),
        )
    )


def _convolution(in_channels: int, out_channels: int) -> list[nn.Module]:
    return [nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False), nn.BatchNorm2d(out_channels), nn.ReLU()]
