"""Making the frozen copy of a network on which Shredder works."""

import copy
from collections.abc import Iterator

from torch import Tensor, nn
from torch.nn.utils.weight_norm import WeightNorm

from shredder_core.errors import ShredderError


def frozen_copy(network: nn.Module, *, fold_weight_norm: bool = True) -> nn.Module:
    """Copy a network to the CPU for evaluation, without any wrapper that `torch.compile` or `DataParallel` added."""
    while isinstance(network, nn.DataParallel) or hasattr(network, "_orig_mod"):
        network = network.get_submodule("_orig_mod" if hasattr(network, "_orig_mod") else "module")
    try:
        duplicate = copy.deepcopy(network, {id(kept): kept.detach().clone() for kept in _computed_tensors(network)})
    except Exception as error:
        raise ShredderError(
            f"The network cannot be copied ({error}), and Shredder never works on the original. "
            "Build a fresh instance and load the state dict into it."
        ) from error
    if fold_weight_norm:
        _fold_weight_norm(duplicate)
    return duplicate.cpu().eval().requires_grad_(False)


def _computed_tensors(network: nn.Module) -> Iterator[Tensor]:
    """Yield the attributes that carry a gradient's history, such as a normalised weight. torch will not copy them."""
    for layer in network.modules():
        for attribute in vars(layer).values():
            values = attribute if isinstance(attribute, list | tuple) else [attribute]
            yield from (value for value in values if isinstance(value, Tensor) and not value.is_leaf)


def _fold_weight_norm(network: nn.Module) -> None:
    """Turn each weight that the hook of `nn.utils.weight_norm` computes into a plain parameter, in place."""
    for layer in network.modules():
        for hook in list(layer._forward_pre_hooks.values()):
            if isinstance(hook, WeightNorm):
                nn.utils.remove_weight_norm(layer, hook.name)
