"""Making a network give [inputs, outputs] logits, so that softmax or sigmoid is never applied twice."""

from typing import Literal

import torch
from torch import Tensor, fx, nn

from shredder_core.networks.outputs import Place, select

Activation = Literal["softmax", "sigmoid"]

_ACTIVATIONS: dict[str, Activation] = {"softmax": "softmax", "sigmoid": "sigmoid", "expit": "sigmoid"}
# These may follow the activation. They change no value.
_RESHAPES = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "contiguous", "clone", "float", "to", "identity"}
_TOLERANCE = 1e-5


def probabilities(logits: Tensor, activation: Activation) -> Tensor:
    """Apply an activation to [inputs, outputs] logits."""
    return logits.softmax(1) if activation == "softmax" else logits.sigmoid()


def softmax_logits(values: Tensor) -> Tensor:
    """Return finite logits whose softmax is `values`."""
    return values.clamp_min(torch.finfo(values.dtype).tiny).log()


def sigmoid_logits(values: Tensor) -> Tensor:
    """Return finite logits whose sigmoid is `values`."""
    return values.logit(torch.finfo(values.dtype).eps)


_INVERSES = {"softmax": softmax_logits, "sigmoid": sigmoid_logits}


class Logits(nn.Module):
    """A user's own network, which gives logits alone, whatever it returns itself. It is for training."""

    def __init__(self, network: nn.Module, place: Place, activation: Activation | None, *, maps: bool) -> None:
        super().__init__()
        self.network = network
        self.place = place
        self.activation = activation
        self.maps = maps

    def forward(self, inputs: Tensor) -> Tensor:
        output = self.network(inputs)
        scores = output if isinstance(output, Tensor) else select(output, self.place)
        if not self.maps:
            scores = scores.reshape(len(inputs), -1)
        # Some networks apply their activation in evaluation mode alone.
        if self.activation == "softmax" and _sums_to_one(scores):
            return softmax_logits(scores)
        if self.activation == "sigmoid" and scores.min() >= 0 and scores.max() <= 1:
            return sigmoid_logits(scores)
        return scores


def make_matrix(graph: fx.GraphModule, scores: Tensor) -> None:
    """Make a graph that gives `scores` give them as [inputs, outputs], in place."""
    if scores.ndim != 2:
        output = graph.graph.output_node()
        with graph.graph.inserting_before(output):
            method = "unsqueeze" if scores.ndim == 1 else "flatten"
            output.args = (graph.graph.call_method(method, (output.args[0], 1)),)
        graph.recompile()


@torch.no_grad()
def make_logits(graph: fx.GraphModule, example: Tensor, scores: Tensor) -> Activation | None:
    """If a graph's `scores` are probabilities, make it give logits, in place. Return the activation that it had."""
    output = graph.graph.output_node()
    last = output.all_input_nodes[0]
    while _operation(graph, last) in _RESHAPES:
        last = last.all_input_nodes[0]
    activation = _ACTIVATIONS.get(_operation(graph, last))
    is_whole_layer = last.op == "call_module" and isinstance(graph.get_submodule(str(last.target)), nn.Sequential)
    if activation and not is_whole_layer and _remove(graph, last, activation, example, scores):
        return activation
    # The activation is inside an untraced layer, or the probabilities were made otherwise, as by averaging several.
    if activation != "sigmoid":
        activation = "softmax" if _sums_to_one(scores) else None
    if activation:
        with graph.graph.inserting_before(output):
            output.args = (graph.graph.call_function(_INVERSES[activation], (output.args[0],)),)
        graph.recompile()
    return activation


def _remove(graph: fx.GraphModule, node: fx.Node, activation: Activation, example: Tensor, scores: Tensor) -> bool:
    """Take an activation's node out of a graph, provided that applying it afterwards gives the same `scores`."""
    users = {user: (user.args, user.kwargs) for user in node.users}
    node.replace_all_uses_with(node.all_input_nodes[0])
    # The node still runs, and may do so in place, so it is given a copy for this trial.
    with graph.graph.inserting_before(node):
        spare = graph.graph.call_function(torch.clone, (node.all_input_nodes[0],))
    node.replace_input_with(spare.all_input_nodes[0], spare)
    found = probabilities(fx.Interpreter(graph).run(example.clone()), activation)
    node.replace_input_with(spare, spare.all_input_nodes[0])
    graph.graph.erase_node(spare)
    is_same = torch.allclose(found.float(), scores.float(), atol=_TOLERANCE)
    if is_same:
        graph.graph.erase_node(node)
    else:
        for user, (args, kwargs) in users.items():
            user.args, user.kwargs = args, kwargs
    graph.recompile()
    return is_same


def _operation(graph: fx.GraphModule, node: fx.Node) -> str:
    """Name what a node does last, in lower case, whether it calls a layer, a function or a method."""
    if node.op == "call_module":
        layer = graph.get_submodule(str(node.target))
        while isinstance(layer, nn.Sequential) and len(layer):
            layer = layer[-1]
        is_plain = layer is graph.get_submodule(str(node.target)) or isinstance(layer, nn.Softmax | nn.Sigmoid)
        return type(layer).__name__.lower() if is_plain else ""
    if node.op in ("call_function", "call_method"):
        return str(getattr(node.target, "__name__", node.target)).removeprefix("special_").rstrip("_")
    return ""


def _sums_to_one(scores: Tensor) -> bool:
    """Say whether each row is a distribution over two classes or more."""
    is_distribution = (scores >= 0).all() and ((scores.sum(1) - 1).abs() < 10 * _TOLERANCE).all()
    return scores.is_floating_point() and scores.shape[1] > 1 and bool(is_distribution)
