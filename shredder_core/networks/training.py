"""Training a network's own weights, on the training split alone."""

import math
from collections.abc import Callable
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.optimising import CosineAdam
from shredder_core.tensors import Rows, apply, as_tensor, shuffled_batches

BATCH = 128


def jitter(pictures: Tensor, random: torch.Generator) -> Tensor:
    """Turn, scale and shift each picture a little."""
    turn, zoom, *shift = 2 * torch.rand(4, len(pictures), generator=random) - 1
    cos, sin = torch.cos(0.2 * turn) * (1 + 0.1 * zoom), torch.sin(0.2 * turn) * (1 + 0.1 * zoom)
    affine = torch.stack([cos, -sin, 0.12 * shift[0], sin, cos, 0.12 * shift[1]], 1).view(-1, 2, 3)
    grid = F.affine_grid(affine.to(pictures.device), list(pictures.shape), align_corners=False)
    return F.grid_sample(pictures, grid, padding_mode="border", align_corners=False)


def train_network(
    network: nn.Module,
    inputs: Rows,
    labels: Rows,
    *,
    epochs: float,
    random: torch.Generator,
    augment: Callable[[Tensor, torch.Generator], Tensor] | None = None,
    device: torch.device | str = "cpu",
    progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Fit `network` in place with cross-entropy, and leave it in evaluation mode."""
    steps = max(10, math.ceil(epochs * len(labels) / BATCH))
    optimiser = CosineAdam(network.to(device).train().parameters(), 4e-3, steps, warm_up=0.15, weight_decay=0.01)
    for step, rows in enumerate(islice(shuffled_batches(len(labels), BATCH, random), steps)):
        batch = as_tensor(inputs[rows], device)
        logits = network(augment(batch, random) if augment else batch)
        optimiser.minimise(F.cross_entropy(logits, as_tensor(labels[rows], device)))
        progress((step + 1) / steps)
    network.eval()


def accuracy(network: nn.Module, inputs: Rows, labels: Rows, device: torch.device | str = "cpu") -> float:
    answers = apply(lambda batch: network(batch).argmax(1), inputs, device)
    return float((answers == torch.as_tensor(labels)).double().mean())
