"""The digest of a network in the fingerprints of Shredder's own architectures, and in all those of release 1.

It misses settings that torch does not print, so it serves only where an architecture's name decides those.
"""

from torch import Tensor, nn

from shredder_core.ml.description import tensor_bytes
from shredder_core.system.digest import digest

_PLAIN_TYPES = (bool, int, float, str, tuple, list, Tensor)
# torch prints these layers without settings that change their output, such as the number of heads.
_PARTLY_PRINTED_LAYERS = ("MultiheadAttention", "Transformer")


def printed_digest(module: nn.Module) -> str:
    """Return a digest of a module's printed form and its weights. Changing it would orphan stored runs."""
    tensors = [*module.named_parameters(), *module.named_buffers()]
    shapes = [(name, list(tensor.shape)) for name, tensor in tensors]
    contents = [tensor_bytes(tensor) for _, tensor in tensors]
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
