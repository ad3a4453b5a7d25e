"""Reading a weights file without running anything in it, and fitting it to a network."""

import pickle
import warnings
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from shredder_core.errors import ShredderError, short_list
from shredder_core.system import limits

State = dict[str, Tensor]
_HOW = 'Save only the weights: torch.save(model.state_dict(), "weights.pt"), or safetensors.torch.save_model.'
_WRAPPERS = ("module.", "_orig_mod.")
_COUNTER = "num_batches_tracked"


def read_weights(path: Path) -> State:
    if not path.is_file():
        raise ShredderError(f"{path.name} is not a file. Give a .safetensors or .pt file of weights.")
    limits.check(path.stat().st_size, limits.IN_MEMORY, path.name, "bytes")
    with path.open("rb") as file:
        start = file.read(9)
    try:
        if start[8:] == b"{":
            content: Any = load_file(path)
        else:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    limits.check(
                        sum(entry.file_size for entry in archive.infolist()), limits.IN_MEMORY, path.name, "bytes"
                    )
            with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(_plain_data()):
                content = torch.load(path, map_location="cpu", weights_only=True)
    except ShredderError:
        raise
    except Exception as error:
        if "TorchScript" in str(error) or (isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)):
            raise ShredderError(
                f"{path.name} holds a whole pickled model or other Python objects. Loading those can run code, so it "
                f"is refused. {_HOW}"
            ) from None
        raise ShredderError(f"{path.name} is damaged, or is neither safetensors nor a PyTorch file. {_HOW}") from None
    state = _unwrapped(content)
    if not state:
        raise ShredderError(f"{path.name} holds no named tensors. {_HOW}")
    if spoiled := [name for name, tensor in state.items() if not tensor.isfinite().all()]:
        raise ShredderError(f"{path.name} holds NaN or infinity, in {short_list(spoiled)}. Use an earlier checkpoint.")
    for wrapper in _WRAPPERS * 2:
        if all(name.startswith(wrapper) for name in state):
            state = {name.removeprefix(wrapper): tensor for name, tensor in state.items()}
    return state


def _plain_data() -> list[Any]:
    """What training scripts keep beside their weights, and which holds no code: NumPy numbers and parsed arguments."""
    builders = np.float64(0).__reduce__()[0], np.zeros(1).__reduce__()[0]
    older = [(builder, f"numpy.core.multiarray.{builder.__name__}") for builder in builders]  # type: ignore[union-attr]
    return [*builders, *older, np.ndarray, np.dtype, *(type(np.dtype(code)) for code in "?Bilefd"), Namespace]


def _unwrapped(content: Any, depth: int = 0) -> State:
    """The largest mapping of names to tensors in a checkpoint. An optimiser's are small, one per parameter."""
    if not isinstance(content, Mapping) or depth > 3:
        return {}
    own = {name: value for name, value in content.items() if isinstance(name, str) and isinstance(value, Tensor)}
    inner = (value for name, value in content.items() if "optim" not in str(name).lower())
    return max([own, *(_unwrapped(value, depth + 1) for value in inner)], key=len)


def aligned(state: State, expected: Mapping[str, Tensor]) -> State:
    """The state under the network's own names, if a training wrapper put a prefix before them."""
    first = next(iter(expected))
    prefixes = [name.removesuffix(first) for name in state if name == first or name.endswith(f".{first}")]
    prefix = max(prefixes, key=lambda start: sum(start + name in state for name in expected), default="")
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}


def load_weights(network: nn.Module, state: State, title: str) -> None:
    expected = {name: tensor for name, tensor in network.state_dict().items() if not name.endswith(_COUNTER)}
    given = {name: tensor for name, tensor in aligned(state, expected).items() if not name.endswith(_COUNTER)}
    problems = [
        f"{name} is {list(given[name].shape)} where {list(tensor.shape)} is needed"
        for name, tensor in expected.items()
        if name in given and given[name].shape != tensor.shape
    ]
    problems = [f"Of the wrong shape: {short_list(problems)}."] if problems else []
    if missing := [name for name in expected if name not in given]:
        problems.append(f"Missing: {short_list(missing)}.")
    if extra := [name for name in given if name not in expected]:
        problems.append(f"Not in the network: {short_list(extra)}.")
    if problems:
        raise ShredderError(f"The weights do not fit {title}. {' '.join(problems)} Check --network and --size.")
    network.load_state_dict(given, strict=False)
