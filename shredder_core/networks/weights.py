"""Reading a weights file without running anything in it, and loading it into a network."""

import warnings
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from shredder_core.errors import ShredderError, short_list
from shredder_core.networks.inert_pickle import Placeholder, RunsCode, read_inert
from shredder_core.networks.state_dicts import SeveralStates, find_state_dicts, rank_state_dicts
from shredder_core.networks.state_dicts import State as State
from shredder_core.networks.weight_names import match_names
from shredder_core.system import limits

HOW_TO_SAVE = 'Save only the weights: torch.save(model.state_dict(), "weights.pt"), or safetensors.torch.save_model.'
# DataParallel and torch.compile put these before every name.
WRAPPER_PREFIXES = ("module.", "_orig_mod.")
# Batch normalisation's step counter changes no output, and older checkpoints lack it.
BATCH_COUNTER = "num_batches_tracked"
# A safetensors file starts with the length of its header in this many bytes. The header is JSON.
SAFETENSORS_LENGTH_BYTES = 8


def read_weights(path: Path) -> State:
    """Read the state dict in a safetensors or PyTorch file, which may be a whole training checkpoint."""
    if not path.is_file():
        raise ShredderError(f"{path.name} is not a file. Give a .safetensors or .pt file of weights.")
    limits.check(path.stat().st_size, limits.MAX_FILE_BYTES, path.name, "bytes")
    found = _read_state_dicts(path)
    if not found:
        raise ShredderError(f"{path.name} holds no named tensors. {HOW_TO_SAVE}")
    ranked = {place: _without_wrappers(found[place]) for place in rank_state_dicts(found)}
    largest = max(tensor.numel() for state in ranked.values() for tensor in state.values())
    limits.check(largest, limits.MAX_FILE_BYTES, path.name, "bytes")
    if len(ranked) > 1:
        return SeveralStates(ranked, path.name)
    (state,) = ranked.values()
    _refuse_diverged(state, path.name)
    return state


def _without_wrappers(state: State) -> State:
    for prefix in WRAPPER_PREFIXES * 2:  # Twice, since either wrapper may be the outer one.
        if all(name.startswith(prefix) for name in state):
            state = {name.removeprefix(prefix): tensor for name, tensor in state.items()}
    return state


def _refuse_diverged(state: State, holder: str) -> None:
    # A mask holds −inf, and a lone number may be a best loss so far. `load_weights` knows which are parameters.
    if diverged := [name for name, tensor in state.items() if tensor.ndim and _has_nan_or_plus_infinity(tensor)]:
        raise _not_finite_error(holder, diverged)


def _has_nan_or_plus_infinity(tensor: Tensor) -> bool:
    return bool((tensor.isnan() | (tensor == torch.inf)).any())


def _not_finite_error(holder: str, names: list[str]) -> ShredderError:
    return ShredderError(f"{holder} holds NaN or infinity, in {short_list(names)}. Use an earlier checkpoint.")


def _read_state_dicts(path: Path) -> dict[str, State]:
    """Return every state dict in the file, without running any code that it names."""
    with path.open("rb") as file:
        file.seek(SAFETENSORS_LENGTH_BYTES)
        is_safetensors = file.read(1) == b"{"
    try:
        if is_safetensors:
            return find_state_dicts(load_file(path), _as_tensor)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked_bytes = sum(entry.file_size for entry in archive.infolist())
            limits.check(unpacked_bytes, limits.MAX_FILE_BYTES, path.name, "bytes")
        return _read_pytorch_file(path)
    except ShredderError:
        raise
    except RunsCode:
        raise ShredderError(
            f"{path.name} holds a whole pickled model or other Python objects. Loading those can run code, so it "
            f"is refused. {HOW_TO_SAVE}"
        ) from None
    except Exception:  # A damaged file can make any of the loaders raise nearly anything.
        raise ShredderError(
            f"{path.name} is damaged, or is neither safetensors nor a PyTorch file. {HOW_TO_SAVE}"
        ) from None


def _read_pytorch_file(path: Path) -> dict[str, State]:
    """Use torch's restricted loader. If that refuses the file, read its tensors and leave its objects unmade."""
    try:
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(_harmless_globals()):
            return find_state_dicts(torch.load(path, map_location="cpu", weights_only=True), _as_tensor)
    except Exception:
        content, as_tensor = read_inert(path)
    found = find_state_dicts(content, as_tensor)
    has_weights = any(tensor.ndim > 1 for state in found.values() for tensor in state.values())
    parts = [content, *content.values()] if isinstance(content, Mapping) else [content]
    if not has_weights and any(isinstance(part, Placeholder) for part in parts):
        raise RunsCode  # Any weights are inside an object, which only its own code could take apart.
    return found


def _as_tensor(value: object) -> Tensor | None:
    return value if isinstance(value, Tensor) else None


