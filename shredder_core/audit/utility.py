"""What a defence costs the public answer, with margins of error."""

from collections.abc import Sequence

import numpy as np
import torch

from shredder_core.ml.batches import Rows, map_all
from shredder_core.ml.defence import Defence
from shredder_core.ml.statistics import paired_margin, wilson_margin
from shredder_core.spec.report import Accuracy, ClassAccuracy
from shredder_core.spec.scenario import Cut

_MAX_DRAWS, _MIN_DRAWS, _OPERATIONS = 5, 2, 2e11
_WORST_CLASSES = 3


def affordable_draws(defence: Defence, cut: Cut, rows: int) -> int:
    if not defence.mechanism.random:
        return 1
    return max(_MIN_DRAWS, min(_MAX_DRAWS, int(_OPERATIONS / (rows * (cut.cloud_operations + 1)))))


def answers(defence: Defence, rows: Rows, random: torch.Generator, device: torch.device, draws: int) -> np.ndarray:
    """[draws, n]: the cloud's answers, with new noise for every query."""
    ask = lambda clean: defence.cloud(defence.mechanism(clean, random)).argmax(1)  # noqa: E731
    return np.array([map_all(ask, rows, device).numpy() for _ in range(draws)]).reshape(draws, len(rows))


def compare(clean: np.ndarray, defended: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Accuracy:
    """From the clean answers, [n], and the defended ones, [draws, n]."""
    before, after = (clean == labels).astype(float), (defended == labels).mean(0)
    by_class = [
        ClassAccuracy(name=classes[label], clean=before[labels == label].mean(), defended=after[labels == label].mean())
        for label in np.unique(labels)
    ]
    hit = sorted((entry for entry in by_class if entry.defended < entry.clean), key=lambda c: c.defended - c.clean)
    return Accuracy(
        clean=before.mean(),
        defended=after.mean(),
        ci95=wilson_margin(after.mean(), len(labels)),
        loss=(before - after).mean(),
        loss_ci95=paired_margin(before - after),
        agreement=(defended == clean).mean(),
        worst_classes=hit[:_WORST_CLASSES],
    )
