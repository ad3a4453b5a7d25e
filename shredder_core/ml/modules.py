"""A module's weights as arrays, and a digest of what it computes."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.ml.description import Describer
from shredder_core.system.digest import digest

# Outputs are rounded to this many bits below the largest of them, which is far above each type's rounding error.
_OUTPUT_BITS = {torch.float64: 16, torch.float32: 8}


def module_digest(module: nn.Module) -> str:
    """Return a digest of a module's layers and their attributes, its graph, its weights and any user's code."""
    return digest(Describer().describe(module))


def behaviour_digest(module: nn.Module, inputs: Tensor) -> str:
    """Return a digest of what a module computes, which is the same in every process and with any number of threads.

    A user's code may depend on more than `module_digest` can see, such as a file or a dictionary of settings. Only
    a module that holds such code is run on `inputs`, and its outputs are digested too.
    """
    describer = Describer()
    description = describer.describe(module)
    if describer.is_complete:
        return digest(description)

    def duplicate() -> nn.Module:
        # A layer may have kept an activation that has a gradient, which torch refuses to copy.
        return copy.deepcopy(module, {id(kept): kept.detach() for kept in describer.tensors if not kept.is_leaf})

    try:
        outputs = _rounded_outputs(duplicate(), inputs, torch.float64)
    except Exception:  # The user's code may work in float32 alone.
        outputs = _rounded_outputs(duplicate(), inputs, torch.float32)
    return digest(description, outputs)


@torch.no_grad()
def _rounded_outputs(module: nn.Module, inputs: Tensor, dtype: torch.dtype) -> bytes:
    """Convert a module and run it on one thread of the CPU, so that its sums are always taken in one order."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        module.to("cpu", dtype)
        outputs = module(inputs.to("cpu", dtype if inputs.is_floating_point() else None, copy=True)).double()
    finally:
        torch.set_num_threads(threads)
    outputs = outputs.nan_to_num(0, 0, 0)
    exponent = int(torch.frexp(outputs.abs().max()).exponent)
    levels = (outputs * 2.0 ** (_OUTPUT_BITS[dtype] - exponent)).round().long()
    return np.append(levels.numpy(), exponent).tobytes()


def state_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    """Return a module's `state_dict` as arrays. On the CPU, they share its memory."""
    return {name: tensor.detach().cpu().numpy() for name, tensor in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    """Load what `state_arrays` returned. Every name and shape must match."""
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
