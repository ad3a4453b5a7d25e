"""The embedded copy of MNIST, resized to LeNet's 32×32."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from PIL import Image

from shredder_core.data.splits import Split, Splits, divide
from shredder_core.system.cache import cached_rows
from shredder_core.system.digest import digest
from shredder_core.system.paths import ASSETS

CREDIT = "MNIST, by LeCun, Cortes and Burges (CC BY-SA 3.0)"
SIDE = 32
_FILE = ASSETS / "mnist" / "mnist.npz"


def _resized(array: str, rows: np.ndarray) -> Iterator[np.ndarray]:
    with np.load(_FILE) as archive:
        pictures = archive[array][rows]
    larger = [Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for picture in pictures]
    yield np.stack([np.asarray(picture) for picture in larger])[:, None]


def digits() -> Splits:
    """Public label: the digit. No private label."""
    with np.load(_FILE) as archive:
        labels = {part: archive[f"y_{part}"].astype(np.int64) for part in ("train", "test")}
    places = {name: ("train", rows) for name, rows in divide(labels["train"]).items()}
    # MNIST's test set is ordered by writer, so its first rows would not stand for the whole.
    places["test"] = ("test", np.random.default_rng(0).permutation(len(labels["test"])))
    splits = {}
    for name, (part, rows) in places.items():
        key = digest(_file_key(), SIDE, part, rows.tobytes())
        splits[name] = Split(cached_rows(key, len(rows), partial(_resized, f"x_{part}", rows)), labels[part][rows])
    return Splits(**splits)


def above_five() -> Splits:
    """Public label: is the digit above 5? Private label: the digit."""
    return Splits(
        **{
            name: Split(split.inputs, (split.public > 5).astype(np.int64), split.public)
            for name, split in digits().named().items()
        }
    )


@cache
def _file_key() -> str:
    return digest(_FILE.read_bytes())
