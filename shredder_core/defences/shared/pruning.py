"""Zeroing whole channels of an activation."""

import torch
from torch import Tensor


def highest(scores: Tensor, ratio: float) -> Tensor:
    """[n, channels]: 1 for each row's best channels, and 0 for the `ratio` that go. One always stays."""
    kept = max(1, round((1 - ratio) * scores.shape[1]))
    return torch.zeros_like(scores).scatter_(1, scores.topk(kept).indices, 1.0)


def by_channel(activation: Tensor, factors: Tensor) -> Tensor:
    return activation * factors.view(*factors.shape, *(1 for _ in activation.shape[2:]))


def where_sent(activation: Tensor, seen: Tensor) -> Tensor:
    """A channel that arrives all zero says nothing of its values."""
    arrived = seen.reshape(*seen.shape[:2], -1).abs().amax(2) > 0
    return by_channel(activation - seen, arrived.float())
