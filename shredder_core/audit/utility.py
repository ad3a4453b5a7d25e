"""The accuracy on the public label that a defence costs, with margins of error."""

from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, map_all
from shredder_core.ml.defence import Defence
from shredder_core.ml.statistics import paired_margin
from shredder_core.ml.task import Scoring
from shredder_core.spec.figures import Accuracy, ClassAccuracy
from shredder_core.spec.scenario import Cut

# Accuracy is averaged over as many draws of the noise as cost the cloud this much, within the two limits.
_OPERATIONS = 2e11
_MIN_DRAWS = 2
_MAX_DRAWS = 5
_WORST_CLASSES = 3


def affordable_draws(defence: Defence, cut: Cut, rows: int) -> int:
    """Return the number of draws of the noise over which to average the accuracy on this many rows."""
    if not defence.mechanism.random:
        return 1
    return max(_MIN_DRAWS, min(_MAX_DRAWS, int(_OPERATIONS / (rows * (cut.cloud_operations + 1)))))


def sample_answers(
    scoring: Scoring, defence: Defence, rows: Rows, random: torch.Generator, device: torch.device, draws: int
) -> np.ndarray:
    """Return the cloud's answers to the edge's outputs `rows`, as [draws, n, ...], with new noise for every query."""

    def answer(activations: Tensor) -> Tensor:
        return scoring.answers(defence.cloud(defence.mechanism(activations, random)))

    return np.array([map_all(answer, rows, device).numpy() for _ in range(draws)])


def compare_answers(scoring: Scoring, clean: np.ndarray, defended: np.ndarray, truth: np.ndarray) -> Accuracy:
    """Compare the clean answers, [n, ...], and the defended answers, [draws, n, ...], with the truth."""
    clean_correct = scoring.utility(clean, truth)
    defended_correct = scoring.utility(defended, truth).mean(0)
    losses = clean_correct - defended_correct
    # Several labels, and a regression, have no classes to list.
    labels = truth if truth.ndim == 1 else truth[:0]
    by_class = [
        ClassAccuracy(
            name=scoring.names[label],
            clean=clean_correct[labels == label].mean(),
            defended=defended_correct[labels == label].mean(),
        )
        for label in np.unique(labels)
    ]
    harmed = [entry for entry in by_class if entry.defended < entry.clean]
    harmed.sort(key=lambda entry: entry.defended - entry.clean)
    return Accuracy(
        clean=clean_correct.mean(),
        defended=defended_correct.mean(),
        ci95=scoring.margin(defended_correct),
        loss=losses.mean(),
        loss_ci95=paired_margin(losses),
        balanced_clean=fmean(entry.clean for entry in by_class) if by_class else None,
        balanced=fmean(entry.defended for entry in by_class) if by_class else None,
        agreement=scoring.utility(defended, clean).mean(),
        worst_classes=harmed[:_WORST_CLASSES],
    )
