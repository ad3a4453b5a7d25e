"""Bottleneck, our own: the network stays frozen, all of the noise is fresh, and the leak has a bound.

u = C · tanh(encode(a)),  sent = u + ε,  ε ~ N(0, I)        loss = CE + λ · (bound on the information in sent)
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.bottleneck import BottleneckSettings
from shredder_core.defences.bottleneck.bounds import data_bound, training_bound
from shredder_core.defences.bottleneck.coders import Design
from shredder_core.defences.shared.training import count, descend, fast_layout, resolved, trainable
from shredder_core.ml.batches import Rows, map_all
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.randomness import normal_like, seeded, seeded_generator
from shredder_core.spec.report import Bound
from shredder_core.spec.schedule import Schedule

_MAX_CODES, _MAX_VALUES = 10_000, 1 << 23
# The privacy term comes in over this share of the steps, or it would close the channel before it is of use.
_RAMP = 0.3


class Channel(LearnedMechanism):
    def __init__(self, encode: nn.Module, amplitude: float) -> None:
        super().__init__()
        self.encode, self._amplitude = encode, amplitude

    def code(self, activation: Tensor) -> Tensor:
        return self._amplitude * self.encode(activation).tanh()

    def forward(self, activation: Tensor, random: torch.Generator) -> Tensor:
        code = self.code(activation)
        return code + normal_like(code, random)

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return self.code(activation) - seen

    def bound(self, fitting: Rows, held_out: Rows, random: torch.Generator, device: torch.device) -> Bound:
        most = max(64, min(_MAX_CODES, _MAX_VALUES // map_all(self.code, fitting[:1], device).numel()))
        first, second = (map_all(self.code, rows[:most], device).flatten(1) for rows in (fitting, held_out))
        return data_bound(first, second, self._amplitude, random)


def _built(
    site: Site, settings: BottleneckSettings, seed: int, problem: Problem | None = None
) -> tuple[Defence, Channel]:
    design = Design.of(site, settings)
    with seeded(seed, "coders"):
        encode, decode = design.encode(), design.decode()
    if problem is not None:
        design.start(encode, decode, problem.train)
    channel = Channel(encode, design.amplitude).to(site.device)
    return Defence(
        site.network.edge, channel, nn.Sequential(decode.to(site.device), site.network.cloud), False
    ), channel


def fit(problem: Problem, settings: BottleneckSettings) -> FitResult:
    design, (defence, channel) = Design.of(problem, settings), _built(problem, settings, problem.seed, problem)
    schedule = settings.schedule(problem.cut, len(problem.train), frozen=True, effort=1.6 if design.stride else 1)
    random, steps = seeded_generator(problem.seed, "channel"), iter(range(1, schedule.steps + 1))
    # A spatial code is charged by the value, so that one range of λ serves both kinds.
    unit = math.prod(design.code) if design.stride else 1

    def loss(rows: np.ndarray) -> Tensor:
        code = channel.code(problem.read(problem.train.activations, rows))
        sent = code + normal_like(code, random)
        utility = problem.utility(defence.cloud(sent), rows)
        information = training_bound(code.flatten(1), sent.flatten(1)) / unit
        return utility + settings.lambda_ * min(1, next(steps) / (_RAMP * schedule.steps)) * information

    parameters = trainable(channel, defence.cloud)
    with fast_layout(problem, channel, defence.cloud):
        descend(problem, settings, schedule, parameters, loss, defence, rate=design.rate)
    return FitResult(
        defence.frozen(),
        resolved=resolved(schedule)
        | {"encoder": design.encoder, "code_size": design.size, "amplitude": design.amplitude},
        parameters=count(parameters),
        edge_operations=design.operations,
        edge_only_baseline=lambda: _edge_only(problem, settings, schedule),
    )


def _edge_only(problem: Problem, settings: BottleneckSettings, schedule: Schedule) -> nn.Module:
    """The same encoder with no noise and no privacy term, and one linear layer in place of the cloud."""
    design, encode = Design.of(problem, settings), _built(problem, settings, problem.seed, problem)[1].encode
    with seeded(problem.seed, "edge only"):
        last = nn.Linear(math.prod(design.code), len(problem.scenario.public.classes))
        # Dropout, because a wide last layer would otherwise memorise, and lose for that reason alone.
        head = nn.Sequential(encode, nn.Tanh(), nn.Flatten(), nn.Dropout(0.3 * bool(design.stride)), last).to(
            problem.device
        )

        def loss(rows: np.ndarray) -> Tensor:
            return problem.utility(head(problem.read(problem.train.activations, rows)), rows)

        descend(problem, settings, schedule, trainable(head), loss, None)
    return head.eval()


def build(site: Site, settings: BottleneckSettings) -> Defence:
    return _built(site, settings, 0)[0]
