"""Upper bounds on I(input; u + ε), for ε ~ N(0, I). For any density q, I ≤ E KL(N(u, I) ‖ q)."""

import math
import warnings

import torch
from torch import Tensor

from shredder_core.ml.statistics import Z95
from shredder_core.spec.report import Bound

_SMALL, _MAX_FULL = 16, 256
_DRAWS = 4


def guarantee_bits(size: int, amplitude: float) -> float:
    """The capacity of `size` Gaussian channels whose inputs stay within ±`amplitude`. It holds for any data."""
    return size / 2 * math.log2(1 + amplitude**2)


def training_bound(codes: Tensor, sent: Tensor) -> Tensor:
    """In nats, of a batch of [n, r]. For a small code q is the batch's own mixture, and for a large one a Gaussian."""
    if codes.shape[1] > _SMALL:
        return (1 + codes.var(0)).log().sum() / 2
    closeness = -(sent[:, None] - codes).square().sum(2) / 2
    return (closeness.diagonal() - closeness.logsumexp(1)).mean() + math.log(len(codes))


def data_bound(fitting: Tensor, held_out: Tensor, amplitude: float, random: torch.Generator) -> Bound:
    """q is fitted to one set of codes, [n, r], and the bound is the upper end of its interval on the other."""
    size, codes = fitting.shape[1], held_out.double()
    if size <= _SMALL:
        nats = _against_a_mixture(fitting.double(), codes, random)
    else:
        nats = _against_a_gaussian(fitting.double(), codes)
    bits, most = nats / math.log(2), guarantee_bits(size, amplitude)
    estimate, margin = float(bits.mean()), Z95 * float(bits.std()) / math.sqrt(len(bits))
    return Bound(bits=max(0, min(most, estimate + margin)), estimate=estimate, ci95=margin, guarantee=most)


def _against_a_mixture(fitting: Tensor, codes: Tensor, random: torch.Generator) -> Tensor:
    from sklearn.mixture import GaussianMixture

    size = fitting.shape[1]
    seen = fitting + torch.randn(fitting.shape, generator=random)
    components = max(1, min(8 * size, 32, len(seen) // (20 * size**2 + 100)))
    with warnings.catch_warnings(action="ignore"):  # any q gives a bound, converged or not
        q = GaussianMixture(components, random_state=0, max_iter=40, reg_covar=1e-3).fit(seen.numpy())
    noise = torch.randn((_DRAWS, *codes.shape), generator=random).double()
    log_q = torch.tensor(q.score_samples((codes + noise).flatten(0, 1).numpy())).view(_DRAWS, -1)
    log_p = -(noise.square().sum(2) + size * math.log(2 * math.pi)) / 2
    return (log_p - log_q).mean(0)


def _against_a_gaussian(fitting: Tensor, codes: Tensor) -> Tensor:
    """One component, whose KL has a closed form. It is full in the leading directions, and round in the rest."""
    mean, size = fitting.mean(0), fitting.shape[1]
    centred = fitting - mean
    values, vectors = (
        torch.linalg.eigh(centred.T @ centred / len(centred)) if size <= len(centred) else _by_rows(centred)
    )
    leading = min(size if size <= _MAX_FULL else size // 2, len(fitting) // 4)
    axes, variances = vectors.flip(1)[:, :leading], 1 + values.flip(0)[:leading].clamp_min(0)
    rest = 1 + (centred.square().sum(1).mean() - (variances - 1).sum()).clamp_min(0) / max(1, size - leading)
    along = ((codes - mean) @ axes).square()
    across = (codes - mean).square().sum(1) - along.sum(1)
    inside = ((1 + along) / variances + variances.log() - 1).sum(1)
    return (inside + across / rest + (size - leading) * (1 / rest + rest.log() - 1)) / 2


def _by_rows(centred: Tensor) -> tuple[Tensor, Tensor]:
    _, values, vectors = torch.linalg.svd(centred, full_matrices=False)
    return (values.square() / len(centred)).flip(0), vectors.T.flip(1)
