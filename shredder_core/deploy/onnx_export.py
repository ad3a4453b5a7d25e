"""Making the ONNX file of a finished run: its edge and its mechanism, for a device that has no torch."""

import onnx
import torch

from shredder_core.deploy import onnx_metadata
from shredder_core.deploy.export import edge_manifest
from shredder_core.deploy.manifest import Manifest
from shredder_core.deploy.onnx_check import check_file
from shredder_core.deploy.onnx_graph import batched_model, row_by_row_model
from shredder_core.deploy.pure_edge import PureEdge, count_numbers
from shredder_core.errors import ShredderError
from shredder_core.experiment.finished_run import FinishedRun
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.randomness import seeded_generator, uniform

_CHECKED_ROWS = 8
_MAX_REASON_CHARACTERS = 200


@torch.no_grad()
def onnx_file(run: FinishedRun) -> bytes:
    """Return the content of a run's ONNX file, once it has been checked against torch on a few test inputs."""
    normalise = run.workload.network.normalise
    edge = PureEdge(run.unrounded_defence, normalise, run.report.request.precision)
    inputs = normalise(as_tensor(run.workload.splits.test.inputs[:_CHECKED_ROWS]))
    manifest = edge_manifest(run)
    try:
        return _checked_file(edge, inputs, manifest)
    except Exception as error:  # The exporter, the runtime and a user's own code each raise errors of many kinds.
        raise ShredderError(
            f"Run {run.report.id} ({run.report.method}) cannot be exported to ONNX: {_reason(error)}. "
            "Its bundle can still be used with torch."
        ) from error


def _checked_file(edge: PureEdge, inputs: torch.Tensor, manifest: Manifest) -> bytes:
    count = count_numbers(edge, inputs)
    random, other_random = uniform((2, len(inputs), count), seeded_generator(0, "ONNX check"))

    def finish(model: onnx.ModelProto) -> bytes:
        model.doc_string = onnx_metadata.DESCRIPTION
        onnx.helper.set_model_props(model, onnx_metadata.metadata(manifest))
        content = model.SerializeToString()
        check_file(content, edge, inputs, random, other_random)
        return content

    # A graph without a loop suits more runtimes and accelerators, so that is tried first.
    try:
        return finish(batched_model(edge, inputs, random))
    except Exception:
        return finish(row_by_row_model(edge, inputs, random))


def _reason(error: BaseException) -> str:
    """Return the first line of the error that began it all. The exporter wraps that in pages of advice."""
    while error.__cause__ and not isinstance(error, ShredderError):
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    if isinstance(error, ShredderError):
        return first_line
    return f"its edge or its mechanism does something that cannot be converted ({first_line[:_MAX_REASON_CHARACTERS]})"
