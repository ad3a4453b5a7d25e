"""Finding the state dicts in a training checkpoint, and ranking them by how likely each is to be wanted."""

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


def rank_state_dicts(found: Mapping[str, State]) -> list[str]:
    """Return the places of the state dicts that may be a network's: plain weights first, then usual keys, then size."""

    def preference(place: str) -> tuple[bool, bool, int]:
        return not is_derived_copy(place), place in _USUAL_KEYS, len(found[place])

    # Counters, statistics and a loss's class weights have no matrix or kernel among them.
    networks = [place for place, state in found.items() if any(tensor.ndim > 1 for tensor in state.values())]
    return sorted(networks, key=preference, reverse=True) or [max(found, key=lambda place: len(found[place]))]


class SeveralStates(State):
    """The likeliest of a file's state dicts. It carries all of them, since only the network tells which one fits."""

    def __init__(self, ranked: Mapping[str, State], file_name: str) -> None:
        super().__init__(next(iter(ranked.values())))
        self.ranked = ranked
        self.file_name = file_name

    def describe_choice(self, chosen: str) -> str:
        """Say which state dict was taken, and which were not."""
        others = short_list([_title(place) for place in self.ranked if place != chosen])
        return f"{self.file_name} holds several state dicts. Shredder took {_title(chosen)}, and not {others}."


def _title(place: str) -> str:
    return f"'{place}'" if place else "the outermost"
