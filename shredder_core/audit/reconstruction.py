"""Inversion: reconstructing the input from what is sent. `pictures.py` and `words.py` hold its two cases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from shredder_core.audit.attacker_network import AttackerNetwork, TrainingLimits, train_attacker
from shredder_core.data.splits import Split
from shredder_core.ml.batches import LazyRows, Rows, as_tensor
from shredder_core.ml.randomness import seeded
from shredder_core.ml.statistics import moments
from shredder_core.scenarios.prepared_cut import PreparedCut

FROM_SCRATCH = TrainingLimits(batch_size=64, steps=1500, min_steps=300, operations=5e11)
# A decoder that starts from one trained on clean activations needs fewer steps.
FROM_CLEAN = TrainingLimits(batch_size=64, steps=300, min_steps=120, operations=1.5e11)
_MAX_ROWS_PER_CLASS_MEAN = 2000

Measures = dict[str, float]
"""How good reconstructions are, by the names of the report's fields: `ssim`, `words` and so on."""


class Inversion(ABC):
    """Trains and scores the decoders of one kind of input at one cut."""

    measures: tuple[str, ...]
    """The keys of what `score` returns. The cache holds their values in this order."""
    main_measure: Literal["ssim", "words"]
    """The measure to quote where there is room for only one."""

    def __init__(self, prepared: PreparedCut, scored_rows: int) -> None:
        self._prepared = prepared
        self.scored_rows = scored_rows
        """Reconstructions are scored on this many rows from the start of the test split."""

    @abstractmethod
    def targets(self, split: Split) -> Rows:
        """Return what a perfect decoder would output for a split."""

    @abstractmethod
    def architectures_for(self, sent_shape: tuple[int, ...]) -> list[str]:
        """Return the names of the decoders' architectures that suit what is sent."""

    @abstractmethod
    def build(self, architecture: str, sent_shape: tuple[int, ...]) -> AttackerNetwork:
        """Build an untrained decoder."""

    @abstractmethod
    def loss(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        """Return the training loss of a batch."""

    @abstractmethod
    def validation_score(self, reconstructions: Tensor, targets: Tensor) -> Tensor:
        """Return the main measure for each row of a batch."""

    @abstractmethod
    def score(self, reconstructions: Rows) -> Measures:
        """Score reconstructions of the test split."""

    @abstractmethod
    def display(self, reconstructions: Tensor, rows: np.ndarray) -> np.ndarray:
        """Turn reconstructions of these test rows into the array that a page shows."""

    def display_inputs(self, rows: np.ndarray) -> np.ndarray:
        """Turn these test inputs into the array that a page shows."""
        return self.display(as_tensor(self.targets(self._prepared.splits.test)[rows]), rows)

    def clip(self, reconstructions: Tensor) -> Tensor:
        """Bring a plug-in attack's reconstructions into the range that `score` expects."""
        return reconstructions

    def train(
        self, sent: Rows, seed: int, start_from: Mapping[str, AttackerNetwork] | None = None
    ) -> dict[str, AttackerNetwork]:
        """Train one decoder of each architecture that suits `sent`, which holds whole draws of the attack split."""
        sent_shape = tuple(sent.shape[1:])
        decoders = {}
        for architecture in self.architectures_for(sent_shape):
            with seeded(seed, f"{architecture} decoder") as random:
                decoder = self.build(architecture, sent_shape)
                if start_from:
                    decoder.start_from(start_from[architecture])
                train_attacker(
                    decoder,
                    sent,
                    self.targets(self._prepared.splits.attack),
                    loss=self.loss,
                    validation_score=self.validation_score,
                    limits=FROM_CLEAN if start_from else FROM_SCRATCH,
                    random=random,
                    device=self._prepared.device,
                )
            decoders[architecture] = decoder
        return decoders

    def reconstruct(self, decoder: AttackerNetwork, sent: Rows) -> LazyRows:
        """Return a decoder's reconstructions, which are computed as they are read."""
        return LazyRows(lambda batch: decoder(batch).cpu(), sent, self._prepared.device)

    def floor(self) -> Measures:
        """Score the attacker that knows only the public label, and outputs the mean input of that class."""
        attack = self._prepared.splits.attack
        labels, label_indices = np.unique(self._prepared.splits.test.public[: self.scored_rows], return_inverse=True)

        def class_mean(label: int) -> Tensor:
            rows = np.flatnonzero(attack.public == label)
            if len(rows) == 0:
                rows = np.arange(len(attack))
            mean, _ = moments(self.targets(attack.take(rows[:_MAX_ROWS_PER_CLASS_MEAN])))
            return mean

        class_means = torch.stack([class_mean(label) for label in labels])
        return self.score(LazyRows(lambda indices: class_means[indices], label_indices, "cpu"))


def best_architecture(decoders: Mapping[str, AttackerNetwork]) -> str:
    """Choose by validation score, so that the test split plays no part in the choice."""
    return max(decoders, key=lambda architecture: decoders[architecture].validation_score)
