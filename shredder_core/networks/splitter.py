"""The Splitter interface: a network's cuts, and its two halves at one. `cutting.py` and `blocks.py` hold the cases."""

from typing import Protocol

from torch import Tensor, nn

from shredder_core.ml.defence import Halves
from shredder_core.ml.task import Scoring
from shredder_core.networks.adapters import Adapter
from shredder_core.networks.blocks import BlockNetwork
from shredder_core.networks.cutting import CutNetwork, Normalise
from shredder_core.networks.logits import Activation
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

    @property
    def activation(self) -> Activation | None:
        """The final softmax or sigmoid that `whole` leaves out, if the network has one."""

    @property
    def keeps_legacy_cuts(self) -> bool:
        """Whether each name that release 1 gave a cut of this network still means the same."""

    def for_training(self, network: nn.Module) -> nn.Module:
        """Return the original network, wrapped if need be so that it gives `whole`'s scores before any output layer."""

    def at(self, cut: Cut) -> Halves:
        """Return the two halves at a cut. They share their layers with `whole`."""

    def milliseconds(self, example: Tensor) -> dict[str | None, float]:
        """Time the edge at each cut, by its name, and the whole network under None. The times rise with depth."""


def split_network(
    network: nn.Module, example: Tensor, normalise: Normalise | None, scoring: Scoring | None, *, legacy: bool = False
) -> Splitter:
    """Cut a model of transformers between its blocks, and any other network wherever `torch.fx` finds a place.

    The result gives the scores that the task's `scoring` takes. `legacy` asks for release 1's graph and cuts.
    """
    split: BlockNetwork | CutNetwork
    if isinstance(network, Adapter):
        split = BlockNetwork(network, example, normalise)
    else:
        logits, maps = (scoring.takes_logits, scoring.takes_maps) if scoring else (True, False)
        split = CutNetwork(network, example, normalise, logits=logits, legacy=legacy, maps=maps)
    if scoring and (layer := scoring.output_layer()):
        split.append(layer)
    return split
