"""A `torch.fx` tracer that has example inputs, for the networks that `symbolic_trace` cannot follow.

It calls `forward` with the input alone, so optional arguments keep their defaults. Where Python needs a real number,
as in `range(x.size(1))` or `if x.dim() == 3`, it runs the graph so far. The number is accepted only if it depends
neither on the input's values nor on the size of the batch, as far as two example batches of different sizes show.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.fx.proxy import Attribute, TraceError

from shredder_core.networks.outputs import Place, select
from shredder_core.networks.sizes import BATCH_SIZES, batch_of, value_dependent_nodes, writes_in_place

# These take sizes, and fail before `torch.fx` sees the call if the first of several is symbolic.
_FACTORIES = ("zeros", "ones", "empty", "full", "eye", "arange", "rand", "randn")


def trace_with_example(network: nn.Module, example: Tensor, place: Place) -> fx.GraphModule:
    """Return a graph from one input to the part of the network's output at `place`, with nothing that is not needed."""
    with _symbolic_sizes(network):
        graph = _ExampleTracer(example, place).trace(network)
    needed = _needed_nodes(network, graph)
    pruned = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    for node in graph.nodes:
        if node in needed:
            copies[node] = pruned.node_copy(node, copies.__getitem__)
    return fx.GraphModule(network, pruned, type(network).__name__)


def _needed_nodes(network: nn.Module, graph: fx.Graph) -> set[fx.Node]:
    """Return the input, the nodes that the output is computed from, and those that change one of these in place."""
    needed = {*graph.find_nodes(op="placeholder"), graph.output_node()}

    def is_in_place(node: fx.Node) -> bool:
        layer = network.get_submodule(str(node.target)) if node.op == "call_module" else None
        return writes_in_place(node) or getattr(layer, "inplace", False)

    def writes_to_needed(node: fx.Node) -> bool:
        target = node.all_input_nodes[0]
        is_view = target.target is operator.getitem or is_in_place(target)
        return target in needed or (is_view and writes_to_needed(target))

    count = 0
    while count < len(needed):
        count = len(needed)
        for node in reversed(graph.nodes):
            if node in needed or (is_in_place(node) and writes_to_needed(node)):
                needed.update([node, *node.all_input_nodes])
    return needed


class _ExampleProxy(fx.Proxy):
    """A symbolic value that can give its real one where that is the same for every batch."""

    tracer: "_ExampleTracer"
    __array_priority__ = 1000  # As a tensor's, so that a NumPy number leaves arithmetic to the proxy.

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _ExampleAttribute(self, name)

    def __bool__(self) -> bool:
        return self.tracer.fixed(self, bool)

    def __index__(self) -> int:
        return self.tracer.fixed(self, operator.index)

    def __int__(self) -> int:
        return self.tracer.fixed(self, int)

    def __float__(self) -> float:
        return self.tracer.fixed(self, float)

    def __len__(self) -> int:
        return self.tracer.fixed(self, len, reads_values=False)

    def __iter__(self) -> Iterator[fx.Proxy]:
        return iter([self.tracer.call(operator.getitem, self, index) for index in range(len(self))])

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return np.array(self.tracer.fixed(self, lambda value: np.array(value).tolist()))

    def __array_function__(self, function: Callable[..., Any], _: Any, args: Any, kwargs: Any) -> Any:
        return function(*(np.array(arg) if arg is self else arg for arg in args), **kwargs)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tracer.call(operator.setitem, self, index, value)


class _ExampleAttribute(Attribute, _ExampleProxy):
    """An attribute of a symbolic value, such as `x.shape`."""


