"""Cutting a network into an edge half and a cloud half, wherever one tensor is all that the cloud needs."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, fx, nn

from shredder_core.ml.defence import Halves
from shredder_core.networks.copying import frozen_copy
from shredder_core.networks.cut_points import find_cuts, find_segmentation_cuts
from shredder_core.networks.logits import Logits
from shredder_core.networks.node_timing import elapsed_milliseconds
from shredder_core.networks.sizes import Layout, observe_layouts, reads_size, stand_in
from shredder_core.networks.steps import input_dependent_nodes, is_time_major
from shredder_core.networks.tracing import trace
from shredder_core.spec.scenario import Cut


class Normalise(nn.Module):
    """(x − mean) / std for each channel. It runs on the edge, so that stored pictures can stay bytes."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.std


class CutNetwork:
    """A traced, frozen copy of a network, in evaluation mode, with every place where it can be cut.

    Args:
        network: Takes one tensor and returns scores, alone or among other things. It is never changed.
        example: A batch of a few inputs, on which the trace is checked.
        normalise: A layer to put before the network.
        logits: Whether to leave out a final softmax or sigmoid. A regression's is part of its answer.
        legacy: Whether to give the graph and the cuts that release 1 gave, for what was stored with those. It kept a
            final softmax, counted nothing for an LSTM, and let no size cross a cut.
        maps: Whether the network scores each pixel. The input is then a cut too.

    Raises:
        ShredderError: If the network cannot be copied, run on `example` or traced, or if its output is random.

    Example:
        traced = CutNetwork(torchvision.models.resnet18(), torch.rand(3, 3, 64, 64))
        halves = traced.at(traced.cuts[0])
        scores = halves.cloud(halves.edge(pictures))
    """

    def __init__(
        self,
        network: nn.Module,
        example: Tensor,
        normalise: Normalise | None = None,
        *,
        logits: bool = True,
        legacy: bool = False,
        maps: bool = False,
    ) -> None:
        frozen = frozen_copy(network, fold_weight_norm=not legacy)
        self.normalise = normalise or nn.Identity()
        traced = trace(frozen, self.normalise(example), logits=logits, legacy=legacy, maps=maps)
        self.whole = traced.graph
        """The uncut network, with its normalisation. It gives [inputs, outputs] scores."""
        self.notice = " ".join(traced.notices) or None
        """Says what was assumed about the network, and why it has only a few cuts if it could not be traced."""
        self.activation = traced.activation
        """The final "softmax" or "sigmoid" that `whole` leaves out, if the network has one."""
        self._place = traced.place
        self._gives_plain_scores = not traced.is_adapted
        self._legacy = legacy
        self._maps = maps
        if normalise is not None:
            _prepend_normalisation(self.whole, normalise)
        self._example = example

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        """Every cut, from the shallowest to the deepest."""
        if self._maps:
            return find_segmentation_cuts(self.whole, self._example)
        return find_cuts(self.whole, self._example, legacy=self._legacy)

    @cached_property
    def keeps_legacy_cuts(self) -> bool:
        """Whether each name that `legacy` would give a cut of this graph still means the same place and cost."""
        current = {(cut.name, cut.sends, cut.edge_operations, cut.cloud_operations) for cut in self.cuts}
        earlier = find_cuts(self.whole, self._example, legacy=True)
        return all((cut.name, cut.sends, cut.edge_operations, cut.cloud_operations) in current for cut in earlier)

    def append(self, layer: nn.Module) -> None:
        """Put a layer after the network's output."""
        self.whole.add_submodule("shredder_output", layer)
        output = self.whole.graph.output_node()
        with self.whole.graph.inserting_before(output):
            output.args = (self.whole.graph.call_module("shredder_output", (output.args[0],)),)
        self.whole.recompile()

    def milliseconds(self, example: Tensor) -> dict[str | None, float]:
        """Time the edge at each cut, by its name, and the whole network under None."""
        elapsed = elapsed_milliseconds(self.whole, example)
        return {None: max(elapsed.values()), **{cut.name: elapsed[cut.follows] for cut in self.cuts}}

    def for_training(self, network: nn.Module) -> nn.Module:
        """Return the original `network`, wrapped if need be so that it gives what `whole` does. No layer is copied."""
        if self._gives_plain_scores:
            return network
        return Logits(network, self._place, self.activation, maps=self._maps)

    def at(self, cut: Cut) -> Halves:
        """Return the two halves at a cut. They share their layers with `whole`."""
        nodes = list(self.whole.graph.nodes)
        names = [node.name for node in nodes]
        # A manifest names the graph's nodes, which saves finding the cuts again, unless torch has renamed them.
        if cut.sends not in names or cut.follows not in names:
            cut = next(current for current in self.cuts if current.name == cut.name)
        sent_node = nodes[names.index(cut.sends)]
        cloud_start = names.index(cut.follows) + 1
        dependent = input_dependent_nodes(self.whole)
        edge_nodes = [node for node in nodes[1:cloud_start] if node in dependent]
        cloud_nodes = [node for node in nodes[cloud_start:-1] if node in dependent]
        on_edge = {nodes[0], *edge_nodes} - {sent_node}
        needs_sizes = any(on_edge.intersection(node.all_input_nodes) for node in cloud_nodes)
        is_turned = is_time_major(self.whole, sent_node)

        edge = _HalfGraph(self.whole, nodes[0])
        cloud = _HalfGraph(self.whole, sent_node, self._layouts if needs_sizes else {}, is_turned=is_turned)
        return Halves(
            edge=edge.build(edge_nodes, sent_node, turns_output=is_turned),
            cloud=cloud.build(cloud_nodes, nodes[-1].all_input_nodes[0]),
        )

    @cached_property
    def _layouts(self) -> dict[fx.Node, Layout]:
        dependent = input_dependent_nodes(self.whole)
        return {
            node: layout for node, layout in observe_layouts(self.whole, self._example).items() if node in dependent
        }


