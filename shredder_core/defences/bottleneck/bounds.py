"""Upper bounds on the information that a code u, sent in standard Gaussian noise ε, carries about the input.

For any density q:

    I(input; u + ε) ≤ mean over inputs of KL(N(u, I) ‖ q)

The closer q is to the true density of u + ε, the tighter the bound. A poor q only loosens it.
"""

import math
import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from shredder_core.ml.statistics import Z95
from shredder_core.spec.figures import Bound

# For a code of up to this many values, q is a mixture of Gaussians. For a larger code it is one Gaussian.
_MAX_MIXTURE_CODE_SIZE = 16
_MAX_MIXTURE_COMPONENTS = 32
_MONTE_CARLO_DRAWS = 4
_MAX_FULL_COVARIANCE_SIZE = 256


def guarantee_bits(size: int, amplitude: float) -> float:
    """A bound that holds for any data: the capacity of `size` Gaussian channels with a power of `amplitude` squared."""
    return size / 2 * math.log2(1 + amplitude**2)


def training_bound(codes: Tensor, sent: Tensor) -> Tensor:
    """A differentiable estimate of the bound, in nats, from one batch of codes and what was sent for them, [n, size].

    For a small code, q is the mixture of the batch's own codes. For a large one it is a diagonal Gaussian.
    """
    if codes.shape[1] > _MAX_MIXTURE_CODE_SIZE:
        return (1 + codes.var(0)).log().sum() / 2
    log_likelihoods = -(sent[:, None] - codes).square().sum(2) / 2  # [i, j]: of sent i given code j, up to a constant
    return (log_likelihoods.diagonal() - log_likelihoods.logsumexp(1)).mean() + math.log(len(codes))


def data_bound(fitting: Tensor, held_out: Tensor, amplitude: float, random: torch.Generator) -> Bound:
    """Fit q to the codes `fitting`, [n, size], and measure the bound on the codes `held_out`.

    The result is the upper end of the 95% interval, or the guarantee if that is lower.
    """
    size = fitting.shape[1]
    if size <= _MAX_MIXTURE_CODE_SIZE:
        nats = _kl_to_mixture(fitting.double(), held_out.double(), random)
    else:
        nats = _kl_to_gaussian(fitting.double(), held_out.double())
    bits = nats / math.log(2)
    estimate = float(bits.mean())
    margin = Z95 * float(bits.std()) / math.sqrt(len(bits))
    guarantee = guarantee_bits(size, amplitude)
    return Bound(bits=max(0, min(guarantee, estimate + margin)), estimate=estimate, ci95=margin, guarantee=guarantee)


def _kl_to_mixture(fitting: Tensor, held_out: Tensor, random: torch.Generator) -> Tensor:
    """KL(N(u, I) ‖ q) for each held-out code, by Monte Carlo, where q is a Gaussian mixture."""
    from sklearn.mixture import GaussianMixture

    size = fitting.shape[1]
    noisy_codes = fitting + torch.randn(fitting.shape, generator=random)
    rows_per_component = 20 * size**2 + 100  # enough to estimate a full covariance
    components = max(1, min(8 * size, _MAX_MIXTURE_COMPONENTS, len(fitting) // rows_per_component))
    with warnings.catch_warnings(action="ignore"):  # Any q gives a bound, whether or not its fit has converged.
        q = GaussianMixture(components, random_state=0, max_iter=40, reg_covar=1e-3).fit(noisy_codes.numpy())
    noise = torch.randn((_MONTE_CARLO_DRAWS, *held_out.shape), generator=random).double()
    log_q = torch.tensor(q.score_samples((held_out + noise).flatten(0, 1).numpy())).view(_MONTE_CARLO_DRAWS, -1)
    log_p = -(noise.square().sum(2) + size * math.log(2 * math.pi)) / 2
    return (log_p - log_q).mean(0)


def _kl_to_gaussian(fitting: Tensor, held_out: Tensor) -> Tensor:
    """KL(N(u, I) ‖ q) for each held-out code, in closed form, where q is one Gaussian.

    q has its own variance along each leading principal axis, and one shared variance in all the other directions.
    """
    size = fitting.shape[1]
    mean = fitting.mean(0)
    centred = fitting - mean
    spectrum = _covariance_spectrum(centred)
    leading_count = min(size if size <= _MAX_FULL_COVARIANCE_SIZE else size // 2, len(fitting) // 4)
    other_count = size - leading_count

    # Each variance of q is the code's own, plus 1 for the noise.
    leading_variances = 1 + spectrum.variances[:leading_count].clamp_min(0)
    unexplained_variance = (centred.square().sum(1).mean() - (leading_variances - 1).sum()).clamp_min(0)
    other_variance = 1 + unexplained_variance / max(1, other_count)

    offsets = held_out - mean
    leading_squares = (offsets @ spectrum.axes[:, :leading_count]).square()  # [n, leading count]
    other_squares = offsets.square().sum(1) - leading_squares.sum(1)  # [n]

    # In one direction of variance v, 2 · KL = (1 + offset²) / v + log v − 1.
    leading_terms = ((1 + leading_squares) / leading_variances + leading_variances.log() - 1).sum(1)
    other_offset_terms = other_squares / other_variance
    other_variance_terms = other_count * (1 / other_variance + other_variance.log() - 1)
    return (leading_terms + other_offset_terms + other_variance_terms) / 2


class _Spectrum(NamedTuple):
    """A covariance matrix's eigenvalues and eigenvectors, from the largest down."""

    variances: Tensor  # [k]
    axes: Tensor  # [size, k]


def _covariance_spectrum(centred: Tensor) -> _Spectrum:
    rows, size = centred.shape
    if size <= rows:
        variances, axes = torch.linalg.eigh(centred.T @ centred / rows)
        return _Spectrum(variances.flip(0), axes.flip(1))
    # With fewer rows than values, it is cheaper to decompose the rows than their covariance.
    _, singular_values, right_vectors = torch.linalg.svd(centred, full_matrices=False)
    return _Spectrum(singular_values.square() / rows, right_vectors.T)
