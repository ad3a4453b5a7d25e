"""Operations that Apple's MPS lacks, made there of others that it has. Every other device uses torch's own."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def is_on_mps(values: Tensor) -> bool:
    return values.device.type == "mps"


def adaptive_average(values: Tensor, sides: tuple[int, ...]) -> Tensor:
    """Pool the last one or two axes to these sides, as `adaptive_avg_pool1d` and `adaptive_avg_pool2d` do."""
    axes = list(enumerate(sides, values.ndim - len(sides)))
    if is_on_mps(values) and any(values.shape[axis] % side for axis, side in axes):
        for axis, side in axes:
            values = _average_windows(values.movedim(axis, -1), side).movedim(-1, axis)
        return values
    if len(sides) == 1:
        return F.adaptive_avg_pool1d(values, sides)
    return F.adaptive_avg_pool2d(values, (sides[0], sides[1]))


def _average_windows(values: Tensor, count: int) -> Tensor:
    """Average the last axis in `count` windows, which are the same as adaptive pooling's and may overlap."""
    length = values.shape[-1]
    edges = torch.arange(count + 1) * length
    starts = edges[:-1, None] // count
    ends = (edges[1:, None] + count - 1) // count
    positions = starts + torch.arange(int((ends - starts).max()))  # [count, the widest window]
    weights = (positions < ends) / (ends - starts)
    windows = values.index_select(-1, positions.clamp_max(length - 1).flatten().to(values.device))
    return (windows.unflatten(-1, positions.shape) * weights.to(values)).sum(-1)


class AdaptiveAverage(nn.Module):
    """`adaptive_average` as a layer."""

    def __init__(self, sides: tuple[int, ...]) -> None:
        super().__init__()
        self._sides = sides

    def forward(self, values: Tensor) -> Tensor:
        return adaptive_average(values, self._sides)


def sample_with_border(pictures: Tensor, grid: Tensor) -> Tensor:
    """Sample pictures at a grid as `grid_sample` does with border padding, and without aligned corners."""
    if not is_on_mps(pictures):
        return F.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    # Points are moved in to the centres of the outermost pixels, where no padding is read.
    height, width = pictures.shape[2:]
    reach = grid.new_tensor([1 - 1 / width, 1 - 1 / height])
    return F.grid_sample(pictures, grid.minimum(reach).maximum(-reach), align_corners=False)