def _harmless_globals() -> list[Any]:
    """Return what unpickles the plain data that training scripts save too: NumPy values and parsed arguments."""
    constructors: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(1).__reduce__()[0]]
    numpy_1_aliases = [(function, f"numpy.core.multiarray.{function.__name__}") for function in constructors]
    dtype_classes = [type(np.dtype(code)) for code in "?Bilefd"]  # bool, uint8, int32, int64 and the three floats
    return [*constructors, *numpy_1_aliases, np.ndarray, np.dtype, *dtype_classes, Namespace]


def strip_prefix(state: State, expected: Mapping[str, Tensor]) -> State:
    """Return the state under the `expected` names, if wrappers such as `model.` or `module.` have changed them."""
    if isinstance(state, SeveralStates):
        # The shapes are not compared, since the caller may be about to read the network's sizes from them.
        state = state.ranked[_closest_by_names(_fits(state, expected))]
    return match_names(state, expected)[0]


def load_weights(network: nn.Module, state: State, title: str) -> list[str]:
    """Load `state` into the network called `title`, and return a notice for each thing that was assumed.

    Of a file's several state dicts, it takes the likeliest that fits. Raises ShredderError, which says which tensors
    are missing, extra or of the wrong shape.
    """
    if not isinstance(state, SeveralStates):
        return _load(network, _fit(state, network.state_dict()), title)
    fits = _fits(state, network.state_dict())
    exact = [place for place, fit in fits.items() if not (fit.wrong_shapes or fit.missing or fit.extra)]
    chosen = exact[0] if exact else _closest_by_names(fits)
    choice = state.describe_choice(chosen)
    try:
        _refuse_diverged(state.ranked[chosen], "That state dict")
        notices = _load(network, fits[chosen], title)
    except ShredderError as error:
        reason = "" if exact else " None of them fits, and that one's names are the closest."
        raise ShredderError(f"{choice}{reason} {error}") from error
    advice = "To use another, save it in a file of its own." if exact[1:] else "It is the only one that fits."
    return [f"{choice} {advice}", *notices]


class _Fit(NamedTuple):
    """A state dict under a network's names, with the notices about those and with all that does not fit."""

    given: State
    notices: list[str]
    wrong_shapes: list[str]
    missing: list[str]
    extra: list[str]


def _fit(state: State, network_state: Mapping[str, Tensor]) -> _Fit:
    expected = _without_batch_counters(network_state)
    given, notices = match_names(_without_batch_counters(state), expected)
    wrong_shapes = [
        f"{name} is {list(given[name].shape)} where {list(tensor.shape)} is needed"
        for name, tensor in expected.items()
        if name in given and given[name].shape != tensor.shape
    ]
    missing = [name for name in expected if name not in given]
    return _Fit(given, notices, wrong_shapes, missing, extra=[name for name in given if name not in expected])


def _fits(states: SeveralStates, network_state: Mapping[str, Tensor]) -> dict[str, _Fit]:
    return {place: _fit(state, network_state) for place, state in states.ranked.items()}


def _closest_by_names(fits: Mapping[str, _Fit]) -> str:
    """Return the first place among those that lack the fewest names, preferring one that has no extra names."""
    return min(fits, key=lambda place: (len(fits[place].missing), bool(fits[place].extra)))


def _load(network: nn.Module, fit: _Fit, title: str) -> list[str]:
    given, notices, wrong_shapes, missing, extra = fit
    problems = []
    if wrong_shapes:
        problems.append(f"Of the wrong shape: {short_list(wrong_shapes)}.")
    if missing:
        problems.append(f"Missing: {short_list(missing)}.")
    if extra:
        problems.append(f"Not in the network: {short_list(extra)}.")
    if problems:
        remedy = "Check --network and --size."
        if any(name.startswith(f"{absent.rpartition('.')[0]}.") for name in extra for absent in missing):
            remedy = "If you replaced a layer with others, give the network as your own code."
        raise ShredderError(f"The weights do not fit {title}. {' '.join(problems)} {remedy}")
    learned = [name for name, _ in network.named_parameters() if name in given]
    if not_finite := [name for name in learned if not given[name].isfinite().all() and not _is_mask(given[name])]:
        raise _not_finite_error("The file of weights", not_finite)
    network.load_state_dict(given, strict=False)  # Only the batch counters can be missing here.
    return notices


def _is_mask(tensor: Tensor) -> bool:
    """Say whether a tensor is an additive attention mask, which some networks keep as a frozen parameter."""
    return bool(((tensor == 0) | (tensor == -torch.inf)).all() and (tensor == 0).any())


def _without_batch_counters(state: Mapping[str, Tensor]) -> State:
    return {name: tensor for name, tensor in state.items() if not name.endswith(BATCH_COUNTER)}
