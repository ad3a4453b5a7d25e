"""DPFE: the network is retrained around a narrow linear code that mixes the private classes, and noise is added.

From Osia et al., "Deep Private-Feature Extraction" (IEEE TKDE, 2020). With CE the cross-entropy of the public label,
and d the distance between the codes of a pair of inputs:

    sent = code + scale · ε,    ε ~ N(0, Cov(code))
    pull = mean of d², over pairs with different private labels
    push = mean of max(0, margin − d)², over pairs with the same private label
    loss = CE + weight · (pull + push)

Training uses no noise, so the scale can be set afterwards.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.dpfe import DpfeSettings
from shredder_core.defences.shared.proxy import private_labels
from shredder_core.defences.shared.training import (
    count_values,
    resolved_sizes,
    retrain,
    trainable_copy,
    with_learning_rate,
)
from shredder_core.ml.batches import map_all
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.pca import first_rows, principal_axes
from shredder_core.ml.randomness import normal_like, seeded
from shredder_core.ml.statistics import masked_mean
from shredder_core.spec.scenario import UNLABELLED
from shredder_core.spec.schedule import Schedule
from shredder_core.system.arrays import Arrays

_MIN_AUTOMATIC_CODE_SIZE = 10
_MAX_AUTOMATIC_CODE_SIZE = 128


class ShapedNoise(LearnedMechanism):
    """Adds Gaussian noise whose covariance is the code's own, times `scale` squared."""

    root: Tensor
    """A square root of the code's covariance, which is `root.T @ root`."""

    def __init__(self, code_size: int, scale: float) -> None:
        super().__init__()
        self._scale = scale
        self.random = scale > 0
        self.register_buffer("root", torch.eye(code_size))

    def forward(self, code: Tensor, random: torch.Generator) -> Tensor:
        return code + self._scale * normal_like(code, random) @ self.root

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return (activation - seen) @ torch.linalg.pinv(self.root, rtol=1e-3)


def build(site: Site, settings: DpfeSettings) -> Defence:
    """Make the defence untrained: a copy of the network, with an encoder and a decoder at the cut."""
    return _build_parts(site, settings, settings.scale).defence


def fit(problem: Problem, settings: DpfeSettings) -> FitResult:
    """Retrain the network, unless a run that differed only in its scale has done so, and set the scale."""
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort)
    settings = with_learning_rate(problem, settings)
    arrays = problem.learn_once(lambda: _learn(problem, settings, schedule))
    defence = build(problem, settings).with_arrays(arrays, problem.network)
    code_size = _code_size(problem, settings)
    return FitResult(
        defence,
        resolved=resolved_sizes(schedule) | {"code_size": code_size, "learning_rate": settings.learning_rate},
        parameters=count_values([*defence.edge.parameters(), *defence.cloud.parameters()]),
        edge_operations=2 * code_size * (problem.cut.size + code_size),
    )


def _learn(problem: Problem, settings: DpfeSettings, schedule: Schedule) -> Arrays:
    """Retrain with no noise, measure the code's covariance, and return the defence's arrays."""
    parts = _build_parts(problem, settings, scale=0)
    _initialise_from_pca(parts.encoder, parts.decoder, first_rows(problem.train.activations).flatten(1))
    defence = parts.defence

    def loss(code: Tensor, rows: np.ndarray) -> Tensor:
        contrastive_loss = _contrastive_loss(code, problem.read(private_labels(problem), rows), settings.margin)
        cross_entropy = problem.cross_entropy(defence.cloud(code), rows)
        return cross_entropy + settings.weight * contrastive_loss

    retrain(problem, settings, schedule, defence, loss)
    sample_size = len(first_rows(problem.train.inputs))
    codes = map_all(defence.edge, problem.train.inputs[:sample_size], problem.device)
    return defence.arrays(problem.network) | {"root": _covariance_root(codes).numpy()}


def _contrastive_loss(code: Tensor, labels: Tensor, margin: float) -> Tensor:
    """pull + push, over every pair of rows that both have a private label."""
    d_squared = (code[:, None] - code).square().sum(2)  # [batch, batch]
    labelled = labels != UNLABELLED
    pairs = torch.outer(labelled, labelled).triu(1)
    same_label = labels[:, None] == labels
    pull = masked_mean(d_squared, pairs & ~same_label)
    d = (d_squared + 1e-6).sqrt()  # The square root has no gradient at zero.
    push = masked_mean((margin - d).relu().square(), pairs & same_label)
    return pull + push


def _covariance_root(codes: Tensor) -> Tensor:
    code_size = codes.shape[1]
    variances, axes = torch.linalg.eigh(codes.T.cov().reshape(code_size, code_size))
    return (axes * variances.clamp_min(0).sqrt()).T.contiguous()


class _Encoder(nn.Module):
    """Maps the activation to the code: a linear layer, then BatchNorm."""

    def __init__(self, activation_size: int, code_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(activation_size, code_size)
        self.norm = nn.BatchNorm1d(code_size, affine=False)

    def forward(self, activation: Tensor) -> Tensor:
        # The edge stays in evaluation mode while it is retrained, so `self.training` would not tell us this.
        is_learning = torch.is_grad_enabled() and self.linear.weight.requires_grad
        self.norm.train(is_learning)
        return self.norm(self.linear(activation.flatten(1)))


@dataclass(frozen=True)
class _Parts:
    """A defence, with the two layers that it adds to the network."""

    defence: Defence
    encoder: _Encoder
    decoder: nn.Linear


def _build_parts(site: Site, settings: DpfeSettings, scale: float) -> _Parts:
    network = trainable_copy(site)
    code_size = _code_size(site, settings)
    with seeded(0, "replaced weights"):
        encoder = _Encoder(site.cut.size, code_size)
        decoder = nn.Linear(code_size, site.cut.size)
    defence = Defence(
        edge=nn.Sequential(network.edge, encoder).to(site.device),
        mechanism=ShapedNoise(code_size, scale).to(site.device),
        cloud=nn.Sequential(decoder, nn.Unflatten(1, site.cut.shape), network.cloud).to(site.device),
        same_representation=False,
    )
    return _Parts(defence, encoder, decoder)


def _code_size(site: Site, settings: DpfeSettings) -> int:
    automatic = max(_MIN_AUTOMATIC_CODE_SIZE, 2 * len(site.scenario.public.classes))
    return settings.code_size or min(automatic, site.cut.size, _MAX_AUTOMATIC_CODE_SIZE)


@torch.no_grad()
def _initialise_from_pca(encoder: _Encoder, decoder: nn.Linear, clean: Tensor) -> None:
    """Start as the best linear autoencoder of `clean`, [n, d], so that the cloud half can read the decoder's output."""
    mean, axes, deviations = principal_axes(clean, decoder.in_features)
    encoder.linear.weight.copy_(axes)
    encoder.linear.bias.copy_(-axes @ mean)
    encoder.norm.get_buffer("running_var").copy_(deviations.square())
    decoder.weight.copy_(axes.T * deviations)
    decoder.bias.copy_(mean)
