"""Putting similar masks into groups, which stand in for classes when rows are stratified and floors are measured."""

import numpy as np

from shredder_core.errors import ShredderError

# Masks are compared on a grid of at most this side.
_GROUPING_SIDE = 16


def group_masks(masks: np.ndarray, count: int) -> tuple[list[str], np.ndarray]:
    """Put masks whose objects cover similar pixels into at most `count` groups. Returns their names and numbers."""
    from sklearn.cluster import KMeans  # slow to import

    rows, columns = (-(-side // _GROUPING_SIDE) for side in masks.shape[1:])
    coarse = (masks[:, ::rows, ::columns] > 0).reshape(len(masks), -1)
    count = min(count, len(np.unique(coarse, axis=0)))
    if count < 2:
        raise ShredderError(
            "The masks are all alike, so there is nothing to answer. Check that they are the right ones."
        )
    groups = KMeans(count, n_init=1, random_state=0).fit_predict(coarse.astype(float))
    return [f"masks of group {number}" for number in range(1, count + 1)], groups.astype(np.int64)
