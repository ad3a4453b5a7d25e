"""Converting a `PureEdge` to an ONNX model that takes any number of rows."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from shredder_core.deploy.pure_edge import PureEdge
from shredder_core.errors import ShredderError

INPUT = "input"
RANDOM = "random"
OPSET = 18
_ROWS = "rows"
# torch takes an axis of size 1 for a constant.
_TRACED_ROWS = 2
_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial")


def batched_model(edge: PureEdge, inputs: Tensor, random: Tensor) -> onnx.ModelProto:
    """Convert the edge as it runs on a batch. This fails if its code fixes the number of rows, as `len` does."""
    example = (inputs[:_TRACED_ROWS].clone(), random[:_TRACED_ROWS].clone())
    model = _convert(edge, example, list(edge(*example)), any_rows=True)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = _ROWS
    return model


def row_by_row_model(edge: PureEdge, inputs: Tensor, random: Tensor) -> onnx.ModelProto:
    """Convert the edge as it runs on one row, and repeat that graph for each row with the operator Scan."""
    output_names = list(edge(inputs[:1], random[:1]))
    model = _convert(_OneRow(edge).eval(), (inputs[0].clone(), random[0].clone()), output_names, any_rows=False)
    body = onnx.compose.add_prefix_graph(model.graph, "row.")
    scan = helper.make_node("Scan", [INPUT, RANDOM], output_names, body=body, num_scan_inputs=2)
    graph_inputs = [_with_rows(value) for value in model.graph.input]
    graph_outputs = [_with_rows(value) for value in model.graph.output]
    model.graph.CopyFrom(helper.make_graph([scan], model.graph.name, graph_inputs, graph_outputs))
    return model


class _OneRow(nn.Module):
    """The edge for tensors that have no axis of rows."""

    def __init__(self, edge: PureEdge) -> None:
        super().__init__()
        self.edge = edge

    def forward(self, row: Tensor, random: Tensor) -> dict[str, Tensor]:
        return {name: tensor[0] for name, tensor in self.edge(row[None], random[None]).items()}


def _with_rows(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    tensor = value.type.tensor_type
    shape = [_ROWS, *(axis.dim_value for axis in tensor.shape.dim)]
    return helper.make_tensor_value_info(value.name, tensor.elem_type, shape)


def _convert(
    module: nn.Module, example: tuple[Tensor, Tensor], output_names: list[str], *, any_rows: bool
) -> onnx.ModelProto:
    shapes = [{0: torch.export.Dim.DYNAMIC}] * len(example) if any_rows else None
    with _quiet():
        # Given the module itself, torch.onnx would try other ways to trace it, and might fix the number of rows.
        program = torch.export.export(module, example, dynamic_shapes=shapes, strict=False)
        converted = torch.onnx.export(
            program, input_names=[INPUT, RANDOM], output_names=output_names, opset_version=OPSET, verbose=False
        )
    assert converted is not None
    model = converted.model_proto
    for graph in _graphs(model.graph):
        if drawing := next((node for node in graph.node if node.op_type.startswith(_RANDOM_OPERATORS)), None):
            raise ShredderError(f"it would draw from the runtime's own generator, with {drawing.op_type}")
        # The exporter's notes hold stack traces, with this machine's paths and the network's source code.
        for annotated in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            annotated.ClearField("metadata_props")
            annotated.ClearField("doc_string")
    return model


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yield a graph, and the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's warnings, and the partial graphs that it prints when it fails."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled_level)
