"""Shredder's first phase: learn a collection of noise tensors, gate them, and keep their distributions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.shared.laplace_distribution import histogram, laplace_sse
from shredder_core.defences.shredder.collection import Collection, Distributions
from shredder_core.defences.shredder.settings import CollectionSettings
from shredder_core.defences.shredder.trainable_noise import LiteralNoise, SampledNoise
from shredder_core.ml.batches import shuffled_batches
from shredder_core.ml.defence import Diverged, FitResult, Problem
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.report import Noise
from shredder_core.spec.schedule import FEW_STEPS, Schedule

MULTIPLIER_SCALE = 0.1
# Small tensors vary from draw to draw, so a step averages over a few draws. Large ones hardly vary.
_DRAWN_VALUES = 1024


@dataclass(frozen=True)
class Step:
    """One step of every member. Noise is in units of the activation's RMS."""

    number: int
    rows: np.ndarray  # [members × batch] positions in the training set
    activation: Tensor  # [members, batch, d], in its own units
    sent: Tensor  # [members × batch, *shape], as the cloud receives it
    additive: Tensor  # [members, draws, d]
    multiplier: Tensor | None  # [members, draws, d]
    scale: Tensor | None  # [members, 1, 1]: the additive noise's, where it is a parameter


PrivacyTerm = Callable[[Step], Tensor]
"""What a method adds to the cross-entropy, averaged over the members."""


def learn(problem: Problem, settings: CollectionSettings, privacy: PrivacyTerm, *, multiply: bool = False) -> FitResult:
    schedule = settings.schedule(problem.cut, len(problem.train))
    random = seeded_generator(problem.seed, "learning")
    literal = settings.recipe == "literal"
    # In few steps the scale could not get far from where it starts, so it takes longer strides.
    kind = LiteralNoise if literal else partial(SampledNoise, stride=min(4, max(1, FEW_STEPS / schedule.steps)))
    additive = kind(schedule.members, problem.cut.size, 0.0, settings.initial_scale, random)
    # The self-supervised paper's text starts n₁ at 0, and its Figure 5 at 1.
    start = (0.0, 0.0) if literal else (1.0, MULTIPLIER_SCALE)
    multiplier = kind(schedule.members, problem.cut.size, *start, random) if multiply else None
    noises = torch.nn.ModuleList([additive] if multiplier is None else [additive, multiplier]).to(problem.device)

    def learned() -> dict[str, Tensor]:
        tensors = {"additive": additive.tensors() * problem.rms}
        return tensors if multiplier is None else tensors | {"multiplier": multiplier.tensors()}

    def show(done: int) -> None:
        tensors = learned()
        # Squares must stay finite too, for the audit's variances and distances.
        bounded = all(tensor.abs().max() < 1e12 for tensor in tensors.values())
        if not bounded or (isinstance(additive, SampledNoise) and additive.scale.min() == 0):
            raise _diverged(done, settings)
        problem.on_epoch(done / schedule.steps_per_epoch, done / schedule.steps, problem.defended_by(_keep(tensors)))

    optimiser = CosineAdam(noises.parameters(), settings.learning_rate, schedule.steps)
    draws = math.gcd(schedule.batch_size, max(1, 2 ** (_DRAWN_VALUES // problem.cut.size).bit_length() // 2))
    deals = shuffled_batches(len(problem.train), schedule.members * schedule.batch_size, random)
    show(0)
    for number, rows in enumerate(islice(deals, schedule.steps)):
        step = _step(problem, schedule, number, rows, additive, multiplier, draws)
        utility = problem.utility(problem.network.cloud(step.sent), rows)
        loss = utility + privacy(step)
        if not loss.isfinite():
            raise _diverged(number, settings)
        # Summed over members, so that each learns as it would alone.
        optimiser.minimise(loss * schedule.members)
        if number + 1 in schedule.checkpoints:
            show(number + 1)
    return _admit(problem, settings, schedule, learned())


def _step(
    problem: Problem,
    schedule: Schedule,
    number: int,
    rows: np.ndarray,
    additive: LiteralNoise | SampledNoise,
    multiplier: LiteralNoise | SampledNoise | None,
    draws: int,
) -> Step:
    members, size = schedule.members, problem.cut.size
    activation = problem.read(problem.train.activations, rows).view(members, -1, size)
    added, scale = additive(draws)
    factor = None if multiplier is None else multiplier(draws)[0]
    grouped = activation.view(members, added.shape[1], -1, size)  # inputs that share a draw
    offset = (added * problem.rms)[:, :, None]
    sent = grouped + offset if factor is None else torch.addcmul(offset, grouped, factor[:, :, None])
    return Step(
        number=number,
        rows=rows,
        activation=activation,
        sent=sent.view(-1, *problem.cut.shape),
        additive=added,
        multiplier=factor,
        scale=scale,
    )


def _keep(tensors: dict[str, Tensor]) -> Collection:
    return Collection(**{name: Distributions.fitted_to(values) for name, values in tensors.items()})


def _admit(problem: Problem, settings: CollectionSettings, schedule: Schedule, tensors: dict[str, Tensor]) -> FitResult:
    """Keep the members that pass both gates. With no budget, or if none passes, keep all."""
    collection, everyone = _keep(tensors), list(range(schedule.members))
    admitted, shortfall = everyone, None
    if problem.within_budget is not None:
        sse = [max(laplace_sse(values[member]) for values in tensors.values()) for member in everyone]
        shaped = [member for member in everyone if sse[member] <= settings.sse_threshold]
        admitted = [m for m in shaped if problem.within_budget(problem.defended_by(collection.take([m])))]
        # A few survivors of many would be the hold-out's lucky ones, and hardly a collection.
        if 2 * len(admitted) < schedule.members:
            shortfall = (
                f"{len(shaped)} of {schedule.members} tensors passed the SSE gate (the best SSE was "
                f"{min(sse):.3g}, the threshold {settings.sse_threshold:g}), and {len(admitted)} of those "
                "the hold-out gate"
            )
    kept = admitted or everyone
    names = {"additive": "Additive noise", "multiplier": "Multiplicative noise"}
    noise = Noise(
        members=schedule.members,
        admitted=len(admitted),
        histograms=[histogram(names[name], values[kept[0]]) for name, values in tensors.items()],
    )
    values = len(tensors) * problem.cut.size
    resolved = {"members": schedule.members, "batch_size": schedule.batch_size, "epochs": schedule.epochs}
    return FitResult(
        problem.defended_by(collection.take(kept)),
        noise,
        resolved,
        shortfall,
        parameters=schedule.members * values,
        edge_operations=3 * values,
    )


def _diverged(step: int, settings: CollectionSettings) -> Diverged:
    defaults = type(settings).model_fields
    return Diverged(
        f"Learning diverged by step {step}: the noise left the range that numbers can hold. Lower the knob, "
        f"learning_rate (now {settings.learning_rate:g}, by default {defaults['learning_rate'].default:g}) or "
        f"initial_scale (now {settings.initial_scale:g}, by default {defaults['initial_scale'].default:g})."
    )
