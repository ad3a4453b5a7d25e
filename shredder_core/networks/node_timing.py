"""Timing each step of a traced network."""

import statistics
import time
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, fx

# The network is run again and again for this long, within the two limits.
_SECONDS = 1.5
_MIN_PASSES = 5
_MAX_PASSES = 200


class _NodeTimer(fx.Interpreter):
    """Runs a graph, and records how long each node takes on each pass."""

    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__(graph)
        self.seconds: dict[str, list[float]] = {node.name: [] for node in graph.graph.nodes}

    def run_node(self, node: fx.Node) -> Any:
        started = time.perf_counter()
        value = super().run_node(node)
        self.seconds[node.name].append(time.perf_counter() - started)
        return value


@torch.no_grad()
def elapsed_milliseconds(graph: fx.GraphModule, example: Tensor) -> dict[str, float]:
    """Return the time from the start to the end of each node, by its name.

    It is the sum of the nodes' median times. Such sums always rise with depth, which the times of whole halves, each
    measured apart, may not.
    """
    timer = _NodeTimer(graph)
    graph(example.clone())  # the first pass is slow, because it sets up the kernels
    deadline = time.perf_counter() + _SECONDS
    for passes in range(_MAX_PASSES):
        if passes >= _MIN_PASSES and time.perf_counter() > deadline:
            break
        timer.run(example.clone())
    median_ms = [1000 * statistics.median(seconds) for seconds in timer.seconds.values()]
    return dict(zip(timer.seconds, accumulate(median_ms), strict=True))
