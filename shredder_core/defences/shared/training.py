"""The training loop of the defences that learn modules, and trainable copies of the network's halves."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.shared.settings import TrainingSettings
from shredder_core.ml.batches import shuffled_batches
from shredder_core.ml.defence import Defence, Diverged, Problem, Site
from shredder_core.ml.mechanism import Unchanged
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.schedule import Schedule

Loss = Callable[[np.ndarray], Tensor]
"""Of a batch, given as rows of the training set."""


def retrainable(site: Site) -> Defence:
    """Copies of both halves. They stay in evaluation mode, so BatchNorm keeps its statistics."""
    edge, cloud = (copy.deepcopy(half).requires_grad_(True) for half in (site.network.edge, site.network.cloud))
    return Defence(edge, Unchanged(), cloud, same_representation=False)


def trainable(*parts: object) -> list[Tensor]:
    modules = (part for part in parts if isinstance(part, nn.Module))
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]


def count(parameters: Iterable[Tensor]) -> int:
    return sum(parameter.numel() for parameter in parameters)


def resolved(schedule: Schedule) -> dict[str, Any]:
    return {"batch_size": schedule.batch_size, "epochs": schedule.epochs}


@contextmanager
def fast_layout(site: Site, *modules: nn.Module) -> Iterator[None]:
    """Channels last nearly halves a CPU's time, but users' own code may rely on the usual layout."""
    chosen = modules if site.scenario.architecture and not site.scenario.code_folder else ()
    for module in chosen:
        module.to(memory_format=torch.channels_last)
    try:
        yield
    finally:
        for module in chosen:
            module.to(memory_format=torch.contiguous_format)


def descend(
    problem: Problem,
    settings: TrainingSettings,
    schedule: Schedule,
    parameters: list[Tensor],
    loss: Loss,
    defence: Defence | None,
    *,
    phase: tuple[float, float] = (0, 1),
    rate: float = 1,
) -> None:
    """Minimise `loss` over a `phase` of the schedule, showing `defence` as it goes. `rate` scales the step size."""
    first, last = (round(share * schedule.steps) for share in phase)
    optimiser = CosineAdam(parameters, settings.learning_rate * rate, max(1, last - first), warm_up=0.05)
    deals = shuffled_batches(
        len(problem.train), schedule.batch_size, seeded_generator(problem.seed, f"batches {first}")
    )

    def show(done: int) -> None:
        if defence is not None:
            problem.on_epoch(done / schedule.steps_per_epoch, done / schedule.steps, defence)

    if first == 0:
        show(0)
    for number, rows in enumerate(islice(deals, last - first), first + 1):
        value = loss(rows)
        if not value.abs() < 1e12:
            raise Diverged(
                f"Learning diverged by step {number}. Lower the knob, or learning_rate (now "
                f"{settings.learning_rate:g})."
            )
        optimiser.minimise(value)
        if number in schedule.checkpoints:
            show(number)


def retrain(
    problem: Problem,
    settings: TrainingSettings,
    schedule: Schedule,
    defence: Defence,
    loss: Callable[[Tensor, np.ndarray], Tensor],
) -> int:
    """Train both halves on a loss of the edge's output and its rows. Gives the number of parameters."""
    parameters = trainable(defence.edge, defence.cloud)
    with fast_layout(problem, defence.edge, defence.cloud):
        descend(
            problem,
            settings,
            schedule,
            parameters,
            lambda rows: loss(defence.edge(problem.read(problem.train.inputs, rows)), rows),
            defence,
        )
    defence.frozen()
    return count(parameters)


def build_retrainable(site: Site, settings: TrainingSettings) -> Defence:
    """The `build` of a defence that does nothing but retrain the two halves."""
    return retrainable(site)
