"""Tracing a network with `torch.fx` into a graph that takes one tensor and gives [inputs, outputs] scores."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, fx, nn

from shredder_core.errors import ShredderError
from shredder_core.networks.example_tracer import trace_with_example
from shredder_core.networks.logits import Activation, make_logits, make_matrix
from shredder_core.networks.outputs import Place, Scores, find_scores, select
from shredder_core.networks.sizes import keep_batch_in_squeezes


class Trace(NamedTuple):
    """A network as a graph that gives the network's scores."""

    graph: fx.GraphModule
    notices: list[str]
    place: Place = ()
    """Where the scores are in what the network itself returns."""
    activation: Activation | None = None
    """What the network ends in, if the graph stops before it."""
    is_adapted: bool = False
    """Whether the graph gives anything other than what the network itself returns."""


def trace(
    network: nn.Module, example: Tensor, *, logits: bool = True, legacy: bool = False, maps: bool = False
) -> Trace:
    """Trace a frozen network. The options are those of `CutNetwork`."""
    scores = find_scores(network, example, maps=maps)
    tracers: list[Callable[[], fx.GraphModule]] = [] if scores.place else [partial(fx.symbolic_trace, network)]
    if not legacy or scores.place:
        tracers.append(partial(trace_with_example, network, example, scores.place))
    if maps:  # The input is a cut too, so a network that cannot be traced is still of use.
        tracers.append(partial(_chain_of_children, nn.Sequential(network), scores.place, flatten=False))
    graph, notices = _first_exact_graph(tracers, network, example, scores)
    if legacy:
        return Trace(graph, notices, scores.place)

    if scores.notice:
        notices.append(scores.notice)
    keep_batch_in_squeezes(graph, example)
    values = scores.values
    if not maps:
        make_matrix(graph, values)
        values = values.reshape(len(example), -1)
    activation = make_logits(graph, example, values) if logits else None
    if activation:
        notices.append(f"The network returns probabilities, so Shredder uses its logits, from before the {activation}.")
    if not _takes_one_input(graph, example, values.ndim):
        notices.append(
            "Warning: the network fails on a single input, so it cannot be timed or deployed. "
            "Look in its forward for a squeeze() with no dimension, or for a fixed batch size."
        )
    is_adapted = bool(scores.place or activation or values.shape != scores.values.shape)
    return Trace(graph, notices, scores.place, activation, is_adapted)


def _first_exact_graph(
    tracers: list[Callable[[], fx.GraphModule]], network: nn.Module, example: Tensor, scores: Scores
) -> tuple[fx.GraphModule, list[str]]:
    """Try each tracer, and then fall back on running the network's top-level children one after another."""
    for tracer in tracers:
        try:
            return _checked(tracer(), example, scores.values), []
        except Exception as error:
            first_line = (str(error).strip() or type(error).__name__).splitlines()[0]
            reason = f"The network cannot be traced: {first_line.rstrip('.')}."
    for flatten in (False, True):
        for place in dict.fromkeys([(), scores.place]):
            with suppress(Exception):
                chain = _checked(_chain_of_children(network, place, flatten=flatten), example, scores.values)
                return chain, [f"{reason} Its top-level children reproduce its output, so the cuts lie between them."]
    raise ShredderError(
        f"{reason} Running its top-level children in order does not reproduce its output either. "
        "Move the part that depends on a tensor's values into a child module, or give an nn.Sequential "
        "of the network's stages: each child then becomes a cut."
    )


def _checked(graph: fx.GraphModule, example: Tensor, expected: Tensor) -> fx.GraphModule:
    """Return a graph in evaluation mode. Raise ValueError unless it takes one argument and gives `expected`."""
    with torch.no_grad():
        if not torch.equal(graph.eval()(example.clone()), expected):
            raise ValueError("its graph gives another output than the network does")
    if any(node.users for node in graph.graph.find_nodes(op="placeholder")[1:]):
        raise ValueError("its forward uses more than one argument")
    return graph


@torch.no_grad()
def _takes_one_input(graph: fx.GraphModule, example: Tensor, dimensions: int) -> bool:
    try:
        # A GraphModule that is called prints its code if it fails, and `forward` does not.
        scores = graph.forward(example[:1].clone())
        return bool(scores.ndim == dimensions and len(scores) == 1)
    except Exception:
        return False


def _chain_of_children(network: nn.Module, place: Place, *, flatten: bool) -> fx.GraphModule:
    """Call the top-level children in order. With `flatten`, flatten before each that starts with a dense layer."""
    graph = fx.Graph()
    value = graph.placeholder("x")
    for name, child in network.named_children():
        first_layer = next((module for module in child.modules() if list(module.parameters(recurse=False))), None)
        if flatten and isinstance(first_layer, nn.Linear):
            value = graph.call_function(torch.flatten, (value, 1))
        value = graph.call_module(name, (value,))
    graph.output(select(fx.Proxy(value), place).node)
    return fx.GraphModule(network, graph)
