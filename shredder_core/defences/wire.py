"""The precision in which values cross the network."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from shredder_core.ml.batches import Rows
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism, Undo
from shredder_core.spec.precision import Precision
from shredder_core.spec.report import Bound
from shredder_core.system.arrays import Arrays


def pack(sent: Tensor, precision: Precision) -> dict[str, Tensor]:
    """What crosses the network. In 8 bits, each query's values take 256 even steps from its least to its greatest."""
    if precision == "float16":
        most = torch.finfo(torch.float16).max
        return {"sent": sent.clamp(-most, most).half()}
    if precision == "8-bit":
        ends = torch.stack(list(sent.flatten(1).aminmax(dim=1)), 1)
        low, step = _steps(ends)
        return {"sent": ((sent.flatten(1) - low) / step).round().to(torch.uint8).view(sent.shape), "range": ends}
    return {"sent": sent}


def unpack(parts: Mapping[str, Tensor]) -> Tensor:
    sent = parts["sent"].float()
    if "range" not in parts:
        return sent
    low, step = _steps(parts["range"])
    return (sent.flatten(1) * step + low).view(sent.shape)


def _steps(ends: Tensor) -> tuple[Tensor, Tensor]:
    low, high = ends.split(1, 1)
    return low, ((high - low) / 255).clamp_min(1e-30)


def round_to_precision(sent: Tensor, precision: Precision) -> Tensor:
    """What arrives."""
    return unpack(pack(sent, precision))


@dataclass(frozen=True)
class _Rounded(Mechanism):
    inner: Mechanism
    precision: Precision

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.inner.random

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


def with_precision(defence: Defence, precision: Precision) -> Defence:
    return defence if precision == "float32" else replace(defence, mechanism=_Rounded(defence.mechanism, precision))
