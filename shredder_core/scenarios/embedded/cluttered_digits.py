"""A U-Net that finds a digit among clutter. Where it lies is public, and which digit it is is private."""

from typing import Any

from torch import nn

from shredder_core.data import cluttered_digits
from shredder_core.data.splits import Splits
from shredder_core.ml.masks import mask_loss
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.training import train_network
from shredder_core.scenarios.embedded.interface import TrainedScenario
from shredder_core.spec.scenario import Label, Outputs

_ARCHITECTURE = "unet"
_EPOCHS = 5
_OUTPUTS = Outputs(names=("background", "digit"), mask_size=(cluttered_digits.SIDE, cluttered_digits.SIDE))


class WhereIsTheDigit(TrainedScenario):
    """The embedded scenario of segmentation."""

    name = "unet-digits"

    def splits(self) -> Splits:
        return cluttered_digits.splits()

    def untrained_network(self) -> nn.Module:
        return build(_ARCHITECTURE, len(_OUTPUTS.names))

    def train(self) -> nn.Module:
        train = self.splits().train
        with seeded(0, self.name) as random:
            network = self.untrained_network()
            train_network(network, train.inputs, train.truth, epochs=_EPOCHS, random=random, muon=True, loss=mask_loss)
        return network

    def manifest_fields(self) -> dict[str, Any]:
        return {
            "title": "U-Net: where is the digit?",
            "architecture": _ARCHITECTURE,
            "embedded_data": "cluttered-digits",
            "credit": cluttered_digits.CREDIT,
            "task": "segmentation",
            "outputs": _OUTPUTS,
            "public": Label(name="where the digit is", classes=cluttered_digits.PLACES),
            "private": Label(name="digit", classes=tuple("0123456789")),
            "holdout_is_unseen": True,
        }
