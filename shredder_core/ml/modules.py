"""A module's weights as arrays, and a digest of what it computes."""

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.system.digest import digest

_PLAIN_TYPES = (bool, int, float, str, tuple, list, Tensor)
# torch prints these layers without settings that change their output, such as the number of heads.
_PARTLY_PRINTED_LAYERS = ("MultiheadAttention", "Transformer")


def module_digest(module: nn.Module) -> str:
    """Return a digest of what a module computes: its structure, its graph if it has one, and its weights."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    shapes = [(name, list(tensor.shape)) for name, tensor in tensors]
    contents = [tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data for _, tensor in tensors]
    unprinted = [state for layer in module.modules() if (state := _unprinted_state(layer))]
    return digest(str(module), shapes, *contents, *unprinted)


def _unprinted_state(layer: nn.Module) -> str | None:
    """Describe what decides a layer's output but is missing from `str(layer)`: plain attributes, and a user's code."""
    is_user_layer = not type(layer).__module__.startswith(("torch.", "shredder_core."))
    if not is_user_layer and not type(layer).__name__.startswith(_PARTLY_PRINTED_LAYERS):
        return None
    attributes = {
        name: value for name, value in vars(layer).items() if isinstance(value, _PLAIN_TYPES) and name != "training"
    }
    bytecode = None
    if is_user_layer and (code := getattr(type(layer).forward, "__code__", None)):
        constants = [value for value in code.co_consts if isinstance(value, _PLAIN_TYPES)]
        bytecode = (code.co_code, code.co_names, constants)
    return repr((sorted(attributes.items()), bytecode))


def state_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    """Return a module's `state_dict` as arrays. On the CPU, they share its memory."""
    return {name: tensor.detach().cpu().numpy() for name, tensor in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    """Load what `state_arrays` returned. Every name and shape must match."""
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
