"""LeNet on Fashion-MNIST: whether an article is footwear is public, and which article it is is private."""

from pathlib import Path
from typing import Any

from torch import nn

from shredder_core.data import fashion
from shredder_core.data.splits import Splits
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.training import jitter, train_network
from shredder_core.scenarios.embedded.interface import TrainedScenario
from shredder_core.scenarios.embedded.training import with_new_head
from shredder_core.spec.scenario import Label

_ARCHITECTURE = "lenet"
_EPOCHS = 25
_FOOTWEAR = Label(name="footwear", classes=("not footwear", "footwear"))
_ARTICLE = Label(name="article", classes=fashion.ARTICLES)


class Footwear(TrainedScenario):
    """A two-class head on the features of a network that tells all ten articles apart, as in `lenet-mnist`."""

    name = "lenet-fashion"

    def splits(self) -> Splits:
        return fashion.footwear()

    def write_data(self, source: Path) -> None:
        fashion.write_subset(source)

    def untrained_network(self) -> nn.Module:
        return build(_ARCHITECTURE, len(_FOOTWEAR.classes))

    def train(self) -> nn.Module:
        train = self.splits().train
        assert train.private is not None
        with seeded(0, self.name) as random:
            article_network = build(_ARCHITECTURE, len(_ARTICLE.classes))
            train_network(article_network, train.inputs, train.private, epochs=_EPOCHS, random=random, augment=jitter)
            return with_new_head(article_network, self.untrained_network(), train, random)

    def manifest_fields(self) -> dict[str, Any]:
        return {
            "title": "LeNet on clothes: footwear?",
            "architecture": _ARCHITECTURE,
            "embedded_data": "fashion-footwear",
            "credit": fashion.CREDIT,
            "public": _FOOTWEAR,
            "private": _ARTICLE,
            "holdout_is_unseen": True,
        }
