"""Mutual information as the Shredder papers estimate it: ITE's `MIShannon_DKL`.

With ρ the distance to the third neighbour within the joint sample and ν that to the third in the product
sample, I = dim · mean ln(ν/ρ) + ln(m/(m−1)), in nats.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, batches
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.report import Information

NEIGHBOUR = 3
ROWS = 10_000
REPEATS = 3
MAX_FEATURES = 2048
COLLINEAR = 0.98
# Rows are multiplied in blocks, and searched in smaller ones that fit a core's cache.
_BLOCK, _QUERIES = 256, 32


def products(x: Tensor) -> Iterator[np.ndarray]:
    """[n, n] in blocks of rows: each row's squared distance to each other, less its own squared norm.

    That is the same for all of a row's neighbours, so ranking can leave it out.
    """
    centred = x - x.mean(0)
    norms = centred.square().sum(1)
    for block in centred.split(_BLOCK):
        yield torch.addmm(norms, block, centred.T, alpha=-2).numpy()


class Inputs:
    """The costly side of the estimate, which is the same for every cut and defence."""

    def __init__(self, x: Tensor, kept: np.ndarray | None = None) -> None:
        """`kept` are its `products`, if they are at hand."""
        self.x, self._kept = x, kept

    def __len__(self) -> int:
        return len(self.x)

    def products(self) -> Iterator[np.ndarray]:
        return products(self.x) if self._kept is None else iter(np.split(self._kept, range(_BLOCK, len(self), _BLOCK)))


class _Reshuffle:
    """One division of the rows into a joint and a product sample, and the neighbours found in each."""

    def __init__(self, rows: int, scales: int, random: torch.Generator) -> None:
        half, order = rows // 2, torch.randperm(rows, generator=random).numpy()
        self.joint, rest = np.sort(order[:half]), order[half : 2 * half]
        # The rest are in random order already, so one more permutation makes x and z independent.
        partners = rest[torch.randperm(half, generator=random).numpy()]
        # The rows of x and of z, and which neighbour is wanted. In the joint sample the first is the row itself.
        self.samples = (self.joint, self.joint, NEIGHBOUR + 1), (np.sort(rest), partners[rest.argsort()], NEIGHBOUR)
        self.nearest = np.empty((2, scales, half), np.int64)

    def search(self, start: int, x_part: np.ndarray, z_part: np.ndarray, scales: Sequence[float]) -> None:
        """Find the neighbours of the joint sample's rows among one block of `products`."""
        first, last = np.searchsorted(self.joint, [start, start + len(x_part)])
        for begin in range(first, last, _QUERIES):
            queries = slice(begin, min(begin + _QUERIES, last))
            x_own, z_own = (torch.from_numpy(part[self.joint[queries] - start]) for part in (x_part, z_part))
            for found, (x_rows, z_rows, rank) in zip(self.nearest, self.samples, strict=True):
                x_side, z_side = _columns(x_own, x_rows), _columns(z_own, z_rows)
                for nearest, scale in zip(found, scales, strict=True):
                    nearest[queries] = _ranked(x_side.add(z_side, alpha=scale**2).numpy(), rank)

    def figures(self, x: Tensor, z: Tensor, scales: Sequence[float]) -> list[float]:
        figures, half = [], len(self.joint)
        for index, scale in enumerate(scales):
            # Products lose small distances to rounding, so the chosen ones are measured again directly.
            within, across = (
                np.hypot(_apart(x, self.joint, x_rows[found]), scale * _apart(z, self.joint, z_rows[found]))
                for found, (x_rows, z_rows, _) in zip(self.nearest[:, index], self.samples, strict=True)
            )
            # Duplicate rows are at distance zero, where a density estimate says nothing.
            usable = (within > 0) & (across > 0)
            ratio = float(np.log(across[usable] / within[usable]).mean()) if usable.any() else 0.0
            figures.append((x.shape[1] + z.shape[1]) * ratio + math.log(half / (half - 1)))
        return figures


def _columns(values: Tensor, chosen: np.ndarray) -> Tensor:
    return values.gather(1, torch.from_numpy(chosen).expand(len(values), -1))


def _ranked(scores: np.ndarray, rank: int) -> np.ndarray:
    """Where each row's `rank`-th least is. A few vectorised passes are far faster than a partial sort."""
    for _ in range(rank - 1):
        scores[np.arange(len(scores)), scores.argmin(1)] = np.inf
    return scores.argmin(1)


def _apart(values: Tensor, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    pairs = zip(*(torch.from_numpy(rows).split(_QUERIES * 4) for rows in (these, those)), strict=True)
    lengths = [values.index_select(0, one).sub_(values.index_select(0, other)).norm(dim=1) for one, other in pairs]
    return torch.cat(lengths).double().numpy()


def estimate(x: Inputs, z: Tensor, randoms: Sequence[torch.Generator], scales: Sequence[float] = (1,)) -> np.ndarray:
    """[reshuffles, scales]: I(x; scale · z) from rows of [n, features], on one reshuffle for each generator.

    Squared distances add over x and z, so one pass over all pairs of rows serves every reshuffle and scale.
    """
    reshuffles = [_Reshuffle(len(x), len(scales), random) for random in randoms]
    for block, (x_part, z_part) in enumerate(zip(x.products(), products(z), strict=True)):
        for reshuffle in reshuffles:
            reshuffle.search(block * _BLOCK, x_part, z_part, scales)
    return np.array([reshuffle.figures(x.x, z, scales) for reshuffle in reshuffles])


def choose_features(rows: Rows, *, picture: bool = False) -> np.ndarray:
    """Positions of the features to estimate from: all of them, unless they are many.

    Then, as the self-supervised paper does, keep one colour channel and drop constant and collinear
    features. They are first thinned at random to a number whose correlations can be computed.
    """
    size = math.prod(rows.shape[1:])
    if size <= MAX_FEATURES:
        return np.arange(size)
    size = size // rows.shape[1] if picture else size
    kept = np.sort(np.random.default_rng(0).permutation(size)[:MAX_FEATURES])
    values = features(rows[:2000], kept)
    varying = values.std(0) > 0
    if varying.sum() < 2:
        return kept
    repeats = (torch.corrcoef(values[:, varying].T).abs().triu(1) > COLLINEAR).any(0)
    return kept[varying.numpy()][~repeats.numpy()]


def features(rows: Rows, chosen: np.ndarray) -> Tensor:
    wanted = slice(None) if len(chosen) == math.prod(rows.shape[1:]) else chosen
    return torch.cat([batch.flatten(1)[:, wanted].float() for batch in batches(rows[:ROWS])])


def repeated(x: Inputs, z: Tensor, scales: Sequence[float] = (1,)) -> np.ndarray:
    """[repeats, scales]. Every run meets the same reshuffles, so clean and defended figures are paired."""
    repeats = REPEATS if len(x) > ROWS // 2 else 3 * REPEATS
    return estimate(x, z, [seeded_generator(repeat, "reshuffle") for repeat in range(repeats)], scales)


def clean_figures(x: Inputs, clean: Tensor) -> np.ndarray:
    """[repeats, 2]: the clean estimate, and the control in which pairs are shuffled apart."""
    shuffled = clean[torch.randperm(len(clean), generator=seeded_generator(0, "control"))]
    return np.hstack([repeated(x, clean), repeated(x, shuffled)])


def measure(x: Inputs, sent: Tensor, clean_rms: float, baseline: np.ndarray) -> Information:
    sent_rms = float(sent.double().square().mean().sqrt())
    figures = repeated(x, sent, [1, clean_rms / sent_rms if sent_rms else 1])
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