class _ExampleTracer(fx.Tracer):
    proxy_buffer_attributes = True

    def __init__(self, example: Tensor, place: Place) -> None:
        super().__init__()
        self._batches = [batch_of(example, rows) for rows in BATCH_SIZES]
        self._results: list[dict[fx.Node, Any]] = [{} for _ in BATCH_SIZES]
        self._place = place
        self._is_running_graph = False

    def create_args_for_root(self, root_fn: Any, is_module: bool, concrete_args: Any = None) -> Any:
        def scores(network: nn.Module, inputs: fx.Proxy) -> Any:
            return select(root_fn(network, inputs), self._place)

        return scores, [self.root, self.create_proxy("placeholder", "x", (), {})]

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _ExampleProxy(node, self)

    # While it traces, `torch.fx` sends every call of a layer and every use of a parameter to these two.
    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return forward(*args, **kwargs) if self._is_running_graph else super().call_module(m, forward, args, kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        return attr_val if self._is_running_graph else super().getattr(attr, attr_val, parameter_proxy_cache)

    def create_arg(self, a: Any) -> Any:
        return super().create_arg(a.item() if isinstance(a, np.generic) else a)

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Proxy:
        """Add a call of a function to the graph."""
        return self.create_proxy("call_function", function, args, kwargs)

    def fixed(self, proxy: fx.Proxy, convert: Callable[[Any], Any], *, reads_values: bool = True) -> Any:
        """Return `convert` of a proxy's real value. Raise TraceError if that may differ from one batch to another."""
        node = proxy.node
        if reads_values and node in value_dependent_nodes(self.graph):
            raise TraceError("its control flow depends on a tensor's values")
        first, second = map(convert, self.values(node))
        if first != second:
            raise TraceError("its control flow depends on the number of inputs")
        return first

    def values(self, wanted: fx.Node) -> list[Any]:
        """Return a node's value for each example batch, running the nodes that have not run yet."""
        self._is_running_graph = True
        try:
            for batch, results in zip(self._batches, self._results, strict=True):
                interpreter = fx.Interpreter(self.root, garbage_collect_values=False, graph=self.graph)
                interpreter.env = results
                for node in self.graph.nodes:
                    if node not in results:
                        with torch.no_grad():
                            results[node] = batch if node.op == "placeholder" else interpreter.run_node(node)
        finally:
            self._is_running_graph = False
        return [results[wanted] for results in self._results]


@contextmanager
def _symbolic_sizes(network: nn.Module) -> Iterator[None]:
    """Let `len`, `isinstance`, `Variable` and torch's factories take symbolic values, in the layers' own files."""
    forwards = (getattr(type(layer), "forward", None) for layer in network.modules())
    namespaces = {id(names): names for forward in forwards if (names := getattr(forward, "__globals__", None))}
    with ExitStack() as stack:
        for name in _FACTORIES:
            stack.enter_context(patch.object(torch, name, _traceable(getattr(torch, name))))
        for names in namespaces.values():
            if str(names.get("__name__")).startswith("torch."):
                continue
            for name, replacement in (("len", _symbolic_len), ("isinstance", _symbolic_isinstance)):
                if name not in names:
                    names[name] = replacement
                    stack.callback(names.pop, name)
            if names.get("Variable") is torch.autograd.Variable:  # Older code wraps tensors in it, to no effect.
                stack.callback(names.update, Variable=names["Variable"])
                names["Variable"] = lambda tensor, **_: tensor
        yield


def _traceable(factory: Callable[..., Tensor]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves: list[Any] = []
        fx.node.map_aggregate((args, kwargs), leaves.append)
        proxy = next((leaf for leaf in leaves if isinstance(leaf, _ExampleProxy)), None)
        return factory(*args, **kwargs) if proxy is None else proxy.tracer.call(factory, *args, **kwargs)

    return call


def _symbolic_len(value: Any) -> Any:
    """`len`, which may return a symbolic size. Python's own must return an integer."""
    if isinstance(value, _ExampleProxy) and isinstance(value.tracer.values(value.node)[0], Tensor):
        return value.size(0)
    return len(value)


def _symbolic_isinstance(value: Any, kinds: Any) -> bool:
    return isinstance(value.tracer.values(value.node)[0] if isinstance(value, _ExampleProxy) else value, kinds)
