"""Bottleneck: the edge sends a small code in fresh Gaussian noise, so there is a bound on what it leaks.

This defence is the project's own, and has no paper. With a the activation, C the amplitude and CE the cross-entropy
of the public label:

    u    = C · tanh(encode(a))
    sent = u + ε, rounded to a grid,    ε ~ N(0, I)
    loss = CE + λ · (a bound on the information in what is sent)

In the cloud, a decoder restores the activation's shape. The network itself stays frozen. `bounds.py` has the bounds,
and `coders.py` the encoders and decoders. The deep encoder has a loss of its own, which is in `deep_training.py`.
"""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.bottleneck import BottleneckSettings
from shredder_core.defences.bottleneck.bounds import training_bound
from shredder_core.defences.bottleneck.channel import GaussianChannel
from shredder_core.defences.bottleneck.coders import Coders, make_coders
from shredder_core.defences.bottleneck.deep_training import train_deep_coders
from shredder_core.defences.bottleneck.design import Design, choose_design, with_adversaries
from shredder_core.defences.bottleneck.pricing import Price
from shredder_core.defences.bottleneck.training_setup import TrainingSetup
from shredder_core.defences.shared.steering import calibrate
from shredder_core.defences.shared.training import (
    channels_last,
    count_values,
    resolved_sizes,
    train,
    trainable_parameters,
)
from shredder_core.ml.defence import Allowance, Defence, FitResult, Problem, Site
from shredder_core.ml.pca import first_rows
from shredder_core.ml.randomness import normal_like, seeded, seeded_generator

# A spatial code starts as a good autoencoder, which the full learning rate would wreck.
_SPATIAL_RATE_FACTOR = 0.25
# The baseline's last layer is wide for a spatial code. Without dropout it would overfit, and lose for that alone.
_SPATIAL_BASELINE_DROPOUT = 0.3


def build(site: Site, settings: BottleneckSettings) -> Defence:
    """Make the defence with a random encoder and decoder."""
    design = choose_design(site, settings)
    return _as_defence(site, design, make_coders(design, seed=0))


def fit(problem: Problem, settings: BottleneckSettings) -> FitResult:
    """Train the encoder and the decoder. With a budget, steer λ meanwhile, and then set the amplitude to spend it."""
    design = with_adversaries(choose_design(problem, settings), problem, settings)
    coders = _initialised_coders(problem, design)
    defence = _as_defence(problem, design, coders)
    channel = defence.mechanism
    assert isinstance(channel, GaussianChannel)
    schedule = settings.schedule_for(problem.cut, len(problem.train), problem.effort, design.encoder)
    price = Price(problem, schedule, defence, settings.lambda_)
    parameters = count_values(trainable_parameters(coders.encoder, coders.decoder))
    with channels_last(problem, coders.encoder, defence.cloud):
        train_coders = train_deep_coders if design.is_deep else _train_shallow_coders
        train_coders(TrainingSetup(problem, settings, design, schedule, channel, coders.decoder, defence, price))
    if problem.budget:
        design, defence = _calibrated(problem, problem.budget, design, coders)
    choices = {
        "encoder": design.encoder,
        "code_size": design.code_size,
        "amplitude": design.amplitude,
        "reconstruction_weight": design.reconstruction_weight,
        "private_weight": design.private_weight,
    }
    if problem.budget:
        choices["lambda"] = float(f"{price.lambda_:.3g}")
    train_baseline = partial(_train_edge_only_baseline, problem, settings, design)
    return FitResult(
        defence.frozen(),
        resolved=resolved_sizes(schedule) | choices,
        parameters=parameters,
        edge_operations=design.encoder_operations,
        # One dense layer is no fair rival where the answer is a mask.
        edge_only_baseline=None if problem.scoring.takes_maps else train_baseline,
    )


def _calibrated(site: Site, budget: Allowance, design: Design, coders: Coders) -> tuple[Design, Defence]:
    """Find the amplitude at which trained coders spend the budget. A lower one hides more in the noise."""

    def at_strength(strength: float) -> tuple[Design, Defence]:
        scaled = replace(design, amplitude=float(f"{design.amplitude / strength:.4g}"))
        adjusted = copy.deepcopy(coders)
        adjusted.amplify_decoder(design.amplitude / scaled.amplitude)
        return scaled, _as_defence(site, scaled, adjusted).frozen()

    return at_strength(calibrate(budget, lambda strength: at_strength(strength)[1], low=1 / 2, high=4))


def _train_shallow_coders(setup: TrainingSetup) -> None:
    """Train on stored activations, with the bound as the only privacy term."""
    problem = setup.problem
    design = setup.design
    random = seeded_generator(problem.seed, "channel")

    def loss(rows: np.ndarray) -> Tensor:
        code = setup.channel.code(problem.read(problem.train.activations, rows))
        sent = code + normal_like(code, random)
        cross_entropy = problem.cross_entropy(setup.defence.cloud(sent), rows)
        information = training_bound(code.flatten(1), sent.flatten(1))
        if design.is_spatial:  # Count it for each value, so that one range of λ serves both kinds of code.
            information = information / design.code_values
        return cross_entropy + setup.price.for_next_step() * information

    parameters = trainable_parameters(setup.channel, setup.decoder)
    rate_factor = _SPATIAL_RATE_FACTOR if design.is_spatial else 1
    train(problem, setup.settings, setup.schedule, parameters, loss, setup.defence, rate_factor=rate_factor)


def _train_edge_only_baseline(problem: Problem, settings: BottleneckSettings, design: Design) -> nn.Module:
    """Train the same encoder with no noise and no privacy term, and with one linear layer in place of the cloud."""
    effort = "quick" if design.is_deep else problem.effort  # A deep encoder's head would only overfit with more.
    schedule = settings.schedule_for(problem.cut, len(problem.train), effort, design.encoder)
    encoder = _initialised_coders(problem, design).encoder
    with seeded(problem.seed, "edge only"):
        head = nn.Sequential(
            encoder,
            nn.Tanh(),
            nn.Flatten(),
            nn.Dropout(_SPATIAL_BASELINE_DROPOUT if design.is_spatial else 0.0),
            nn.Linear(design.code_values, len(problem.scenario.output_names)),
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


def _as_defence(site: Site, design: Design, coders: Coders) -> Defence:
    channel = GaussianChannel(coders.encoder, design.amplitude).to(site.device)
    cloud = nn.Sequential(coders.decoder.to(site.device), site.network.cloud)
    return Defence(site.network.edge, channel, cloud, same_representation=False)
