"""Mutual information as the Shredder papers estimate it: ITE's `MIShannon_DKL`.

With ρ the distance to the third neighbour within the joint sample and ν that to the third in the product
sample, I = dim · mean ln(ν/ρ) + ln(m/(m−1)), in nats.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from shredder_core.spec.report import Information
from shredder_core.tensors import Rows, batches, generator

NEIGHBOUR = 3
ROWS = 10_000
REPEATS = 3
MOST_FEATURES = 2048
COLLINEAR = 0.98
_BLOCK = 1024


def estimate(x: Tensor, variants: Sequence[Tensor], random: torch.Generator) -> list[float]:
    """I(x; z) for each z in `variants`, on one reshuffle of the rows of [n, features].

    Squared distances add over x and z, so the costly part, that of x, is computed once for all of them.
    """
    half = len(x) // 2
    order = torch.randperm(len(x), generator=random)
    joint, rest = order[:half], order[half : 2 * half]
    # The rest are in random order already, so one more permutation makes x and z independent.
    rest_z = rest[torch.randperm(half, generator=random)]
    rho = _neighbour_distances(x, variants, joint, joint, joint, NEIGHBOUR + 1)  # the first is the row itself
    nu = _neighbour_distances(x, variants, joint, rest, rest_z, NEIGHBOUR)
    figures = []
    for z, within, across in zip(variants, rho, nu, strict=True):
        # Duplicate rows are at distance zero, where a density estimate says nothing.
        usable = (within > 0) & (across > 0)
        ratio = float((across[usable] / within[usable]).log().mean()) if usable.any() else 0.0
        figures.append((x.shape[1] + z.shape[1]) * ratio + math.log(half / (half - 1)))
    return figures


def _neighbour_distances(
    x: Tensor, variants: Sequence[Tensor], queries: Tensor, x_rows: Tensor, z_rows: Tensor, rank: int
) -> list[Tensor]:
    """For each variant, each query's distance to its `rank`-th nearest among the pairs (x_rows, z_rows)."""

    def pool(values: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        centre = values.mean(0)
        others = values[rows] - centre
        return values[queries] - centre, others, others.square().sum(1)

    x_queries, x_others, x_norms = pool(x, x_rows)
    pools = [pool(z, z_rows) for z in variants]
    found: list[list[Tensor]] = [[] for _ in variants]
    for start in range(0, len(queries), _BLOCK):
        block = slice(start, start + _BLOCK)
        # A query's own norm is the same for all its neighbours, so ranking can leave it out.
        x_part = torch.addmm(x_norms, x_queries[block], x_others.T, alpha=-2)
        for distances, (z_queries, z_others, z_norms) in zip(found, pools, strict=True):
            scores = (x_part + z_norms).addmm_(z_queries[block], z_others.T, alpha=-2)
            nearest = scores.topk(rank, largest=False).indices[:, -1]
            # Products lose small distances to rounding, so the chosen one is measured again directly.
            gap = torch.cat([x_queries[block] - x_others[nearest], z_queries[block] - z_others[nearest]], 1)
            distances.append(gap.double().norm(dim=1))
    return [torch.cat(distances) for distances in found]


def choose_features(rows: Rows, *, picture: bool = False) -> np.ndarray:
    """Positions of the features to estimate from: all of them, unless they are many.

    Then, as the self-supervised paper does, keep one colour channel and drop constant and collinear
    features. They are first thinned at random to a number whose correlations can be computed.
    """
    size = math.prod(rows.shape[1:])
    if size <= MOST_FEATURES:
        return np.arange(size)
    size = size // rows.shape[1] if picture else size
    kept = np.sort(np.random.default_rng(0).permutation(size)[:MOST_FEATURES])
    values = features(rows[:2000], kept)
    varying = values.std(0) > 0
    if varying.sum() < 2:
        return kept
    repeats = (torch.corrcoef(values[:, varying].T).abs().triu(1) > COLLINEAR).any(0)
    return kept[varying.numpy()][~repeats.numpy()]


def features(rows: Rows, chosen: np.ndarray) -> Tensor:
    return torch.cat([batch.flatten(1)[:, chosen].float() for batch in batches(rows[:ROWS])])


def repeated(x: Tensor, variants: Sequence[Tensor]) -> np.ndarray:
    """[repeats, variants]. Every run meets the same reshuffles, so clean and defended figures are paired."""
    repeats = REPEATS if len(x) > ROWS // 2 else 3 * REPEATS
    return np.array([estimate(x, variants, generator(repeat, "reshuffle")) for repeat in range(repeats)])


def clean_figures(x: Tensor, clean: Tensor) -> np.ndarray:
    """[repeats, 2]: the clean estimate, and the control in which pairs are shuffled apart."""
    return repeated(x, [clean, clean[torch.randperm(len(clean), generator=generator(0, "control"))]])


def measure(x: Tensor, sent: Tensor, clean_rms: float, baseline: np.ndarray) -> Information:
    sent_rms = float(sent.double().square().mean().sqrt())
    figures = repeated(x, [sent, sent * (clean_rms / sent_rms if sent_rms else 1)])
    return summarise(baseline[:, 0], baseline[:, 1], figures[:, 0], figures[:, 1], len(x))


def summarise(
    clean: np.ndarray, control: np.ndarray, defended: np.ndarray, rescaled: np.ndarray, rows: int
) -> Information:
    spread = {"clean": clean.std(ddof=1), "independent": control.std(ddof=1), "defended": defended.std(ddof=1)}
    result = Information(
        clean=clean.mean(),
        defended=defended.mean(),
        independent=control.mean(),
        clean_spread=spread["clean"],
        defended_spread=spread["defended"],
        independent_spread=spread["independent"],
        rows=rows,
    )
    if clean.mean() - 2 * spread["clean"] <= max(0, control.mean() + 2 * spread["independent"]):
        result.withheld = (
            f"On {rows:,} test inputs the clean estimate ({clean.mean():.0f} ± {spread['clean']:.0f} nats) cannot "
            f"be told from zero or from that of unrelated pairs ({control.mean():.0f} ± "
            f"{spread['independent']:.0f}), so a share of it would mean nothing."
        )
    else:
        result.loss = float(1 - defended.mean() / clean.mean())
        result.loss_spread = float((defended / clean).std(ddof=1))
        result.rescaled_loss = float(1 - rescaled.mean() / clean.mean())
    return result
