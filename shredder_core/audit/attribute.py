"""Attribute inference: predicting the private label from what is sent."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit import classifiers
from shredder_core.audit.attacker_network import AttackerNetwork, TrainingLimits, train_attacker, validation_start
from shredder_core.data.splits import Split, take_rows
from shredder_core.ml.batches import Rows, map_all
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.scenario import UNLABELLED

FROM_SCRATCH = TrainingLimits(batch_size=256, steps=800, min_steps=300, operations=3e11)
# An attacker that starts from one trained on clean activations needs fewer steps.
FROM_CLEAN = TrainingLimits(batch_size=256, steps=300, min_steps=120, operations=1e11)
_LABEL_SMOOTHING = 0.02
# The weights that `extracted_bits` tries for an attacker's evidence. A weight of zero extracts zero bits.
_EVIDENCE_WEIGHTS = (0.0, *np.geomspace(0.05, 3, 15))


@dataclass(frozen=True)
class AttributeAttacker:
    """A trained classifier of the private label."""

    architecture: str
    network: AttackerNetwork
    validation_accuracy: float


def best_attacker(attackers: Mapping[str, AttributeAttacker]) -> AttributeAttacker:
    """Choose by validation accuracy, so that the test split plays no part in the choice."""
    return max(attackers.values(), key=lambda attacker: attacker.validation_accuracy)


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a split that have a private label. A row has none if its class is too rare to attack."""

    rows: np.ndarray
    public: np.ndarray
    private: np.ndarray

    @classmethod
    def of(cls, split: Split) -> "LabelledRows":
        assert split.private is not None
        rows = np.flatnonzero(split.private != UNLABELLED)
        return cls(rows, split.public[rows], split.private[rows])

    def __len__(self) -> int:
        return len(self.rows)

    def starting_at(self, start: int) -> "LabelledRows":
        return LabelledRows(self.rows[start:], self.public[start:], self.private[start:])

    def accuracy(self, scores: Tensor) -> float:
        """Return the accuracy of [rows, classes] scores for the private label."""
        return float((scores.argmax(1).numpy() == self.private).mean())


class AttributeInference:
    """Trains and scores the attackers of the private label at one cut."""

    def __init__(self, prepared: PreparedCut) -> None:
        scenario = prepared.scenario
        assert scenario.private is not None
        self._prepared = prepared
        self._classes = len(scenario.private.classes)
        self.attack = LabelledRows.of(prepared.splits.attack)
        self.validation = self.attack.starting_at(validation_start(len(self.attack)))
        self.test = LabelledRows.of(prepared.splits.test)
        # [public classes, private classes]: how often the attacker has seen each pair.
        self._pair_counts = np.zeros((len(scenario.public.classes), self._classes))
        np.add.at(self._pair_counts, (self.attack.public, self.attack.private), 1)

    def floor(self) -> float:
        """Return the test accuracy of predicting the commonest private label of each row's true public class."""
        # These frequencies are below 1, so they only break ties and decide for public classes that were never seen.
        frequencies = self._pair_counts.sum(0) / (self._pair_counts.sum() + 1)
        return self.accuracy(torch.tensor((self._pair_counts + frequencies)[self.test.public]))

    @property
    def majority_share(self) -> float:
        """The share of the test split that belongs to its commonest private class."""
        return float(np.bincount(self.test.private).max() / len(self.test))

    def accuracy(self, test_scores: Tensor) -> float:
        """Return the accuracy of scores for the labelled rows of the test split."""
        return self.test.accuracy(test_scores)

    def build(self, architecture: str, cloud: nn.Module, cloud_inputs: Rows) -> AttackerNetwork:
        """Build an untrained attacker. `cloud_inputs` are examples of what `cloud` was trained on."""
        sent_shape = tuple(cloud_inputs.shape[1:])
        if architecture == classifiers.DENSE:
            return classifiers.dense(sent_shape, self._classes)
        if architecture == classifiers.CONVOLUTIONAL:
            return classifiers.convolutional(sent_shape, self._classes)
        operations = self._prepared.cut.cloud_operations
        # A defence that works on the input moves the network's edge half to the cloud.
        if any(child is self._prepared.network.edge for child in cloud.children()):
            operations += self._prepared.cut.edge_operations
        return classifiers.cloud_shaped(cloud, operations, cloud_inputs, self._classes)

    def train(
        self,
        sent: np.ndarray,
        cloud: nn.Module,
        cloud_inputs: Rows,
        seed: int,
        start_from: Mapping[str, AttributeAttacker] | None = None,
    ) -> dict[str, AttributeAttacker]:
        """Train one attacker of each architecture that suits `sent`, which holds whole draws of the attack split."""
        sent = self._without_unlabelled(sent)
        attackers = {}
        for architecture in classifiers.architectures_for(tuple(sent.shape[1:])):
            with seeded(seed, f"{architecture} attacker") as random:
                network = self.build(architecture, cloud, cloud_inputs)
                if start_from:
                    network.start_from(start_from[architecture].network)
                train_attacker(
                    network,
                    sent,
                    self.attack.private,
                    loss=lambda scores, labels: F.cross_entropy(scores, labels, label_smoothing=_LABEL_SMOOTHING),
                    validation_score=lambda scores, labels: scores.argmax(1) == labels,
                    limits=FROM_CLEAN if start_from else FROM_SCRATCH,
                    random=random,
                    device=self._prepared.device,
                )
            attackers[architecture] = AttributeAttacker(architecture, network, network.validation_score)
        return attackers

    def validation_scores(self, network: AttackerNetwork, sent: np.ndarray) -> Tensor:
        """Return an attacker's scores for its validation rows, given what is sent for the attack split."""
        return self._scores(network, sent, self.validation.rows)

    def test_scores(self, network: AttackerNetwork, sent: np.ndarray) -> Tensor:
        """Return an attacker's scores for the labelled test rows, given what is sent for the test split."""
        return self._scores(network, sent, self.test.rows)

    def extracted_bits(self, validation_scores: Tensor, test_scores: Tensor) -> float:
        """Return what an attacker learns of the private label beyond what the public label gives away, in bits.

        That is H(private | public), less the test cross-entropy of the attacker once it is told the public label.
        """
        counts = torch.tensor(self._pair_counts)
        prior = (counts.sum(0) + 0.5) / (counts.sum() + 0.5 * self._classes)
        log_given_public = (counts + prior).log().log_softmax(1)

        def cross_entropy(scores: Tensor, labels: LabelledRows, weight: float) -> float:
            evidence = scores.double().log_softmax(1) - prior.log()
            logits = log_given_public[labels.public] + weight * evidence
            return float(F.cross_entropy(logits, torch.tensor(labels.private))) / math.log(2)

        weight = min(_EVIDENCE_WEIGHTS, key=lambda value: cross_entropy(validation_scores, self.validation, value))
        without_evidence = cross_entropy(test_scores, self.test, 0.0)
        with_evidence = cross_entropy(test_scores, self.test, weight)
        return max(0.0, without_evidence - with_evidence)

    def _without_unlabelled(self, sent: np.ndarray) -> np.ndarray:
        """Drop the rows that have no private label from every draw of the attack split."""
        split_rows = len(self._prepared.splits.attack)
        if len(self.attack) == split_rows:
            return sent
        draw_starts = range(0, len(sent), split_rows)
        return take_rows(sent, np.concatenate([start + self.attack.rows for start in draw_starts]))

    def _scores(self, network: AttackerNetwork, sent: np.ndarray, rows: np.ndarray) -> Tensor:
        if len(rows) != len(sent):
            sent = take_rows(sent, rows)
        return map_all(network, sent, self._prepared.device)
