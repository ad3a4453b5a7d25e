"""A few test inputs at each stage, reduced to what a page can show."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_MAX_CHANNELS, _MAX_SIDE, _MAX_VALUES = 16, 56, 1024


def tiles(activations: Tensor) -> np.ndarray:
    """[n, height, width]: the first channels side by side, or a vector folded into a square. Gaps are NaN."""
    values = activations.detach().cpu().float()
    if values.ndim == 4 and min(values.shape[2:]) > 1:
        # Thinned, not averaged: an average would hide the noise.
        count = min(values.shape[1], _MAX_CHANNELS if values.shape[2] < 14 else 9 if values.shape[2] < 28 else 4)
        stride = math.ceil(max(values.shape[2:]) / _MAX_SIDE)
        planes = F.pad(values[:, :count, ::stride, ::stride], (0, 1, 0, 1), value=math.nan)
        return _fold(planes)[:, :-1, :-1].numpy()
    return _fold(values.flatten(1)[:, :_MAX_VALUES, None, None]).numpy()


def _fold(planes: Tensor) -> Tensor:
    samples, count, height, width = planes.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    padded = torch.cat([planes, planes.new_full((samples, rows * columns - count, height, width), math.nan)], 1)
    return padded.view(samples, rows, columns, height, width).transpose(2, 3).reshape(samples, rows * height, -1)
