"""What crosses the network. The audit and the export both take it from here, so they see the same bytes."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from shredder_core.ml.batches import Rows, batches, map_batches
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.system.cache import concatenate_batches

# An attacker can send its own inputs as often as it likes. It gets this many draws of each, by size.
_MAX_DRAWS, _MIN_DRAWS, _DRAWN_VALUES = 4, 2, 6e7


@dataclass(frozen=True)
class Traffic:
    attack: np.ndarray
    """[draws × n, *shape]: the whole attack split, once for each draw."""
    test: np.ndarray


def send(mechanism: Mechanism, rows: Rows, random: torch.Generator, device: torch.device, draws: int = 1) -> np.ndarray:
    return concatenate_batches(
        batch for _ in range(draws) for batch in map_batches(lambda clean: mechanism(clean, random), rows, device)
    )


def intercept(prepared: PreparedCut, defence: Defence, seed: int, *, draws: int | None = None) -> Traffic:
    attack, test = (prepared.through_edge(defence, split) for split in (prepared.splits.attack, prepared.splits.test))
    affordable = max(_MIN_DRAWS, min(_MAX_DRAWS, round(_DRAWN_VALUES / math.prod(attack.shape))))
    draws = draws or (affordable if defence.mechanism.random else 1)
    return Traffic(
        send(defence.mechanism, attack, seeded_generator(seed, "attack traffic"), prepared.device, draws),
        send(defence.mechanism, test, seeded_generator(seed, "test traffic"), prepared.device),
    )


def inverse_snr(clean: Rows, sent: Rows) -> float | None:
    """Var(sent − clean) / E[clean²], over all elements of all rows."""
    sums = torch.zeros(3, dtype=torch.float64)
    for before, after in zip(batches(clean), batches(sent), strict=True):
        noise = after.double() - before
        sums += torch.stack([noise.sum(), noise.square().sum(), before.double().square().sum()])
    mean, square, signal = (sums / math.prod(clean.shape)).tolist()
    return max(0.0, square - mean**2) / signal if signal else None


def fresh_share(mechanism: Mechanism, clean: Rows, random: torch.Generator, device: torch.device) -> float | None:
    """The share of the noise's variance that is new on each query. The rest follows from what is stored."""
    activation = next(batches(clean, device))
    with torch.no_grad():
        first, second = mechanism.send_twice(activation, random)
    total = float((first - activation).cpu().double().var())
    return min(1.0, float((first - second).cpu().double().square().mean()) / 2 / total) if total else None
