"""Training a residual attacker on traffic that it makes itself.

The attacker has the edge. At every step it augments its inputs, runs the edge and draws fresh noise, so it never runs
out of data.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.audit.attacker_network import AttackerNetwork
from shredder_core.audit.first_pass import Objective, TrainingPlan, channels_last
from shredder_core.audit.traffic import TrafficView
from shredder_core.audit.training import Batch, Training
from shredder_core.ml.augmentation import Augmentation
from shredder_core.ml.batches import DeviceRows, as_tensor
from shredder_core.ml.optimiser import AdamW, Muon, split_hidden_weights
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.spec.audit_plan import ResidualPlan
from shredder_core.spec.leaks import Curve

CHECKPOINTS = 20
# Many steps on small batches add up to much noise in the weights. Beyond this many steps for each row of a batch, the
# learning rates are lowered. At the full rate, a decoder of photographs stalled and then diverged.
_FULL_RATE_STEPS_PER_ROW = 150
# Edge outputs that are sent more than once wait in a pool of this many batches, or of fewer if they are wide.
_POOL_BATCHES = 12
_MAX_POOL_VALUES = 5e7
# All the public inputs together are drawn as often as this many of the attacker's own would be.
_PUBLIC_INPUTS_WEIGHT = 20
# A GPU is idle for most of a small step, so it takes fewer steps with larger batches. Each example then teaches a
# little less, so it sees a third more of them.
_GPU_BATCH_FACTOR = 4
_GPU_STEP_SHARE = 1 / 3


@dataclass(frozen=True)
class ResidualSetup:
    """How one kind of residual attacker is trained."""

    plan: ResidualPlan
    muon_rate: float
    weight_decay: float
    augmentation: Augmentation | None
    target_of: Callable[[Tensor], Tensor] | None = None
    """Makes the targets of augmented inputs. Without it, a row keeps the target that the objective gives it."""
    public_inputs: np.ndarray | None = None
    """Inputs from elsewhere, which only an attacker with `target_of` can use."""
    own_sources: int | None = None
    """How many independent inputs the attacker has of its own, if its rows are only crops of those."""


def train_on_own_traffic(
    network: AttackerNetwork,
    prepared: PreparedCut,
    view: TrafficView,
    objective: Objective,
    setup: ResidualSetup,
    curve: Curve,
    random: torch.Generator,
    on_checkpoint: Callable[[], None],
) -> float:
    """Train `network` in place, add its points to `curve`, and return its validation score."""
    device = prepared.device
    setup = replace(setup, plan=_sized_for(setup.plan, device))
    stored_traffic = view.traffic.attack[: len(objective.targets)]
    network.fit_front(stored_traffic, device)
    body = network.body.to(device).to(memory_format=torch.channels_last)
    traffic = _OwnTraffic(prepared, view, objective, setup, random)
    training = Training(
        body,
        _optimisers(body, network.learning_rate, setup),
        ((channels_last(network.front(sent)), targets) for sent, targets in traffic.batches()),
        objective.loss,
        validate=lambda: objective.validate(network, stored_traffic, device),
        max_steps=setup.plan.steps,
        checkpoints=CHECKPOINTS,
        mixed_precision=True,
    )
    return training.run(curve, on_checkpoint)


def _sized_for(plan: ResidualPlan, device: torch.device) -> ResidualPlan:
    if device.type != "cuda":
        return plan
    return replace(plan, batch_size=_GPU_BATCH_FACTOR * plan.batch_size, steps=round(_GPU_STEP_SHARE * plan.steps))


def _optimisers(body: nn.Module, rate: float, setup: ResidualSetup) -> list[AdamW | Muon]:
    """Give the hidden layers' weights to Muon, and the last layer and all else to AdamW."""
    hidden, others = split_hidden_weights(body)
    scale = min(1, math.sqrt(_FULL_RATE_STEPS_PER_ROW * setup.plan.batch_size / setup.plan.steps))
    decay = setup.weight_decay
    return [Muon(hidden, scale * setup.muon_rate, weight_decay=decay), AdamW(others, scale * rate, weight_decay=decay)]


