"""Counting the operations of a network's convolutions and dense layers."""

from collections import defaultdict
from typing import cast

import torch
from torch import Tensor, nn


def layer_outputs(network: nn.Module, example: Tensor) -> dict[nn.Module, int]:
    """Count the values that each convolution and dense layer computes for one input."""
    counts: dict[nn.Module, int] = defaultdict(int)

    def count(layer: nn.Module, inputs: object, outputs: Tensor) -> None:
        counts[layer] += outputs.numel() // len(example)

    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear)]
    hooks = [layer.register_forward_hook(count) for layer in layers]
    try:
        with torch.no_grad():
            network.eval()(example.clone())
    finally:
        for hook in hooks:
            hook.remove()
    return dict(counts)


def layer_operations(network: nn.Module, example: Tensor) -> dict[nn.Module, int]:
    """Count each convolution's and dense layer's operations for one input, as the cuts do.

    The cuts use torch's counter, which also sees products outside such layers, but takes over a second to import.
    """
    outputs = layer_outputs(network, example)
    return {layer: 2 * cast(Tensor, layer.weight)[0].numel() * values for layer, values in outputs.items()}


def count_operations(network: nn.Module, example: Tensor) -> int:
    """Return the total of `layer_operations`."""
    return sum(layer_operations(network, example).values())
