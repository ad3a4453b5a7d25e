"""Finding the places in a traced network where one tensor is all that the later steps need."""

import math
from dataclasses import replace
from itertools import pairwise

from torch import Tensor, fx

from shredder_core.networks.naming import CutPoint, name_cuts
from shredder_core.networks.sizes import Layout, observe_layouts, value_dependent_nodes
from shredder_core.networks.steps import Step, is_time_major, observe_steps
from shredder_core.spec.scenario import INPUT_CUT, Cut


def find_cuts(graph: fx.GraphModule, example: Tensor, *, legacy: bool = False) -> tuple[Cut, ...]:
    """Return every cut, from the shallowest to the deepest. `legacy` is that of `CutNetwork`."""
    steps = observe_steps(graph, example, legacy=legacy)
    if legacy:
        return name_cuts(_cut_points(steps), steps)
    layouts = observe_layouts(graph, example)
    steps = [step if _has_row_per_input(graph, step, layouts) else replace(step, shape=None) for step in steps]
    points = _cut_points(steps)

    # The cloud can work out sizes for itself. That is used only if it allows something new to be sent, so that a
    # network which merely reshapes by a size keeps the cuts and the names that stored runs know it by.
    dependent = value_dependent_nodes(graph.graph, layouts)
    sizeless_steps = [
        replace(step, depends_on_input=step.depends_on_input and step.node in dependent) for step in steps
    ]
    sizeless_points = _cut_points(sizeless_steps)
    if _sent_values(sizeless_points) - _sent_values(points):
        return name_cuts(sizeless_points, sizeless_steps)
    return name_cuts(points, steps)


def find_segmentation_cuts(graph: fx.GraphModule, example: Tensor) -> tuple[Cut, ...]:
    """Return the input as a cut, and then the others. Skip connections leave few, or none.

    Only those on the way down to the coarsest grid are natural. After that, the device would have done nearly all.
    """
    steps = observe_steps(graph, example)
    grids = [math.prod(step.shape[1:]) if step.is_layer and step.shape else 0 for step in steps]
    coarsest = min((grid for grid in grids if grid > 1), default=0)
    bottom = max(position for position, grid in enumerate(grids) if grid == coarsest)
    encoder_operations = sum(step.operations for step in steps[: bottom + 1])
    at_input = Cut(
        name=INPUT_CUT,
        shape=tuple(example.shape[1:]),
        layer=INPUT_CUT,
        sends=steps[0].node.name,
        follows=steps[0].node.name,
        edge_operations=0,
        cloud_operations=sum(step.operations for step in steps),
    )
    inner = (
        cut.model_copy(update={"natural": cut.natural and cut.edge_operations <= encoder_operations})
        for cut in find_cuts(graph, example)
        if cut.name != INPUT_CUT
    )
    return (at_input, *inner)


def _has_row_per_input(graph: fx.GraphModule, step: Step, layouts: dict[fx.Node, Layout]) -> bool:
    """Tell the batch from a dimension that happens to be as long as the example, such as an LSTM's three layers."""
    batch_axis = 1 if is_time_major(graph, step.node) else 0
    return step.node in layouts and layouts[step.node].batch_axes == (batch_axis,)


def _sent_values(points: list[CutPoint]) -> set[str | None]:
    return {point.sent.values_digest for point in points}


def _cut_points(steps: list[Step]) -> list[CutPoint]:
    """Find the steps after which later steps need only one tensor, and which have a layer on each side."""
    layer_positions = [position for position, step in enumerate(steps) if step.is_layer]
    if not layer_positions:
        return []
    position_of = {step.node: position for position, step in enumerate(steps)}
    uses = ([position_of[user] for user in step.node.users] for step in steps)
    last_use = [max((use for use in positions if steps[use].depends_on_input), default=0) for positions in uses]
    # The positions of the steps whose results depend on the input and are still to be used.
    live: set[int] = set()
    points = []
    for position, step in enumerate(steps[: layer_positions[-1]]):
        live = {other for other in (*live, position) if steps[other].depends_on_input and last_use[other] > position}
        if step.depends_on_input and len(live) == 1 and position >= layer_positions[0]:
            sent = steps[min(live)]
            if sent.shape:
                points.append(CutPoint(position, sent))
    return _without_duplicates(points, layer_positions)


def _without_duplicates(points: list[CutPoint], layer_positions: list[int]) -> list[CutPoint]:
    """Drop each point that sends the same values as the one before it, as one after flattening or dropout does."""
    distinct = points[:1]
    for previous, point in pairwise(points):
        layer_between = any(previous.position < position <= point.position for position in layer_positions)
        if layer_between or point.sent.values_digest != previous.sent.values_digest:
            distinct.append(point)
    return distinct
