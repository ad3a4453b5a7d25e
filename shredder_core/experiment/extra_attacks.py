"""Attacks on a finished run that cost too much to make every time."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from shredder_core.ml.defence import Mechanism, Undo

Progress = Callable[[str, float], None]
# Queries are averaged up to 64 at a time, or fewer where that would draw more values than this.
_QUERIES, _MAX_VALUES = (1, 4, 16, 64), 2e9


@dataclass(frozen=True)
class Averaged(Mechanism):
    """What an attacker has once one input has been sent so many times: the mean of the queries, each undone."""

    inner: Mechanism
    help: Undo | None
    queries: int

    def __call__(self, activation: Tensor, random: torch.Generator) -> Tensor:
        sent = (self.inner(activation, random) for _ in range(self.queries))
        return (
            sum(map(self.help, sent) if self.help else sent, torch.zeros((), device=activation.device)) / self.queries
        )