def _prepend_normalisation(whole: fx.GraphModule, normalise: Normalise) -> None:
    """Make `normalise` the graph's first step, in place."""
    whole.add_submodule("shredder_normalise", normalise)
    placeholders = whole.graph.find_nodes(op="placeholder")
    with whole.graph.inserting_after(placeholders[-1]):
        normalised = whole.graph.call_module("shredder_normalise", (placeholders[0],))
    placeholders[0].replace_all_uses_with(normalised, lambda user: user is not normalised)
    whole.recompile()


class _HalfGraph:
    """Copies nodes of `whole` into a module of their own, whose input takes the place of `input_node`.

    `layouts` describe the tensors whose sizes the half reads but which it does not have. With `is_turned`, the half is
    given a recurrent layer's output with the batch first, and puts time first again.
    """

    def __init__(
        self,
        whole: fx.GraphModule,
        input_node: fx.Node,
        layouts: dict[fx.Node, Layout] | None = None,
        *,
        is_turned: bool = False,
    ) -> None:
        self._whole = whole
        self._layouts = layouts or {}
        self._graph = fx.Graph()
        # A half may begin with an in-place operation, which must not reach the caller's tensor.
        self._input = self._graph.call_function(torch.clone, (self._graph.placeholder("x"),))
        self._copies = {input_node: self._turn(self._input) if is_turned else self._input}

    def build(self, body: list[fx.Node], output_node: fx.Node, *, turns_output: bool = False) -> fx.GraphModule:
        """Copy the nodes of `body`, and the constants and sizes that they use."""
        for node in body:
            self._copy_of(node)
        output = self._copies[output_node]
        self._graph.output(self._turn(output) if turns_output else output)
        return fx.GraphModule(self._whole, self._graph).eval()

    def _copy_of(self, node: fx.Node) -> fx.Node:
        if node in self._copies:
            return self._copies[node]
        if node.op == "placeholder":
            raise ValueError("the cloud needs more than the one tensor that is sent")
        stand_ins = {}
        if reads_size(node) and (source := node.all_input_nodes[0]) in self._layouts and source not in self._copies:
            stand_ins[source] = self._graph.call_function(stand_in, (self._input, *self._layouts[source]))
        self._copies[node] = self._graph.node_copy(node, lambda used: stand_ins.get(used) or self._copy_of(used))
        return self._copies[node]

    def _turn(self, node: fx.Node) -> fx.Node:
        return self._graph.call_method("contiguous", (self._graph.call_method("transpose", (node, 0, 1)),))
