"""A network that might run on the device alone, and what it costs."""

import copy
import io
from collections.abc import Callable
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.ml.augmentation import training_augmentation
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.task import Scoring, scoring_of
from shredder_core.networks.training import drop_words
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.device_plan import DevicePlan

# Statistics of the inputs and of layers' outputs come from as many rows as cost this share of the plan, within limits.
_SAMPLE_SHARE = 0.02
_MIN_SAMPLE_ROWS = 32
_MAX_SAMPLE_ROWS = 1000
_MAX_SAMPLE_VALUES = 1 << 22


@dataclass(frozen=True)
class DeviceProblem:
    """What every candidate is made from. Only the training split may be read."""

    workload: Workload
    allowed: int
    """The most operations that a candidate may take for one input."""
    plan: DevicePlan
    device: torch.device

    @cached_property
    def classes(self) -> np.ndarray:
        """The public classes that the training split holds. A candidate gives one score for each.

        Without labels, the device must follow the network to any of its answers, even one that no training row gets.
        """
        scenario = self.workload.scenario
        if scenario.outputs or not scenario.task_info.has_labels:
            return np.arange(len(scenario.output_names))
        return np.unique(self.workload.splits.train.public)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each training row's index in `classes`, or else its targets."""
        train = self.workload.splits.train
        return np.searchsorted(self.classes, train.public) if train.targets is None else train.targets

    @cached_property
    def scoring(self) -> Scoring:
        return scoring_of(self.workload.scenario)

    @cached_property
    def example(self) -> Tensor:
        """Two training inputs, on the device."""
        return as_tensor(self.workload.splits.train.inputs[:2], self.device)

    @cached_property
    def augment(self) -> Callable[[Tensor, torch.Generator], Tensor] | None:
        train = self.workload.splits.train
        scenario = self.workload.scenario
        if scenario.kind == "picture" and train.targets is None:
            return training_augmentation(train.inputs, train.public)
        return drop_words if scenario.measure.name == "words" else None

    def sample(self, operations: int) -> np.ndarray:
        """Return the training inputs from which to take statistics, if each costs `operations`."""
        inputs = self.workload.splits.train.inputs
        affordable = min(_SAMPLE_SHARE * self.plan.operations / (operations + 1), _MAX_SAMPLE_VALUES / inputs[0].size)
        return inputs[: int(max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, affordable)))]


@dataclass(frozen=True)
class Candidate:
    """Scores for the problem's classes are `trainable(frozen(inputs))`."""

    description: str
    """What it is, in words that can follow "is"."""
    frozen: nn.Module
    frozen_operations: int
    trainable: nn.Module | None = None
    trainable_operations: int = 0
    is_pretrained: bool = False
    """Whether `trainable` starts from the network's own weights, and so gives useful answers before any training."""

    @property
    def operations(self) -> int:
        return self.frozen_operations + self.trainable_operations

    def __call__(self, inputs: Tensor) -> Tensor:
        features = self.frozen(inputs)
        return features if self.trainable is None else self.trainable(features)


class SelectClasses(nn.Module):
    """Keeps the scores of some of a network's classes."""

    classes: Tensor

    def __init__(self, classes: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("classes", torch.as_tensor(classes, dtype=torch.long))

    def forward(self, scores: Tensor) -> Tensor:
        return scores[:, self.classes]


def largest_fitting(fits: Callable[[int], bool], low: int, high: int) -> int | None:
    """Return the largest size from `low` to `high` that fits, if any does. All below it must fit too."""
    if low > high or not fits(low):
        return None
    while low < high:
        middle = (low + high + 1) // 2
        if fits(middle):
            low = middle
        else:
            high = middle - 1
    return low


def light_copy(network: nn.Module) -> nn.Module:
    """Copy a network, but share the memory of its dense layers' weights. The copy must not be trained.

    Those weights are nine tenths of VGG-16 or AlexNet, and a search holds several copies at once.
    """
    shared = {
        id(weight): nn.Parameter(weight.detach(), weight.requires_grad)
        for weight in network.parameters()
        if weight.ndim == 2 and type(weight) is nn.Parameter
    }
    return copy.deepcopy(network, shared)


def fast_copy(network: nn.Module, example: Tensor, *, to_train: bool = False) -> nn.Module:
    """Copy a network to the example's device, in the channels-last layout if it runs in that. It is faster on a CPU.

    Unless it is `to_train`, it is a `light_copy`.
    """
    make_copy = copy.deepcopy if to_train else light_copy
    duplicate = make_copy(network).to(example.device)
    try:
        with torch.no_grad(), redirect_stderr(io.StringIO()):  # A traced graph prints its errors as well.
            duplicate.to(memory_format=torch.channels_last)(example.clone())
    except RuntimeError:  # A forward of the user's own may call `view`, which needs the usual layout.
        return make_copy(network).to(example.device)
    return duplicate
