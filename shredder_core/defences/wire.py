"""Rounding what is sent to the precision in which it crosses the network: float32, float16 or 8 bits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from shredder_core.ml.batches import Rows
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism, Undo
from shredder_core.spec.precision import Precision
from shredder_core.spec.report import Bound
from shredder_core.system.arrays import Arrays


def pack(sent: Tensor, precision: Precision) -> dict[str, Tensor]:
    """Convert a batch to the named tensors that cross the network.

    In 8 bits, each query is rounded to 256 even levels between its least and greatest values, which are sent too.
    """
    if precision == "float16":
        largest = torch.finfo(torch.float16).max
        return {"sent": sent.clamp(-largest, largest).half()}
    if precision == "8-bit":
        ranges = torch.stack(list(sent.flatten(1).aminmax(dim=1)), 1)  # [n, 2]
        lowest, step = _levels(ranges)
        return {"sent": ((sent.flatten(1) - lowest) / step).round().to(torch.uint8).view(sent.shape), "range": ranges}
    return {"sent": sent}


def unpack(parts: Mapping[str, Tensor]) -> Tensor:
    """Convert what `pack` returned back to a batch of float32."""
    sent = parts["sent"].float()
    if "range" not in parts:
        return sent
    lowest, step = _levels(parts["range"])
    return (sent.flatten(1) * step + lowest).view(sent.shape)


def round_to_precision(sent: Tensor, precision: Precision) -> Tensor:
    """Return a batch as the cloud receives it."""
    return unpack(pack(sent, precision))


def with_precision(defence: Defence, precision: Precision) -> Defence:
    """Return the defence with a mechanism that rounds all it sends."""
    if precision == "float32":
        return defence
    return replace(defence, mechanism=_RoundedMechanism(defence.mechanism, precision))


class _Levels(NamedTuple):
    """The 256 levels of each query in 8 bits."""

    lowest: Tensor  # [n, 1]
    step: Tensor  # [n, 1]


def _levels(ranges: Tensor) -> _Levels:
    lowest, highest = ranges.split(1, 1)
    return _Levels(lowest, ((highest - lowest) / 255).clamp_min(1e-30))


@dataclass(frozen=True)
class _RoundedMechanism(Mechanism):
    """Rounds what another mechanism sends, and is otherwise the same."""

    inner: Mechanism
    precision: Precision

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.inner.random

    @property
    def draws_on_device(self) -> bool:  # type: ignore[override]
        return self.inner.draws_on_device

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        return round_to_precision(self.inner(activation, random), self.precision)

    def send_twice(self, activation: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
        first, second = self.inner.send_twice(activation, random)
        return round_to_precision(first, self.precision), round_to_precision(second, self.precision)

    def undo(self, activations: Rows, random: torch.Generator) -> Undo | None:
        return self.inner.undo(activations, random)

    def residuals(self, activation: Tensor, seen: Tensor) -> Tensor:
        return self.inner.residuals(activation, seen)

    def bound(self, fitting: Rows, held_out: Rows, random: torch.Generator, device: torch.device) -> Bound | None:
        return self.inner.bound(fitting, held_out, random, device)  # rounding cannot add information

    def arrays(self) -> Arrays:
        return self.inner.arrays()
