"""Cutting a network wherever one tensor is all that the rest of it needs."""

import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, fx, nn

from shredder_core.networks.naming import Stop, name_cuts
from shredder_core.networks.tracing import Step, from_input, observe, trace
from shredder_core.spec.scenario import Cut


@dataclass(frozen=True)
class Halves:
    edge: nn.Module
    cloud: nn.Module


class CutNetwork:
    """A frozen copy of a network, in evaluation mode, with every place where it can be cut."""

    def __init__(self, network: nn.Module, example: Tensor) -> None:
        frozen = copy.deepcopy(network).cpu().eval().requires_grad_(False)
        self.whole, self.notice = trace(frozen, example)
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
