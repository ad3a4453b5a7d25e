"""Recovering the input from what is sent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.audit import decoders, similarity
from shredder_core.audit.learner import Effort, Learner, train
from shredder_core.data.splits import Split
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, batch_slices
from shredder_core.ml.randomness import seeded
from shredder_core.ml.statistics import moments
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.system.pictures import thumbnails

FROM_SCRATCH = Effort(batch=64, steps=1500, min_steps=300, operations=5e11)
FROM_CLEAN = Effort(batch=64, steps=300, min_steps=120, operations=1.5e11)
# Pictures are graded until this many values are reached, and never fewer than so many pictures.
_GRADED_VALUES, _MIN_GRADED = 1 << 21, 100
_MAX_PER_CLASS = 2000


class Inversion(ABC):
    """An attack on the input, graded on the first `rows` of the test split."""

    measures: tuple[str, ...]

    def __init__(self, prepared: PreparedCut, rows: int) -> None:
        self._prepared, self.rows = prepared, rows

    @abstractmethod
    def truth(self, split: Split) -> Rows:
        """What a perfect decoder would give for a split."""

    @abstractmethod
    def kinds(self, shape: tuple[int, ...]) -> list[str]: ...

    @abstractmethod
    def build(self, kind: str, shape: tuple[int, ...]) -> Learner: ...

    @abstractmethod
    def loss(self, guess: Tensor, truth: Tensor) -> Tensor: ...

    @abstractmethod
    def validation_score(self, guess: Tensor, truth: Tensor) -> Tensor: ...

    @abstractmethod
    def grade(self, guesses: Rows) -> np.ndarray:
        """The `measures` of guesses at the test split."""

    @abstractmethod
    def shown(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        """Guesses at these rows of the test split, as a page shows them."""

    def bounded(self, guesses: Tensor) -> Tensor:
        """Guesses brought into the range in which they are graded."""
        return guesses

    def shown_inputs(self, rows: np.ndarray) -> np.ndarray:
        return self.shown(as_tensor(self.truth(self._prepared.splits.test)[rows]), rows)

    def train(self, sent: Rows, seed: int, clean: Mapping[str, Learner] | None = None) -> dict[str, Learner]:
        """One decoder of every kind that suits what is sent, the best on validation data first."""
        shape, trained = tuple(sent.shape[1:]), {}
        for kind in self.kinds(shape):
            with seeded(seed, f"{kind} decoder") as random:
                learner = self.build(kind, shape)
                if clean:
                    learner.start_from(clean[kind])
                train(
                    learner,
                    sent,
                    self.truth(self._prepared.splits.attack),
                    loss=self.loss,
                    validation_score=self.validation_score,
                    effort=FROM_CLEAN if clean else FROM_SCRATCH,
                    random=random,
                    device=self._prepared.device,
                )
            trained[kind] = learner
        return dict(sorted(trained.items(), key=lambda entry: -entry[1].validation_score))

    def floor(self) -> Rows:
        """For each test input, the mean of its public class: what the answer itself gives away."""
        attack, test = self._prepared.splits.attack, self._prepared.splits.test
        present, positions = np.unique(test.public[: self.rows], return_inverse=True)

        def mean(label: int) -> Tensor:
            rows = np.flatnonzero(attack.public == label)
            chosen = (rows if len(rows) else np.arange(len(attack)))[:_MAX_PER_CLASS]
            return moments(self.truth(attack.take(chosen)))[0]

        means = torch.stack([mean(label) for label in present])
        return LazyRows(lambda index: means[index], positions, "cpu")


class PictureAttack(Inversion):
    measures = ("ssim", "psnr", "l1", "ssim_p95")

    def __init__(self, prepared: PreparedCut) -> None:
        self._shape = prepared.scenario.input_shape
        graded = max(_MIN_GRADED, _GRADED_VALUES // math.prod(self._shape))
        super().__init__(prepared, rows=min(len(prepared.splits.test), graded))

    def truth(self, split: Split) -> Rows:
        low, high = self._prepared.scenario.input_range
        return LazyRows(lambda batch: ((batch - low) / (high - low)).clamp(0, 1), split.inputs, "cpu")

    def kinds(self, shape: tuple[int, ...]) -> list[str]:
        return decoders.kinds(shape, self._shape)

    def build(self, kind: str, shape: tuple[int, ...]) -> Learner:
        return decoders.build(kind, shape, self._shape)

    def bounded(self, guesses: Tensor) -> Tensor:
        return guesses.clamp(0, 1)

    def loss(self, guess: Tensor, truth: Tensor) -> Tensor:
        return 10 * F.mse_loss(guess, truth) - similarity.trainable_ssim(guess, truth, sparse=True).mean()

    def validation_score(self, guess: Tensor, truth: Tensor) -> Tensor:
        return similarity.trainable_ssim(guess, truth)

    def grade(self, guesses: Rows) -> np.ndarray:
        truth = self.truth(self._prepared.splits.test)
        each = np.concatenate(
            [
                similarity.compare(as_tensor(truth[part]).numpy(), as_tensor(guesses[part]).numpy())
                for part in batch_slices(0, self.rows, math.prod(self._shape))
            ]
        )
        return np.append(each.mean(0), np.percentile(each[:, 0], 95))

    def shown(self, guesses: Tensor, rows: np.ndarray) -> np.ndarray:
        return thumbnails(guesses.cpu().numpy())
