"""The Task interface: from a network's outputs to its loss, its answers and their utility.

`spec/task.py` has each task's display names. Every utility is a mean over inputs, so that margins of error and budgets
work in the same way for all of them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.ml.batches import Rows, map_all
from shredder_core.ml.masks import MaskScores, dice, mask_loss, one_hot
from shredder_core.ml.statistics import mean_margin, wilson_margin
from shredder_core.spec.query_trace import Prediction
from shredder_core.spec.scenario import Outputs, Scenario
from shredder_core.spec.task import TaskName
from shredder_core.system.numbers import plain_number
from shredder_core.system.pictures import data_uri, with_masks

NO_LABELS_APPLY = "none"
NOTHING_FOUND = "nothing found"
# The best constant mask is sought among those of the pixels that so many of the first masks mark.
_CONSTANT_MASK_ROWS = 1000
_CONSTANT_MASK_SHARES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 1)


class Scoring(ABC):
    """How the cloud's scores are trained and judged. `names` says what each score stands for."""

    takes_logits = True
    """If so, a softmax or a sigmoid at the network's end is left out."""

    def __init__(self, names: Sequence[str], outputs: Outputs | None = None) -> None:
        self.names = names
        self.outputs = outputs

    @property
    def takes_maps(self) -> bool:
        """Whether there are scores for each pixel."""
        return bool(self.outputs and self.outputs.mask_size)

    @abstractmethod
    def answers(self, scores: Tensor) -> Tensor:
        """Turn [n, outputs] scores into answers, which have the form of the truth."""

    @abstractmethod
    def utility(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Score each answer, with 1 for a perfect one. `answers` may have a first axis of draws, which is kept."""

    @abstractmethod
    def loss(self, scores: Tensor, targets: Tensor, *, smoothing: float = 0) -> Tensor:
        """Return the mean loss against the truth, or against `soft_targets`."""

    @abstractmethod
    def soft_targets(self, scores: Tensor) -> Tensor:
        """Turn a teacher's scores into targets for `loss`."""

    @abstractmethod
    def chance_loss(self) -> float:
        """Return the loss of a network that knows nothing."""

    @abstractmethod
    def constant_answer(self, truth: np.ndarray) -> np.ndarray:
        """Return a good answer to give to every input without looking at it."""

    @abstractmethod
    def describe(self, answer: np.ndarray) -> str:
        """Put one answer into words."""

    @abstractmethod
    def probabilities(self, scores: Tensor) -> Sequence[float | None]:
        """Return how likely the network takes each of its answers to be."""

    def values(self, scores: Tensor) -> Tensor | None:
        """Return each label's probability, or each target in its own units, if an answer is not one class."""
        return None

    def labels(self, scores: Tensor) -> Tensor:
        """Return the index of the one output that best sums up each answer."""
        return scores.argmax(1)

    def scores_for(self, answer: np.ndarray, classes: int) -> Tensor:
        """Return one row of scores that gives this answer."""
        return torch.tensor(answer, dtype=torch.float32)

    def support(self, scores: Tensor) -> Tensor:
        """Return how strongly each row of scores speaks for its own answer. Grad-CAM takes the gradient of this."""
        return (scores * self.answers(scores).detach()).sum(1)

    def draw(self, answers: np.ndarray, pictures: np.ndarray) -> np.ndarray | None:
        """Draw each answer over its input's picture, if answers are of a kind that can be drawn."""
        return None

    def distillation(self, scores: Tensor, teacher_scores: Tensor, temperature: float) -> Tensor:
        """Return the loss of imitating a teacher, which is zero for a perfect imitation."""
        targets = self.soft_targets(teacher_scores / temperature)
        excess = self.loss(scores / temperature, targets) - self.loss(teacher_scores / temperature, targets)
        return temperature**2 * excess

    def margin(self, utilities: np.ndarray) -> float:
        """Return the 95% margin of the mean of [n] utilities."""
        return mean_margin(utilities)

    def output_layer(self) -> nn.Module | None:
        """Return a layer to put after the user's network, if its outputs are not yet the scores that this takes."""
        return None

    def predictions(self, scores: Tensor, pictures: np.ndarray | None = None) -> list[Prediction]:
        """Put each row's answer into words. A mask is also drawn, if it is given the inputs' `pictures`."""
        answers = self.answers(scores).cpu().numpy()
        drawn = None if pictures is None else self.draw(answers, pictures)
        uris = [None] * len(answers) if drawn is None else map(data_uri, drawn)
        return [
            Prediction(name=self.describe(answer), probability=probability, picture=uri)
            for answer, probability, uri in zip(answers, self.probabilities(scores), uris, strict=True)
        ]

    def answers_of(self, network: nn.Module, inputs: Rows, device: torch.device | str = "cpu") -> np.ndarray:
        """Return a network's answer to each input."""
        return map_all(lambda batch: self.answers(network(batch)), inputs, device).numpy()

    def answers_from(self, scores: Rows) -> np.ndarray:
        """Return the answers that stored scores give."""
        return map_all(self.answers, scores).numpy()

    def measure(self, network: nn.Module, inputs: Rows, truth: np.ndarray, device: torch.device | str = "cpu") -> float:
        """Return a network's mean utility."""
        return float(self.utility(self.answers_of(network, inputs, device), truth).mean())


class Classes(Scoring):
    """One class for each input, judged by accuracy."""

    def answers(self, scores: Tensor) -> Tensor:
        return scores.argmax(1)

    def utility(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (answers == truth).astype(float)

    def loss(self, scores: Tensor, targets: Tensor, *, smoothing: float = 0) -> Tensor:
        return F.cross_entropy(scores, targets, label_smoothing=smoothing)

    def soft_targets(self, scores: Tensor) -> Tensor:
        return scores.softmax(1)

    def distillation(self, scores: Tensor, teacher_scores: Tensor, temperature: float) -> Tensor:
        student = (scores / temperature).log_softmax(1)
        teacher = (teacher_scores / temperature).log_softmax(1)
        return temperature**2 * F.kl_div(student, teacher, reduction="batchmean", log_target=True)

    def scores_for(self, answer: np.ndarray, classes: int) -> Tensor:
        return torch.tensor(np.arange(classes) == answer, dtype=torch.float32)

    def support(self, scores: Tensor) -> Tensor:
        return scores.amax(1)

    def chance_loss(self) -> float:
        return math.log(len(self.names))

    def constant_answer(self, truth: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(truth).argmax())

    def describe(self, answer: np.ndarray) -> str:
        return self.names[int(answer)]

    def probabilities(self, scores: Tensor) -> Sequence[float | None]:
        return scores.softmax(1).amax(1).tolist()

    def margin(self, utilities: np.ndarray) -> float:
        return wilson_margin(utilities.mean(), len(utilities))


class OneLogit(Classes):
    """Two classes from one logit, which is positive for the second. A zero is put before it as the first's score."""

    def output_layer(self) -> nn.Module:
        return nn.ZeroPad1d((1, 0))


class MultiLabel(Scoring):
    """Any number of labels for each input, each with a logit of its own. An input is judged by the F1 of its set."""

    def answers(self, scores: Tensor) -> Tensor:
        return (scores > 0).float()

    def utility(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        sizes = answers.sum(-1, dtype=float) + truth.sum(-1)
        return np.where(sizes > 0, 2 * (answers * truth).sum(-1) / np.maximum(sizes, 1), 1.0)

    def loss(self, scores: Tensor, targets: Tensor, *, smoothing: float = 0) -> Tensor:
        return F.binary_cross_entropy_with_logits(scores, targets, reduction="sum") / len(scores)

    def soft_targets(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()

    def chance_loss(self) -> float:
        return len(self.names) * math.log(2)

    def constant_answer(self, truth: np.ndarray) -> np.ndarray:
        shares = truth.mean(0)
        commonest_labels = [(shares >= share).astype(np.float32) for share in (np.inf, *np.unique(shares))]
        return max(commonest_labels, key=lambda answer: self.utility(answer, truth).mean())

    def describe(self, answer: np.ndarray) -> str:
        return ", ".join(self.names[index] for index in np.flatnonzero(answer).tolist()) or NO_LABELS_APPLY

    def probabilities(self, scores: Tensor) -> Sequence[float | None]:
        return scores.abs().sigmoid().prod(1).tolist()

    def values(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()


class Regression(Scoring):
    """One or more numbers for each input, judged by R². Scores and targets are standardised."""

    outputs: Outputs
    takes_logits = False

    def answers(self, scores: Tensor) -> Tensor:
        return scores

    def utility(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        variance = truth.var(0, dtype=float)
        squared_errors = np.square(answers - truth, dtype=float)
        return 1 - (squared_errors / np.where(variance > 0, variance, 1)).mean(-1)

    def loss(self, scores: Tensor, targets: Tensor, *, smoothing: float = 0) -> Tensor:
        return F.mse_loss(scores, targets)

    def soft_targets(self, scores: Tensor) -> Tensor:
        return scores

    def chance_loss(self) -> float:
        return 1

    def constant_answer(self, truth: np.ndarray) -> np.ndarray:
        return truth.mean(0)

    def describe(self, answer: np.ndarray) -> str:
        values = [plain_number(value, 4) for value in self.values(torch.tensor(answer)).tolist()]
        if len(values) == 1:
            return values[0]
        return ", ".join(f"{name} {value}" for name, value in zip(self.names, values, strict=True))

    def probabilities(self, scores: Tensor) -> Sequence[float | None]:
        return [None] * len(scores)

    def values(self, scores: Tensor) -> Tensor:
        return scores.cpu().double() * torch.tensor(self.outputs.deviation) + torch.tensor(self.outputs.mean)

    def output_layer(self) -> nn.Module | None:
        return _StandardiseOutputs(self.outputs) if self.outputs.in_target_units else None


class _StandardiseOutputs(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, outputs: Outputs) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(outputs.mean))
        self.register_buffer("deviation", torch.tensor(outputs.deviation))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class Segmentation(Scoring):
    """A class for each pixel, judged by Dice. `ml/masks.py` has the shapes."""

    outputs: Outputs

    def answers(self, scores: Tensor) -> Tensor:
        return scores.max(1).indices.to(torch.int8)  # On a CPU, `argmax` over channels is several times as slow.

    def utility(self, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return dice(answers, truth, len(self.names))

    def loss(self, scores: Tensor, targets: Tensor, *, smoothing: float = 0) -> Tensor:
        return mask_loss(scores, targets)

    def soft_targets(self, scores: Tensor) -> Tensor:
        return scores.softmax(1)

    def chance_loss(self) -> float:
        return math.log(len(self.names)) + 1

    def constant_answer(self, truth: np.ndarray) -> np.ndarray:
        sample = truth[:_CONSTANT_MASK_ROWS]
        shares = np.stack([(sample == number).mean(0) for number in range(1, len(self.names))])
        likeliest = (1 + shares.argmax(0)).astype(np.int8)
        candidates = [likeliest * (shares.max(0) > least) for least in _CONSTANT_MASK_SHARES]
        return max(candidates, key=lambda answer: self.utility(answer, sample).mean())

    def labels(self, scores: Tensor) -> Tensor:
        areas = one_hot(self.answers(scores), len(self.names)).sum((2, 3))
        areas[:, 0] = 0.5  # The background wins only if nothing else is found.
        return areas.argmax(1)

    def scores_for(self, answer: np.ndarray, classes: int) -> Tensor:
        return one_hot(torch.tensor(answer), classes)

    def support(self, scores: Tensor) -> Tensor:
        # As in Seg-Grad-CAM, only the pixels that are found count. The background's margin over itself is zero.
        return (scores.amax(1) - scores[:, 0]).sum((1, 2))

    def describe(self, answer: np.ndarray) -> str:
        found = [number for number in np.unique(answer).tolist() if number > 0]
        return ", ".join(f"{self.names[number]} {(answer == number).mean():.0%}" for number in found) or NOTHING_FOUND

    def probabilities(self, scores: Tensor) -> Sequence[float | None]:
        return [None] * len(scores)

    def draw(self, answers: np.ndarray, pictures: np.ndarray) -> np.ndarray:
        return with_masks(pictures, answers)

    def output_layer(self) -> nn.Module:
        assert self.outputs.mask_size is not None
        return MaskScores(self.outputs.mask_size)


_SCORINGS: dict[TaskName, type[Scoring]] = {
    "classes": Classes,
    "unlabelled": Classes,
    "next-token": Classes,
    "one-logit": OneLogit,
    "multi-label": MultiLabel,
    "regression": Regression,
    "segmentation": Segmentation,
}


def scoring_for(task: TaskName, classes: Sequence[str], outputs: Outputs | None = None) -> Scoring:
    """Return the scoring of a task, given the public label's classes and any `Scenario.outputs`."""
    return _SCORINGS[task](outputs.names if outputs else classes, outputs)


def scoring_of(scenario: Scenario) -> Scoring:
    """Return the scoring of a scenario's task."""
    return scoring_for(scenario.task, scenario.public.classes, scenario.outputs)


def network_outputs(task: TaskName, classes: Sequence[str], outputs: Outputs | None = None) -> int:
    """Return how many outputs the network itself has, before any `output_layer`."""
    return 1 if task == "one-logit" else len(outputs.names if outputs else classes)
