"""How alike two pictures are. All pictures are [n, channels, height, width], in [0, 1]."""

from functools import cache

import numpy as np
import torch
from skimage.metrics import structural_similarity
from torch import Tensor

WINDOW = 7
_IDENTICAL_PSNR = 100.0


def _window(pictures: np.ndarray | Tensor) -> int:
    side = min(WINDOW, *pictures.shape[2:])
    return side - 1 + side % 2


def compare(truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """[n, 3]: each pair's SSIM (scikit-image's, with its defaults), PSNR and mean absolute error."""
    window, width = _window(truth), truth.shape[-1]
    # One call on a tall mosaic is far faster than one per picture. Windows that span two are then cropped.
    _, local = structural_similarity(
        truth.reshape(-1, width), guess.reshape(-1, width), win_size=window, data_range=1, full=True
    )
    inner = slice(window // 2, -(window // 2))
    ssim = local.reshape(truth.shape)[..., inner, inner].mean((1, 2, 3), dtype=np.float64)
    error = (truth - guess).reshape(len(truth), -1)
    squared = np.square(error).mean(1, dtype=np.float64).clip(10 ** (-_IDENTICAL_PSNR / 10))
    return np.stack([ssim, -10 * np.log10(squared), np.abs(error).mean(1, dtype=np.float64)], 1)


@cache
def _averaging(side: int, window: int, stride: int, device: torch.device) -> Tensor:
    """[side, windows]: multiplying by this averages each window."""
    offsets = torch.arange(side)[:, None] - torch.arange(0, side - window + 1, stride)
    return (((offsets >= 0) & (offsets < window)) / window).to(device)


def trainable_ssim(guess: Tensor, truth: Tensor, *, sparse: bool = False) -> Tensor:
    """[n]: the same SSIM with a gradient, so that a decoder can aim at the measure that grades it.

    `sparse` looks at only some of the windows, which is enough for a gradient.
    """
    window = _window(truth)
    stride = 1 if not sparse else 2 if truth.shape[-1] <= 64 else window - 1
    down, across = (_averaging(side, window, stride, truth.device) for side in truth.shape[2:])

    count, _, height, width = truth.shape
    # With rows outermost, averaging every picture's windows takes two plain matrix products.
    guess, truth = (pictures.permute(2, 0, 1, 3).reshape(height, -1) for pictures in (guess, truth))

    def local(values: Tensor) -> Tensor:
        return (down.T @ values).view(-1, width) @ across

    mean_guess, mean_truth = local(guess), local(truth)
    product, squares = mean_guess * mean_truth, torch.addcmul(mean_truth.square(), mean_guess, mean_guess)
    unbiased = window**2 / (window**2 - 1)
    covariance = (local(guess * truth) - product) * unbiased
    variances = (local(torch.addcmul(truth.square(), guess, guess)) - squares) * unbiased
    ssim = (2 * product + 0.01**2) * (2 * covariance + 0.03**2) / ((squares + 0.01**2) * (variances + 0.03**2))
    return ssim.view(down.shape[1], count, -1).mean((0, 2))
