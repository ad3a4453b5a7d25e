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
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.bottleneck import BottleneckSettings
from shredder_core.defences.bottleneck.bounds import training_bound
from shredder_core.defences.bottleneck.channel import GaussianChannel
from shredder_core.defences.bottleneck.coders import Coders, make_coders
from shredder_core.defences.bottleneck.deep_training import train_deep_coders
from shredder_core.defences.bottleneck.design import Design, choose_design
from shredder_core.defences.shared.training import (
    channels_last,
    count_values,
    resolved_sizes,
    train,
    trainable_parameters,
)
from shredder_core.ml.defence import Defence, FitResult, Problem, Site
from shredder_core.ml.pca import first_rows
from shredder_core.ml.randomness import normal_like, seeded, seeded_generator
from shredder_core.spec.schedule import Schedule

# λ rises from zero over this share of the steps, or it would close the channel before the code is of any use.
_LAMBDA_RAMP_SHARE = 0.3
_SPATIAL_WORK = 1.6
_DEEP_WORK = 4
# A spatial code starts as a good autoencoder, which the full learning rate would wreck.
_SPATIAL_RATE_FACTOR = 0.25
# The baseline's last layer is wide for a spatial code. Without dropout it would overfit, and lose for that alone.
_SPATIAL_BASELINE_DROPOUT = 0.3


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
    work = _DEEP_WORK if design.is_deep else _SPATIAL_WORK if design.is_spatial else 1
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort, frozen=True, work=work)
    step_numbers = itertools.count(1)

    def price() -> float:
        return settings.lambda_ * min(1, next(step_numbers) / (_LAMBDA_RAMP_SHARE * schedule.steps))

    parameters = trainable_parameters(channel, defence.cloud)
    with channels_last(problem, channel, defence.cloud):
        if design.is_deep:
            train_deep_coders(problem, settings, design, schedule, channel, coders.decoder, defence, price)
        else:
            _train_shallow_coders(problem, settings, design, schedule, channel, defence, price)
    choices = {
        "encoder": design.encoder,
        "code_size": design.code_size,
        "amplitude": design.amplitude,
        "reconstruction_weight": design.reconstruction_weight,
        "private_weight": design.private_weight,
    }
    return FitResult(
        defence.frozen(),
        resolved=resolved_sizes(schedule) | choices,
        parameters=count_values(parameters),
        edge_operations=design.encoder_operations,
        edge_only_baseline=lambda: _train_edge_only_baseline(problem, settings, schedule, design),
    )


def _train_shallow_coders(
    problem: Problem,
    settings: BottleneckSettings,
    design: Design,
    schedule: Schedule,
    channel: GaussianChannel,
    defence: Defence,
    price: Callable[[], float],
) -> None:
    """Train on stored activations, with the bound as the only privacy term. `price` gives λ for each step."""
    random = seeded_generator(problem.seed, "channel")

    def loss(rows: np.ndarray) -> Tensor:
        code = channel.code(problem.read(problem.train.activations, rows))
        sent = code + normal_like(code, random)
        cross_entropy = problem.cross_entropy(defence.cloud(sent), rows)
        information = training_bound(code.flatten(1), sent.flatten(1))
        if design.is_spatial:  # Count it for each value, so that one range of λ serves both kinds of code.
            information = information / design.code_values
        return cross_entropy + price() * information

    parameters = trainable_parameters(channel, defence.cloud)
    rate_factor = _SPATIAL_RATE_FACTOR if design.is_spatial else 1
    train(problem, settings, schedule, parameters, loss, defence, rate_factor=rate_factor)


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
