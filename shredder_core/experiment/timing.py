"""Measuring how long each part of a network takes on one input, and how large that input is to upload."""

import io
import statistics
import zlib

import numpy as np

from shredder_core.data.preparing import text_of
from shredder_core.ml.batches import as_tensor
from shredder_core.scenarios.samples import to_unit_range
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.timing import Timing
from shredder_core.system.pictures import as_image

_COMPRESSED_INPUTS = 50
_JPEG_QUALITY = 90


def measure_timing(workload: Workload) -> Timing:
    """Time the edge at every cut on this CPU, and measure the mean size of a compressed input."""
    inputs = workload.splits.train.inputs
    times = workload.network.milliseconds(as_tensor(inputs[:1]))
    return Timing(
        edge_ms={cut.name: times[cut.name] for cut in workload.network.cuts},
        whole_ms=times[None],
        input_bytes=round(statistics.mean(_compressed_bytes(workload, row) for row in inputs[:_COMPRESSED_INPUTS])),
    )


def _compressed_bytes(workload: Workload, row: np.ndarray) -> int:
    """Return the size of a picture as a PNG or a JPEG, whichever is smaller. Any other input is deflated."""
    if workload.vocabulary:
        return len(zlib.compress(text_of(row, workload.vocabulary).encode()))
    if workload.scenario.kind != "picture":
        return len(zlib.compress(row.tobytes()))
    image = as_image(to_unit_range(as_tensor(row), workload.scenario.input_range).numpy())
    sizes = []
    for file_format in ("PNG", "JPEG"):
        encoded = io.BytesIO()
        image.save(encoded, file_format, quality=_JPEG_QUALITY)
        sizes.append(encoded.tell())
    return min(sizes)
