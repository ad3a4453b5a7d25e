"""Time and memory as the data grows tenfold, from an empty cache."""

import numpy as np

from benchmarks.processes import fresh_home, measured
from benchmarks.tables import table
from shredder_core.system.paths import ASSETS

SIZES = (7_000, 70_000, 700_000)


def _digits(count: int) -> dict[str, np.ndarray]:
    """MNIST, and beyond its size shifted copies of it. Only times are read from these, never a privacy figure."""
    with np.load(ASSETS / "mnist" / "mnist.npz") as mnist:
        x, y = (np.concatenate([mnist[f"{name}_train"], mnist[f"{name}_test"]]) for name in "xy")
    copies = range(-(-count // len(x)))
    shifted = [np.roll(x, (copy % 3, copy // 3), (1, 2)) for copy in copies]
    return {"x": np.concatenate(shifted)[:count], "y": np.tile(y, len(copies))[:count]}


def tenfold() -> str:
    rows, before = [], None
    for count in SIZES:
        with fresh_home() as home:
            np.savez(home / "digits.npz", allow_pickle=False, **_digits(count))
            model = "--network", "lenet", "--weights", ASSETS / "weights" / "lenet-mnist.safetensors"
            added = measured(
                "add", "digits", "--data", home / "digits.npz", *model, "--group", "high=6,7,8,9", apportioned=True
            )
            ran = measured("run", "digits", apportioned=True)
        now = np.array([added[1], added[2] / 1e6, ran[1], ran[2] / 1e6])
        cells = [f"{value:,.0f} {unit}" for value, unit in zip(now, ["s", "MB"] * 2, strict=True)]
        if before is not None:
            cells = [f"{cell} (×{ratio:.2f})" for cell, ratio in zip(cells, now / before, strict=True)]
        rows.append([f"{count:,}", *cells])
        before = now
    return table(["Pictures", "`shredder add`", "Its memory", "`shredder run`", "Its memory"], rows)
