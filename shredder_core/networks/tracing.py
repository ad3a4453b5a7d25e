"""Tracing a network with `torch.fx` into a list of steps, each with what it produces and what it costs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn

from shredder_core.errors import ShredderError
from shredder_core.system.digest import digest


class Trace(NamedTuple):
    """A network as a graph that gives exactly the network's output."""

    graph: fx.GraphModule
    notice: str | None = None
    """Says why the graph is only a chain of the network's children, if it is."""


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


def trace(network: nn.Module, example: Tensor) -> Trace:
    """Trace a network. If `torch.fx` cannot, fall back on running its top-level children one after another."""
    expected = _class_scores(network, example)
    try:
        graph = fx.symbolic_trace(network)
        _check_graph(graph, example, expected)
    except Exception as error:
        reason = f"The network cannot be traced: {str(error).strip().splitlines()[0].rstrip('.')}."
    else:
        return Trace(graph)
    for flatten in (False, True):
        try:
            chain = _chain_of_children(network, flatten=flatten)
            _check_graph(chain, example, expected)
        except Exception:
            continue
        return Trace(chain, f"{reason} Its top-level children reproduce its output, so the cuts lie between them.")
    raise ShredderError(
        f"{reason} Running its top-level children in order does not reproduce its output either. "
        "Move the part that depends on a tensor's values into a child module, or give an nn.Sequential "
        "of the network's stages: each child then becomes a cut."
    )


def _class_scores(network: nn.Module, example: Tensor) -> Tensor:
    """Run the network itself, and raise ShredderError unless it returns finite [inputs, classes] scores."""
    try:
        with torch.no_grad():
            scores = network(example.clone())
    except Exception as error:
        shape = "×".join(map(str, example.shape[1:]))
        raise ShredderError(f"The network cannot run on inputs of shape {shape}: {error}") from error
    if not isinstance(scores, Tensor) or scores.ndim != 2 or len(scores) != len(example):
        raise ShredderError(
            "The network must return one tensor of class scores, [inputs, classes]. "
            "Wrap it in a module whose forward returns just that."
        )
    if not scores.isfinite().all():
        raise ShredderError("The network's output holds NaN or infinity. Check its weights and its inputs.")
    return scores


def _check_graph(graph: fx.GraphModule, example: Tensor, expected: Tensor) -> None:
    """Put a graph in evaluation mode, and raise ValueError unless it takes one argument and gives `expected`."""
    with torch.no_grad():
        if not torch.equal(graph.eval()(example.clone()), expected):
            raise ValueError("its graph gives another output than the network does")
    if any(node.users for node in graph.graph.find_nodes(op="placeholder")[1:]):
        raise ValueError("its forward uses more than one argument")


def _chain_of_children(network: nn.Module, *, flatten: bool) -> fx.GraphModule:
    """Call the top-level children in order. With `flatten`, flatten before each that starts with a dense layer."""
    graph = fx.Graph()
    value = graph.placeholder("x")
    for name, child in network.named_children():
        first_layer = next((module for module in child.modules() if list(module.parameters(recurse=False))), None)
        if flatten and isinstance(first_layer, nn.Linear):
            value = graph.call_function(torch.flatten, (value, 1))
        value = graph.call_module(name, (value,))
    graph.output(value)
    return fx.GraphModule(network, graph)


def input_dependent_nodes(graph: fx.GraphModule) -> set[fx.Node]:
    """Return the input's node, and every node that depends on it."""
    input_node, *other_nodes = graph.graph.nodes
    dependent = {input_node}
    for node in other_nodes:
        if dependent.intersection(node.all_input_nodes):
            dependent.add(node)
    return dependent


def observe_steps(graph: fx.GraphModule, example: Tensor) -> list[Step]:
    """Run the graph once on `example`, and describe every node."""
    from torch.utils.flop_counter import FlopCounterMode  # slow to import, and a run has no use for it

    steps: list[Step] = []
    dependent = input_dependent_nodes(graph)
    counter = FlopCounterMode(display=False)

    class Observer(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            operations_before = counter.get_total_flops()
            value = super().run_node(node)
            sendable = _is_float_batch(value, len(example))
            step = Step(
                node=node,
                module=graph.get_submodule(str(node.target)) if node.op == "call_module" else None,
                depends_on_input=node in dependent,
                shape=tuple(value.shape[1:]) if sendable else None,
                values_digest=digest(value.float().contiguous().numpy().data) if sendable else None,
                operations=(counter.get_total_flops() - operations_before) // len(example),
            )
            steps.append(step)
            return value

    with torch.no_grad(), counter:
        Observer(graph).run(example.clone())
    return steps


def _is_float_batch(value: object, rows: int) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.ndim > 1 and len(value) == rows
