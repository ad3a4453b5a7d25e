"""How time and memory grow with the size of the data, starting from an empty cache."""

import math
from typing import NamedTuple

import numpy as np

from benchmarks.processes import empty_store, measure_command, proportional_anonymous_bytes
from benchmarks.tables import markdown_grid
from shredder_core.system.paths import ASSETS

PICTURE_COUNTS = (7_000, 70_000, 700_000)


class Costs(NamedTuple):
    """What it takes to add a data set and to make one run on it."""

    add_seconds: float
    add_megabytes: float
    run_seconds: float
    run_megabytes: float


UNITS = ("s", "MB", "s", "MB")


def growing_data() -> str:
    """Measure the costs at each size, with the factor by which each has grown since the previous size."""
    rows = []
    previous = None
    for count in PICTURE_COUNTS:
        costs = _measure(count)
        cells = [f"{cost:,.0f} {unit}" for cost, unit in zip(costs, UNITS, strict=True)]
        if previous is not None:
            factors = np.divide(costs, previous)
            cells = [f"{cell} (×{factor:.2f})" for cell, factor in zip(cells, factors, strict=True)]
        rows.append([f"{count:,}", *cells])
        previous = costs
    return markdown_grid(["Pictures", "`shredder add`", "Its memory", "`shredder run`", "Its memory"], rows)


def _measure(count: int) -> Costs:
    """Add `count` pictures with LeNet's weights to an empty store, and make a default run."""
    with empty_store() as home:
        data = home / "digits.npz"
        np.savez(data, allow_pickle=False, **_digits(count))
        model = ("--network", "lenet", "--weights", ASSETS / "weights" / "lenet-mnist.safetensors")
        add = measure_command(
            "add", "digits", "--data", data, *model, "--group", "high=6,7,8,9", memory_of=proportional_anonymous_bytes
        )
        run = measure_command("run", "digits", memory_of=proportional_anonymous_bytes)
    return Costs(add.seconds, add.peak_bytes / 1e6, run.seconds, run.peak_bytes / 1e6)


def _digits(count: int) -> dict[str, np.ndarray]:
    """Return `count` labelled pictures: MNIST, followed by shifted copies of it.

    The copies would put near-duplicates into different splits, so no privacy figure may be read from this data.
    """
    with np.load(ASSETS / "mnist" / "mnist.npz") as mnist:
        pictures = np.concatenate([mnist["x_train"], mnist["x_test"]])
        labels = np.concatenate([mnist["y_train"], mnist["y_test"]])
    copies = math.ceil(count / len(pictures))
    shifted = [np.roll(pictures, shift=(copy % 3, copy // 3), axis=(1, 2)) for copy in range(copies)]
    return {"x": np.concatenate(shifted)[:count], "y": np.tile(labels, copies)[:count]}
