"""The nodes of a graph that read only a tensor's size, and how each size grows with the number of inputs.

A size need not cross a cut. Every input has one shape, so the cloud can work it out from the number of rows it is sent.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

BATCH_SIZES = (2, 3)
"""A size that is the same for batches of both these sizes does not depend on the batch."""
_SIZE_METHODS = {"size", "dim", "ndimension", "numel", "new_zeros", "new_ones", "new_full"}
_SIZE_ATTRIBUTES = {"shape", "ndim", "dtype", "device", "is_cuda"}
_SIZE_FUNCTIONS = (len, torch.numel, torch.zeros_like, torch.ones_like)


class Layout(NamedTuple):
    """A tensor's shape for any number of inputs, and its type."""

    shape: tuple[int, ...]
    """For one input."""
    batch_axes: tuple[int, ...]
    """The dimensions that are in proportion to the number of inputs."""
    dtype: torch.dtype


def batch_of(example: Tensor, rows: int) -> Tensor:
    """Return a new batch of `rows` inputs, repeating the example's if it has too few."""
    return example[torch.arange(rows) % len(example)]


def observe_layouts(graph: fx.GraphModule, example: Tensor) -> dict[fx.Node, Layout]:
    """Return the layout of each node's tensor, unless a dimension of it is neither fixed nor grows with the batch."""
    few, more = (_observe_tensors(graph, batch_of(example, rows)) for rows in BATCH_SIZES)
    layouts = {}
    for node in few.keys() & more.keys():
        shape, other_shape = few[node].shape, more[node].shape
        if len(shape) != len(other_shape):
            continue
        axes = tuple(axis for axis in range(len(shape)) if shape[axis] != other_shape[axis])
        if all(shape[axis] * BATCH_SIZES[1] == other_shape[axis] * BATCH_SIZES[0] for axis in axes):
            for_one = tuple(size // BATCH_SIZES[0] if axis in axes else size for axis, size in enumerate(shape))
            layouts[node] = Layout(for_one, axes, few[node].dtype)
    return layouts


def _observe_tensors(graph: fx.GraphModule, inputs: Tensor) -> dict[fx.Node, Tensor]:
    """Return an empty tensor like each node's result. A graph that fails on so many inputs gives those before that."""
    tensors = {}

    class Observer(fx.Interpreter):
        def run_node(self, node: fx.Node) -> Any:
            value = super().run_node(node)
            if isinstance(value, Tensor) and not value.is_nested:
                tensors[node] = torch.empty(value.shape, dtype=value.dtype, device="meta")
            return value

    device = next(graph.parameters(), inputs).device
    with torch.no_grad(), suppress(RuntimeError):
        Observer(graph).run(inputs.to(device))
    return tensors


def reads_size(node: fx.Node) -> bool:
    """Say whether a node uses its first argument's shape, type or device, and none of its values."""
    if not node.args or not isinstance(node.args[0], fx.Node):
        return False
    if node.op == "call_method":
        return node.target in _SIZE_METHODS
    return node.args[1] in _SIZE_ATTRIBUTES if node.target is getattr else node.target in _SIZE_FUNCTIONS


def value_dependent_nodes(graph: fx.Graph, layouts: dict[fx.Node, Layout] | None = None) -> set[fx.Node]:
    """Return the nodes that depend on the input's values. With `layouts`, a size that has no layout counts as one."""
    input_node, *other_nodes = graph.nodes
    dependent = {input_node}
    for node in other_nodes:
        sources = set(node.all_input_nodes)
        if reads_size(node) and (layouts is None or node.args[0] in layouts):
            sources.remove(node.args[0])
        # A tensor of zeros may be filled in later.
        is_overwritten = any(writes_in_place(user) and user.args[0] is node for user in node.users)
        if dependent & sources or is_overwritten:
            dependent.add(node)
    return dependent


def writes_in_place(node: fx.Node) -> bool:
    """Say whether a node calls a method or a function that changes its first argument."""
    name = str(getattr(node.target, "__name__", node.target))
    is_named_so = name == "setitem" or (name.endswith("_") and name not in ("and_", "or_", "not_", "is_"))
    return node.op in ("call_method", "call_function") and (is_named_so or bool(node.kwargs.get("inplace")))


def stand_in(sent: Tensor, shape: tuple[int, ...], batch_axes: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Return zeros with the layout of a tensor that stayed on the edge, for as many inputs as were sent."""
    sizes = [size * sent.shape[0] if axis in batch_axes else size for axis, size in enumerate(shape)]
    return sent.new_zeros((), dtype=sent.dtype if dtype.is_floating_point else dtype).expand(sizes)


def keep_batch_in_squeezes(graph: fx.GraphModule, example: Tensor) -> None:
    """Make each `squeeze` name its dimensions, in place, if it would also drop the batch's for a single input."""
    squeezes = [node for node in graph.graph.nodes if _may_drop_batch(node)]
    layouts = observe_layouts(graph, example) if squeezes else {}
    for node in squeezes:
        source = node.all_input_nodes[0]
        if source not in layouts:
            continue
        shape, batch_axes, _ = layouts[source]
        asked = node.args[1:] or tuple(value for name, value in node.kwargs.items() if name != "input")
        asked = asked[0] if asked and isinstance(asked[0], tuple | list) else asked
        axes = {axis % len(shape) for axis in asked} if asked else set(range(len(shape)))
        if axes.intersection(batch_axes):
            node.args = (source, tuple(sorted(axis for axis in axes.difference(batch_axes) if shape[axis] == 1)))
            node.kwargs = {}
    if squeezes:
        graph.recompile()


def _may_drop_batch(node: fx.Node) -> bool:
    """Say whether a node is a squeeze whose result is not reshaped at once."""
    is_squeeze = node.target is torch.squeeze or (node.op == "call_method" and node.target == "squeeze")
    return is_squeeze and any(user.target not in ("view", "reshape", torch.reshape) for user in node.users)
