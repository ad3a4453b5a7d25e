"""A mechanism's output for fixed input and fixed draws.

It is stored with every run and bundle. Comparing it after loading shows that the same mechanism came back, where
matching array names alone would miss changed code or a changed setting.
"""

import math

import numpy as np
import torch

from shredder_core.ml.mechanism import Mechanism
from shredder_core.ml.randomness import seeded_generator
from shredder_core.system.arrays import Arrays

MECHANISM_PROBE = "mechanism_probe"
"""The prefix of the probe's arrays, in a run's file and in a bundle's edge."""
_MAX_VALUES = 1024
_TOLERANCE = 5e-3  # A GPU's convolutions differ from a CPU's by about 1e-3.


def probe_input(shape: tuple[int, ...], dtype: str = "float32") -> torch.Tensor:
    """Two made-up rows of `shape`. Stored bundles depend on these values."""
    values = (np.arange(2 * math.prod(shape)) * 37 % 101 / 100).reshape(2, *shape)
    return torch.from_numpy((values if dtype == "float32" else values.round()).astype(dtype))


@torch.no_grad()
def probe_mechanism(mechanism: Mechanism, shape: tuple[int, ...], device: torch.device) -> Arrays:
    """Send two rows of `shape`, and keep a sample of what comes out."""
    activation = probe_input(shape).to(device)
    activation[1] = 0  # Noise that is small beside the first row still shows in a row of zeros.
    sent = mechanism(activation, seeded_generator(0, "probe")).flatten(1)
    stride = math.ceil(sent.shape[1] / _MAX_VALUES)
    return {"shape": np.array(shape), "sent": sent[:, ::stride].cpu().numpy().copy()}


def matches_probe(mechanism: Mechanism, stored: Arrays, device: torch.device) -> bool:
    """Does the mechanism send what `probe_mechanism` once recorded?"""
    sent = probe_mechanism(mechanism, tuple(stored["shape"].tolist()), device)["sent"]
    return rows_are_close(sent, stored["sent"])


def rows_are_close(found: np.ndarray, expected: np.ndarray) -> bool:
    """Is each row of `found` within rounding error of that row of `expected`?"""
    if found.shape != expected.shape:
        return False
    found, expected = (np.nan_to_num(rows.reshape(len(rows), -1)).astype(np.float64) for rows in (found, expected))
    return bool((np.linalg.norm(found - expected, axis=1) <= _TOLERANCE * np.linalg.norm(expected, axis=1)).all())
