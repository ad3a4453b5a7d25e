"""The Defence interface: what a defence is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.errors import ShredderError, short_list
from shredder_core.ml.batches import as_tensor, map_all
from shredder_core.ml.mechanism import Mechanism, unwrapped
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.ml.padding import KeepsPadding, token_mask
from shredder_core.ml.statistics import root_mean_square
from shredder_core.ml.task import Scoring, scoring_of
from shredder_core.spec.effort import Effort
from shredder_core.spec.learning_record import Noise
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix


class Diverged(ShredderError):
    """The loss or the learned values ran away. A budget's search then tries a weaker setting."""


class RestoreMismatch(ValueError):
    """What was stored does not give back the defence: an array or a setting does not fit, or a probe differs."""


@dataclass(frozen=True)
class Halves:
    """A network at a cut. Both halves are frozen and in evaluation mode."""

    edge: nn.Module
    cloud: nn.Module


@dataclass(frozen=True)
class Defence:
    """A defended network: the answer is `cloud(mechanism(edge(input), random))`.

    Args:
        edge: The network's own edge half, or a module that takes its place.
        mechanism: Turns the edge's output into what is sent.
        cloud: The network's own cloud half, or a module that takes its place.
        same_representation: True if what is sent is the network's own activation, disturbed. False for a code or
            the output of a retrained edge, which has no SNR, and on which attackers train from scratch.
        masked: True if what is sent is a text's [width, tokens], which is zero at the padding.
    """

    edge: nn.Module
    mechanism: Mechanism
    cloud: nn.Module
    same_representation: bool = True
    masked: bool = False

    def frozen(self) -> "Defence":
        """Put every part in evaluation mode with no gradients, and return this defence."""
        for part in (self.edge, unwrapped(self.mechanism), self.cloud):
            if isinstance(part, nn.Module):
                part.eval().requires_grad_(False)
        return self

    def arrays(self, network: Halves) -> Arrays:
        """Everything that the defence adds to `network`. Weights that it shares with `network` are left out."""
        shared = {tensor.data_ptr() for half in (network.edge, network.cloud) for tensor in half.state_dict().values()}
        stored = dict(self.mechanism.arrays())
        for name, half in (("edge", self.edge), ("cloud", self.cloud)):
            own = {key: value for key, value in half.state_dict().items() if value.data_ptr() not in shared}
            stored |= add_prefix(name, {key: value.cpu().numpy().copy() for key, value in own.items()})
        return stored

    def with_arrays(self, arrays: Arrays, network: Halves) -> "Defence":
        """Load what `arrays` returned for a trained defence into this newly built one.

        Raises:
            RestoreMismatch: If any array is missing, unexpected or of the wrong shape.
        """
        _check_names(self.arrays(network), arrays)
        for name, half in (("edge", self.edge), ("cloud", self.cloud)):
            if own := select_prefix(name, arrays):
                expected = state_arrays(half)
                _check_shapes(expected, own)
                load_arrays(half, expected | own)
        rest = {name: array for name, array in arrays.items() if not name.startswith(("edge.", "cloud."))}
        return replace(self, mechanism=load_mechanism(self.mechanism, rest)).frozen()


def load_mechanism(mechanism: Mechanism, arrays: Arrays) -> Mechanism:
    """`mechanism.with_arrays(arrays)`, raising `RestoreMismatch` unless they are exactly the arrays that it needs."""
    _check_names(mechanism.arrays(), arrays)
    try:
        loaded = mechanism.with_arrays(arrays)
    except (RuntimeError, ValueError, IndexError, TypeError) as error:
        raise RestoreMismatch(" ".join(str(error).split())[:200].rstrip(".")) from error
    _check_shapes(loaded.arrays(), arrays)
    return loaded


def _check_names(expected: Arrays, given: Arrays) -> None:
    if missing := sorted(expected.keys() - given.keys()):
        raise RestoreMismatch(f"it lacks {short_list(missing)}")
    if unexpected := sorted(given.keys() - expected.keys()):
        raise RestoreMismatch(f"it holds {short_list(unexpected)}, which the defence does not use")


def _check_shapes(expected: Arrays, given: Arrays) -> None:
    if wrong := [name for name, array in given.items() if array.shape != expected[name].shape]:
        raise RestoreMismatch(f"the shape of {short_list(wrong)} is wrong")


@dataclass(frozen=True)
class TrainingData:
    """The training split, with one row for each input. Large arrays are mapped from disk."""

    inputs: np.ndarray
    activations: np.ndarray
    """The clean edge's output."""
    public: np.ndarray
    """The public class. For several labels or a regression, it is a group of similar answers."""
    private: np.ndarray | None
    """−1 where a row has no private label."""
    targets: np.ndarray
    """What the cloud should answer: the true answers, or the clean network's class probabilities."""

    def __len__(self) -> int:
        return len(self.public)


