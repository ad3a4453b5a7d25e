"""Finding the state dicts in a training checkpoint, and choosing the one that holds the plain weights."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from shredder_core.errors import short_list
from shredder_core.networks.inert_pickle import Placeholder

State = dict[str, Tensor]

# A state dict is looked for this many containers deep in a checkpoint.
MAX_NESTING = 3
_COPY_WORDS = {"ema", "swa", "avg", "average", "averaged", "averaging", "shadow", "teacher", "momentum", "target"}
_USUAL_KEYS = {"state_dict", "model", "model_state_dict", "model_state", "net", "network", "weights", "student"}


def is_derived_copy(name: str) -> bool:
    """Say whether a key such as `state_dict_ema` or `swaModel` names an averaged copy of the weights, or a teacher."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(word.lower() in _COPY_WORDS for word in words)


def find_state_dicts(checkpoint: Any, as_tensor: Callable[[Any], Tensor | None]) -> dict[str, State]:
    """Return each mapping of names to tensors by its dotted place in a checkpoint, leaving out the optimiser's."""
    found: dict[str, State] = {}
    visited: set[int] = set()

    def visit(container: Any, place: tuple[str, ...]) -> None:
        if isinstance(container, Placeholder):
            container = container.entries
        if not isinstance(container, Mapping | list | tuple) or len(place) > MAX_NESTING or id(container) in visited:
            return
        visited.add(id(container))
        entries = list(container.items() if isinstance(container, Mapping) else enumerate(container))
        named = ((key, as_tensor(value)) for key, value in entries if isinstance(key, str))
        if state := {key: tensor for key, tensor in named if tensor is not None}:
            found.setdefault(".".join(place), state)
        for key, value in entries:
            label = str(key) if isinstance(key, str | int) else "?"
            if "optim" not in label.lower():
                visit(value, (*place, label))

    visit(checkpoint, ())
    return found


def choose_state_dict(found: Mapping[str, State], file_name: str) -> tuple[State, list[str]]:
    """Return the largest state dict, or the plain one if it has copies, with a notice if there was a choice."""
    largest = max(found, key=lambda place: len(found[place]))

    def is_alternative(place: str) -> bool:
        if is_derived_copy(largest) and place in _USUAL_KEYS:
            return True
        return place == largest or set() < _weight_shapes(found[largest]) <= _weight_shapes(found[place])

    def preference(place: str) -> tuple[bool, bool, int]:
        return not is_derived_copy(place), place in _USUAL_KEYS, len(found[place])

    chosen = max(filter(is_alternative, found), key=preference)
    others = [_title(place) for place, state in found.items() if place != chosen and _weight_shapes(state)]
    if not others:
        return found[chosen], []
    return found[chosen], [
        f"{file_name} holds several state dicts. Shredder took {_title(chosen)}, and not {short_list(others)}. "
        "To use another, save it in a file of its own."
    ]


def _weight_shapes(state: State) -> set[tuple[int, ...]]:
    """Return the shapes of the matrices and kernels. Counters, statistics and a loss's class weights have none."""
    return {tuple(tensor.shape) for tensor in state.values() if tensor.ndim > 1}


def _title(place: str) -> str:
    return f"'{place}'" if place else "the outermost"
