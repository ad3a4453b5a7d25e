"""The embedded copy of MNIST, resized to LeNet's 32×32."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from shredder_core.data.splits import Split, Splits, split_learning_rows
from shredder_core.system.cache import cached_rows
from shredder_core.system.digest import digest, file_digest
from shredder_core.system.paths import ASSETS

CREDIT = "MNIST, by LeCun, Cortes and Burges (CC BY-SA 3.0)"
SIDE = 32
ARCHIVE = ASSETS / "mnist" / "mnist.npz"


def digits() -> Splits:
    """Return MNIST with the digit as the public label, and no private label."""
    with np.load(ARCHIVE) as archive:
        train_labels = archive["y_train"].astype(np.int64)
        test_labels = archive["y_test"].astype(np.int64)
    splits = {
        name: load_split(ARCHIVE, "train", rows, train_labels)
        for name, rows in split_learning_rows(train_labels).items()
    }
    # MNIST's test set is ordered by writer, so unshuffled its first rows would not stand for the whole.
    test_rows = np.random.default_rng(0).permutation(len(test_labels))
    return Splits(**splits, test=load_split(ARCHIVE, "test", test_rows, test_labels))


def above_five() -> Splits:
    """Return MNIST with "is the digit above 5?" as the public label, and the digit as the private one."""
    splits = {
        name: Split(split.inputs, public=(split.public > 5).astype(np.int64), private=split.public)
        for name, split in digits().named().items()
    }
    return Splits(**splits)


def load_split(archive: Path, part: str, rows: np.ndarray, labels: np.ndarray) -> Split:
    """Return these rows of the train or test part of an archive like MNIST's. The resized pictures are cached."""
    key = digest(file_digest(archive), SIDE, part, rows.tobytes())
    return Split(cached_rows(key, len(rows), partial(_resized_batches, archive, part, rows)), labels[rows])


def _resized_batches(archive: Path, part: str, rows: np.ndarray) -> Iterator[np.ndarray]:
    with np.load(archive) as arrays:
        pictures = arrays[f"x_{part}"][rows]
    resized = [Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for picture in pictures]
    yield np.stack([np.asarray(picture) for picture in resized])[:, None]  # [n, 1, 32, 32]
