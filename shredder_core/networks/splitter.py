"""The Splitter interface: a network's cuts, and its two halves at one. `cutting.py` and `blocks.py` hold the cases."""

from typing import Protocol

from torch import Tensor, nn

from shredder_core.ml.defence import Halves
from shredder_core.networks.adapters import Adapter
from shredder_core.networks.blocks import BlockNetwork
from shredder_core.networks.cutting import CutNetwork, Normalise
from shredder_core.spec.scenario import Cut


class Splitter(Protocol):
    """A frozen copy of a network, in evaluation mode, with every place where it can be cut."""

    @property
    def whole(self) -> nn.Module:
        """The uncut network, from stored inputs to scores."""

    @property
    def normalise(self) -> nn.Module:
        """The first layer of `whole`, which may be the identity."""

    @property
    def notice(self) -> str | None:
        """What the user should know of how the network was read."""

    @property
    def cuts(self) -> tuple[Cut, ...]:
        """Every cut, from the shallowest to the deepest."""

    def at(self, cut: Cut) -> Halves:
        """Return the two halves at a cut. They share their layers with `whole`."""

    def append(self, layer: nn.Module) -> None:
        """Put a layer after the network's output. It must be called before `cuts` or `at`."""

    def milliseconds(self, example: Tensor) -> dict[str | None, float]:
        """Time the edge at each cut, by its name, and the whole network under None. The times rise with depth."""


def split_network(network: nn.Module, example: Tensor, normalise: Normalise | None = None) -> Splitter:
    """Cut a model of transformers between its blocks, and any other network wherever `torch.fx` finds a place."""
    if isinstance(network, Adapter):
        return BlockNetwork(network, example, normalise)
    return CutNetwork(network, example, normalise)
