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
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.timing import Timing
from shredder_core.system.pictures import as_image

_SECONDS, _MIN_PASSES, _MAX_PASSES = 1.5, 5, 200
_INPUTS = 50


def measure(workload: Workload) -> Timing:
    """Each step's median time on the CPU. Sums of those rise with depth, as whole halves timed apart may not."""
    whole, example = workload.network.whole, as_tensor(workload.splits.train.inputs[:1])
    times: dict[str, list[float]] = {node.name: [] for node in whole.graph.nodes}

    class Stopwatch(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            started = time.perf_counter()
            value = super().run_node(node)
            times[node.name].append(time.perf_counter() - started)
            return value

    with torch.no_grad():
        whole(example.clone())  # the first pass sets up its kernels
        deadline = time.perf_counter() + _SECONDS
        for done in range(_MAX_PASSES):
            if done >= _MIN_PASSES and time.perf_counter() > deadline:
                break
            Stopwatch(whole).run(example.clone())
    elapsed = dict(zip(times, accumulate(1000 * statistics.median(each) for each in times.values()), strict=True))
    return Timing(
        edge_ms={cut.name: elapsed[cut.follows] for cut in workload.network.cuts},
        whole_ms=max(elapsed.values()),
        input_bytes=round(
            statistics.mean(_compressed(workload, row) for row in workload.splits.train.inputs[:_INPUTS])
        ),
    )


def _compressed(workload: Workload, row: np.ndarray) -> int:
    """The smaller of a picture's PNG and its JPEG at quality 90. Anything else is deflated."""
    if workload.scenario.kind == "text":
        return len(zlib.compress(" ".join(workload.vocabulary[token] for token in row).encode()))
    if workload.scenario.kind == "values":
        return len(zlib.compress(row.tobytes()))
    low, high = workload.scenario.input_range
    image, sizes = as_image(((as_tensor(row) - low) / (high - low)).numpy()), []
    for form in ("PNG", "JPEG"):
        image.save(encoded := io.BytesIO(), form, quality=90)
        sizes.append(encoded.tell())
    return min(sizes)
