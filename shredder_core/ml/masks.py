"""Segmentation masks: the Dice score, its loss, and the layer that gives any network's scores the masks' shape.

A mask is [height, width] class numbers, of which 0 is the background. Scores are [n, classes, height, width].
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.spec.scenario import UNLABELLED


def dice(found: np.ndarray, truth: np.ndarray, classes: int) -> np.ndarray:
    """Return a value for each of [..., n, height, width] masks, whose mean over n is the Dice of all their pixels.

    Dice is a ratio of two sums. Each value is that ratio plus its mask's own effect on it, so that the values' spread
    gives the ratio's margin of error (the delta method). So a value may lie outside [0, 1], and the mean of only
    some of them is no Dice.

    It is averaged over the classes that the truth holds, apart from the background. If there are none, a mask scores 1
    for being empty too. Pixels that are UNLABELLED in the truth do not count.
    """
    is_labelled = truth != UNLABELLED
    total = np.zeros(np.broadcast_shapes(found.shape, truth.shape)[:-2])
    present = [number for number in range(1, classes) if (truth == number).any()]
    if not present:
        return total + ~((found > 0) & is_labelled).any((-2, -1))
    for number in present:
        is_found, is_true = (found == number) & is_labelled, truth == number
        overlaps = 2 * (is_found & is_true).sum((-2, -1))
        sizes = is_found.sum((-2, -1)) + is_true.sum((-2, -1))
        mean_size = sizes.mean(-1, keepdims=True)
        ratio = overlaps.mean(-1, keepdims=True) / mean_size
        total += ratio + (overlaps - ratio * sizes) / mean_size
    return total / len(present)


def mask_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Return the pixels' mean cross-entropy plus 1 minus the batch's soft Dice, which pools all objects' classes.

    Cross-entropy alone would hardly notice a small object. `targets` are masks, or else each class's probabilities.
    """
    if not targets.is_floating_point():
        targets = one_hot(targets, scores.shape[1])
    log_probabilities = scores.contiguous().log_softmax(1)
    cross_entropy = -(targets * log_probabilities).sum() / targets.sum().clamp_min(1)
    found = log_probabilities[:, 1:].exp() * targets.sum(1, keepdim=True)  # It is zero at unlabelled pixels.
    overlap = 2 * (found * targets[:, 1:]).sum() + 1
    sizes = found.square().sum() + targets[:, 1:].square().sum() + 1
    return cross_entropy + 1 - overlap / sizes


def one_hot(masks: Tensor, classes: int) -> Tensor:
    """Turn [..., height, width] masks into [..., classes, height, width]. An UNLABELLED pixel is zero throughout."""
    numbers = torch.arange(classes, device=masks.device).view(-1, 1, 1)
    return (masks.unsqueeze(-3) == numbers).float()


class MaskScores(nn.Module):
    """Enlarges coarse scores to the masks' size, and puts a zero for the background before a single logit."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size

    def forward(self, scores: Tensor) -> Tensor:
        if scores.ndim == 3:
            scores = scores.unsqueeze(1)
        if scores.shape[2:] != self.size:
            scores = F.interpolate(scores, self.size, mode="bilinear")
        return torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores
