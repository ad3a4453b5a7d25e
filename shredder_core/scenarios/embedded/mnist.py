"""LeNet and ResNet-14 on MNIST, each asked for the digit, and whether the digit is above 5."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from shredder_core.data import mnist
from shredder_core.data.splits import Splits
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.training import jitter, train_network
from shredder_core.scenarios.embedded.interface import TrainedScenario
from shredder_core.scenarios.embedded.training import with_new_head
from shredder_core.spec.scenario import Label, Published

_DIGIT = Label(name="digit", classes=tuple("0123456789"))
_ABOVE_FIVE = Label(name="digit above 5", classes=("5 or less", "above 5"))


@dataclass
class WhichDigit(TrainedScenario):
    """The digit is public, and there is no private label."""

    name: str
    network_title: str
    architecture: str
    epochs: int
    published: tuple[Published, ...] = ()

    def splits(self) -> Splits:
        return mnist.digits()

    def untrained_network(self) -> nn.Module:
        return build(self.architecture, len(_DIGIT.classes))

    def train(self) -> nn.Module:
        train = self.splits().train
        with seeded(0, self.architecture) as random:
            network = self.untrained_network()
            train_network(network, train.inputs, train.public, epochs=self.epochs, random=random, augment=jitter)
        return network

    def manifest_fields(self) -> dict[str, Any]:
        return {
            "title": f"{self.network_title}: which digit?",
            "architecture": self.architecture,
            "embedded_data": "mnist-digits",
            "credit": mnist.CREDIT,
            "public": _DIGIT,
            "holdout_is_unseen": True,
            "published": self.published,
        }


@dataclass
class AboveFive(TrainedScenario):
    """A two-class head on the features of a network that tells the digits apart. The digit is private."""

    name: str
    digits: WhichDigit
    published: tuple[Published, ...] = ()

    def splits(self) -> Splits:
        return mnist.above_five()

    def untrained_network(self) -> nn.Module:
        return build(self.digits.architecture, len(_ABOVE_FIVE.classes))

    def train(self) -> nn.Module:
        digit_network = self.digits.network()
        with seeded(0, f"{self.digits.architecture} head") as random:
            return with_new_head(digit_network, self.untrained_network(), self.splits().train, random)

    def manifest_fields(self) -> dict[str, Any]:
        return self.digits.manifest_fields() | {
            "title": f"{self.digits.network_title}: digit above 5?",
            "embedded_data": "mnist-above-five",
            "public": _ABOVE_FIVE,
            "private": _DIGIT,
            "published": self.published,
        }


_ASPLOS = Published(source="Shredder paper, ASPLOS 2020", cut="conv3", accuracy_loss=0.0134, information_loss=0.9374)
_SELF_SUPERVISED = Published(
    source="self-supervised Shredder paper", cut="conv3", accuracy_loss=0.0131, information_loss=0.896
)
_LENET = WhichDigit("lenet-mnist-digits", "LeNet", "lenet", epochs=15, published=(_ASPLOS,))
_RESNET = WhichDigit("resnet-mnist-digits", "ResNet-14", "resnet14", epochs=5)
SCENARIOS = (
    _LENET,
    AboveFive("lenet-mnist", _LENET, published=(_SELF_SUPERVISED,)),
    _RESNET,
    AboveFive("resnet-mnist", _RESNET),
)