@dataclass(frozen=True)
class Site:
    """Where a defence goes: a network at a cut, with no data."""

    network: Halves
    cut: Cut
    scenario: Scenario
    device: torch.device

    def defended_by(self, mechanism: Mechanism) -> Defence:
        """The defence that puts `mechanism` between the network's own halves. It leaves a text's padding alone."""
        if self.cut.masked:
            mechanism = KeepsPadding(mechanism)
        return Defence(self.network.edge, mechanism, self.network.cloud, masked=self.cut.masked)

    def keep_padding(self, sent: Tensor, activation: Tensor) -> Tensor:
        """Zero what is sent at a text's padding, as `defended_by` does. Use it on noise that is added in training."""
        return sent * token_mask(activation) if self.cut.masked else sent

    @cached_property
    def scoring(self) -> Scoring:
        """The loss and the utility of the scenario's task."""
        return scoring_of(self.scenario)


class Allowance(Protocol):
    """A run's budget, for a defence that spends it in one training. See `Settings.spends_budget`.

    Both methods give the share of the budget that a defence is charged, so one that keeps it spends at most 1.
    """

    points: float
    """The points of accuracy that may be lost."""

    def spent(self, defence: Defence) -> float:
        """Measure the share exactly as the run will judge it once `fit` has returned."""

    def estimate_spent(self, defence: Defence, queries: int) -> float:
        """Estimate the share from about this many queries, with other rows and other noise on each call."""


@dataclass(frozen=True)
class Problem(Site):
    """A site with the training split, which holds all the labels that a defence may see."""

    train: TrainingData
    seed: int = 0
    within_budget: Callable[[Defence], bool] | None = None
    """Says whether a defence keeps the budget on held-out rows. None if the run has no budget."""
    on_epoch: Callable[[float, float, Defence], None] = lambda epoch, fraction, defence: None
    """Call it with the epoch, the share of learning that is done, and the defence so far, to draw the live chart."""
    learn_once: Callable[[Callable[[], Arrays]], Arrays] = lambda learn: learn()
    """Runs learning that does not depend on the knob, or returns its result from a run that differed only in that."""
    effort: Effort = "standard"
    """How much work the user wants spent on learning. Let it scale only what the settings leave automatic."""
    budget: Allowance | None = None
    """The budget that `fit` is to spend itself. None unless the run has one and `Settings.spends_budget` is true."""
    unseen_inputs: np.ndarray | None = None
    """Inputs without labels that are not in the training split, for a defence that has a `white_box` twin."""

    @cached_property
    def rms(self) -> float:
        """The activation's root mean square. Measure noise in this unit, so that settings carry across networks."""
        activations = self.train.activations[:2048]
        if not self.cut.masked:
            return root_mean_square(activations) or 1.0
        share_of_tokens = float(map_all(token_mask, activations).double().mean())
        return root_mean_square(activations) / share_of_tokens**0.5

    def read(self, values: np.ndarray, rows: np.ndarray) -> Tensor:
        """These rows of one of `train`'s arrays, on the device. Bytes become values from 0 to 1."""
        return as_tensor(values.take(rows, 0), self.device)

    def cross_entropy(self, logits: Tensor, rows: np.ndarray) -> Tensor:
        """The task's loss on these rows of the training split. For a regression it is the mean squared error."""
        return self.scoring.loss(logits, self.read(self.train.targets, rows))


@dataclass(frozen=True)
class FitResult:
    """A learned defence, with what the report says of its learning. Only `defence` is required."""

    defence: Defence
    noise: Noise = field(default_factory=Noise)
    resolved: dict[str, Any] = field(default_factory=dict)
    """The values that were worked out for automatic settings. `build` is given these in their place."""
    shortfall: str | None = None
    """Why the defence's own checks do not count it as meeting the budget."""
    parameters: int = 0
    """How many numbers were trained."""
    edge_operations: int = 0
    """What the defence adds to the edge's work for each input. Negative if it moves work to the cloud."""
    edge_only_baseline: Callable[[], nn.Module] | None = None
    """Trains a head on the activation that costs the edge as much as the defence does, and needs no cloud."""
    maps: Arrays = field(default_factory=dict)
    """Pictures of the defence itself, each [height, width] in [0, 1]."""
    queries: int | None = None
    """How many inputs the network was asked to answer, if the defence learned from nothing but those answers."""
    importance: Callable[[Tensor], Tensor] | None = None
    """Scores each pixel of a batch of pictures, as [n, height, width]. The run compares this with other masks."""


class DefenceImplementation(Protocol):
    """The two functions behind a `Method`. A module can provide them, and so can an object.

    Example:
        class Halve:
            def build(self, site, settings):
                return site.defended_by(Dropout())

            def fit(self, problem, settings):
                return FitResult(self.build(problem, settings))
    """

    def build(self, site: Site, settings: Any) -> Defence:
        """Make the defence untrained, with the same layers and array names as `fit` gives it.

        Shredder loads a stored run or a bundle into the result. There is no data at that time.

        Args:
            site: The network and the cut.
            settings: An instance of the method's `Settings`, with the values that `fit` resolved.
        """

    def fit(self, problem: Problem, settings: Any) -> FitResult:
        """Learn the defence from the training split. The network's own halves must not be changed.

        Args:
            problem: The network, the cut and the training data.
            settings: An instance of the method's `Settings`.

        Raises:
            Diverged: If the loss stops being finite.
            ShredderError: If the defence cannot be used here. The user sees the message.
        """
