"""Giving cuts readable names.

A network is read as a series of stages, each a layer or a residual block with the activation and pooling that follow
it. The cut at a stage's end is its natural cut and takes its name, such as `conv2` or `layer3`. An earlier cut in the
stage adds the last operation before it, as in `conv2:relu`.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from typing import NamedTuple

from torch import nn

from shredder_core.networks.steps import Step
from shredder_core.spec.scenario import Cut


class _StageKind(NamedTuple):
    """What a stage is made of."""

    prefix: str
    """For a stage whose author gave it no name: the `conv` of `conv2`."""
    description: str


_GLOBAL_POOLS = (nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool1d, nn.AdaptiveMaxPool2d)
_BLOCK = _StageKind("block", "block")
_SINGLE_LAYER_KINDS: dict[tuple[type, ...], _StageKind] = {
    (nn.Conv1d, nn.Conv2d, nn.Conv3d): _StageKind("conv", "convolution"),
    (nn.Linear,): _StageKind("fc", "dense"),
    (nn.Embedding,): _StageKind("embed", "embedding"),
    (nn.MultiheadAttention,): _StageKind("attention", "attention"),
    _GLOBAL_POOLS: _StageKind("pool", "pooling"),
}


@dataclass(frozen=True)
class CutPoint:
    """A place where a network can be cut, before it has a name."""

    position: int
    """The index of the last step that runs on the edge."""
    sent: Step
    """The step whose result crosses the cut."""


@dataclass
class _Stage:
    """A layer or a residual block, with the activation and pooling that follow it."""

    layers: list[Step]
    steps: list[Step]
    """From the first layer to the first cut point, so that a block's addition counts towards its `path`."""
    cut_points: list[CutPoint] = field(default_factory=list)

    @property
    def path(self) -> str:
        """The dotted name of the innermost module that holds all of `steps`."""
        levels = zip(*(step.path.split(".") for step in self.steps if step.depends_on_input), strict=False)
        shared_levels = takewhile(lambda names: len(set(names)) == 1, levels)
        return ".".join(names[0] for names in shared_levels)

    @property
    def kind(self) -> _StageKind:
        if len(self.layers) == 1:
            for module_types, kind in _SINGLE_LAYER_KINDS.items():
                if isinstance(self.layers[0].module, module_types):
                    return kind
        return _BLOCK

    @property
    def recurrent_path(self) -> str | None:
        """The dotted name of the stage's only layer, if that is recurrent. Unpacking its results makes it a block."""
        is_recurrent = len(self.layers) == 1 and isinstance(self.layers[0].module, nn.RNNBase)
        return self.layers[0].path if is_recurrent else None


def name_cuts(cut_points: list[CutPoint], steps: list[Step]) -> tuple[Cut, ...]:
    """Return one `Cut` for each cut point, in order."""
    stages = _group_into_stages(cut_points, steps)
    total_operations = sum(step.operations for step in steps)
    stages_by_path = Counter(stage.recurrent_path or stage.path for stage in stages)
    stages_by_kind: Counter[_StageKind] = Counter()
    used_names: set[str] = set()
    cuts = []
    for stage, next_stage in zip_longest(stages, stages[1:]):
        stages_by_kind[stage.kind] += 1
        numbered_name = f"{stage.kind.prefix}{stages_by_kind[stage.kind]}"
        stage_name = _claim_name(_authors_name(stage, next_stage) or numbered_name, used_names)
        for point in stage.cut_points:
            natural = point is stage.cut_points[-1]
            name = stage_name if natural else _claim_name(f"{stage_name}:{_operation_name(point.sent)}", used_names)
            # A natural cut also answers to its module's path, unless that could mean another cut.
            path = stage.recurrent_path or stage.path
            has_alias = natural and path and path not in used_names and stages_by_path[path] == 1
            edge_operations = sum(step.operations for step in steps[: point.position + 1])
            cuts.append(
                Cut(
                    name=name,
                    aliases=(path,) if has_alias else (),
                    shape=point.sent.shape or (),
                    layer="recurrent" if stage.recurrent_path else stage.kind.description,
                    sends=point.sent.node.name,
                    follows=steps[point.position].node.name,
                    natural=natural,
                    edge_operations=edge_operations,
                    cloud_operations=total_operations - edge_operations,
                )
            )
    return tuple(cuts)


def _group_into_stages(cut_points: list[CutPoint], steps: list[Step]) -> list[_Stage]:
    """Start a stage wherever a layer or a global pooling lies between one cut point and the next."""
    stages: list[_Stage] = []
    start = 0
    for point in cut_points:
        segment = steps[start : point.position + 1]
        layers = [step for step in segment if step.is_layer]
        if not layers:
            layers = [step for step in segment if isinstance(step.module, _GLOBAL_POOLS)]
        if layers:
            stages.append(_Stage(layers, segment[segment.index(layers[0]) :]))
        stages[-1].cut_points.append(point)
        start = point.position + 1
    return stages


def _authors_name(stage: _Stage, next_stage: _Stage | None) -> str | None:
    """Return the name that the network's author gave a stage, unless it is only an index into a list of layers.

    The last block of a list takes the list's name: `layer1.1` becomes `layer1`.
    """
    parent, _, last_part = stage.path.rpartition(".")
    if not last_part.isdigit():
        return stage.path or None
    if stage.kind != _BLOCK or not parent:
        return None
    is_last_in_parent = next_stage is None or not next_stage.path.startswith(f"{parent}.")
    return parent if is_last_in_parent else stage.path


def _operation_name(step: Step) -> str:
    """Name a step's operation with no dimension or count: `MaxPool2d` gives `maxpool`, and `relu_1` gives `relu`."""
    name = type(step.module).__name__ if step.module is not None else step.node.name
    return re.sub(r"(\dd|_\d+)$", "", name.lower())


def _claim_name(name: str, used_names: set[str]) -> str:
    """Add `name` to `used_names`, with a number after it if it is there already, and return what was added."""
    candidate = name
    count = 1
    while candidate in used_names:
        count += 1
        candidate = f"{name}-{count}"
    used_names.add(candidate)
    return candidate
