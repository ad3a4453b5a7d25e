"""How alike two pictures are. All pictures are [n, channels, height, width], in [0, 1]."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from skimage.metrics import structural_similarity
from torch import Tensor

# SSIM's window and its two stabilising constants, as scikit-image has them by default.
_WINDOW = 7
_C1 = 0.01**2
_C2 = 0.03**2
# The PSNR of identical pictures, which would otherwise be infinite.
_MAX_PSNR = 100.0
_SMALL_PICTURE_SIDE = 64


@dataclass(frozen=True)
class Similarity:
    """Three measures, each with one value for every pair of pictures."""

    ssim: np.ndarray
    psnr: np.ndarray
    l1: np.ndarray
    """The mean absolute error."""


def compare(originals: np.ndarray, reconstructions: np.ndarray) -> Similarity:
    """Measure how like its original each reconstruction is. The SSIM is scikit-image's, with its defaults."""
    window = _window_side(originals)
    width = originals.shape[-1]
    # One call on a tall mosaic is far faster than one for each picture. Windows that span two are then cropped.
    _, ssim_map = structural_similarity(
        originals.reshape(-1, width), reconstructions.reshape(-1, width), win_size=window, data_range=1, full=True
    )
    inner = slice(window // 2, -(window // 2))
    error = (originals - reconstructions).reshape(len(originals), -1)
    squared_error = np.square(error).mean(1, dtype=np.float64).clip(10 ** (-_MAX_PSNR / 10))
    return Similarity(
        ssim=ssim_map.reshape(originals.shape)[..., inner, inner].mean((1, 2, 3), dtype=np.float64),
        psnr=-10 * np.log10(squared_error),
        l1=np.abs(error).mean(1, dtype=np.float64),
    )


def differentiable_ssim(reconstructions: Tensor, originals: Tensor, *, strided: bool = False) -> Tensor:
    """Return each pair's SSIM with a gradient, so that a decoder can train on the measure that scores it.

    `strided` uses only some of the windows, which is faster and is enough for a gradient.
    """
    count, _, height, width = originals.shape
    window = _window_side(originals)
    stride = 1
    if strided:
        stride = 2 if width <= _SMALL_PICTURE_SIDE else window - 1
    average_rows = _averaging_matrix(height, window, stride, originals.device)
    average_columns = _averaging_matrix(width, window, stride, originals.device)

    # With rows outermost, averaging every picture's windows takes two plain matrix products.
    x = reconstructions.permute(2, 0, 1, 3).reshape(height, -1)
    y = originals.permute(2, 0, 1, 3).reshape(height, -1)

    def window_means(values: Tensor) -> Tensor:
        return (average_rows.T @ values).view(-1, width) @ average_columns

    mean_x = window_means(x)
    mean_y = window_means(y)
    mean_product = mean_x * mean_y
    mean_squares = torch.addcmul(mean_y.square(), mean_x, mean_x)
    unbiased = window**2 / (window**2 - 1)
    covariance = (window_means(x * y) - mean_product) * unbiased
    variance_sum = (window_means(torch.addcmul(y.square(), x, x)) - mean_squares) * unbiased
    numerator = (2 * mean_product + _C1) * (2 * covariance + _C2)
    denominator = (mean_squares + _C1) * (variance_sum + _C2)
    return (numerator / denominator).view(average_rows.shape[1], count, -1).mean((0, 2))


def _window_side(pictures: np.ndarray | Tensor) -> int:
    """Return the usual window's side, or the largest odd one that fits smaller pictures."""
    side = min(_WINDOW, *pictures.shape[2:])
    return side if side % 2 == 1 else side - 1


@cache
def _averaging_matrix(side: int, window: int, stride: int, device: torch.device) -> Tensor:
    """Return the [side, windows] matrix by which to multiply in order to average each window along one axis."""
    offsets = torch.arange(side)[:, None] - torch.arange(0, side - window + 1, stride)
    return (((offsets >= 0) & (offsets < window)) / window).to(device)
