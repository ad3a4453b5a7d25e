"""How an informed attacker, who has the stored collection, removes most of Shredder's noise.

Sorted samples are nearly the same on every draw, so each member is close to a fixed affine map of the activation a. The
attacker finds the likeliest member, and takes the best linear estimate under it:

    estimate = E[a] + (sent − E[sent]) · gain,    gain = Cov(sent)⁻¹ · Cov(sent, a)
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from shredder_core.defences.shared.laplace_distribution import descending_laplace
from shredder_core.ml.batches import Rows, as_tensor, batches
from shredder_core.ml.mechanism import Undo
from shredder_core.ml.statistics import Moments, moments

if TYPE_CHECKING:
    from shredder_core.defences.shredder.collection import NoiseCollection, NoiseDistributions

# For an activation of up to this many elements, the gain is a matrix. Beyond it, each element is undone alone.
_MAX_FULL_COVARIANCE_SIZE = 1500
_MAX_COVARIANCE_ROWS = 20_000
# The attacker simulates the sampler, to learn how the sample at each rank is distributed.
_MAX_SIMULATED_VALUES = 1 << 23
_MAX_SIMULATED_DRAWS = 4096
_MIN_SIMULATED_DRAWS = 32


class UndoCollection(Undo):
    """Estimates clean activations from what a collection sent. It is fitted on the attacker's own `activations`."""

    def __init__(self, collection: "NoiseCollection", activations: Rows, random: torch.Generator) -> None:
        size = collection.additive.size
        draws = max(_MIN_SIMULATED_DRAWS, min(_MAX_SIMULATED_DRAWS, _MAX_SIMULATED_VALUES // size))
        sorted_samples = descending_laplace(draws, size, random)  # [draws, d]
        by_rank = Moments(sorted_samples.mean(0), sorted_samples.var(0))
        clean_mean, clean_variance = (moment.flatten() for moment in moments(activations))  # [d]

        # From here on, each moment is [members, d].
        offset, fresh_variance = _noise_moments(collection.additive, by_rank)
        factor = torch.ones_like(offset)
        if collection.multiplier is not None:
            factor, factor_variance = _noise_moments(collection.multiplier, by_rank)
            fresh_variance = fresh_variance + factor_variance * (clean_variance + clean_mean.square())
        self._clean_mean = clean_mean
        self._sent_mean = factor * clean_mean + offset
        self._sent_variance = (factor.square() * clean_variance + fresh_variance).clamp_min(1e-20)
        if size <= _MAX_FULL_COVARIANCE_SIZE and len(activations) > 2 * size:
            self._gains = _matrix_gains(collection, factor, activations, sorted_samples)
        else:
            self._gains = factor * clean_variance / self._sent_variance
        self.identified = self._identification_rate(collection, next(batches(activations)), random)

    def __call__(self, sent: Tensor) -> Tensor:
        flat = sent.flatten(1).cpu()
        members = self._likeliest_members(flat)
        return self._estimate(sent, flat - self._sent_mean[members], members)

    def of_part(self, sent: Tensor, is_present: Tensor) -> Tensor:
        flat = sent.flatten(1).cpu()
        present = is_present.flatten(1).cpu()
        members = self._likeliest_members(flat, present)
        return self._estimate(sent, (flat - self._sent_mean[members]) * present, members)

    def _estimate(self, sent: Tensor, centred: Tensor, members: Tensor) -> Tensor:
        """Apply each row's gain, once its member's mean has been subtracted."""
        for member in members.unique():
            rows = members == member
            gain = self._gains[member]
            centred[rows] = centred[rows] @ gain if gain.ndim == 2 else centred[rows] * gain
        return (centred + self._clean_mean).view(sent.shape).to(sent.device)

    def _likeliest_members(self, sent: Tensor, present: Tensor | None = None) -> Tensor:
        """The likeliest member for each row of `sent`, [n, d], if its elements are taken as independent Gaussians.

        Elements that are not `present` are zero, and count for nothing.
        """
        values = sent.double()
        mean = self._sent_mean.double()
        precision = 1 / self._sent_variance.double()
        # Σ (value − mean)² · precision − log precision, multiplied out so that nothing is [n, members, d].
        terms = mean.square() * precision - precision.log()
        constant = terms.sum(1) if present is None else present.double() @ terms.T
        negative_log_likelihood = values.square() @ precision.T - 2 * values @ (mean * precision).T + constant
        return negative_log_likelihood.argmin(1)

    def _identification_rate(self, collection: "NoiseCollection", clean: Tensor, random: torch.Generator) -> float:
        """Send a batch through known members, and return the share of rows whose member is identified."""
        members = collection.pick_members(len(clean), random)
        guesses = self._likeliest_members(collection.send(clean, members, random).flatten(1))
        return float((guesses == members).double().mean())


def _noise_moments(noise: "NoiseDistributions", by_rank: Moments) -> Moments:
    """The mean and variance of each member's noise from draw to draw, [members, d]."""
    mean = noise.location + noise.scale * by_rank.mean[noise.ranks]
    variance = noise.scale.square() * by_rank.variance[noise.ranks]
    return Moments(mean, variance)


def _matrix_gains(collection: "NoiseCollection", factors: Tensor, activations: Rows, sorted_samples: Tensor) -> Tensor:
    """Cov(sent)⁻¹ · Cov(sent, a) under each member, [members, d, d]. `factors` is the mean multiplier."""
    clean = as_tensor(activations[:_MAX_COVARIANCE_ROWS]).flatten(1).double()
    clean_second_moment = clean.T @ clean / len(clean)
    clean_covariance = clean.T.cov(correction=0)
    # Neighbouring ranks move together from draw to draw, so much of the fresh noise can be cancelled too.
    rank_covariance = sorted_samples.double().T.cov()

    def noise_covariance(noise: "NoiseDistributions", member: int) -> Tensor:
        ranks = noise.ranks[member]
        return noise.scale[member].double().square() * rank_covariance[ranks][:, ranks]

    gains = torch.empty(len(factors), *clean_covariance.shape)
    for member, factor in enumerate(factors.double()):
        cross_covariance = factor[:, None] * clean_covariance
        sent_covariance = cross_covariance * factor + noise_covariance(collection.additive, member)
        if collection.multiplier is not None:
            sent_covariance += noise_covariance(collection.multiplier, member) * clean_second_moment
        sent_covariance.diagonal().add_(1e-7 * sent_covariance.diagonal().mean() + 1e-30)  # keeps it invertible
        gains[member] = torch.linalg.solve(sent_covariance, cross_covariance)
    return gains
