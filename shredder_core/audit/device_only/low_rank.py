"""Making a trained network cheaper by giving its layers a lower rank.

A layer becomes two: one that computes the main principal components of its outputs, and a 1×1 layer that turns those
back into the outputs. A small saving costs next to no accuracy, and needs no training.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.ml.batches import as_tensor, batches
from shredder_core.ml.operations import layer_operations

Layer = nn.Conv1d | nn.Conv2d | nn.Linear
_MAX_OUTPUTS = 2048
# With fewer vectors than this for each dimension, directions that matter look empty.
_VECTORS_PER_DIMENSION = 2
# The prices of an operation, as a share of a layer's variance, that are tried in turn.
_PRICES = np.geomspace(1e-16, 10, 1000)


@dataclass(frozen=True)
class _Spectrum:
    """The principal components of one layer's outputs."""

    layer: Layer
    mean: Tensor
    axes: Tensor
    """[outputs, outputs], with the strongest component in the first column."""
    lost: np.ndarray
    """For each rank from 1, the share of the variance that is lost. The last entry is the layer as it is."""
    saved: np.ndarray
    """For each rank, the operations that are saved. Negative where two layers cost more than the one."""


def lower_rank(network: nn.Module, inputs: np.ndarray, saving: int, device: torch.device) -> int | None:
    """Factorise layers of `network` in place, so as to save at least `saving` operations and lose the least variance.

    Returns the operations saved, or None, with the network unchanged, if it cannot save so many.
    """
    spectra = _spectra(network, inputs, device)
    ranks = _choose_ranks(spectra, saving)
    if ranks is None:
        return None
    names = {layer: name for name, layer in network.named_modules()}
    saved = 0
    for spectrum, rank in zip(spectra, ranks, strict=True):
        if spectrum.saved[rank - 1]:
            network.set_submodule(names[spectrum.layer], _factorised(spectrum, rank))
            saved += int(spectrum.saved[rank - 1])
    return saved


def _choose_ranks(spectra: list[_Spectrum], saving: int) -> list[int] | None:
    """Raise the price of an operation until the layers, each choosing its best rank at that price, save enough."""
    by_price = [(each.lost - _PRICES[:, None] * each.saved).argmin(1) for each in spectra]  # [layers, prices]
    savings = sum((each.saved[choice] for each, choice in zip(spectra, by_price, strict=True)), np.zeros(len(_PRICES)))
    if savings[-1] < saving:
        return None
    price = np.argmax(savings >= saving)
    choices = [choice[price] for choice in by_price]
    # The last rise in price may have saved too much. That goes back to the layers that lose the most.
    spare = savings[price] - saving
    for index in np.argsort([-each.lost[choice] for each, choice in zip(spectra, choices, strict=True)]):
        saved = spectra[index].saved
        better = np.flatnonzero(saved >= max(0, saved[choices[index]] - spare))[-1]
        spare -= saved[choices[index]] - saved[better]
        choices[index] = better
    return [int(choice) + 1 for choice in choices]


def _spectra(network: nn.Module, inputs: np.ndarray, device: torch.device) -> list[_Spectrum]:
    """Run the network on the inputs, and describe each layer that can be factorised."""
    operations = layer_operations(network, as_tensor(inputs[:2], device))
    layers = [layer for layer in operations if isinstance(layer, Layer) and _can_factorise(layer)]
    # The products of each layer's output vectors, with a 1 appended: they hold the count, the sum and the squares.
    products: dict[nn.Module, Tensor] = {}

    def record(layer: nn.Module, _: object, outputs: Tensor) -> None:
        vectors = outputs if isinstance(layer, nn.Linear) else outputs.movedim(1, -1)
        vectors = nn.functional.pad(vectors.reshape(-1, vectors.shape[-1]), (0, 1), value=1)
        products[layer] = products.get(layer, 0) + (vectors.T @ vectors).cpu().double()

    hooks = [layer.register_forward_hook(record) for layer in layers]
    with torch.no_grad():
        for batch in batches(inputs, device):
            network(batch.clone())
    for hook in hooks:
        hook.remove()
    return [
        _spectrum(layer, products[layer], operations[layer])
        for layer in layers
        if products[layer].isfinite().all()
        and products[layer][-1, -1] >= _VECTORS_PER_DIMENSION * min(layer.weight.flatten(1).shape)
    ]


def _can_factorise(layer: Layer) -> bool:
    is_plain = type(layer) in (nn.Conv1d, nn.Conv2d, nn.Linear) and getattr(layer, "groups", 1) == 1
    return is_plain and len(layer.weight) <= _MAX_OUTPUTS


def _spectrum(layer: Layer, products: Tensor, operations: int) -> _Spectrum:
    moments = products / products[-1, -1]
    mean = moments[-1, :-1]
    variances, axes = torch.linalg.eigh(moments[:-1, :-1] - mean.outer(mean))
    kept = variances.flip(0).clamp_min(0).cumsum(0).numpy()
    outputs, fan_in = layer.weight.flatten(1).shape
    ranks = np.arange(1, outputs + 1)
    saved = operations - operations // (outputs * fan_in) * ranks * (fan_in + outputs)
    saved[-1] = 0
    return _Spectrum(layer, mean.float(), axes.flip(1).float(), lost=(kept[-1] - kept) / (kept[-1] or 1), saved=saved)


@torch.no_grad()
def _factorised(spectrum: _Spectrum, rank: int) -> nn.Sequential:
    layer = spectrum.layer
    weight = layer.weight.cpu()
    axes = spectrum.axes[:, :rank]
    reduce: Layer
    expand: Layer
    if isinstance(layer, nn.Linear):
        reduce = nn.Linear(layer.in_features, rank, bias=False)
        expand = nn.Linear(rank, len(weight))
    else:
        geometry = {name: getattr(layer, name) for name in ("kernel_size", "stride", "padding", "dilation")}
        reduce = type(layer)(layer.in_channels, rank, bias=False, padding_mode=layer.padding_mode, **geometry)
        expand = type(layer)(rank, len(weight), 1)
    bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.cpu()
    assert expand.bias is not None
    reduce.weight.copy_((axes.T @ weight.flatten(1)).view_as(reduce.weight))
    expand.weight.copy_(axes.reshape(expand.weight.shape))
    expand.bias.copy_(spectrum.mean + axes @ axes.T @ (bias - spectrum.mean))
    return nn.Sequential(reduce, expand).to(layer.weight.device)
