"""Laying activations out as flat tiles that a page can show."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_MAX_CHANNEL_SIDE = 56
_MAX_VECTOR_VALUES = 1024


def activation_tiles(activations: Tensor) -> np.ndarray:
    """Return [n, height, width]: the first channels in a grid, or a vector folded into a square. Gaps are NaN."""
    values = activations.detach().cpu().float()
    if values.ndim != 4 or min(values.shape[2:]) <= 1:
        return _arrange_in_grid(values.flatten(1)[:, :_MAX_VECTOR_VALUES, None, None]).numpy()
    # Large channels are subsampled, because averaging would hide the noise.
    stride = math.ceil(max(values.shape[2:]) / _MAX_CHANNEL_SIDE)
    channels = values[:, : _channels_to_show(values.shape[2]), ::stride, ::stride]
    with_gaps = F.pad(channels, (0, 1, 0, 1), value=math.nan)
    return _arrange_in_grid(with_gaps)[:, :-1, :-1].numpy()


def _channels_to_show(height: int) -> int:
    if height < 14:
        return 16
    if height < 28:
        return 9
    return 4


def _arrange_in_grid(planes: Tensor) -> Tensor:
    """Turn [n, planes, height, width] into [n, rows × height, columns × width], with NaN in the empty cells."""
    samples, count, height, width = planes.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    empty_cells = planes.new_full((samples, rows * columns - count, height, width), math.nan)
    cells = torch.cat([planes, empty_cells], 1).view(samples, rows, columns, height, width)
    return cells.transpose(2, 3).reshape(samples, rows * height, -1)
