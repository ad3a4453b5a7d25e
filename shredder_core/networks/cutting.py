"""Cutting a network into an edge half and a cloud half, wherever one tensor is all that the cloud needs."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, fx, nn

from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Halves
from shredder_core.networks.naming import CutPoint, name_cuts
from shredder_core.networks.tracing import Step, input_dependent_nodes, observe_steps, trace
from shredder_core.spec.scenario import Cut


class Normalise(nn.Module):
    """(x − mean) / std for each channel. It runs on the edge, so that stored pictures can stay bytes."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.std


class CutNetwork:
    """A traced, frozen copy of a network, in evaluation mode, with every place where it can be cut.

    Args:
        network: Takes one tensor and returns class scores. It is never changed.
        example: A batch of a few inputs, on which the trace is checked.
        normalise: A layer to put before the network.

    Raises:
        ShredderError: If the network cannot be copied, run on `example` or traced.

    Example:
        traced = CutNetwork(torchvision.models.resnet18(), torch.rand(3, 3, 64, 64))
        halves = traced.at(traced.cuts[0])
        scores = halves.cloud(halves.edge(pictures))
    """

    def __init__(self, network: nn.Module, example: Tensor, normalise: Normalise | None = None) -> None:
        frozen = _unwrapped_copy(network).cpu().eval().requires_grad_(False)
        self.normalise = normalise or nn.Identity()
        traced = trace(frozen, self.normalise(example))
        self.whole = traced.graph
        """The uncut network, with its normalisation."""
        self.notice = traced.notice
        """Says why the network has only a few cuts, if `torch.fx` could not trace it."""
        if normalise is not None:
            _prepend_normalisation(self.whole, normalise)
        self._example = example

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        """Every cut, from the shallowest to the deepest."""
        steps = observe_steps(self.whole, self._example)
        return name_cuts(_cut_points(steps), steps)

    def at(self, cut: Cut) -> Halves:
        """Return the two halves at a cut. They share their layers with `whole`."""
        nodes = list(self.whole.graph.nodes)
        names = [node.name for node in nodes]
        # A manifest names the graph's nodes, which saves finding the cuts again, unless torch has renamed them.
        if cut.sends not in names or cut.follows not in names:
            cut = next(current for current in self.cuts if current.name == cut.name)
        input_node = nodes[0]
        sent_node = nodes[names.index(cut.sends)]
        output_node = nodes[-1].all_input_nodes[0]
        cloud_start = names.index(cut.follows) + 1
        dependent = input_dependent_nodes(self.whole)
        constants = {node for node in nodes if node not in dependent}
        edge_nodes = [node for node in nodes[1:cloud_start] if node in dependent]
        cloud_nodes = [node for node in nodes[cloud_start:-1] if node in dependent]
        return Halves(
            edge=_subgraph(self.whole, input_node, edge_nodes, constants, sent_node),
            cloud=_subgraph(self.whole, sent_node, cloud_nodes, constants, output_node),
        )


def _unwrapped_copy(network: nn.Module) -> nn.Module:
    """Copy a network, without any wrappers that `torch.compile` or `DataParallel` put around it."""
    while isinstance(network, nn.DataParallel) or hasattr(network, "_orig_mod"):
        network = network.get_submodule("_orig_mod" if hasattr(network, "_orig_mod") else "module")
    try:
        return copy.deepcopy(network)
    except Exception as error:
        raise ShredderError(
            f"The network cannot be copied ({error}), and Shredder never works on the original. "
            "Build a fresh instance and load the state dict into it."
        ) from error


def _prepend_normalisation(whole: fx.GraphModule, normalise: Normalise) -> None:
    """Make `normalise` the graph's first step, in place."""
    whole.add_submodule("shredder_normalise", normalise)
    placeholders = whole.graph.find_nodes(op="placeholder")
    with whole.graph.inserting_after(placeholders[-1]):
        normalised = whole.graph.call_module("shredder_normalise", (placeholders[0],))
    placeholders[0].replace_all_uses_with(normalised, lambda user: user is not normalised)
    whole.recompile()


def _cut_points(steps: list[Step]) -> list[CutPoint]:
    """Find the steps after which later steps need only one tensor, and which have a layer on each side."""
    layer_positions = [position for position, step in enumerate(steps) if step.is_layer]
    if not layer_positions:
        return []
    position_of = {step.node: position for position, step in enumerate(steps)}
    last_use = [max((position_of[user] for user in step.node.users), default=0) for step in steps]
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


def _subgraph(
    whole: fx.GraphModule, input_node: fx.Node, body: list[fx.Node], constants: set[fx.Node], output_node: fx.Node
) -> fx.GraphModule:
    """Copy the nodes of `body`, and those of `constants` that they use, into a module of their own."""
    graph = fx.Graph()
    # A half may begin with an in-place operation, which must not reach the caller's tensor.
    copies = {input_node: graph.call_function(torch.clone, (graph.placeholder("x"),))}

    def copy_of(node: fx.Node) -> fx.Node:
        if node not in copies and node in constants:
            copies[node] = graph.node_copy(node, copy_of)
        return copies[node]

    for node in body:
        copies[node] = graph.node_copy(node, copy_of)
    graph.output(copies[output_node])
    return fx.GraphModule(whole, graph).eval()
