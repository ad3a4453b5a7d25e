"""Cloak (Mireshghallah et al., WWW 2021): noise on the input finds the features that the answer needs.

    sent = x + μ + σε,  σ = σmin + (σmax − σmin)(1 + tanh ρ)/2        loss = λ · CE − log mean σ²

The features that bear most noise are then replaced by learned constants. The whole network runs in the cloud.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.cloak import CloakSettings
from shredder_core.defences.shared.training import descend, fast_layout, resolved
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.randomness import normal_like, seeded_generator
from shredder_core.ml.statistics import moments
from shredder_core.system.arrays import Arrays

_FINDING = 0.6
"""The share of the steps that find the features. The rest learn the constants."""


class Cloak(LearnedMechanism):
    kept: Tensor

    def __init__(self, shape: tuple[int, ...], least: float, most: float) -> None:
        super().__init__()
        self._least, self._most = least, most
        self.shift, self.constants = nn.Parameter(torch.zeros(shape)), nn.Parameter(torch.zeros(shape))
        self.rho = nn.Parameter(torch.full(shape, -2.0))
        self.register_buffer("kept", torch.ones(shape, dtype=torch.bool))

    @property
    def sigma(self) -> Tensor:
        return self._least + (self._most - self._least) * (1 + self.rho.tanh()) / 2

    def forward(self, x: Tensor, random: torch.Generator) -> Tensor:
        return torch.where(self.kept, x + self.shift + self.sigma * normal_like(x, random), self.constants)

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return self.kept * (activation + self.shift - seen) / (self.sigma + 0.02 * self._most)

    def suppress(self, ratio: float) -> None:
        noisiest = self.rho.flatten().argsort(descending=True, stable=True)
        self.kept.fill_(True).view(-1)[noisiest[: round(ratio * len(noisiest))]] = False


def _built(site: Site, settings: CloakSettings) -> tuple[Cloak, Defence]:
    low, high = site.scenario.input_range
    least, most = sorted((high - low) * sigma for sigma in (settings.sigma_min, settings.sigma_max))
    cloak = Cloak(site.scenario.input_shape, least, most).to(site.device)
    return cloak, Defence(nn.Identity(), cloak, nn.Sequential(site.network.edge, site.network.cloud), False)


def fit(problem: Problem, settings: CloakSettings) -> FitResult:
    cloak, defence = _built(problem, settings)
    schedule = settings.schedule(problem.cut, len(problem.train))

    def learn(parameters: list[Tensor], phase: tuple[float, float], rate: float) -> Arrays:
        random = seeded_generator(problem.seed, f"cloak {phase}")

        def loss(rows: np.ndarray) -> Tensor:
            utility = problem.utility(defence.cloud(cloak(problem.read(problem.train.inputs, rows), random)), rows)
            privacy = cloak.sigma.square().mean().log()
            return settings.lambda_ * utility - privacy

        with fast_layout(problem, defence.cloud):
            descend(problem, settings, schedule, parameters, loss, defence, phase=phase, rate=rate)
        return {name: array.copy() for name, array in cloak.arrays().items()}

    found = problem.learn_once(lambda: learn([cloak.rho, cloak.shift], (0, _FINDING), 1))
    cloak.load_state_dict({name: torch.tensor(array) for name, array in found.items()})
    cloak.suppress(settings.ratio)
    with torch.no_grad():
        cloak.constants.copy_(moments(problem.train.inputs[:2048])[0].to(problem.device) + cloak.shift)
    learn([cloak.constants, cloak.shift], (_FINDING, 1), 0.2)
    size = math.prod(problem.scenario.input_shape)
    fitted = FitResult(
        defence.frozen(),
        resolved=resolved(schedule),
        parameters=3 * size,
        edge_operations=3 * size - problem.cut.edge_operations,
    )
    if problem.scenario.kind != "picture":
        return fitted
    # By rank, since σ itself crowds at its two ends.
    importance = 1 - cloak.rho.flatten().argsort().argsort().view_as(cloak.rho) / max(1, size - 1)
    maps = {"importance": importance.mean(0), "kept": cloak.kept.float().mean(0)}
    return replace(fitted, maps={name: picture.cpu().numpy() for name, picture in maps.items()})


def build(site: Site, settings: CloakSettings) -> Defence:
    return _built(site, settings)[1]