class _OwnTraffic:
    """An endless supply of what a view shows of the attacker's inputs, with their targets."""

    def __init__(
        self,
        prepared: PreparedCut,
        view: TrafficView,
        objective: Objective,
        setup: ResidualSetup,
        random: torch.Generator,
    ) -> None:
        self._view = view
        self._objective = objective
        self._setup = setup
        self._device = device = prepared.device
        inputs = prepared.splits.attack.inputs
        self._inputs = DeviceRows(inputs, device)
        self._targets = None if setup.target_of else DeviceRows(objective.targets, device)
        self._public_inputs = None if setup.public_inputs is None else as_tensor(setup.public_inputs, device)
        self._random = random
        self._device_random = torch.Generator(device).manual_seed(random.initial_seed() + 2)
        self._noise_random = self._device_random if view.defence.mechanism.draws_on_device else random
        self._edge = _in_fastest_layout(view.defence.edge, as_tensor(inputs[:2], device))

    @torch.no_grad()
    def batches(self) -> Iterator[Batch]:
        """Yield what is seen of a batch of inputs, and their targets."""
        plan = self._setup.plan
        if plan.reuse == 1:
            edge_batches = self._through_the_edge(plan.batch_size, plan.steps)
        else:
            edge_batches = self._from_a_pool(plan)
        for edge_outputs, targets in edge_batches:
            yield self._view.send(edge_outputs, self._noise_random), targets

    def _from_a_pool(self, plan: ResidualPlan) -> Iterator[Batch]:
        """Yield batches from a pool of the edge's outputs, of which only a few are replaced at each step."""
        fresh = max(1, plan.batch_size // plan.reuse)
        affordable_slots = int(_MAX_POOL_VALUES / (fresh * math.prod(self._view.shape)))
        slots = max(2 * plan.reuse, min(_POOL_BATCHES * plan.reuse, affordable_slots))
        source = self._through_the_edge(fresh, slots + plan.steps)
        outputs, targets = (torch.cat(parts) for parts in zip(*islice(source, slots), strict=True))
        for step, batch in enumerate(source):
            oldest = slice(step % slots * fresh, (step % slots + 1) * fresh)
            outputs[oldest], targets[oldest] = batch
            rows = torch.randperm(len(outputs), generator=self._device_random, device=self._device)[: plan.batch_size]
            yield outputs[rows], targets[rows]

    def _through_the_edge(self, batch_size: int, count: int) -> Iterator[Batch]:
        """Yield the edge's outputs for `count` batches of augmented inputs, with their targets."""
        setup = self._setup
        positions = self._objective.batch_positions(1, TrainingPlan(batch_size, count), self._random)
        for rows in torch.as_tensor(self._objective.training_rows)[positions].to(self._device):
            inputs = self._with_public_inputs(self._inputs[rows])
            if setup.augmentation:
                inputs = setup.augmentation(inputs, self._device_random)
            if setup.target_of:
                targets = setup.target_of(inputs)
            else:
                assert self._targets is not None
                targets = self._targets[rows]
            yield self._edge(inputs), targets

    def _with_public_inputs(self, inputs: Tensor) -> Tensor:
        """Replace some of a batch by public inputs: the more, the fewer the attacker has of its own."""
        if self._public_inputs is None:
            return inputs
        own_inputs = self._setup.own_sources or len(self._objective.training_rows)
        share = _PUBLIC_INPUTS_WEIGHT / (_PUBLIC_INPUTS_WEIGHT + own_inputs)
        chance, position = torch.rand(2, len(inputs), generator=self._device_random, device=self._device)
        public = self._public_inputs[(position * (len(self._public_inputs) - 1)).round().long()]
        return torch.where((chance < share).view(-1, *(1 for _ in inputs.shape[1:])), public, inputs)


def _in_fastest_layout(edge: nn.Module, example: Tensor) -> Callable[[Tensor], Tensor]:
    """Return the edge as a function that hands it pictures with their channels last, if it accepts them so."""

    def with_channels_last(inputs: Tensor) -> Tensor:
        return edge(inputs.contiguous(memory_format=torch.channels_last)).contiguous()

    try:
        with torch.no_grad():
            with_channels_last(example.clone())
    except RuntimeError:  # The input is no picture, or the edge calls `view` on one.
        return edge
    return with_channels_last
