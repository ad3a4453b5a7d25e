"""Rounding what is sent to the precision in which it crosses the network: float32, float16 or 8 bits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism, WrappedMechanism
from shredder_core.ml.padding import token_mask
from shredder_core.spec.precision import Precision


def pack(sent: Tensor, precision: Precision, *, masked: bool = False) -> dict[str, Tensor]:
    """Convert a batch to the named tensors that cross the network.

    In 8 bits, each query is rounded to 256 even levels between its least and greatest values, which are sent too. If
    it is `masked`, a byte for each token says whether that is part of the text.
    """
    if masked:
        return pack(sent, precision) | {"mask": token_mask(sent)[:, 0].to(torch.uint8)}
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
    if "range" in parts:
        lowest, step = _levels(parts["range"])
        sent = (sent.flatten(1) * step + lowest).view(sent.shape)
    return sent * (parts["mask"][:, None] != 0) if "mask" in parts else sent


def round_to_precision(sent: Tensor, precision: Precision, *, masked: bool = False) -> Tensor:
    """Return a batch as the cloud receives it."""
    return unpack(pack(sent, precision, masked=masked))


def with_precision(defence: Defence, precision: Precision) -> Defence:
    """Return the defence with a mechanism that rounds all it sends."""
    if precision == "float32":
        return defence
    return replace(defence, mechanism=_RoundedMechanism(defence.mechanism, precision, defence.masked))


class _Levels(NamedTuple):
    """The 256 levels of each query in 8 bits."""

    lowest: Tensor  # [n, 1]
    step: Tensor  # [n, 1]


def _levels(ranges: Tensor) -> _Levels:
    lowest, highest = ranges.split(1, 1)
    return _Levels(lowest, ((highest - lowest) / 255).clamp_min(1e-30))


@dataclass(frozen=True)
class _RoundedMechanism(WrappedMechanism):
    """Rounds what another mechanism sends, and is otherwise the same."""

    inner: Mechanism
    precision: Precision
    masked: bool

    def after(self, sent: Tensor, activation: Tensor) -> Tensor:
        return round_to_precision(sent, self.precision, masked=self.masked)
