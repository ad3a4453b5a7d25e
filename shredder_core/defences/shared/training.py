"""The training loop of the defences that learn modules, and trainable copies of the network's halves."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.shared.settings import RetrainingSettings, TrainingSettings
from shredder_core.ml.batches import shuffled_batches
from shredder_core.ml.defence import Defence, Diverged, FitResult, Problem, Site
from shredder_core.ml.mechanism import Unchanged
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.scenario import TRANSFORMER_BLOCK
from shredder_core.spec.schedule import Schedule

_WARM_UP_SHARE = 0.05
_MAX_LOSS = 1e12
_RETRAINING_RATE = 0.002
# Retraining keeps BatchNorm's statistics, so nothing corrects a large step, and many units die.
_BATCH_NORM_RETRAINING_RATE = 0.0003
_TRANSFORMER_RETRAINING_RATE = 0.00005

SomeSettings = TypeVar("SomeSettings", bound=RetrainingSettings)

BatchLoss = Callable[[np.ndarray], Tensor]
"""Computes the loss of a batch from its row numbers in the training split."""
ActivationLoss = Callable[[Tensor, np.ndarray], Tensor]
"""Computes the loss of a batch from the edge's output and the batch's row numbers."""


class Phase(NamedTuple):
    """A part of a schedule. Its start and end are shares of the schedule's steps."""

    start: float
    end: float

    def steps_of(self, schedule: Schedule) -> range:
        """Return the numbers of this part's steps, counted from 0."""
        return range(round(self.start * schedule.steps), round(self.end * schedule.steps))


_WHOLE_SCHEDULE = Phase(0, 1)


def trainable_copy(site: Site) -> Defence:
    """Copy both halves, with no mechanism between. They stay in evaluation mode, so BatchNorm keeps its statistics."""
    edge = copy.deepcopy(site.network.edge).requires_grad_(True)
    cloud = copy.deepcopy(site.network.cloud).requires_grad_(True)
    return Defence(edge, Unchanged(), cloud, same_representation=False, masked=site.cut.masked)


def with_learning_rate(site: Site, settings: SomeSettings) -> SomeSettings:
    """Return the settings with an automatic learning rate worked out for this network."""
    layers = [*site.network.edge.modules(), *site.network.cloud.modules()]
    has_batch_norm = any(isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d) for layer in layers)
    automatic = _BATCH_NORM_RETRAINING_RATE if has_batch_norm else _RETRAINING_RATE
    if site.cut.layer == TRANSFORMER_BLOCK or site.cut.masked:
        automatic = _TRANSFORMER_RETRAINING_RATE
    return settings.model_copy(update={"learning_rate": settings.learning_rate or automatic})


def trainable_parameters(*modules: nn.Module) -> list[Tensor]:
    return [parameter for module in modules for parameter in module.parameters() if parameter.requires_grad]


def count_values(parameters: Iterable[Tensor]) -> int:
    return sum(parameter.numel() for parameter in parameters)


def resolved_sizes(schedule: Schedule) -> dict[str, Any]:
    """The settings that a schedule decides, for `FitResult.resolved`."""
    return {"batch_size": schedule.batch_size, "epochs": schedule.epochs}


@contextmanager
def channels_last(site: Site, *modules: nn.Module) -> Iterator[None]:
    """Hold the modules' weights in the channels-last layout, which nearly halves training time on a CPU.

    A user's own network is left alone, since its code may rely on the usual layout.
    """
    is_built_in = site.scenario.architecture and not (site.scenario.code_folder or site.scenario.hub)
    converted = modules if is_built_in else ()
    for module in converted:
        module.to(memory_format=torch.channels_last)
    try:
        yield
    finally:
        for module in converted:
            module.to(memory_format=torch.contiguous_format)


def train(
    problem: Problem,
    settings: TrainingSettings,
    schedule: Schedule,
    parameters: list[Tensor],
    batch_loss: BatchLoss,
    defence: Defence | None,
    *,
    phase: Phase = _WHOLE_SCHEDULE,
    rate_factor: float = 1,
) -> None:
    """Like `train_with`, by Adam at the settings' learning rate times `rate_factor`."""
    steps = max(1, len(phase.steps_of(schedule)))
    optimiser = CosineAdam(parameters, settings.learning_rate * rate_factor, steps, warm_up=_WARM_UP_SHARE)
    train_with(optimiser, problem, settings, schedule, batch_loss, defence, phase=phase)


def train_with(
    optimiser: CosineAdam,
    problem: Problem,
    settings: TrainingSettings,
    schedule: Schedule,
    batch_loss: BatchLoss,
    defence: Defence | None,
    *,
    phase: Phase = _WHOLE_SCHEDULE,
) -> None:
    """Minimise `batch_loss` over one phase of the schedule, or raise `Diverged`.

    `defence`, unless it is None, goes to `problem.on_epoch` at each checkpoint.
    """
    steps = phase.steps_of(schedule)
    first_step = steps.start
    random = seeded_generator(problem.seed, f"batches {first_step}")
    batches = shuffled_batches(len(problem.train), schedule.batch_size, random)

    def report_progress(steps_done: int) -> None:
        if defence is not None:
            problem.on_epoch(steps_done / schedule.steps_per_epoch, steps_done / schedule.steps, defence)

    if first_step == 0:
        report_progress(0)
    for step, rows in enumerate(islice(batches, len(steps)), first_step + 1):
        loss = batch_loss(rows)
        if not loss.abs() < _MAX_LOSS:  # written this way round to catch NaN too
            raise Diverged(
                f"Learning diverged by step {step}. Lower the knob, or learning_rate (now {settings.learning_rate:g})."
            )
        optimiser.minimise(loss)
        if step in schedule.checkpoints:
            report_progress(step)


def retrain(
    problem: Problem, settings: RetrainingSettings, schedule: Schedule, defence: Defence, loss: ActivationLoss
) -> FitResult:
    """Train the defence's edge and cloud in place, and then freeze them."""

    def batch_loss(rows: np.ndarray) -> Tensor:
        return loss(defence.edge(problem.read(problem.train.inputs, rows)), rows)

    settings = with_learning_rate(problem, settings)
    parameters = trainable_parameters(defence.edge, defence.cloud)
    with channels_last(problem, defence.edge, defence.cloud):
        train(problem, settings, schedule, parameters, batch_loss, defence)
    resolved = resolved_sizes(schedule) | {"learning_rate": settings.learning_rate}
    return FitResult(defence.frozen(), resolved=resolved, parameters=count_values(parameters))
