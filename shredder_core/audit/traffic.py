"""What crosses the network, and how noisy it is. The audit and the exported traffic file both come from here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from shredder_core.ml.batches import Rows, batches, map_all, map_batches
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism, Undo
from shredder_core.ml.randomness import seeded_generator
from shredder_core.scenarios.prepared_cut import PreparedCut
from shredder_core.system.cache import concatenate_batches

# An attacker can send its own inputs as often as it likes. It gets as many draws of each as make about this many
# values, within the two limits.
_ATTACK_VALUES = 6e7
_MIN_DRAWS = 2
_MAX_DRAWS = 4
# A value is wild if it is this many times the largest of a typical query.
_MAX_OUTLIER_RATIO = 100
_MAX_VALUE = 1e38


@dataclass(frozen=True)
class Traffic:
    """What is sent for the attack split and for the test split."""

    attack: np.ndarray
    """[draws × n, ...]: the whole attack split, once for each draw of the noise."""
    test: np.ndarray
    """[n, ...]: one draw."""

    def through(self, function: Callable[[Tensor], Tensor], device: torch.device | str = "cpu") -> "Traffic":
        """Return the traffic with `function` applied to each batch."""
        return Traffic(*(concatenate_batches(map_batches(function, rows, device)) for rows in (self.attack, self.test)))


@dataclass(frozen=True)
class TrafficView:
    """One view that an attacker has of a defence: the traffic it has stored, and the means to make more."""

    name: Literal["clean", "sent", "undone"]
    defence: Defence
    traffic: Traffic
    cloud_inputs: np.ndarray
    """Examples of what the defence's cloud half was trained on."""
    undo: Undo | None = None
    limit: float = math.inf
    """The attacker clips values beyond this, and reads NaN as 0, so that a few wild ones cannot blind it."""

    @classmethod
    def of(
        cls, name: Literal["clean", "sent"], defence: Defence, traffic: Traffic, cloud_inputs: np.ndarray
    ) -> "TrafficView":
        """Make the view of an attacker that sees what is sent."""
        row_peaks = map_all(lambda batch: batch.flatten(1).abs().amax(1), traffic.attack)
        is_finite = bool(row_peaks.isfinite().all())
        if not is_finite:
            row_peaks = map_all(lambda batch: batch.flatten(1).nan_to_num(0, 0, 0).abs().amax(1), traffic.attack)
        limit = min(_MAX_VALUE, _MAX_OUTLIER_RATIO * float(row_peaks[row_peaks > 0].median().nan_to_num(1)))
        if is_finite and row_peaks.max() <= limit:
            return cls(name, defence, traffic, cloud_inputs)
        clipped = traffic.through(lambda sent: _clip(sent, limit))
        cloud_inputs = _clip(torch.tensor(cloud_inputs), limit).numpy()
        return cls(name, defence, clipped, cloud_inputs, limit=limit)

    def undone_by(self, undo: Undo, device: torch.device) -> "TrafficView":
        """Return the view of the informed attacker, who first undoes whatever the mechanism stores."""
        return replace(self, name="undone", traffic=self.traffic.through(undo, device), undo=undo)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one query."""
        return self.traffic.test.shape[1:]

    def send(self, edge_outputs: Tensor, random: torch.Generator) -> Tensor:
        """Return what the attacker sees of a batch, with noise that is drawn afresh."""
        sent = self.defence.mechanism(edge_outputs, random)
        if self.limit < math.inf:
            sent = _clip(sent, self.limit)
        return self.undo(sent) if self.undo else sent


def _clip(values: Tensor, limit: float) -> Tensor:
    return values.nan_to_num().clamp_(-limit, limit)


def send(mechanism: Mechanism, rows: Rows, random: torch.Generator, device: torch.device, draws: int = 1) -> np.ndarray:
    """Return what a mechanism sends for all of `rows`, one whole draw after another."""
    return concatenate_batches(
        batch for _ in range(draws) for batch in map_batches(lambda clean: mechanism(clean, random), rows, device)
    )


def intercept(prepared: PreparedCut, defence: Defence, seed: int, *, draws: int | None = None) -> Traffic:
    """Send the attack split `draws` times and the test split once. By default, `draws` depends on the size."""
    attack = prepared.edge_outputs(defence, prepared.splits.attack)
    test = prepared.edge_outputs(defence, prepared.splits.test)
    if draws is None:
        affordable = max(_MIN_DRAWS, min(_MAX_DRAWS, round(_ATTACK_VALUES / math.prod(attack.shape))))
        draws = affordable if defence.mechanism.random else 1
    return Traffic(
        attack=send(defence.mechanism, attack, seeded_generator(seed, "attack traffic"), prepared.device, draws),
        test=send(defence.mechanism, test, seeded_generator(seed, "test traffic"), prepared.device),
    )


def inverse_snr(clean: Rows, sent: Rows) -> float | None:
    """Return Var(sent − clean) / E[clean²] over all elements of all rows, or None if `clean` is all zero."""
    sums = torch.zeros(3, dtype=torch.float64)
    for clean_batch, sent_batch in zip(batches(clean), batches(sent), strict=True):
        noise = sent_batch.double() - clean_batch
        sums += torch.stack([noise.sum(), noise.square().sum(), clean_batch.double().square().sum()])
    noise_mean, noise_power, signal_power = (sums / math.prod(clean.shape)).tolist()
    if signal_power == 0:
        return None
    return max(0.0, noise_power - noise_mean**2) / signal_power


def fresh_share(mechanism: Mechanism, clean: Rows, random: torch.Generator, device: torch.device) -> float | None:
    """Return the share of the noise's variance that is drawn afresh for each query, or None if there is no noise.

    The rest of the variance follows from what the mechanism stores.
    """
    activations = next(batches(clean, device))
    with torch.no_grad():
        first, second = mechanism.send_twice(activations, random)
    total_variance = float((first - activations).cpu().double().var())
    if total_variance == 0:
        return None
    fresh_variance = float((first - second).cpu().double().square().mean()) / 2
    return min(1.0, fresh_variance / total_variance)
