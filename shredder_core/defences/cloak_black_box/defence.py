"""Cloak for a customer who can only query the provider's network.

The customer asks the provider about inputs that it was not trained on, and trains a substitute of another architecture
on the answers. Cloak is learned against the substitute, and its mask, noise and constants are then used with the real
network. Learning reaches that network only through `Provider.ask`, and uses no label and no training input.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from shredder_core.defences.cloak import defence as white_box
from shredder_core.defences.cloak_black_box import BlackBoxSettings
from shredder_core.defences.cloak_black_box.provider import Provider
from shredder_core.defences.cloak_black_box.queries import query, some_noise, some_suppression
from shredder_core.defences.cloak_black_box.substitute import Substitute, train_substitute
from shredder_core.defences.shared.on_input import before_whole_network
from shredder_core.errors import ShredderError
from shredder_core.ml.batches import map_all
from shredder_core.ml.defence import Defence, FitResult, Halves, Problem, TrainingData
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.ml.randomness import seeded, seeded_generator
from shredder_core.ml.statistics import moments
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix

# The queries are kept in memory, so fewer are asked of large inputs than the settings allow.
_MAX_QUERIED_VALUES = 100_000_000

build = white_box.build


def fit(problem: Problem, settings: BlackBoxSettings) -> FitResult:
    """Train a substitute on the provider's answers, learn Cloak against it, and put that before the real network."""
    inputs = problem.unseen_inputs
    if inputs is None:
        raise ShredderError("Black-box Cloak needs inputs that are not in the training split, and was given none.")
    scenario = problem.scenario
    with seeded(problem.seed, "substitute"):
        substitute = Substitute(scenario.input_shape, scenario.input_range, problem.scoring)
    substitute.to(problem.device)

    def learn_substitute_and_noise() -> Arrays:
        provider = Provider(
            lambda batch: problem.network.cloud(problem.network.edge(batch)),
            problem.scoring,
            problem.device,
            labels_only=settings.answers == "labels",
            max_queries=min(settings.queries, _MAX_QUERIED_VALUES // inputs[0].size),
        )
        _imitate(provider, substitute, inputs, replace(problem, on_epoch=lambda *_: None), settings)
        noise = _learner(problem, settings, substitute, inputs).learn_noise()
        learned = add_prefix("substitute", state_arrays(substitute)) | add_prefix("noise", noise)
        return learned | {"queries": np.array([provider.queries])}

    # None of that depends on the ratio, so a sweep or a budget asks its queries only once.
    learned = problem.learn_once(learn_substitute_and_noise)
    load_arrays(substitute, select_prefix("substitute", learned))
    fitted = _learner(problem, settings, substitute, inputs).finish(select_prefix("noise", learned))
    defence = before_whole_network(problem, fitted.defence.mechanism).frozen()
    return replace(fitted, defence=defence, queries=int(learned["queries"][0]))


def _imitate(
    provider: Provider, substitute: Substitute, inputs: np.ndarray, problem: Problem, settings: BlackBoxSettings
) -> None:
    """Train the substitute in two rounds, each of which spends half of the queries.

    The first shows which features Cloak would suppress. The second asks what the provider makes of inputs without them.
    """
    random = seeded_generator(problem.seed, "queries")
    steps = settings.schedule(problem.cut, len(inputs), problem.effort).steps
    first = query(provider, inputs, provider.max_queries // 2, some_noise(problem.scenario, random))
    train_substitute(substitute, first, problem.scoring, steps, random)

    rho = torch.from_numpy(_learner(problem, settings, substitute, inputs).learn_noise()["rho"])
    suppress = some_suppression(problem.scenario, rho, moments(inputs).mean, random)
    second = query(provider, inputs, provider.max_queries - provider.queries, suppress)
    train_substitute(substitute, first.followed_by(second), problem.scoring, steps, random)


def _learner(
    problem: Problem, settings: BlackBoxSettings, substitute: Substitute, inputs: np.ndarray
) -> white_box.CloakLearner:
    """Return Cloak's learner for a problem that holds the substitute and its answers, and nothing of the provider's."""
    substitute.eval().requires_grad_(False)
    targets = map_all(lambda batch: problem.scoring.soft_targets(substitute(batch)), inputs, problem.device).numpy()

    def on_epoch(epoch: float, fraction: float, defence: Defence) -> None:
        # The live chart shows what the real network makes of it. Nothing comes back from there.
        problem.on_epoch(epoch, fraction, before_whole_network(problem, defence.mechanism))

    substituted = Problem(
        Halves(nn.Identity(), substitute),
        problem.cut,
        problem.scenario,
        problem.device,
        TrainingData(inputs, activations=inputs, public=targets.argmax(1), private=None, targets=targets),
        problem.seed,
        on_epoch=on_epoch,
        effort=problem.effort,
    )
    return white_box.CloakLearner(substituted, settings)
