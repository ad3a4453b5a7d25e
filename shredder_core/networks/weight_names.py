"""Matching the names in a state dict with those that a network expects."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from torch import Tensor

from shredder_core.errors import short_list
from shredder_core.networks.state_dicts import State, is_derived_copy

# DataParallel, torch.compile, FSDP and activation checkpointing add these, around a network or around a part of it.
_WRAPPERS = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
# The endings of weight norm's and spectral norm's tensors in `torch.nn.utils.parametrizations`, and in the older hooks.
_HOOK_SUFFIXES = {"original0": "g", "original1": "v", "original": "orig", "0._u": "u", "0._v": "v"}
_PARAMETRIZED = re.compile(r"parametrizations\.(\w+)\.(original[01]?|0\._[uv])$")
_RECORD_WORDS = {"epoch", "epochs", "step", "steps", "iter", "iteration", "best", "loss", "acc", "accuracy", "lr"}
_PROFILER_COUNTERS = ("total_ops", "total_params")
_LOSS_MODULES = ("criterion.", "loss.", "loss_fn.")


def match_names(state: State, expected: Mapping[str, Tensor]) -> tuple[State, list[str]]:
    """Return the state under the `expected` names as far as they can be matched, and a notice for each assumption."""
    if not expected or state.keys() == expected.keys():
        return state, []
    expected_by_plain_name = {plain: name for name, plain in _plain_names(expected).items()}
    plain_state = {plain: state[name] for name, plain in _plain_names(state).items()}
    plain_state, prefix_notices = _without_prefix(plain_state, expected_by_plain_name)
    plain_state, layer_notices = _unwrap_single_layers(plain_state, expected_by_plain_name)
    records = [name for name in plain_state if name not in expected_by_plain_name and _is_record(name, plain_state)]
    matched = {expected_by_plain_name.get(name, name): plain_state[name] for name in plain_state if name not in records}
    record_notices = [f"Left out of the weights, as records of training: {short_list(records)}."] if records else []
    return matched, [*prefix_notices, *layer_notices, *record_notices]


def _plain_names(names: Collection[str]) -> dict[str, str]:
    """Spell each name without wrappers and in the older hooks' style, unless two names would then be the same."""
    plain = {}
    for name in names:
        *modules, last = name.split(".")
        unwrapped = ".".join([*(module for module in modules if module not in _WRAPPERS), last])
        plain[name] = _PARAMETRIZED.sub(lambda match: f"{match[1]}_{_HOOK_SUFFIXES[match[2]]}", unwrapped)
    uses = Counter(plain.values())
    return {name: spelling if uses[spelling] == 1 else name for name, spelling in plain.items()}


def _without_prefix(state: State, expected: Collection[str]) -> tuple[State, list[str]]:
    """Keep the tensors under the prefix, such as `model.`, that has the most expected names. It may be empty."""
    first_name = next(iter(expected))
    prefixes = [name.removesuffix(first_name) for name in state if f".{name}".endswith(f".{first_name}")]
    matches = {prefix: sum(prefix + name in state for name in expected) for prefix in prefixes}
    best = max(prefixes, key=lambda prefix: (matches[prefix], not is_derived_copy(prefix)), default="")
    copies = [prefix for prefix in prefixes if prefix != best and matches[prefix] == matches[best]]
    inner_copies = tuple(prefix for prefix in copies if prefix.startswith(best) and is_derived_copy(prefix))
    kept = {
        name.removeprefix(best): tensor
        for name, tensor in state.items()
        if name.startswith(best) and (name.removeprefix(best) in expected or not name.startswith(inner_copies))
    }
    if not copies:
        return kept, []
    taken, *others = (f"'{prefix}*'" if prefix else "the one with no prefix" for prefix in (best, *copies))
    return kept, [
        f"The weights hold several copies of the network. Shredder took {taken}, and not {short_list(others)}."
    ]


def _unwrap_single_layers(state: State, expected: Collection[str]) -> tuple[State, list[str]]:
    """Read `fc.1` as `fc` if it is the only layer with weights in a Sequential that took the place of `fc`."""
    notices = []
    for layer in dict.fromkeys(name.rpartition(".")[0] for name in expected if name not in state):
        inside = [name for name in state if name.startswith(f"{layer}.")]
        holders = {name.rpartition(".")[0] for name in inside}
        if len(holders) != 1 or any(name in expected for name in inside):
            continue
        holder = holders.pop()
        if holder.removeprefix(f"{layer}.").isdecimal():
            state = {layer + name.removeprefix(holder) if name in inside else name: state[name] for name in state}
            notices.append(
                f"The weights of {holder} were loaded as {layer}. That is right if the rest of that Sequential is only "
                "dropout. If it does more, give the network as your own code."
            )
    return state, notices


def _is_record(name: str, state: State) -> bool:
    """Say whether a tensor that the network lacks is a counter, a score or a loss's own. A temperature is not."""
    if name.startswith(_LOSS_MODULES) or name.endswith(_PROFILER_COUNTERS):
        return True
    is_named_as_record = "." not in name and not _RECORD_WORDS.isdisjoint(name.lower().split("_"))
    return state[name].numel() == 1 and (is_named_as_record or not state[name].is_floating_point())
