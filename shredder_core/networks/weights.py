"""Reading a weights file without running anything in it, and loading it into a network."""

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

HOW_TO_SAVE = 'Save only the weights: torch.save(model.state_dict(), "weights.pt"), or safetensors.torch.save_model.'
# DataParallel and torch.compile put these before every name.
WRAPPER_PREFIXES = ("module.", "_orig_mod.")
# Batch normalisation's step counter changes no output, and older checkpoints lack it.
BATCH_COUNTER = "num_batches_tracked"
# A state dict is looked for this many mappings deep in a checkpoint.
MAX_NESTING = 3
# A safetensors file starts with the length of its header in this many bytes. The header is JSON.
SAFETENSORS_LENGTH_BYTES = 8


def read_weights(path: Path) -> State:
    """Return the state dict in a safetensors or PyTorch file, which may be a whole training checkpoint."""
    if not path.is_file():
        raise ShredderError(f"{path.name} is not a file. Give a .safetensors or .pt file of weights.")
    limits.check(path.stat().st_size, limits.MAX_FILE_BYTES, path.name, "bytes")
    state = _find_state_dict(_load_checkpoint(path))
    if not state:
        raise ShredderError(f"{path.name} holds no named tensors. {HOW_TO_SAVE}")
    if not_finite := [name for name, tensor in state.items() if not tensor.isfinite().all()]:
        raise ShredderError(
            f"{path.name} holds NaN or infinity, in {short_list(not_finite)}. Use an earlier checkpoint."
        )
    for prefix in WRAPPER_PREFIXES * 2:  # Twice, since either wrapper may be the outer one.
        if all(name.startswith(prefix) for name in state):
            state = {name.removeprefix(prefix): tensor for name, tensor in state.items()}
    return state


def _load_checkpoint(path: Path) -> Any:
    """Return whatever the file holds, provided that loading it runs no code."""
    with path.open("rb") as file:
        file.seek(SAFETENSORS_LENGTH_BYTES)
        is_safetensors = file.read(1) == b"{"
    try:
        if is_safetensors:
            return load_file(path)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked_bytes = sum(entry.file_size for entry in archive.infolist())
            limits.check(unpacked_bytes, limits.MAX_FILE_BYTES, path.name, "bytes")
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(_harmless_globals()):
            return torch.load(path, map_location="cpu", weights_only=True)
    except ShredderError:
        raise
    except Exception as error:  # A damaged file can make either loader raise nearly anything.
        if "TorchScript" in str(error) or (isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)):
            raise ShredderError(
                f"{path.name} holds a whole pickled model or other Python objects. Loading those can run code, so it "
                f"is refused. {HOW_TO_SAVE}"
            ) from None
        raise ShredderError(
            f"{path.name} is damaged, or is neither safetensors nor a PyTorch file. {HOW_TO_SAVE}"
        ) from None


def _harmless_globals() -> list[Any]:
    """Return what unpickles the plain data that training scripts save too: NumPy values and parsed arguments."""
    constructors: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(1).__reduce__()[0]]
    numpy_1_aliases = [(function, f"numpy.core.multiarray.{function.__name__}") for function in constructors]
    dtype_classes = [type(np.dtype(code)) for code in "?Bilefd"]  # bool, uint8, int32, int64 and the three floats
    return [*constructors, *numpy_1_aliases, np.ndarray, np.dtype, *dtype_classes, Namespace]


def _find_state_dict(checkpoint: Any, depth: int = 0) -> State:
    """Return the largest mapping of names to tensors in a checkpoint, leaving out the optimiser's state."""
    if not isinstance(checkpoint, Mapping) or depth > MAX_NESTING:
        return {}
    tensors = {name: value for name, value in checkpoint.items() if isinstance(name, str) and isinstance(value, Tensor)}
    nested = [
        _find_state_dict(value, depth + 1) for name, value in checkpoint.items() if "optim" not in str(name).lower()
    ]
    return max([tensors, *nested], key=len)


def strip_prefix(state: State, expected: Mapping[str, Tensor]) -> State:
    """Return the state under the `expected` names, if a training wrapper put a prefix such as `model.` before them."""
    first_name = next(iter(expected))
    prefixes = [
        name.removesuffix(first_name) for name in state if name == first_name or name.endswith(f".{first_name}")
    ]
    best = max(prefixes, key=lambda prefix: sum(prefix + name in state for name in expected), default="")
    return {name.removeprefix(best): tensor for name, tensor in state.items() if name.startswith(best)}


def load_weights(network: nn.Module, state: State, title: str) -> None:
    """Load `state` into the network called `title`, or say which tensors are missing, extra or of the wrong shape."""
    expected = _without_batch_counters(network.state_dict())
    given = _without_batch_counters(strip_prefix(state, expected))
    wrong_shapes = [
        f"{name} is {list(given[name].shape)} where {list(tensor.shape)} is needed"
        for name, tensor in expected.items()
        if name in given and given[name].shape != tensor.shape
    ]
    problems = []
    if wrong_shapes:
        problems.append(f"Of the wrong shape: {short_list(wrong_shapes)}.")
    if missing := [name for name in expected if name not in given]:
        problems.append(f"Missing: {short_list(missing)}.")
    if extra := [name for name in given if name not in expected]:
        problems.append(f"Not in the network: {short_list(extra)}.")
    if problems:
        raise ShredderError(f"The weights do not fit {title}. {' '.join(problems)} Check --network and --size.")
    network.load_state_dict(given, strict=False)  # Only the batch counters can be missing here.


def _without_batch_counters(state: State) -> State:
    return {name: tensor for name, tensor in state.items() if not name.endswith(BATCH_COUNTER)}
