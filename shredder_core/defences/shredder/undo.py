"""How an attacker who has the stored collection undoes it.

Sorted samples are nearly the same on every draw, so each member is close to a fixed affine map. The
attacker finds the likeliest member and applies the best linear estimate of the activation under it.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from shredder_core.defences.shared.laplace_distribution import descending_laplace
from shredder_core.ml.batches import Rows, as_tensor, batches
from shredder_core.ml.mechanism import Undo
from shredder_core.ml.statistics import moments

if TYPE_CHECKING:
    from shredder_core.defences.shredder.collection import Collection, Distributions

# Up to this many elements, correlations between them are used too. Beyond it, each is undone alone.
_FULL_COVARIANCE = 1500


class UndoCollection(Undo):
    def __init__(self, collection: "Collection", activations: Rows, random: torch.Generator) -> None:
        size = collection.additive.order.shape[1]
        full = size <= _FULL_COVARIANCE and len(activations) > 2 * size
        draws = descending_laplace(max(32, min(4096, (1 << 23) // size)), size, random)
        rank_mean, rank_variance = draws.mean(0), draws.var(0)

        def spread(noise: "Distributions") -> tuple[Tensor, Tensor]:
            return noise.location + noise.scale * rank_mean[noise.ranks], noise.scale.square() * rank_variance[
                noise.ranks
            ]

        mean, variance = (moment.flatten() for moment in moments(activations))
        offset, fresh = spread(collection.additive)  # [members, d]
        factor = torch.ones_like(offset)
        if collection.multiplier is not None:
            factor, factor_variance = spread(collection.multiplier)
            fresh = fresh + factor_variance * (variance + mean.square())
        self._mean = mean
        self._sent_mean = factor * mean + offset
        self._sent_variance = (factor.square() * variance + fresh).clamp_min(1e-20)
        self._gain = factor * variance / self._sent_variance
        if full:
            self._gain = _matrix_gains(collection, factor, activations, draws)
        check = next(batches(activations))
        members = collection.pick(len(check), random)
        found = self.identify(collection.send(check, members, random).flatten(1))
        self.identified = float((found == members).double().mean())

    def identify(self, sent: Tensor) -> Tensor:
        """The likeliest member for each row of [n, d], taking elements as independent Gaussians."""
        values, centre, precision = sent.double(), self._sent_mean.double(), 1 / self._sent_variance.double()
        constant = (centre.square() * precision - precision.log()).sum(1)
        return (values.square() @ precision.T - 2 * values @ (centre * precision).T + constant).argmin(1)

    def __call__(self, sent: Tensor) -> Tensor:
        flat = sent.flatten(1).cpu()
        members = self.identify(flat)
        estimate = flat - self._sent_mean[members]
        for member in members.unique():
            rows, gain = members == member, self._gain[member]
            estimate[rows] = estimate[rows] @ gain if gain.ndim == 2 else estimate[rows] * gain
        return (estimate + self._mean).view(sent.shape).to(sent.device)


def _matrix_gains(collection: "Collection", factor: Tensor, activations: Rows, draws: Tensor) -> Tensor:
    """[members, d, d]: Cov(sent)⁻¹ Cov(sent, a) under each member."""
    clean = as_tensor(activations[:20_000]).flatten(1).double()
    second_moment, covariance = clean.T @ clean / len(clean), clean.T.cov(correction=0)
    # Neighbouring ranks move together from draw to draw, so much of the fresh noise can be cancelled too.
    rank_covariance = draws.double().T.cov()

    def fresh(noise: "Distributions", member: int) -> Tensor:
        ranks = noise.ranks[member]
        return noise.scale[member].double().square() * rank_covariance[ranks][:, ranks]

    gains = []
    for member, weights in enumerate(factor.double()):
        cross = weights[:, None] * covariance
        sent = cross * weights + fresh(collection.additive, member)
        if collection.multiplier is not None:
            sent += fresh(collection.multiplier, member) * second_moment
        sent.diagonal().add_(1e-7 * sent.diagonal().mean() + 1e-30)
        gains.append(torch.linalg.solve(sent, cross).float())
    return torch.stack(gains)
