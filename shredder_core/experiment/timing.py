"""Measuring how long each part of a network takes on one input, and how large that input is to upload."""

import io
import statistics
import time
import zlib
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import fx

from shredder_core.ml.batches import as_tensor
from shredder_core.scenarios.samples import to_unit_range
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.timing import Timing
from shredder_core.system.pictures import as_image

# The network is run again and again for this long, within the two limits.
_SECONDS = 1.5
_MIN_PASSES = 5
_MAX_PASSES = 200
_COMPRESSED_INPUTS = 50
_JPEG_QUALITY = 90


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


def measure_timing(workload: Workload) -> Timing:
    """Time the edge at every cut on this CPU, and measure the mean size of a compressed input.

    An edge's time is the sum of its nodes' median times. Such sums always rise with depth, which the times of whole
    halves, each measured apart, may not.
    """
    whole = workload.network.whole
    inputs = workload.splits.train.inputs
    example = as_tensor(inputs[:1])
    timer = _NodeTimer(whole)
    with torch.no_grad():
        whole(example.clone())  # the first pass is slow, because it sets up the kernels
        deadline = time.perf_counter() + _SECONDS
        for passes in range(_MAX_PASSES):
            if passes >= _MIN_PASSES and time.perf_counter() > deadline:
                break
            timer.run(example.clone())
    median_ms = [1000 * statistics.median(seconds) for seconds in timer.seconds.values()]
    elapsed_ms = dict(zip(timer.seconds, accumulate(median_ms), strict=True))
    return Timing(
        edge_ms={cut.name: elapsed_ms[cut.follows] for cut in workload.network.cuts},
        whole_ms=max(elapsed_ms.values()),
        input_bytes=round(statistics.mean(_compressed_bytes(workload, row) for row in inputs[:_COMPRESSED_INPUTS])),
    )


def _compressed_bytes(workload: Workload, row: np.ndarray) -> int:
    """Return the size of a picture as a PNG or a JPEG, whichever is smaller. Any other input is deflated."""
    if workload.scenario.kind == "text":
        return len(zlib.compress(" ".join(workload.vocabulary[token] for token in row).encode()))
    if workload.scenario.kind == "values":
        return len(zlib.compress(row.tobytes()))
    image = as_image(to_unit_range(as_tensor(row), workload.scenario.input_range).numpy())
    sizes = []
    for file_format in ("PNG", "JPEG"):
        encoded = io.BytesIO()
        image.save(encoded, file_format, quality=_JPEG_QUALITY)
        sizes.append(encoded.tell())
    return min(sizes)
