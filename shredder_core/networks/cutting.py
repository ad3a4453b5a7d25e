"""Cutting a network wherever one tensor is all that the rest of it needs."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, fx, nn

from shredder_core.errors import ShredderError
from shredder_core.ml.defence import Halves
from shredder_core.networks.naming import Stop, name_cuts
from shredder_core.networks.tracing import Step, from_input, observe, trace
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
    """A frozen copy of a network, in evaluation mode, with every place where it can be cut."""

    def __init__(self, network: nn.Module, example: Tensor, normalise: Normalise | None = None) -> None:
        frozen = _copy(network).cpu().eval().requires_grad_(False)
        self.normalise = normalise or nn.Identity()
        self.whole, self.notice = trace(frozen, self.normalise(example))
        if normalise is not None:
            _put_first(self.whole, normalise)
        self._example = example

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        steps = observe(self.whole, self._example)
        return name_cuts(_stops(steps), steps)

    def at(self, cut: Cut) -> Halves:
        nodes = list(self.whole.graph.nodes)
        names = [node.name for node in nodes]
        # A manifest names the graph's nodes, which saves finding the cuts again, unless torch renames them.
        if not {cut.sends, cut.follows} <= set(names):
            cut = next(own for own in self.cuts if own.name == cut.name)
        live, split = nodes[names.index(cut.sends)], names.index(cut.follows) + 1
        varying = from_input(self.whole)
        constants = [node for node in nodes if node not in varying]
        before, after = ([node for node in part if node in varying] for part in (nodes[1:split], nodes[split:-1]))
        return Halves(
            edge=_extract(self.whole, nodes[0], before, constants, live),
            cloud=_extract(self.whole, live, after, constants, nodes[-1].all_input_nodes[0]),
        )


def _copy(network: nn.Module) -> nn.Module:
    while isinstance(network, nn.DataParallel) or hasattr(network, "_orig_mod"):
        network = network.get_submodule("_orig_mod" if hasattr(network, "_orig_mod") else "module")
    try:
        return copy.deepcopy(network)
    except Exception as error:
        raise ShredderError(
            f"The network cannot be copied ({error}), and Shredder never works on the original. "
            "Build a fresh instance and load the state dict into it."
        ) from error


def _put_first(whole: fx.GraphModule, layer: nn.Module) -> None:
    whole.add_submodule("shredder_normalise", layer)
    placeholders = whole.graph.find_nodes(op="placeholder")
    with whole.graph.inserting_after(placeholders[-1]):
        first = whole.graph.call_module("shredder_normalise", (placeholders[0],))
    placeholders[0].replace_all_uses_with(first, lambda user: user is not first)
    whole.recompile()


def _stops(steps: list[Step]) -> list[Stop]:
    """Positions after which one tensor is live, with a layer on each side, less those that send the same."""
    position = {step.node: index for index, step in enumerate(steps)}
    last_use = [max((position[user] for user in step.node.users), default=0) for step in steps]
    weighted = [index for index, step in enumerate(steps) if step.weighted]
    if not weighted:
        return []
    live: set[int] = set()
    found = []
    for index, step in enumerate(steps[: weighted[-1]]):
        live = {other for other in (*live, index) if steps[other].from_input and last_use[other] > index}
        if step.from_input and len(live) == 1 and index >= weighted[0] and steps[min(live)].shape:
            found.append(Stop(index, steps[min(live)]))
    # Flattening, or dropout in evaluation mode, sends what the stop before it would.
    return found[:1] + [
        stop
        for previous, stop in pairwise(found)
        if stop.live.content != previous.live.content
        or any(previous.position < index <= stop.position for index in weighted)
    ]


def _extract(
    whole: fx.GraphModule, source: fx.Node, body: list[fx.Node], constants: list[fx.Node], result: fx.Node
) -> fx.GraphModule:
    graph = fx.Graph()
    # A half may begin with an in-place operation, which must not reach the caller's tensor.
    copies = {source: graph.call_function(torch.clone, (graph.placeholder("x"),))}

    def copied(node: fx.Node) -> fx.Node:
        if node not in copies and node in constants:
            copies[node] = graph.node_copy(node, copied)
        return copies[node]

    for node in body:
        copies[node] = graph.node_copy(node, copied)
    graph.output(copies[result])
    return fx.GraphModule(whole, graph).eval()
