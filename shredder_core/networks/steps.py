"""Describing each node of a traced network: what it produces and what it costs."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from shredder_core.system.digest import digest


@dataclass(frozen=True)
class Step:
    """One node of a graph, as it ran on a few example inputs."""

    node: fx.Node
    module: nn.Module | None
    depends_on_input: bool
    """False for weights, and for what is computed from them alone."""
    shape: tuple[int, ...] | None
    """The shape of its result for one input. None unless the result is a float tensor with the batch first."""
    values_digest: str | None
    """A digest of the result's values, whatever their shape. None where `shape` is."""
    operations: int
    """Multiplications and additions for one input, in convolutions and matrix products."""

    @property
    def is_layer(self) -> bool:
        """True for a convolution, a matrix product or an embedding. False for activation, pooling and normalisation."""
        is_embedding = self.module is not None and any(isinstance(part, nn.Embedding) for part in self.module.modules())
        return self.depends_on_input and (self.operations > 0 or is_embedding)

    @property
    def path(self) -> str:
        """The dotted name of the innermost module in which the step runs."""
        if self.module is not None:
            return str(self.node.target)
        enclosing_paths = [path for path, _ in self.node.meta.get("nn_module_stack", {}).values()]
        return enclosing_paths[-1] if enclosing_paths else ""


def input_dependent_nodes(graph: fx.GraphModule) -> set[fx.Node]:
    """Return the input's node, and every node that depends on it."""
    input_node, *other_nodes = graph.graph.nodes
    dependent = {input_node}
    for node in other_nodes:
        if dependent.intersection(node.all_input_nodes):
            dependent.add(node)
    return dependent


def is_time_major(graph: fx.GraphModule, node: fx.Node) -> bool:
    """Say whether a node is the [time, inputs, features] output of a recurrent layer without `batch_first`."""
    if node.target is not operator.getitem or node.args[1] != 0 or node.all_input_nodes[0].op != "call_module":
        return False
    layer = graph.get_submodule(str(node.all_input_nodes[0].target))
    return isinstance(layer, nn.RNNBase) and not layer.batch_first


def observe_steps(graph: fx.GraphModule, example: Tensor, *, legacy: bool = False) -> list[Step]:
    """Run the graph once on `example`, and describe every node. `legacy` is that of `CutNetwork`."""
    from torch.utils.flop_counter import FlopCounterMode  # slow to import, and a run has no use for it

    steps: list[Step] = []
    dependent = input_dependent_nodes(graph)
    # On a CPU, an LSTM runs as one fused operation that torch's counter does not know.
    fused = {} if legacy else {torch.ops.aten.mkldnn_rnn_layer: _fused_lstm_operations}
    counter = FlopCounterMode(display=False, custom_mapping=fused)

    class Observer(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            operations_before = counter.get_total_flops()
            value = super().run_node(node)
            is_turned = not legacy and isinstance(value, Tensor) and is_time_major(graph, node)
            sent = value.transpose(0, 1) if is_turned else value
            sendable = _is_float_batch(sent, len(example))
            step = Step(
                node=node,
                module=graph.get_submodule(str(node.target)) if node.op == "call_module" else None,
                depends_on_input=node in dependent,
                shape=tuple(sent.shape[1:]) if sendable else None,
                values_digest=digest(sent.float().contiguous().numpy().data) if sendable else None,
                operations=(counter.get_total_flops() - operations_before) // len(example),
            )
            steps.append(step)
            return value

    with torch.no_grad(), counter:
        Observer(graph).run(example.clone())
    return steps


def _fused_lstm_operations(
    inputs: torch.Size, input_weights: torch.Size, hidden_weights: torch.Size, *_: Any, **__: Any
) -> int:
    """Count one direction of one layer, from its arguments' shapes. Each time step uses each weight once."""
    return 2 * math.prod(inputs[:-1]) * (math.prod(input_weights) + math.prod(hidden_weights))


def _is_float_batch(value: object, rows: int) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.ndim > 1 and len(value) == rows
