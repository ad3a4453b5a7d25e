"""Guessing the private label from what is sent."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.audit import classifiers
from shredder_core.audit.learner import Effort, Learner, train, validation_start
from shredder_core.data.splits import take_rows
from shredder_core.ml.batches import Rows, map_all
from shredder_core.ml.randomness import seeded
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.scenario import UNLABELLED

FROM_SCRATCH = Effort(batch=256, steps=800, min_steps=300, operations=3e11)
# An attacker that starts from its twin on clean activations has had that one's training already.
FROM_CLEAN = Effort(batch=256, steps=300, min_steps=120, operations=1e11)


@dataclass(frozen=True)
class AttributeAttacker:
    network: str
    learner: Learner
    validation: float
    """Its accuracy on the attacker's own validation data."""


class AttributeAttack:
    def __init__(self, prepared: PreparedCut) -> None:
        attack, test, label = prepared.splits.attack, prepared.splits.test, prepared.scenario.private
        assert label is not None and attack.private is not None and test.private is not None
        self._prepared, self._classes = prepared, len(label.classes)
        # Rows whose private class is too rare to attack take no part.
        self._attack_rows, self._test_rows = (np.flatnonzero(split.private != UNLABELLED) for split in (attack, test))
        self._known, self._secret = attack.private[self._attack_rows], test.private[self._test_rows]
        self._known_public, self._test_public = attack.public[self._attack_rows], test.public[self._test_rows]
        # [public classes, private classes]: how often the attacker has seen each pair.
        self._counts = np.zeros((len(prepared.scenario.public.classes), self._classes))
        np.add.at(self._counts, (self._known_public, self._known), 1)

    def floor(self) -> float:
        """The accuracy of guessing each true public class's commonest private label."""
        overall = self._counts.sum(0) / (self._counts.sum() + 1)  # breaks ties, and serves unseen classes
        return self.accuracy(torch.tensor((self._counts + overall)[self._test_public]))

    @property
    def commonest(self) -> float:
        """The share of the test split that its commonest private class has."""
        return float(np.bincount(self._secret).max() / len(self._secret))

    def accuracy(self, test_scores: Tensor) -> float:
        return float((test_scores.argmax(1).numpy() == self._secret).mean())

    def build(self, network: str, cloud: nn.Module, expected: Rows) -> Learner:
        if network == "cloud-shaped":
            cut, whole = self._prepared.cut, any(part is self._prepared.network.edge for part in cloud.children())
            return classifiers.cloud_shaped(
                cloud, cut.cloud_operations + cut.edge_operations * whole, expected, self._classes
            )
        builder = {"dense": classifiers.dense, "convolutional": classifiers.convolutional}[network]
        return builder(tuple(expected.shape[1:]), self._classes)

    def train(
        self,
        sent: np.ndarray,
        cloud: nn.Module,
        expected: Rows,
        seed: int,
        clean: Mapping[str, AttributeAttacker] | None = None,
    ) -> dict[str, AttributeAttacker]:
        """One guesser of every kind that suits what is sent, each starting from its `clean` twin if it has one."""
        guessers, sent = {}, self._labelled(sent)
        for network in classifiers.kinds(tuple(sent.shape[1:])):
            with seeded(seed, f"{network} attacker") as random:
                learner = self.build(network, cloud, expected)
                if clean:
                    learner.start_from(clean[network].learner)
                validation = train(
                    learner,
                    sent,
                    self._known,
                    loss=lambda scores, labels: F.cross_entropy(scores, labels, label_smoothing=0.02),
                    validation_score=lambda scores, labels: scores.argmax(1) == labels,
                    effort=FROM_CLEAN if clean else FROM_SCRATCH,
                    random=random,
                    device=self._prepared.device,
                )
            guessers[network] = AttributeAttacker(network, learner, validation)
        return guessers

    def _labelled(self, sent: np.ndarray) -> np.ndarray:
        count = len(self._prepared.splits.attack)
        if len(self._known) == count:
            return sent
        return take_rows(sent, np.concatenate([start + self._attack_rows for start in range(0, len(sent), count)]))

    def _scores(self, learner: Learner, sent: np.ndarray, rows: np.ndarray) -> Tensor:
        return map_all(learner, sent if len(rows) == len(sent) else take_rows(sent, rows), self._prepared.device)

    def validation_scores(self, learner: Learner, sent: np.ndarray) -> Tensor:
        return self._scores(learner, sent, self._attack_rows[validation_start(len(self._known)) :])

    def test_scores(self, learner: Learner, sent: np.ndarray) -> Tensor:
        return self._scores(learner, sent, self._test_rows)

    def validation_accuracy(self, scores: Tensor) -> float:
        return float((scores.argmax(1).numpy() == self._known[-len(scores) :]).mean())

    def bits(self, validation_scores: Tensor, test_scores: Tensor) -> float:
        """H(private | public) less the test cross-entropy of an attacker that is also told the public label."""
        start = len(self._known) - len(validation_scores)
        counts = torch.tensor(self._counts)
        overall = (counts.sum(0) + 0.5) / (counts.sum() + 0.5 * self._classes)
        given_public = (counts + overall).log().log_softmax(1)

        def entropy(scores: Tensor, public: np.ndarray, private: np.ndarray, trust: float) -> float:
            evidence = scores.double().log_softmax(1) - overall.log()
            return float(F.cross_entropy(given_public[public] + trust * evidence, torch.tensor(private))) / math.log(2)

        # How far to trust the network is chosen on validation data. No trust at all extracts zero bits.
        trust = min(
            [0.0, *np.geomspace(0.05, 3, 15)],
            key=lambda value: entropy(validation_scores, self._known_public[start:], self._known[start:], value),
        )
        without, told = (entropy(test_scores, self._test_public, self._secret, value) for value in (0.0, trust))
        return max(0.0, without - told)


def best_of(guessers: Mapping[str, AttributeAttacker]) -> AttributeAttacker:
    return max(guessers.values(), key=lambda guesser: guesser.validation)
