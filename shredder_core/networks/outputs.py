"""Finding the scores in what a network returns, and checking that they are the same each time."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from shredder_core.errors import ShredderError, counted, short_list

# The names under which scores are returned, the most telling first.
_SCORE_NAMES = ("logits", "logit", "scores", "out", "output", "pred", "preds", "prediction", "probs", "probabilities")
_MAX_NESTING = 2
# A network that draws random numbers is run this many more times, to see whether they reach its scores.
_RANDOM_REPEATS = 8


class _Key(NamedTuple):
    """One step into an output: an index, a dictionary's key or an attribute's name."""

    name: Any
    is_attribute: bool = False

    def __str__(self) -> str:
        return f".{self.name}" if self.is_attribute else f"[{self.name!r}]"


Place = tuple[_Key, ...]
"""Where the scores are in a network's output. It is empty if they are the whole output."""


class Scores(NamedTuple):
    """A network's scores for some inputs, as it returns them."""

    values: Tensor
    place: Place
    notice: str | None
    """Says which of several outputs was taken."""


def select(output: Any, place: Place) -> Any:
    """Return the part of an output that is at `place`."""
    for key in place:
        output = getattr(output, key.name) if key.is_attribute else output[key.name]
    return output


def find_scores(network: nn.Module, example: Tensor, *, maps: bool = False) -> Scores:
    """Run a frozen network. Raise ShredderError unless it gives finite scores, and the same ones each time.

    With `maps`, the scores are those of each pixel.
    """
    random_state = torch.get_rng_state()
    candidates = dict(_candidates(_run(network, example), len(example), maps=maps))
    draws_random_numbers = not torch.equal(random_state, torch.get_rng_state())
    if not candidates:
        shape = "[inputs, classes, height, width]" if maps else "[inputs, classes]"
        raise ShredderError(
            f"The network must return class scores, {shape}, alone or in a tuple, a dictionary or an object. "
            "Wrap it in a module whose forward returns just that."
        )
    place = _choose(candidates, network, example, maps=maps)
    values = candidates[place]
    if not values.isfinite().all():
        raise ShredderError("The network's output holds NaN or infinity. Check its weights and its inputs.")
    for _ in range(_RANDOM_REPEATS if draws_random_numbers else 1):
        if not torch.equal(select(_run(network, example), place), values):
            raise _changing_output_error(network, example)
    notice = None
    if len(candidates) > 1:
        notice = (
            f"The network returns several tensors. Shredder took output{''.join(map(str, place))}, which has "
            f"{counted(values[0].numel(), 'value')} for each input, as its scores."
        )
    return Scores(values, place, notice)


def _run(network: nn.Module, example: Tensor) -> Any:
    try:
        with torch.no_grad():
            return network(example.clone())
    except Exception as error:
        shape = "×".join(map(str, example.shape[1:]))
        raise ShredderError(f"The network cannot run on inputs of shape {shape}: {error}") from error


def _candidates(output: Any, rows: int, place: Place = (), *, maps: bool) -> Iterator[tuple[Place, Tensor]]:
    """Yield each part of an output that has a grid, or else is [rows] or [rows, classes] apart from sizes of one."""
    if isinstance(output, Tensor):
        is_numeric = output.is_floating_point() or (not place and output.ndim == 2)
        has_no_grid = set(output.shape[2:]) <= {1}
        has_right_form = output.ndim in (3, 4) and not has_no_grid if maps else has_no_grid
        if is_numeric and output.shape[:1] == (rows,) and has_right_form:
            yield place, output
        return
    if len(place) == _MAX_NESTING:
        return
    if isinstance(output, Mapping):
        keys = [_Key(name) for name in output]
    elif isinstance(output, tuple | list) and not hasattr(output, "_fields"):
        keys = [_Key(index) for index in range(len(output))]
    else:
        names = [*getattr(output, "_fields", ()), *getattr(output, "__dict__", ()), *_SCORE_NAMES]
        keys = [_Key(name, is_attribute=True) for name in dict.fromkeys(names) if hasattr(output, name)]
    for key in keys:
        yield from _candidates(select(output, (key,)), rows, (*place, key), maps=maps)


def _choose(candidates: dict[Place, Tensor], network: nn.Module, example: Tensor, *, maps: bool) -> Place:
    """Take the output that is named as scores. Failing that, take the first that is no feature or reconstruction."""
    if len(candidates) == 1:
        return next(iter(candidates))
    for name in _SCORE_NAMES:
        for place in candidates:
            if str(place[-1].name).lower() == name:
                return place
    if maps:  # Any others are features, or coarser maps that only help in training.
        return max(candidates, key=lambda place: (candidates[place].shape[-1], -candidates[place].numel()))
    places = [place for place in candidates if candidates[place][0].numel() != example[0].numel()] or list(candidates)
    try:
        with torch.enable_grad():
            output = network.requires_grad_(True)(example.clone())
        used = {place: _parameters_behind(select(output, place)) for place in places}
    except RuntimeError:  # The forward does something that a tensor with a gradient does not allow.
        return places[0]
    finally:
        network.requires_grad_(False)
        _run(network, example)  # A layer may have kept a tensor with a gradient, which could not be copied.
    # Features depend on only some of the parameters that the scores depend on.
    return next(place for place in places if not any(used[place] < other for other in used.values()))


def _parameters_behind(tensor: Tensor) -> set[int]:
    """Return the ids of the matrices and kernels from which a tensor was computed."""
    seen = set()
    waiting: list[Any] = [tensor.grad_fn]
    while waiting:
        if (step := waiting.pop()) is not None and step not in seen:
            seen.add(step)
            waiting += [earlier for earlier, _ in step.next_functions]
    return {id(step.variable) for step in seen if hasattr(step, "variable") and step.variable.ndim > 1}


class _RandomCalls(TorchFunctionMode):
    """Records the names of the torch functions that draw random numbers."""

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = torch.get_rng_state()
        result = func(*args, **kwargs or {})
        if not torch.equal(before, torch.get_rng_state()) and func.__name__ not in self.names:
            self.names.append(func.__name__)
        return result


def _changing_output_error(network: nn.Module, example: Tensor) -> ShredderError:
    with _RandomCalls() as calls:
        _run(network, example)
    if not calls.names:
        return ShredderError(
            "The network's output is random in evaluation mode, or depends on earlier calls: the same inputs gave "
            "other scores the second time. Look in its forward for random numbers, and for state that it keeps."
        )
    remedy = "Draw random numbers only if self.training is true."
    if any("dropout" in name for name in calls.names):
        remedy = "Give dropout training=self.training, or use an nn.Dropout that is made in __init__."
    elif any("attention" in name for name in calls.names):
        remedy = "Give attention a dropout of 0 unless self.training is true."
    return ShredderError(
        f"The network's output is random in evaluation mode, because it calls {short_list(calls.names)}. "
        f"Its own noise could not be told from a defence's. {remedy}"
    )
