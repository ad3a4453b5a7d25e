"""Bottleneck: the edge sends a small code in fresh Gaussian noise, so there is a bound on what it leaks.

This defence is the project's own, and has no paper. With a the activation, C the amplitude and CE the cross-entropy
of the public label:

    u    = C · tanh(encode(a))
    sent = u + ε, rounded to a grid,    ε ~ N(0, I)
    loss = CE + λ · (a bound on the information in what is sent)

In the cloud, a linear decoder restores the activation's shape. The network itself stays frozen. `bounds.py` has the
bounds, and `coders.py` the encoders and decoders.
"""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.bottleneck import BottleneckSettings
from shredder_core.defences.bottleneck.bounds import data_bound, training_bound
from shredder_core.defences.bottleneck.coders import Coders, make_coders
from shredder_core.defences.bottleneck.design import Design, choose_design
from shredder_core.defences.shared.grid import SendsOnGrid, round_to_grid, step_for
from shredder_core.defences.shared.training import (
    channels_last,
    count_values,
    resolved_sizes,
    train,
    trainable_parameters,
)
from shredder_core.ml.batches import Rows, map_all
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.mechanism import LearnedMechanism
from shredder_core.ml.pca import first_rows
from shredder_core.ml.randomness import normal_like, seeded, seeded_generator
from shredder_core.spec.report import Bound
from shredder_core.spec.schedule import Schedule

# λ rises from zero over this share of the steps, or it would close the channel before the code is of any use.
_LAMBDA_RAMP_SHARE = 0.3
_SPATIAL_WORK = 1.6
# A spatial code starts as a good autoencoder, which the full learning rate would wreck.
_SPATIAL_RATE_FACTOR = 0.25
# The baseline's last layer is wide for a spatial code. Without dropout it would overfit, and lose for that alone.
_SPATIAL_BASELINE_DROPOUT = 0.3

# How many codes the reported bound is fitted to, and measured on.
_MAX_BOUND_VALUES = 1 << 23
_MAX_BOUND_ROWS = 10_000
_MIN_BOUND_ROWS = 64


class GaussianChannel(LearnedMechanism, SendsOnGrid):
    """Encodes the activation within ±`amplitude`, adds standard Gaussian noise, and rounds the sum."""

    def __init__(self, encoder: nn.Module, amplitude: float) -> None:
        super().__init__()
        self.encode = encoder
        self._amplitude = amplitude

    @property
    def grid_step(self) -> float:
        return step_for(1)

    def code(self, activation: Tensor) -> Tensor:
        """The code u, before its noise."""
        return self._amplitude * self.encode(activation).tanh()

    def forward(self, activation: Tensor, random: torch.Generator) -> Tensor:
        # An activation that overflows gives NaN, which no noise would hide.
        code = self.code(activation).nan_to_num(0)
        return round_to_grid(code + normal_like(code, random), self.grid_step)

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return self.code(activation) - seen

    def bound(self, fitting: Rows, held_out: Rows, random: torch.Generator, device: torch.device) -> Bound:
        code_values = map_all(self.code, fitting[:1], device).numel()
        max_rows = max(_MIN_BOUND_ROWS, min(_MAX_BOUND_ROWS, _MAX_BOUND_VALUES // code_values))
        fitting_codes = map_all(self.code, fitting[:max_rows], device).flatten(1)
        held_out_codes = map_all(self.code, held_out[:max_rows], device).flatten(1)
        return data_bound(fitting_codes, held_out_codes, self._amplitude, random)


def build(site: Site, settings: BottleneckSettings) -> Defence:
    """Make the defence with a random encoder and decoder."""
    design = choose_design(site, settings)
    coders = make_coders(design, seed=0)
    return _as_defence(site, GaussianChannel(coders.encoder, design.amplitude), coders.decoder)


def fit(problem: Problem, settings: BottleneckSettings) -> FitResult:
    """Train the encoder and the decoder on stored activations."""
    design = choose_design(problem, settings)
    coders = _initialised_coders(problem, design)
    channel = GaussianChannel(coders.encoder, design.amplitude)
    defence = _as_defence(problem, channel, coders.decoder)
    work = _SPATIAL_WORK if design.is_spatial else 1
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort, frozen=True, work=work)
    random = seeded_generator(problem.seed, "channel")
    step_numbers = itertools.count(1)

    def loss(rows: np.ndarray) -> Tensor:
        code = channel.code(problem.read(problem.train.activations, rows))
        sent = code + normal_like(code, random)
        cross_entropy = problem.cross_entropy(defence.cloud(sent), rows)
        information = training_bound(code.flatten(1), sent.flatten(1))
        if design.is_spatial:  # Count it for each value, so that one range of λ serves both kinds of code.
            information = information / design.code_values
        ramp = min(1, next(step_numbers) / (_LAMBDA_RAMP_SHARE * schedule.steps))
        return cross_entropy + settings.lambda_ * ramp * information

    parameters = trainable_parameters(channel, defence.cloud)
    rate_factor = _SPATIAL_RATE_FACTOR if design.is_spatial else 1
    with channels_last(problem, channel, defence.cloud):
        train(problem, settings, schedule, parameters, loss, defence, rate_factor=rate_factor)
    choices = {"encoder": design.encoder, "code_size": design.code_size, "amplitude": design.amplitude}
    return FitResult(
        defence.frozen(),
        resolved=resolved_sizes(schedule) | choices,
        parameters=count_values(parameters),
        edge_operations=design.encoder_operations,
        edge_only_baseline=lambda: _train_edge_only_baseline(problem, settings, schedule, design),
    )


def _train_edge_only_baseline(
    problem: Problem, settings: BottleneckSettings, schedule: Schedule, design: Design
) -> nn.Module:
    """Train the same encoder with no noise and no privacy term, and with one linear layer in place of the cloud."""
    encoder = _initialised_coders(problem, design).encoder
    with seeded(problem.seed, "edge only"):
        head = nn.Sequential(
            encoder,
            nn.Tanh(),
            nn.Flatten(),
            nn.Dropout(_SPATIAL_BASELINE_DROPOUT if design.is_spatial else 0.0),
            nn.Linear(design.code_values, len(problem.scenario.public.classes)),
        ).to(problem.device)

        def loss(rows: np.ndarray) -> Tensor:
            return problem.cross_entropy(head(problem.read(problem.train.activations, rows)), rows)

        train(problem, settings, schedule, trainable_parameters(head), loss, defence=None)
    return head.eval()


def _initialised_coders(problem: Problem, design: Design) -> Coders:
    coders = make_coders(design, problem.seed)
    clean = first_rows(problem.train.activations)
    coders.initialise(clean, torch.as_tensor(problem.train.public[: len(clean)]))
    return coders


def _as_defence(site: Site, channel: GaussianChannel, decoder: nn.Module) -> Defence:
    cloud = nn.Sequential(decoder.to(site.device), site.network.cloud)
    return Defence(site.network.edge, channel.to(site.device), cloud, same_representation=False)
