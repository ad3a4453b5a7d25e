"""Zeroing whole channels of an activation, as DISCO and random pruning do."""

import torch
from torch import Tensor


def top_channels_mask(scores: Tensor, ratio: float) -> Tensor:
    """Return a mask, [n, channels], that is 0 for the lowest-scoring `ratio` of each row's channels and 1 elsewhere.

    At least one channel is always kept.
    """
    kept_channels = max(1, round((1 - ratio) * scores.shape[1]))
    return torch.zeros_like(scores).scatter_(1, scores.topk(kept_channels).indices, 1.0)


def mask_channels(activation: Tensor, mask: Tensor) -> Tensor:
    """Multiply an activation, [n, channels, ...], by a mask of [n, channels]."""
    return activation * mask.view(*mask.shape, *(1 for _ in activation.shape[2:]))


def unpruned_residuals(activation: Tensor, seen: Tensor) -> Tensor:
    """Return `activation − seen`, but zero in the channels that arrived all zero, which say nothing of their values."""
    arrived = seen.reshape(*seen.shape[:2], -1).abs().amax(2) > 0
    return mask_channels(activation - seen, arrived.float())
