"""Shredder's learning phase: training a collection of noise tensors side by side, with the network frozen."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.defences.shared.laplace_distribution import noise_histogram
from shredder_core.defences.shared.steering import Steering, calibrate
from shredder_core.defences.shredder.collection import NoiseCollection, NoiseTensors
from shredder_core.defences.shredder.gates import Admission, admit_members
from shredder_core.defences.shredder.settings import CollectionSettings
from shredder_core.defences.shredder.trainable_noise import LiteralNoise, SampledNoise
from shredder_core.ml.batches import shuffled_batches
from shredder_core.ml.defence import Defence, Diverged, FitResult, Problem
from shredder_core.ml.optimiser import CosineAdam
from shredder_core.ml.randomness import seeded_generator
from shredder_core.spec.learning_record import Noise
from shredder_core.spec.methods import Knob
from shredder_core.spec.schedule import ENOUGH_STEPS, Schedule

_INITIAL_MULTIPLIER_SCALE = 0.1
_MAX_SCALE_SPEED = 4
# Small tensors vary from draw to draw, so a step averages over several draws, of up to this many values in all.
_DRAWN_VALUES_PER_STEP = 1024
# The square of the noise must be finite too, for the audit's variances and distances.
_MAX_NOISE = 1e12
# Learning has run away if the noise's mean size passes both of these: in units of the activation's RMS, and as a
# multiple of its initial scale.
_RUNAWAY_SIZE = 1000
_RUNAWAY_GROWTH = 10
# A budget may lower the knob to this share of its default.
_MIN_KNOB_SHARE = 0.01
# After training, it may scale the noise by a factor between these two.
_MIN_STRENGTH = 1 / 64
_MAX_STRENGTH = 3
# The loss of accuracy grows about as α², but only as √λ, so λ must be steered harder.
_ADDITIVE_GAIN = 0.5
_CONTRASTIVE_GAIN = 1.2
_OUT_OF_RANGE = "the noise left the range that numbers can hold"
_HISTOGRAM_TITLES = {"additive": "Additive noise", "multiplier": "Multiplicative noise"}


@dataclass(frozen=True)
class Step:
    """One training step of all the members, as a loss sees it. d is the number of values in an activation."""

    number: int
    knob: float  # the setting's value, or where a budget has steered it to
    cross_entropy: Tensor  # of the public label, averaged over the members
    rows: np.ndarray  # [members × batch]: row numbers in the training split
    activation: Tensor  # [members, batch, d]
    sent: Tensor  # [members × batch, *shape], as the cloud receives it
    additive: Tensor  # [members, draws, d], in units of the activation's RMS
    multiplier: Tensor | None  # [members, draws, d]
    scale: Tensor | None  # [members, 1, 1]: the additive noise's Laplace scale. None in the literal recipe


PrivacyTerm = Callable[[Step], Tensor]
"""Computes what a method adds to the cross-entropy, averaged over the members."""


def learn_collection(
    problem: Problem, settings: CollectionSettings, knob: Knob, privacy_term: PrivacyTerm, *, multiply: bool = False
) -> FitResult:
    """Minimise cross-entropy plus `privacy_term` for each member of a collection of noise tensors.

    Each member has additive noise, and multiplicative noise too if `multiply` is true. If `problem.budget` is set, the
    knob is steered to spend it, and the noise is scaled at the end to use what is left.
    """
    schedule = settings.schedule(problem.cut, len(problem.train), problem.effort)
    random = seeded_generator(problem.seed, "learning")
    noise = _TrainableCollection(problem, settings, schedule, random, multiply=multiply).to(problem.device)
    optimiser = CosineAdam(noise.parameters(), settings.learning_rate, schedule.steps)
    batches = shuffled_batches(len(problem.train), schedule.members * schedule.batch_size, random)
    value = settings.model_dump()[knob.name]
    steering = None
    if problem.budget:
        gain = _CONTRASTIVE_GAIN if multiply else _ADDITIVE_GAIN
        lowest = _MIN_KNOB_SHARE * value
        steering = Steering(problem.budget, schedule, start=value, low=lowest, high=knob.limit, gain=gain)

    def defence_after(steps_done: int) -> Defence:
        if fault := noise.fault():
            raise _diverged(steps_done, fault, settings)
        return problem.defended_by(NoiseCollection.fitted_to(noise.tensors()))

    problem.on_epoch(0, 0, defence_after(0))
    for done, rows in enumerate(islice(batches, schedule.steps), 1):
        step = noise(done - 1, value, rows)
        loss = step.cross_entropy + privacy_term(step)
        if not loss.isfinite():
            raise _diverged(done, _OUT_OF_RANGE, settings)
        # Sum over the members rather than average, so that each learns as it would alone.
        optimiser.minimise(loss * schedule.members)
        if steering and steering.is_due(done):
            steering.update(defence_after(done))
            value = steering.value
        if done in schedule.checkpoints:
            problem.on_epoch(done / schedule.steps_per_epoch, done / schedule.steps, defence_after(done))
    result = _fit_result(problem, settings, schedule, noise.tensors())
    return replace(result, resolved=result.resolved | {knob.name: float(f"{value:.3g}")}) if steering else result


class _TrainableCollection(nn.Module):
    """The additive noise of every member, and the multiplicative noise if there is any."""

    def __init__(
        self,
        problem: Problem,
        settings: CollectionSettings,
        schedule: Schedule,
        random: torch.Generator,
        *,
        multiply: bool,
    ) -> None:
        super().__init__()
        self._problem = problem
        self._members = schedule.members
        self._max_size = max(_RUNAWAY_SIZE, _RUNAWAY_GROWTH * settings.initial_scale)
        self._draws = _draws_per_step(problem.cut.size, schedule.batch_size)
        self.additive: LiteralNoise | SampledNoise
        self.multiplier: LiteralNoise | SampledNoise | None = None
        shape = (schedule.members, problem.cut.size)
        if settings.recipe == "literal":
            self.additive = LiteralNoise(*shape, 0.0, settings.initial_scale, random)
            if multiply:  # The self-supervised paper's text starts the multiplier at 0, and its Figure 5 at 1.
                self.multiplier = LiteralNoise(*shape, 0.0, 0.0, random)
        else:
            # In a short schedule the scale could not get far from where it starts, so it learns faster.
            speed = min(_MAX_SCALE_SPEED, max(1, ENOUGH_STEPS / schedule.steps))
            self.additive = SampledNoise(*shape, 0.0, settings.initial_scale, random, scale_speed=speed)
            if multiply:
                self.multiplier = SampledNoise(*shape, 1.0, _INITIAL_MULTIPLIER_SCALE, random, scale_speed=speed)

    def forward(self, number: int, knob: float, rows: np.ndarray) -> Step:
        """Share these rows of the training split among the members, and apply each member's noise to its share."""
        problem = self._problem
        activation = problem.read(problem.train.activations, rows).view(self._members, -1, problem.cut.size)
        additive, scale = self.additive(self._draws)
        multiplier = None if self.multiplier is None else self.multiplier(self._draws).values
        # [members, draws, batch / draws, d]: the inputs of a group share one draw.
        grouped = activation.view(self._members, additive.shape[1], -1, problem.cut.size)
        offset = (additive * problem.rms)[:, :, None]
        sent = grouped + offset if multiplier is None else torch.addcmul(offset, grouped, multiplier[:, :, None])
        sent = problem.keep_padding(sent.view(-1, *problem.cut.shape), activation.view(-1, *problem.cut.shape))
        return Step(
            number=number,
            knob=knob,
            cross_entropy=problem.cross_entropy(problem.network.cloud(sent), rows),
            rows=rows,
            activation=activation,
            sent=sent,
            additive=additive,
            multiplier=multiplier,
            scale=scale,
        )

    def tensors(self) -> NoiseTensors:
        """The noise as it stands, in the activation's own units."""
        tensors = {"additive": self.additive.tensors() * self._problem.rms}
        if self.multiplier is not None:
            tensors["multiplier"] = self.multiplier.tensors()
        return tensors

    def fault(self) -> str | None:
        """Say how learning has diverged, or return None if it has not."""
        tensors = self.tensors()
        has_vanished = isinstance(self.additive, SampledNoise) and self.additive.scale.min() == 0
        if has_vanished or not all(tensor.abs().max() < _MAX_NOISE for tensor in tensors.values()):
            return _OUT_OF_RANGE
        sizes = [tensors["additive"].abs().mean(1).max() / self._problem.rms]
        if self.multiplier is not None:
            sizes.append(tensors["multiplier"].abs().mean(1).max())
        if max(sizes) > self._max_size:
            return f"the noise grew to {max(sizes):,.0f} times the size of the activation"
        return None


