"""One private label's rows, and the measures by which guesses at it are judged.

An attacker's output is its evidence: for each row and class, the log of how much likelier what was sent is under that
class. The class of most evidence is the best guess for balanced accuracy. Adding the log of each class's frequency
gives the best guess for plain accuracy.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.audit.training import validation_start
from shredder_core.data.splits import Partition, Split, stratified_split
from shredder_core.ml.statistics import Z95
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.scenario import UNLABELLED

# The weights that `extracted_bits` tries for an attacker's evidence. A weight of zero extracts zero bits.
_EVIDENCE_WEIGHTS = (0.0, *np.geomspace(0.05, 3, 15))
# Classes are unbalanced if the commonest has this many times the rows of the rarest.
_UNBALANCED_RATIO = 3


@dataclass(frozen=True)
class LabelledRows:
    """The rows of a split that have a private label. A row has none if its class is too rare to attack."""

    rows: np.ndarray
    public: np.ndarray
    private: np.ndarray
    known_classes: np.ndarray
    """For each class, whether the attackers have rows of it to train on. Balanced measures leave the others out."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: np.ndarray) -> "LabelledRows":
        return LabelledRows(self.rows[positions], self.public[positions], self.private[positions], self.known_classes)

    @cached_property
    def balancing_weights(self) -> np.ndarray:
        """A weight for each row by which every known class counts the same. They add up to 1, if there is one."""
        weights = self.known_classes[self.private] / np.bincount(self.private)[self.private]
        return weights / max(1, weights.sum())

    @property
    def effective_rows(self) -> int:
        """How many rows of equally common classes would be as informative. It is far fewer if a class is rare."""
        return round(1 / np.square(self.balancing_weights).sum()) if self.balancing_weights.any() else 0

    def are_right(self, scores: Tensor) -> np.ndarray:
        """Return 1 for each row whose highest score is its true class's, and 0 for the others."""
        return (scores.argmax(1).numpy() == self.private).astype(float)

    def accuracy(self, scores: Tensor) -> float:
        return float(self.are_right(scores).mean())

    def balanced_mean(self, values: np.ndarray) -> float:
        """Average a value over each class's rows, and then over the classes."""
        return float(values @ self.balancing_weights)

    def balanced_margin(self, values: np.ndarray) -> float:
        """Return the 95% margin of `balanced_mean`, for values in [−1, 1]."""
        weights = self.balancing_weights
        # Two rows at the overall mean are added to each class, or one with a single row would seem to have no spread.
        class_means = (np.bincount(self.private, values) + 2 * self.balanced_mean(values)) / (
            np.bincount(self.private) + 2
        )
        variance = np.square(weights * (values - class_means[self.private])).sum()
        # So is one gain and one loss in the rarest class, so that a few rows never give a margin of zero.
        return min(1.0, Z95 * math.sqrt(variance + 2 * weights.max() ** 2)) if weights.any() else 1.0

    def balanced_loss(self, evidence: Tensor) -> float:
        """Return the cross-entropy with every class counting the same. It is far less noisy than an accuracy."""
        return self.balanced_mean(F.cross_entropy(evidence, torch.as_tensor(self.private), reduction="none").numpy())

    def auc(self, evidence: Tensor) -> float | None:
        """Return how often a row of the second class outscores one of the first. None unless there are two classes."""
        if len(self.known_classes) != 2 or len(np.unique(self.private)) != 2:
            return None
        scores = (evidence[:, 1] - evidence[:, 0]).numpy()
        negatives = np.sort(scores[self.private == 0])
        positives = scores[self.private == 1]
        # The mean of the two counts each tie as a half.
        beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
        return float(beaten.mean() / (2 * len(negatives)))


def _hold_back_validation(labels: np.ndarray) -> Partition:
    """Choose validation rows from each class in proportion. A class of two rows or more gets at least one."""
    training, validation = stratified_split(labels, 1 - validation_start(len(labels)) / len(labels))
    classes, first_rows, counts = np.unique(labels[training], return_index=True, return_counts=True)
    moved = first_rows[(counts > 1) & ~np.isin(classes, labels[validation])]
    return Partition(np.delete(training, moved), np.concatenate([validation, training[moved]]))


