"""The random step of a defence, between the edge and the cloud."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from shredder_core.ml.batches import Rows
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.spec.figures import Bound
from shredder_core.system.arrays import Arrays


class Undo(ABC):
    """The informed attacker's first step: removing what it can of a mechanism, knowing all that is stored for it."""

    identified: float | None = None
    """For a mechanism that picks one of several stored members: how often the attacker works out which."""

    @abstractmethod
    def __call__(self, sent: Tensor) -> Tensor:
        """Estimate the clean activations of a batch that was sent."""

    def of_part(self, sent: Tensor, is_present: Tensor) -> Tensor:
        """Do the same when only some of the values were sent, as for a text that is followed by padding."""
        return self(sent)


class Mechanism(ABC):
    """Turns the edge's output into what is sent. Only `__call__` is required.

    Take every random number from `uniform`, `normal` or `exponential`, passing on the generator. Runs are then
    repeatable, a deployed edge draws cryptographic noise, and the mechanism can be exported to ONNX. A mechanism that
    holds weights or fitted values is easier to write as a `LearnedMechanism`.

    Example:
        class Dropout(Mechanism):
            def __call__(self, activation, random):
                return activation * (uniform(activation.shape, random).to(activation.device) > 0.5)
    """

    random: bool = True
    """False if the same activation is always sent in the same way."""
    draws_on_device: bool = False
    """True if it also accepts a generator on the activation's device, which spares a GPU from waiting for the CPU."""

    @abstractmethod
    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        """Return what is sent for a batch, with a new draw for each row. It must not change `activation`."""

    def send_twice(self, activation: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Send a batch twice with the same stored values, so that the two differ only by their fresh noise."""
        return self(activation, random), self(activation, random)

    def undo(self, activations: Rows, random: torch.Generator) -> Undo | None:
        """Fit the informed attacker's `Undo` on its own clean activations. None if nothing stored can help it."""
        return None

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        """For likelihood maximisation: values whose squares say how unlikely `activation` makes what was seen.

        `seen` has been through `undo`, if there is one.
        """
        return activation - seen

    def bound(self, fitting: Rows, held_out: Rows, random: torch.Generator, device: torch.device) -> Bound | None:
        """An upper bound on the information in one query, if the mechanism has one.

        It may fit a density to the activations `fitting`, and must be evaluated on `held_out`.
        """
        return None

    def arrays(self) -> Arrays:
        """Everything that must be stored for the mechanism, by name."""
        return {}

    def with_arrays(self, arrays: Arrays) -> "Mechanism":
        """The mechanism with the values that `arrays` once returned. It may change this one and return it."""
        return self


class LearnedMechanism(nn.Module, Mechanism):
    """A mechanism whose parameters and buffers are stored and restored for it.

    Write `forward(activation, random)` in place of `__call__`. A plain attribute is not stored, so keep anything
    that `fit` works out in a parameter or a buffer.
    """

    def arrays(self) -> Arrays:
        return state_arrays(self)

    def with_arrays(self, arrays: Arrays) -> Mechanism:
        load_arrays(self, arrays)
        return self


class WrappedMechanism(Mechanism):
    """Changes what another mechanism sends in a way that adds no information, and is otherwise the same."""

    inner: Mechanism

    @abstractmethod
    def after(self, sent: Tensor, activation: Tensor) -> Tensor:
        """Return what is sent, given what `inner` made of `activation`."""

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.inner.random

    @property
    def draws_on_device(self) -> bool:  # type: ignore[override]
        return self.inner.draws_on_device

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return self.after(self.inner(activation, random), activation)

    def send_twice(self, activation: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        first, second = self.inner.send_twice(activation, random)
        return self.after(first, activation), self.after(second, activation)

    def undo(self, activations: Rows, random: torch.Generator) -> Undo | None:
        return self.inner.undo(activations, random)

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return self.inner.residuals(activation, seen)

    def bound(self, fitting: Rows, held_out: Rows, random: torch.Generator, device: torch.device) -> Bound | None:
        return self.inner.bound(fitting, held_out, random, device)

    def arrays(self) -> Arrays:
        return self.inner.arrays()


def unwrapped(mechanism: Mechanism) -> Mechanism:
    """Return the defence's own mechanism, without any wrappers."""
    return unwrapped(mechanism.inner) if isinstance(mechanism, WrappedMechanism) else mechanism


class Unchanged(Mechanism):
    """Sends the edge's output as it is."""

    random = False

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return activation
