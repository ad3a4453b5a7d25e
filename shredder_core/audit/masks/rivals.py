"""The usual ways to rank a picture's pixels by how much the network's answer needs them."""

import math
from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.ml.batches import map_all
from shredder_core.ml.task import Scoring

Importance = Callable[[Tensor], Tensor]
"""Scores each pixel of [n, channels, height, width] pictures, as [n, height, width]. Higher is more important."""

# Occlusion divides each side into so many steps. Its window is two of them wide.
_OCCLUSION_STEPS = 8
OCCLUSION_WINDOWS = (_OCCLUSION_STEPS - 1) ** 2
_MIN_CAM_SIDE = 3


def random_ranking(random: torch.Generator) -> Importance:
    """Rank each picture's pixels at random."""
    return lambda pictures: torch.rand(pictures[:, 0].shape, generator=random).to(pictures.device)


def fixed_ranking(importance: Tensor) -> Importance:
    """Rank every picture's pixels by one [height, width] map."""
    return lambda pictures: importance.to(pictures.device).expand(len(pictures), -1, -1)


def occlusion(network: nn.Module, scoring: Scoring, fill: Tensor) -> Importance:
    """Cover one window at a time, and credit its pixels with the rise in the loss against the clean answer."""

    def of_one(picture: Tensor, windows: Tensor) -> Tensor:
        answer = scoring.soft_targets(network(picture[None]))
        scores = map_all(network, torch.where(windows[:, None], fill, picture), picture.device).to(picture.device)
        losses = torch.stack([scoring.loss(row[None], answer) for row in scores])
        return (losses.view(-1, 1, 1) * windows).sum(0) / windows.sum(0)

    def importance(pictures: Tensor) -> Tensor:
        windows = _windows(*pictures.shape[2:]).to(pictures.device)
        return torch.stack([of_one(picture, windows) for picture in pictures])

    return importance


def grad_cam(network: nn.Module, scoring: Scoring, example: Tensor) -> Importance | None:
    """Weigh the coarsest feature map's channels by their mean gradients (Selvaraju et al., 2017).

    The usual ReLU is left out, since it would leave half of the pixels unranked. None if there is no such map.
    """

    def importance(pictures: Tensor) -> Tensor:
        with torch.enable_grad():
            scores, feature_maps = _run_keeping_feature_maps(network, pictures.clone().requires_grad_())
            coarsest = min(reversed(feature_maps), key=lambda features: math.prod(features.shape[2:]))
            (gradient,) = torch.autograd.grad(scoring.support(scores).sum(), coarsest, materialize_grads=True)
        weighted = (gradient.mean((2, 3), keepdim=True) * coarsest.detach()).sum(1, keepdim=True)
        return F.interpolate(weighted, pictures.shape[2:], mode="bilinear")[:, 0]

    try:
        importance(example)
    except (ValueError, RuntimeError):  # The network has no feature map, or was written so that it has no gradient.
        return None
    return importance


def _run_keeping_feature_maps(network: nn.Module, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
    feature_maps = []

    def keep(layer: nn.Module, inputs: object, output: Tensor) -> None:
        if output.ndim == 4 and min(output.shape[2:]) >= _MIN_CAM_SIDE:
            feature_maps.append(output)

    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d | nn.ReLU)]
    hooks = [layer.register_forward_hook(keep) for layer in layers]
    try:
        return network(pictures.clone()), feature_maps
    finally:
        for hook in hooks:
            hook.remove()


def _windows(height: int, width: int) -> Tensor:
    """Return [windows, height, width], which is True inside each window."""
    rows, columns = (torch.arange(side) * _OCCLUSION_STEPS // side for side in (height, width))
    return torch.stack(
        [
            ((rows == top) | (rows == top + 1))[:, None] & ((columns == left) | (columns == left + 1))
            for top, left in product(range(_OCCLUSION_STEPS - 1), repeat=2)
        ]
    )
