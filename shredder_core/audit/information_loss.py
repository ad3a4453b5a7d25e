"""The papers' headline figure: the share of the estimated mutual information that a defence removes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shredder_core.audit.information import MAX_ROWS, InputFeatures, estimate
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.figures import Information

_SHUFFLES = 3
# Estimates from few rows are noisier and cheaper, so they are repeated more often.
_SHUFFLES_OF_FEW_ROWS = 9
MAX_LOSS_SPREAD = 0.2
"""A loss is withheld if reshuffling moves it by more than this. An estimate that more than doubles may move further."""


@dataclass(frozen=True)
class CleanEstimates:
    """The estimates for the undefended activation, each with one value for every shuffle."""

    paired: np.ndarray
    independent: np.ndarray
    """The control, in which inputs and activations were shuffled apart, so that the true value is zero."""


def repeated_estimates(x: InputFeatures, z: Tensor, scales: Sequence[float] = (1,)) -> np.ndarray:
    """Return [shuffles, scales] estimates. Every run gets the same shuffles, so its figures pair with clean ones."""
    shuffles = _SHUFFLES if len(x) > MAX_ROWS // 2 else _SHUFFLES_OF_FEW_ROWS
    return estimate(x, z, [seeded_generator(index, "reshuffle") for index in range(shuffles)], scales)


def estimate_clean(x: InputFeatures, activations: Tensor) -> CleanEstimates:
    """Estimate the information in the undefended activations, and in the control."""
    shuffled = activations[torch.randperm(len(activations), generator=seeded_generator(0, "control"))]
    return CleanEstimates(
        paired=repeated_estimates(x, activations)[:, 0], independent=repeated_estimates(x, shuffled)[:, 0]
    )


def measure_loss(x: InputFeatures, sent: Tensor, clean_rms: float, clean: CleanEstimates) -> Information:
    """Estimate the information in what is sent, both as it is and scaled to the clean activation's RMS."""
    sent_rms = float(sent.double().square().mean().sqrt())
    rescaling = clean_rms / sent_rms if sent_rms else 1
    defended, rescaled = repeated_estimates(x, sent, [1, rescaling]).T
    return summarise(clean, defended, rescaled, len(x))


def summarise(clean: CleanEstimates, defended: np.ndarray, rescaled: np.ndarray, rows: int) -> Information:
    """Average over the shuffles. The loss is withheld, with the reason, wherever it would mean nothing."""
    if not np.isfinite([clean.paired, clean.independent, defended, rescaled]).all():
        return Information(rows=rows, withheld="The inputs or what is sent are so large that their distances overflow.")
    clean_mean = clean.paired.mean()
    clean_spread = clean.paired.std(ddof=1)
    control_mean = clean.independent.mean()
    control_spread = clean.independent.std(ddof=1)
    figures = Information(
        clean=clean_mean,
        defended=defended.mean(),
        independent=control_mean,
        clean_spread=clean_spread,
        defended_spread=defended.std(ddof=1),
        independent_spread=control_spread,
        rows=rows,
    )
    if clean_mean - 2 * clean_spread <= max(0, control_mean + 2 * control_spread):
        figures.withheld = (
            f"On {rows:,} test inputs the clean estimate ({clean_mean:.0f} ± {clean_spread:.0f} nats) cannot "
            f"be told from zero or from that of unrelated pairs ({control_mean:z.0f} ± "
            f"{control_spread:.0f}), so a share of it would mean nothing."
        )
        return figures
    loss = float(1 - defended.mean() / clean_mean)
    loss_spread = float((defended / clean.paired).std(ddof=1))
    if not loss_spread <= MAX_LOSS_SPREAD * max(1, -loss):
        figures.withheld = (
            f"On {rows:,} test inputs it moves by {100 * loss_spread:.0f} points when they are reshuffled, which is "
            "too much for it to mean anything."
        )
        return figures
    figures.loss = loss
    figures.loss_spread = loss_spread
    figures.rescaled_loss = float(1 - rescaled.mean() / clean_mean)
    return figures
