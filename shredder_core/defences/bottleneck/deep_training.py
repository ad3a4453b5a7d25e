"""Training the deep encoder, which hides the picture at an early cut and leaves the cloud its work.

With T a temperature, and the clean network as the teacher:

    distillation = T² · KL(softmax(clean scores / T) ‖ softmax(defended scores / T))
    likeness     = SSIM − 2 · mean squared error, of a proxy decoder's picture
    leak         = w · (nats sent for each value) + ρ · likeness + γ · (a proxy classifier's advantage)
    loss         = distillation + λ · leak

The nats alone would keep the picture, since a recognisable picture takes few bits. The adversaries alone would only
scramble it, and a better attacker would undo that. Together they push the picture down into the noise.
"""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.defences.bottleneck.adversaries import LabelAdversary, ReconstructionAdversary
from shredder_core.defences.bottleneck.bounds import training_bound
from shredder_core.defences.bottleneck.training_setup import TrainingSetup
from shredder_core.defences.shared.training import train_with
from shredder_core.ml.augmentation import training_augmentation
from shredder_core.ml.batches import map_all, shuffled_batches
from shredder_core.ml.defence import Problem
from shredder_core.ml.optimiser import CosineMuon
from shredder_core.ml.randomness import normal_like, seeded_generator
from shredder_core.spec.schedule import Schedule

_TEMPERATURE = 2
_NATS_WEIGHT = 0.15
_WEIGHT_DECAY = 0.05
# The setting is Muon's learning rate. Adam's, for the biases, the gains and the last layer, is this share of it.
_ADAM_RATE_SHARE = 1 / 3
_COPYING_STEPS = 100
_MAX_COPYING_BATCH = 32
# Augmentation costs a pass through the whole network, and only pays if rows are seen more often than this.
_MIN_EPOCHS_TO_AUGMENT = 3


class _Batch(NamedTuple):
    inputs: Tensor
    activation: Tensor
    clean_scores: Tensor


def train_deep_coders(setup: TrainingSetup) -> None:
    """Train the encoder and the cloud's decoder in place."""
    problem = setup.problem
    design = setup.design
    schedule = setup.schedule
    random = seeded_generator(problem.seed, "channel")
    _learn_to_copy(setup, random)
    read_batch = _batch_reader(problem, schedule)
    redrawing = ReconstructionAdversary(problem, design, schedule.steps) if design.reconstruction_weight else None
    guessing = LabelAdversary(problem, design, schedule.steps) if design.private_weight else None

    def loss(rows: np.ndarray) -> Tensor:
        batch = read_batch(rows)
        code = setup.channel.code(batch.activation)
        sent = code + normal_like(code, random)
        leak = _NATS_WEIGHT * training_bound(code.flatten(1), sent.flatten(1)) / design.code_values
        if redrawing:
            leak = leak + design.reconstruction_weight * redrawing.train_and_score(sent, batch.inputs)
        if guessing:
            leak = leak + design.private_weight * guessing.train_and_score(sent, rows)
        distillation = problem.scoring.distillation(setup.defence.cloud(sent), batch.clean_scores, _TEMPERATURE)
        return distillation + setup.price.for_next_step() * leak

    train_with(_optimiser(setup, schedule.steps), problem, setup.settings, schedule, loss, setup.defence)


def _learn_to_copy(setup: TrainingSetup, random: torch.Generator) -> None:
    """Train the coders to reproduce the activation. It needs no cloud, and brings them to where the cloud can help."""
    problem = setup.problem
    schedule = setup.schedule
    steps = min(_COPYING_STEPS, 2 * schedule.steps)
    optimiser = _optimiser(setup, steps)
    batches = shuffled_batches(len(problem.train), min(_MAX_COPYING_BATCH, schedule.batch_size), random)
    for rows in islice(batches, steps):
        activation = problem.read(problem.train.activations, rows)
        code = setup.channel.code(activation)
        optimiser.minimise(F.mse_loss(setup.decoder(code + normal_like(code, random)), activation) / problem.rms**2)


def _optimiser(setup: TrainingSetup, steps: int) -> CosineMuon:
    rate = setup.settings.learning_rate
    coders = nn.ModuleList([setup.channel, setup.decoder])
    return CosineMuon(coders, _ADAM_RATE_SHARE * rate, rate, steps, weight_decay=_WEIGHT_DECAY)


def _batch_reader(problem: Problem, schedule: Schedule) -> Callable[[np.ndarray], _Batch]:
    """Return a function that gives these rows' inputs, their activations and the clean network's scores for them."""
    data = problem.train
    network = problem.network
    if problem.scenario.kind != "picture" or schedule.epochs <= _MIN_EPOCHS_TO_AUGMENT:
        scores = map_all(network.cloud, data.activations, problem.device).numpy()
        return lambda rows: _Batch(*(problem.read(values, rows) for values in (data.inputs, data.activations, scores)))

    augment = training_augmentation(data.inputs, data.public)
    random = torch.Generator(problem.device).manual_seed(seeded_generator(problem.seed, "augmentation").initial_seed())

    @torch.no_grad()
    def read_augmented(rows: np.ndarray) -> _Batch:
        inputs = augment(problem.read(data.inputs, rows), random)
        activation = network.edge(inputs)
        return _Batch(inputs, activation, network.cloud(activation))

    return read_augmented
