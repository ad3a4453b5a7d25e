"""A t-SNE embedding of what a run sends."""

import numpy as np
from sklearn.manifold import TSNE

_MAX_PERPLEXITY = 30


def tsne(points: np.ndarray) -> np.ndarray:
    """Embed [n, features] points as [n, 2]. Points of one or two features keep their values."""
    if points.shape[1] <= 2 or not points.std():
        # A single feature gets a random second axis, so that its points do not hide each other.
        random_axes = np.random.default_rng(0).random((len(points), 2))
        return np.hstack([points, random_axes])[:, :2]
    perplexity = min(_MAX_PERPLEXITY, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, random_state=0, max_iter=500).fit_transform(points / points.std())