def _draws_per_step(size: int, batch_size: int) -> int:
    """How many draws of `size` values each member takes in a step: a power of two that divides the batch."""
    affordable_draws = max(1, _DRAWN_VALUES_PER_STEP // size)
    power_of_two = 2 ** (affordable_draws.bit_length() - 1)
    return math.gcd(batch_size, power_of_two)


def _fit_result(problem: Problem, settings: CollectionSettings, schedule: Schedule, tensors: NoiseTensors) -> FitResult:
    """Make the defence. With a budget, it has the members that pass the gate, or all of them if none does."""
    everyone = list(range(schedule.members))
    admission = admit_members(tensors, settings.sse_threshold) if problem.within_budget else Admission(everyone)
    admitted = {name: values[admission.members or everyone] for name, values in tensors.items()}

    def defence_at(strength: float) -> Defence:
        return problem.defended_by(NoiseCollection.fitted_to(_at_strength(admitted, strength)))

    strength = calibrate(problem.budget, defence_at, low=_MIN_STRENGTH, high=_MAX_STRENGTH) if problem.budget else 1
    histograms = [
        noise_histogram(_HISTOGRAM_TITLES[name], values[0]) for name, values in _at_strength(admitted, strength).items()
    ]
    values_per_member = len(tensors) * problem.cut.size
    return FitResult(
        defence_at(strength),
        noise=Noise(
            members=schedule.members,
            admitted=len(admission.members),
            calibration=strength if problem.budget else None,
            histograms=histograms,
        ),
        resolved={"members": schedule.members, "batch_size": schedule.batch_size, "epochs": schedule.epochs},
        shortfall=admission.shortfall,
        parameters=schedule.members * values_per_member,
        edge_operations=3 * values_per_member,  # Each value is scaled, shifted and applied.
    )


def _at_strength(tensors: NoiseTensors, strength: float) -> NoiseTensors:
    """Multiply the change that the noise makes to the activation, (n₁ − 1)·a + n₂, by `strength`."""
    if strength == 1:
        return tensors
    unchanged = {"additive": 0, "multiplier": 1}
    return {name: unchanged[name] + strength * (values - unchanged[name]) for name, values in tensors.items()}


def _diverged(step: int, fault: str, settings: CollectionSettings) -> Diverged:
    defaults = type(settings).model_fields
    return Diverged(
        f"Learning diverged by step {step}: {fault}. Lower the knob, "
        f"learning_rate (now {settings.learning_rate:g}, by default {defaults['learning_rate'].default:g}) or "
        f"initial_scale (now {settings.initial_scale:g}, by default {defaults['initial_scale'].default:g})."
    )
