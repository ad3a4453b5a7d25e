"""A network as a list of steps, each with what it produces and what it costs."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn

from shredder_core.errors import ShredderError
from shredder_core.system.digest import digest


@dataclass(frozen=True)
class Step:
    node: fx.Node
    module: nn.Module | None
    from_input: bool
    """False for weights, and for what is computed from them alone."""
    shape: tuple[int, ...] | None
    """Of one input's result. None unless that is a float tensor with the batch first."""
    content: str | None
    operations: int
    """Multiplications and additions per input, in convolutions and matrix products."""

    @property
    def weighted(self) -> bool:
        """Is this a layer, rather than an activation, a pooling or a normalisation?"""
        looks_up = self.module is not None and any(isinstance(m, nn.Embedding) for m in self.module.modules())
        return self.from_input and (self.operations > 0 or looks_up)

    @property
    def path(self) -> str:
        """The dotted name of the innermost module in which the step runs."""
        if self.module is not None:
            return str(self.node.target)
        stack = list(self.node.meta.get("nn_module_stack", {}).values())
        return stack[-1][0] if stack else ""


def trace(network: nn.Module, example: Tensor) -> tuple[fx.GraphModule, str | None]:
    """The network's graph, checked against the network itself, and a notice if it is only a coarse one."""
    try:
        with torch.no_grad():
            expected = network(example.clone())
    except Exception as error:
        shape = "×".join(map(str, example.shape[1:]))
        raise ShredderError(f"The network cannot run on inputs of shape {shape}: {error}") from error
    if not isinstance(expected, Tensor) or expected.ndim != 2 or len(expected) != len(example):
        raise ShredderError(
            "The network must return one tensor of class scores, [inputs, classes]. "
            "Wrap it in a module whose forward returns just that."
        )
    if not expected.isfinite().all():
        raise ShredderError("The network's output holds NaN or infinity. Check its weights and its inputs.")
    try:
        return _checked(fx.symbolic_trace(network), example, expected), None
    except Exception as error:
        reason = f"The network cannot be traced: {str(error).strip().splitlines()[0].rstrip('.')}."
    for flatten in (False, True):
        try:
            chain = _checked(_chain_of_children(network, flatten=flatten), example, expected)
        except Exception:
            continue
        return chain, f"{reason} Its top-level children reproduce its output, so the cuts lie between them."
    raise ShredderError(
        f"{reason} Running its top-level children in order does not reproduce its output either. "
        "Move the part that depends on a tensor's values into a child module, or give an nn.Sequential "
        "of the network's stages: each child then becomes a cut."
    )


def _checked(graph: fx.GraphModule, example: Tensor, expected: Tensor) -> fx.GraphModule:
    with torch.no_grad():
        if not torch.equal(graph.eval()(example.clone()), expected):
            raise ValueError("its graph gives another output than the network does")
    if any(node.users for node in graph.graph.find_nodes(op="placeholder")[1:]):
        raise ValueError("its forward uses more than one argument")
    return graph


def _chain_of_children(network: nn.Module, *, flatten: bool) -> fx.GraphModule:
    graph = fx.Graph()
    value = graph.placeholder("x")
    for name, child in network.named_children():
        first_layer = next((module for module in child.modules() if list(module.parameters(False))), None)
        if flatten and isinstance(first_layer, nn.Linear):
            value = graph.call_function(torch.flatten, (value, 1))
        value = graph.call_module(name, (value,))
    graph.output(value)
    return fx.GraphModule(network, graph)


def from_input(graph: fx.GraphModule) -> set[fx.Node]:
    """The input, and every node that depends on it."""
    varying: set[fx.Node] = set()
    for node in graph.graph.nodes:
        if not varying or varying.intersection(node.all_input_nodes):
            varying.add(node)
    return varying


def observe(graph: fx.GraphModule, example: Tensor) -> list[Step]:
    """Run the graph once on `example` and describe every node."""
    from torch.utils.flop_counter import FlopCounterMode  # slow to import, and a run has no use for it

    steps: dict[fx.Node, Step] = {}
    varying = from_input(graph)

    class Observer(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            before = counter.get_total_flops()
            value = super().run_node(node)
            sendable = isinstance(value, Tensor) and value.is_floating_point() and value.ndim > 1
            sendable = sendable and len(value) == len(example)
            steps[node] = Step(
                node=node,
                module=graph.get_submodule(str(node.target)) if node.op == "call_module" else None,
                from_input=node in varying,
                shape=tuple(value.shape[1:]) if sendable else None,
                content=digest(value.float().contiguous().numpy().data) if sendable else None,
                operations=(counter.get_total_flops() - before) // len(example),
            )
            return value

    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        Observer(graph).run(example.clone())
    return list(steps.values())
