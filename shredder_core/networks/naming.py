"""Readable names for cuts: `conv2`, `layer3`, and `conv2:relu` for one inside a layer's tail."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile

from torch import nn

from shredder_core.networks.tracing import Step
from shredder_core.spec.scenario import Cut

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_GLOBAL_POOLS = (nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool1d, nn.AdaptiveMaxPool2d)
_KINDS: tuple[tuple[tuple[type, ...], str, str], ...] = (
    (_CONVOLUTIONS, "conv", "convolution"),
    ((nn.Linear,), "fc", "dense"),
    ((nn.Embedding,), "embed", "embedding"),
    ((nn.MultiheadAttention,), "attention", "attention"),
    (_GLOBAL_POOLS, "pool", "pooling"),
)


@dataclass(frozen=True)
class Stop:
    position: int
    live: Step


@dataclass
class _Stage:
    """A layer or a residual block, with the activation and pooling that follow it."""

    layers: list[Step]
    span: list[Step]
    """From the first layer to the first stop, so that a block's addition counts towards its name."""
    stops: list[Stop] = field(default_factory=list)

    @property
    def path(self) -> str:
        columns = zip(*(step.path.split(".") for step in self.span if step.from_input), strict=False)
        return ".".join(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))

    @property
    def kind(self) -> tuple[str, str]:
        """A stem for names, and a description."""
        if len(self.layers) == 1:
            for types, stem, words in _KINDS:
                if isinstance(self.layers[0].module, types):
                    return stem, words
        return "block", "block"


def name_cuts(stops: list[Stop], steps: list[Step]) -> tuple[Cut, ...]:
    """One `Cut` for each stop, in order."""
    stages = _stages(stops, steps)
    total = sum(step.operations for step in steps)
    taken: set[str] = set()
    ordinals: Counter[str] = Counter()
    cuts = []
    for stage, following in zip(stages, [*stages[1:], None], strict=False):
        stem, words = stage.kind
        ordinals[stem] += 1
        base = _unique(_stage_name(stage, following) or f"{stem}{ordinals[stem]}", taken)
        for stop in stage.stops:
            natural = stop is stage.stops[-1]
            operations = sum(step.operations for step in steps[: stop.position + 1])
            own_path = natural and stage.path not in taken and sum(s.path == stage.path for s in stages) == 1
            cuts.append(
                Cut(
                    name=base if natural else _unique(f"{base}:{_operation(stop.live)}", taken),
                    aliases=(stage.path,) if own_path and stage.path else (),
                    shape=stop.live.shape or (),
                    layer=words,
                    sends=stop.live.node.name,
                    follows=steps[stop.position].node.name,
                    natural=natural,
                    edge_operations=operations,
                    cloud_operations=total - operations,
                )
            )
    return tuple(cuts)


def _stages(stops: list[Stop], steps: list[Step]) -> list[_Stage]:
    stages: list[_Stage] = []
    start = 0
    for stop in stops:
        segment = steps[start : stop.position + 1]
        layers = [step for step in segment if step.weighted]
        layers = layers or [step for step in segment if isinstance(step.module, _GLOBAL_POOLS)]
        if layers:
            stages.append(_Stage(layers, segment[segment.index(layers[0]) :]))
        stages[-1].stops.append(stop)
        start = stop.position + 1
    return stages


def _stage_name(stage: _Stage, following: _Stage | None) -> str | None:
    """The author's name for the stage, unless it is only an index into a list of plain layers."""
    parent, _, last = stage.path.rpartition(".")
    if not last.isdigit():
        return stage.path or None
    if stage.kind[0] != "block" or not parent:
        return None
    ends_its_parent = following is None or not following.path.startswith(f"{parent}.")
    return parent if ends_its_parent else stage.path


def _operation(step: Step) -> str:
    name = type(step.module).__name__ if step.module is not None else step.node.name
    return re.sub(r"(\dd|_\d+)$", "", name.lower())


def _unique(name: str, taken: set[str]) -> str:
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name}-{count}"
    taken.add(candidate)
    return candidate
