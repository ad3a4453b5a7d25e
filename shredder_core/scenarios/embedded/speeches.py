"""A small text network on passages of the State of the Union addresses: the era is public, and the speaker private."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from shredder_core.data import addresses, speeches
from shredder_core.data.splits import Splits
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.training import drop_words, initialise_embedding, train_network
from shredder_core.scenarios.embedded.interface import TrainedScenario
from shredder_core.scenarios.embedded.training import with_new_head
from shredder_core.scenarios.samples import sample_rows, with_original_texts
from shredder_core.spec.scenario import Label, Scenario

_ARCHITECTURE = "text_small"
_EPOCHS = 10
_ERA = Label(name="era", classes=tuple(speeches.SPEAKERS_BY_ERA))
_SPEAKER = Label(name="speaker", classes=tuple(speeches.SPEAKERS.values()))


class Era(TrainedScenario):
    """A three-class head on the features of a network that tells the speakers apart, as in `lenet-mnist`."""

    name = "speeches"

    def splits(self) -> Splits:
        return speeches.splits()

    def vocabulary(self) -> Sequence[str]:
        return speeches.vocabulary()

    def write_data(self, source: Path) -> None:
        addresses.write_addresses(source)

    def untrained_network(self) -> nn.Module:
        return self._build(_ERA)

    def train(self) -> nn.Module:
        train = self.splits().train
        assert train.private is not None
        with seeded(0, self.name) as random:
            network = self._build(_SPEAKER)
            embedding = next(layer for layer in network.modules() if isinstance(layer, nn.Embedding))
            initialise_embedding(embedding, train.inputs)
            train_network(network, train.inputs, train.private, epochs=_EPOCHS, random=random, augment=drop_words)
            return with_new_head(network, self.untrained_network(), train, random)

    def manifest_fields(self) -> dict[str, Any]:
        return {
            "title": "Presidents' speeches: which era?",
            "architecture": _ARCHITECTURE,
            "embedded_data": "speeches-era",
            "credit": addresses.CREDIT,
            "kind": "text",
            "public": _ERA,
            "private": _SPEAKER,
            "holdout_is_unseen": True,
        }

    def measure(self) -> Scenario:
        passages = speeches.passages()["test"]
        return with_original_texts(super().measure(), [passages[row].text for row in sample_rows(self.splits().test)])

    def _build(self, label: Label) -> nn.Module:
        return build(_ARCHITECTURE, len(label.classes), vocabulary_size=len(self.vocabulary()))
