"""MNIST's digits at random places on a larger picture, among pieces of other digits.

The mask is a disc round the digit. A mask of its strokes would itself show which digit it is, and then no defence could
hide that.
"""

import numpy as np

from shredder_core.data import mnist
from shredder_core.data.splits import Split, Splits, split_learning_rows

SIDE = 48
CREDIT = f"Generated from {mnist.CREDIT}"
PLACES = tuple(f"{row} {column}" for row in ("top", "middle", "bottom") for column in ("left", "centre", "right"))
"""The public classes: which ninth of its range the disc lies in."""

_SIZES = {"train": 8000, "holdout": 1000, "attack": 4000, "test": 1500}
_DIGIT_SIDE = 28
_RADIUS = 11
_MARGIN = _DIGIT_SIDE // 2 - _RADIUS
_POSITIONS = SIDE - 2 * _RADIUS + 1
_PIECES = 10
_PIECE_SIDE = 7
# A piece comes from the middle of its digit, where the ink is.
_PIECE_CORNERS = (6, 16)


def splits() -> Splits:
    """Generate the four splits. Each takes its digits and its clutter from MNIST's split of the same name."""
    with np.load(mnist.ARCHIVE) as archive:
        pictures, digits = archive["x_train"], archive["y_train"].astype(np.int64)
        sources = {name: (pictures[rows], digits[rows]) for name, rows in split_learning_rows(digits).items()}
        sources["test"] = (archive["x_test"], archive["y_test"].astype(np.int64))
    random = np.random.default_rng(0)
    return Splits(**{name: _generate(*sources[name], count, random) for name, count in _SIZES.items()})


def _generate(pictures: np.ndarray, digits: np.ndarray, count: int, random: np.random.Generator) -> Split:
    chosen = random.permutation(len(digits))[:count]
    corners = random.integers(0, _POSITIONS, (count, 2))  # of the square round the disc
    offsets = np.arange(SIDE) + 0.5 - (corners + _RADIUS)[..., None]  # [n, 2, side]
    masks = offsets[:, 0, :, None] ** 2 + offsets[:, 1, None, :] ** 2 <= _RADIUS**2

    # A digit's own blank border may reach over the picture's edge.
    padded = np.zeros((count, SIDE + 2 * _MARGIN, SIDE + 2 * _MARGIN), np.uint8)
    padded[_squares(np.arange(count), corners, _DIGIT_SIDE)] = pictures[chosen]
    inputs = np.maximum(padded[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN], _clutter(pictures, count, random) * ~masks)
    thirds = 3 * corners // _POSITIONS
    return Split(inputs[:, None], 3 * thirds[:, 0] + thirds[:, 1], digits[chosen], targets=masks.astype(np.int8))


def _clutter(pictures: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    clutter = np.zeros((count, SIDE, SIDE), np.uint8)
    for _ in range(_PIECES):
        sources = random.integers(0, len(pictures), count)
        pieces = pictures[_squares(sources, random.integers(*_PIECE_CORNERS, (count, 2)), _PIECE_SIDE)]
        places = _squares(np.arange(count), random.integers(0, SIDE - _PIECE_SIDE + 1, (count, 2)), _PIECE_SIDE)
        clutter[places] = np.maximum(clutter[places], pieces)
    return clutter


def _squares(rows: np.ndarray, corners: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the index of one square in each of these rows of an array of pictures."""
    ranges = corners[..., None] + np.arange(side)
    return rows[:, None, None], ranges[:, 0, :, None], ranges[:, 1, None, :]
