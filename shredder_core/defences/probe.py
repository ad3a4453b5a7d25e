"""A mechanism's output for fixed input and fixed draws.

It is stored with every run and bundle. Comparing it after loading shows that the same mechanism came back, where
matching array names alone would miss changed code or a changed setting.
"""

import math

import numpy as np
import torch
from torch import Tensor

from shredder_core.defences.shared.grid import SendsOnGrid
from shredder_core.ml.defence import Defence
from shredder_core.ml.mechanism import Mechanism, unwrapped
from shredder_core.ml.randomness import seeded_generator
from shredder_core.system.arrays import Arrays

MECHANISM_PROBE = "mechanism_probe"
"""The prefix of the probe's arrays, in a run's file and in a bundle's edge."""
HALVES_PROBE = "halves_probe"
"""The prefix of a second probe in the run of a plug-in, whose code for an edge or a cloud may change too."""
_MAX_VALUES = 1024
_TOLERANCE = 5e-3  # A GPU's convolutions differ from a CPU's by about 1e-3.


def probe_input(shape: tuple[int, ...], dtype: str = "float32") -> Tensor:
    """Two made-up rows of `shape`. Stored bundles depend on these values."""
    values = (np.arange(2 * math.prod(shape)) * 37 % 101 / 100).reshape(2, *shape)
    return torch.from_numpy((values if dtype == "float32" else values.round()).astype(dtype))


@torch.no_grad()
def probe_mechanism(mechanism: Mechanism, shape: tuple[int, ...], device: torch.device) -> Arrays:
    """Send three rows of `shape`, and keep a sample of what comes out."""
    first, second = probe_input(shape).to(device)
    # Noise that is small beside ordinary values shows in a row of zeros, and clipping in a row of large values.
    activation = torch.stack([first, torch.zeros_like(first), 100 * (second - 0.5)])
    return {"shape": np.array(shape), "sent": _sample(mechanism(activation, seeded_generator(0, "probe")))}


def mechanism_matches(mechanism: Mechanism, stored: Arrays, device: torch.device) -> bool:
    """Return whether the mechanism sends what `probe_mechanism` once recorded."""
    if stored.keys() != {"shape", "sent"}:
        return False
    sent = probe_mechanism(mechanism, tuple(stored["shape"].tolist()), device)["sent"]
    # Another processor may round a value to the next point of a grid, and release 1's probes were not rounded at all.
    inner = unwrapped(mechanism)
    slack = inner.grid_step if isinstance(inner, SendsOnGrid) else 0
    return rows_are_close(sent, stored["sent"], slack)


@torch.no_grad()
def probe_halves(defence: Defence, inputs: Tensor) -> Arrays:
    """Keep a sample of the edge's output for `inputs`, and of the cloud's for made-up rows."""
    activation = defence.edge(inputs)
    sent_shape = tuple(defence.mechanism(activation, seeded_generator(0, "probe")).shape[1:])
    return {"edge": _sample(activation), "cloud": _sample(defence.cloud(probe_input(sent_shape).to(inputs.device)))}


def halves_match(defence: Defence, stored: Arrays, inputs: Tensor) -> bool:
    """Return whether the edge and the cloud compute what `probe_halves` once recorded."""
    found = probe_halves(defence, inputs)
    return all(name in stored and rows_are_close(rows, stored[name]) for name, rows in found.items())


def _sample(rows: Tensor) -> np.ndarray:
    values = rows.flatten(1)
    return values[:, :: math.ceil(values.shape[1] / _MAX_VALUES)].cpu().numpy().copy()


def rows_are_close(found: np.ndarray, expected: np.ndarray, slack: float = 0) -> bool:
    """Is each row of `found` within rounding error of that row of `expected`, once each value is allowed `slack`?"""
    if found.shape != expected.shape:
        return False
    found, expected = (np.nan_to_num(rows.reshape(len(rows), -1)).astype(np.float64) for rows in (found, expected))
    errors = (np.abs(found - expected) - slack).clip(min=0)
    return bool((np.linalg.norm(errors, axis=1) <= _TOLERANCE * np.linalg.norm(expected, axis=1)).all())
