"""What every defence is given, and the three parts that it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shredder_core.errors import ShredderError
from shredder_core.ml.batches import Rows, as_tensor
from shredder_core.ml.modules import state_arrays
from shredder_core.ml.statistics import root_mean_square
from shredder_core.spec.report import Bound, Noise
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix


class Diverged(ShredderError):
    """Learning left the range of numbers."""


class Undo(ABC):
    """What an attacker who knows everything stored for a mechanism can do about it."""

    identified: float | None = None
    """How often the attacker works out which stored member was drawn."""

    @abstractmethod
    def __call__(self, sent: Tensor) -> Tensor:
        """An estimate of the clean activation."""


class Mechanism(ABC):
    """The random step between the edge and the cloud. It draws on the CPU, so a seed means one thing."""

    random: bool = True
    """False where the same activation is always sent the same way."""

    @abstractmethod
    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        """What is sent for a batch, with a draw of its own for each row."""

    def send_twice(self, activation: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Two sendings that share whatever is stored, and so differ only by what is fresh."""
        return self(activation, random), self(activation, random)

    def undo(self, activations: Rows, random: torch.Generator) -> Undo | None:
        """The informed attacker's tool, fitted on its own clean `activations`. None if nothing is stored."""
        return None

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        """Residuals whose squares say how unlikely `activation` makes what was seen, after `undo` if there is one."""
        return activation - seen

    def bound(self, fitting: Rows, held_out: Rows, random: torch.Generator, device: torch.device) -> Bound | None:
        """An upper bound on the information in one query, where the mechanism has one."""
        return None

    def arrays(self) -> Arrays:
        """All that must be stored to restore the mechanism."""
        return {}


class LearnedMechanism(nn.Module, Mechanism):
    """A mechanism with weights. Its `forward` takes the activation and the generator."""

    def arrays(self) -> Arrays:
        return state_arrays(self)


@dataclass(frozen=True)
class Halves:
    edge: nn.Module
    cloud: nn.Module


class Unchanged(Mechanism):
    random = False

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return activation


@dataclass(frozen=True)
class Defence:
    edge: nn.Module
    mechanism: Mechanism
    cloud: nn.Module
    same_representation: bool = True
    """Is what is sent still the network's own activation, disturbed? If not, it has no SNR."""

    def arrays(self, network: Halves) -> Arrays:
        """All that the defence adds to `network`. Weights that it only borrows are left out."""
        borrowed = {
            tensor.data_ptr() for half in (network.edge, network.cloud) for tensor in half.state_dict().values()
        }
        stored = self.mechanism.arrays()
        for name, half in (("edge", self.edge), ("cloud", self.cloud)):
            own = {key: value for key, value in half.state_dict().items() if value.data_ptr() not in borrowed}
            stored |= add_prefix(name, {key: value.cpu().numpy().copy() for key, value in own.items()})
        return stored

    def loaded(self, arrays: Arrays) -> "Defence":
        """This newly built defence, given the weights that `arrays` gave of a trained one."""
        rest = {name: array for name, array in arrays.items() if not name.startswith(("edge.", "cloud."))}
        for part, state in (
            (self.edge, select_prefix("edge", arrays)),
            (self.cloud, select_prefix("cloud", arrays)),
            (self.mechanism, rest),
        ):
            if isinstance(part, nn.Module):
                part.eval().requires_grad_(False)
                part.load_state_dict({name: torch.tensor(array) for name, array in state.items()}, strict=False)
        return self


@dataclass(frozen=True)
class TrainingData:
    inputs: np.ndarray
    activations: np.ndarray
    public: np.ndarray
    private: np.ndarray | None
    targets: np.ndarray
    """What the cloud should answer: the public labels, or the clean network's class probabilities."""

    def __len__(self) -> int:
        return len(self.public)


@dataclass(frozen=True)
class Site:
    """Where a defence goes."""

    network: Halves
    cut: Cut
    scenario: Scenario
    device: torch.device

    def defended_by(self, mechanism: Mechanism) -> Defence:
        return Defence(self.network.edge, mechanism, self.network.cloud)


@dataclass(frozen=True)
class Problem(Site):
    """What a defender may see: the training split. The hold-out is behind `within_budget` and `on_epoch`."""

    train: TrainingData
    seed: int = 0
    within_budget: Callable[[Defence], bool] | None = None
    """The hold-out gate. None without a budget."""
    on_epoch: Callable[[float, float, Defence], None] = lambda epoch, fraction, defence: None
    """Told of the defence as it stands while it is learned."""
    learn_once: Callable[[Callable[[], Arrays]], Arrays] = lambda learn: learn()
    """Runs learning that does not depend on the knob, or recalls it from a run that differed only in that."""

    @cached_property
    def rms(self) -> float:
        """The unit in which noise is measured, so that settings carry across networks."""
        return root_mean_square(self.train.activations[:2048]) or 1.0

    def read(self, values: np.ndarray, rows: np.ndarray) -> Tensor:
        return as_tensor(values.take(rows, 0), self.device)

    def utility(self, logits: Tensor, rows: np.ndarray) -> Tensor:
        """The cross-entropy of the cloud's answers to these rows of the training set."""
        return F.cross_entropy(logits, self.read(self.train.targets, rows))


@dataclass(frozen=True)
class FitResult:
    defence: Defence
    noise: Noise = field(default_factory=Noise)
    resolved: dict[str, Any] = field(default_factory=dict)
    """Settings that were automatic, as they were worked out."""
    shortfall: str | None = None
    """Why the defence's own gates do not count it as meeting the budget."""
    parameters: int = 0
    """How many numbers were trained."""
    edge_operations: int = 0
    """What the defence adds to the edge's work for each input. Negative where it takes work off."""
    edge_only_baseline: Callable[[], nn.Module] | None = None
    """Trains a head on the activation that costs the edge as much as the defence does, and needs no cloud."""
    maps: Arrays = field(default_factory=dict)
    """Pictures of the defence itself, [height, width] in [0, 1]."""


class Implementation(Protocol):
    def fit(self, problem: Problem, settings: Any) -> FitResult: ...

    def restore(self, site: Site, settings: Any, arrays: Arrays) -> Defence: ...