class PrivateLabel:
    """The rows that have one of a scenario's private labels. `index` is 0 for the label that defences aim at."""

    def __init__(self, prepared: PreparedCut, index: int = 0) -> None:
        scenario = prepared.scenario
        assert scenario.private is not None
        label = (scenario.private, *scenario.other_private)[index]
        self.name = label.name
        self.classes = len(label.classes)

        def labels_of(split: Split) -> np.ndarray:
            assert split.private is not None
            return (split.private, *split.other_private)[index].astype(np.int64)

        self.attack_labels = labels_of(prepared.splits.attack)
        """The class of every row of the attack split, or `UNLABELLED`."""
        labelled = self.attack_labels[self.attack_labels != UNLABELLED]
        training, validation = _hold_back_validation(labelled)
        counts = np.bincount(labelled[training], minlength=self.classes)

        def labelled_rows(split: Split) -> LabelledRows:
            rows = np.flatnonzero(labels_of(split) != UNLABELLED)
            return LabelledRows(rows, split.public[rows], labels_of(split)[rows], known_classes=counts > 0)

        self.attack = labelled_rows(prepared.splits.attack)
        self.training = self.attack.take(np.sort(training))
        self.validation = self.attack.take(np.sort(validation))
        self.test = labelled_rows(prepared.splits.test)
        self.labelled_share = len(self.test) / len(prepared.splits.test)
        self.log_prior = torch.tensor((counts + 0.5) / (counts + 0.5).sum()).log().float()
        self.is_unbalanced = bool(counts.max() > _UNBALANCED_RATIO * counts[counts > 0].min())
        # [public classes, private classes]: how often the attacker has seen each pair.
        self._pair_counts = np.zeros((len(scenario.public.classes), self.classes))
        np.add.at(self._pair_counts, (self.attack.public, self.attack.private), 1)

    def floor(self) -> float:
        """Return the test accuracy of predicting the commonest private label of each row's true public class."""
        # These frequencies are below 1, so they only break ties and decide for public classes that were never seen.
        frequencies = self._pair_counts.sum(0) / (self._pair_counts.sum() + 1)
        return self.test.accuracy(torch.tensor((self._pair_counts + frequencies)[self.test.public]))

    @cached_property
    def floor_hits(self) -> np.ndarray:
        """For each test row, 1 if its class is the one under which its public class is likeliest, and otherwise 0."""
        likelihoods = self._pair_counts / self._pair_counts.sum(0).clip(1)
        return self.test.are_right(torch.tensor(likelihoods[self.test.public]))

    @property
    def majority_share(self) -> float:
        """The share of the labelled test rows that belongs to their commonest class."""
        return float(np.bincount(self.test.private).max() / len(self.test))

    @property
    def unseen_share(self) -> float:
        """The share of the labelled test rows whose class the attack split lacks."""
        return float(np.isin(self.test.private, self.attack.private, invert=True).mean())

    def extracted_bits(self, validation_evidence: Tensor, test_evidence: Tensor) -> float:
        """Return what an attacker learns of the private label beyond what the public label gives away, in bits.

        That is H(private | public), less the test cross-entropy of the attacker once it is told the public label.
        """
        log_given_public = (torch.tensor(self._pair_counts) + self.log_prior.exp()).log().log_softmax(1)

        def cross_entropy(evidence: Tensor, labels: LabelledRows, weight: float) -> float:
            logits = log_given_public[labels.public] + weight * evidence.double()
            return float(F.cross_entropy(logits, torch.tensor(labels.private))) / math.log(2)

        weight = min(_EVIDENCE_WEIGHTS, key=lambda value: cross_entropy(validation_evidence, self.validation, value))
        without_evidence = cross_entropy(test_evidence, self.test, 0.0)
        with_evidence = cross_entropy(test_evidence, self.test, weight)
        return max(0.0, without_evidence - with_evidence)
