"""A module's weights as arrays, and a digest of what it computes."""

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.system.digest import digest


def module_key(module: nn.Module) -> str:
    """A digest of what a module computes: its structure, its graph if it has one, and its weights."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    content = [tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data for _, tensor in tensors]
    shapes = [(name, list(tensor.shape)) for name, tensor in tensors]
    return digest(str(module), shapes, *content, *filter(None, map(_unprinted, module.modules())))


def _unprinted(layer: nn.Module) -> str | None:
    """What decides a layer's output without showing in its printed form: its own code, and plain attributes."""
    own = not type(layer).__module__.startswith(("torch.", "shredder_core."))
    if not own and not type(layer).__name__.startswith(("MultiheadAttention", "Transformer")):
        return None
    plain = (bool, int, float, str, tuple, list, Tensor)
    attributes = {name: value for name, value in vars(layer).items() if isinstance(value, plain) and name != "training"}
    code = getattr(type(layer).forward, "__code__", None) if own else None
    steps = code and (code.co_code, code.co_names, [value for value in code.co_consts if isinstance(value, plain)])
    return repr((sorted(attributes.items()), steps))


def state_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
