"""Deep Private Feature Extraction (Osia et al., 2020): a narrow code, retrained to mix the private classes.

loss = CE + 0.01 · (d² for pairs whose private labels differ, max(0, 10 − d)² for the others)
sent = code + Gaussian noise shaped like the code's covariance
"""

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.dpfe import DpfeSettings
from shredder_core.defences.shared.training import count, resolved, retrain, retrainable
from shredder_core.ml.batches import map_all
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.linear import first_rows, principal_axes
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.randomness import normal_like, seeded
from shredder_core.ml.statistics import mean_where
from shredder_core.spec.scenario import UNLABELLED
from shredder_core.system.arrays import Arrays


class ShapedNoise(LearnedMechanism):
    root: Tensor

    def __init__(self, size: int, scale: float) -> None:
        super().__init__()
        self._scale, self.random = scale, scale > 0
        self.register_buffer("root", torch.eye(size))

    def forward(self, code: Tensor, random: torch.Generator) -> Tensor:
        return code + self._scale * normal_like(code, random) @ self.root

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return (activation - seen) @ torch.linalg.pinv(self.root, rtol=1e-3)


class _Coder(nn.Module):
    """The linear bottleneck. Its BatchNorm uses each batch's statistics while gradients are being taken."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(width, size), nn.BatchNorm1d(size, affine=False)

    def forward(self, activation: Tensor) -> Tensor:
        return self.norm.train(torch.is_grad_enabled() and self.linear.weight.requires_grad)(
            self.linear(activation.flatten(1))
        )


def _size(site: Site, settings: DpfeSettings) -> int:
    return settings.code_size or min(site.cut.size, max(10, 2 * len(site.scenario.public.classes)), 128)


def _built(site: Site, settings: DpfeSettings, scale: float) -> tuple[Defence, _Coder, nn.Linear]:
    halves, size = retrainable(site), _size(site, settings)
    with seeded(0, "replaced weights"):
        coder, expand = _Coder(site.cut.size, size), nn.Linear(size, site.cut.size)
    edge = nn.Sequential(halves.edge, coder).to(site.device)
    cloud = nn.Sequential(expand, nn.Unflatten(1, site.cut.shape), halves.cloud).to(site.device)
    return Defence(edge, ShapedNoise(size, scale).to(site.device), cloud, False), coder, expand


def fit(problem: Problem, settings: DpfeSettings) -> FitResult:
    schedule, size = settings.schedule(problem.cut, len(problem.train)), _size(problem, settings)

    def learn() -> Arrays:
        defence, coder, expand = _built(problem, settings, 0)
        mean, axes, deviations = principal_axes(first_rows(problem.train.activations).flatten(1), size)
        with torch.no_grad():
            coder.linear.weight.copy_(axes)
            coder.linear.bias.copy_(-axes @ mean)
            coder.norm.running_var.copy_(deviations.square())  # type: ignore[union-attr]
            expand.weight.copy_(axes.T * deviations)
            expand.bias.copy_(mean)

        def loss(code: Tensor, rows: np.ndarray) -> Tensor:
            assert problem.train.private is not None
            private = problem.read(problem.train.private, rows)
            distance = (code[:, None] - code).square().sum(2)
            labelled = private != UNLABELLED
            pairs, same = torch.outer(labelled, labelled).triu(1), private[:, None] == private
            pull = mean_where(pairs & ~same, distance)
            push = mean_where(pairs & same, (settings.margin - (distance + 1e-6).sqrt()).relu().square())
            return problem.utility(defence.cloud(code), rows) + settings.weight * (pull + push)

        retrain(problem, settings, schedule, defence, loss)
        codes = map_all(defence.edge, problem.train.inputs[: len(first_rows(problem.train.inputs))], problem.device)
        values, vectors = torch.linalg.eigh(codes.T.cov().reshape(size, size))
        return defence.arrays(problem.network) | {"root": (vectors * values.clamp_min(0).sqrt()).T.contiguous().numpy()}

    defence = build(problem, settings).with_arrays(problem.learn_once(learn), problem.network)
    return FitResult(
        defence,
        resolved=resolved(schedule) | {"code_size": size},
        parameters=count([*defence.edge.parameters(), *defence.cloud.parameters()]),
        edge_operations=2 * size * (problem.cut.size + size),
    )


def build(site: Site, settings: DpfeSettings) -> Defence:
    return _built(site, settings, settings.scale)[0]
