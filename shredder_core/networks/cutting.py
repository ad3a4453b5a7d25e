"""Cutting a network wherever one tensor is all that the rest of it needs."""

import copy
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, fx, nn

from shredder_core.networks.naming import Stop, name_cuts
from shredder_core.networks.tracing import Step, observe, trace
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
        self._steps = observe(self.whole, example)
        stops = _stops(self._steps)
        self.cuts = name_cuts(stops, self._steps)
        self._stops = {cut.name: stop for cut, stop in zip(self.cuts, stops, strict=True)}

    def at(self, cut: Cut) -> Halves:
        stop = self._stops[cut.name]
        nodes = [step.node for step in self._steps]
        constants = [step.node for step in self._steps if not step.from_input]
        before = [step.node for step in self._steps[1 : stop.position + 1] if step.from_input]
        after = [step.node for step in self._steps[stop.position + 1 : -1] if step.from_input]
        return Halves(
            edge=_extract(self.whole, nodes[0], before, constants, stop.live.node),
            cloud=_extract(self.whole, stop.live.node, after, constants, nodes[-1].all_input_nodes[0]),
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
