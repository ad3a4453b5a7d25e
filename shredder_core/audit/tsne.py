"""t-SNE of what a run sends."""

import numpy as np
from sklearn.manifold import TSNE


def tsne(points: np.ndarray) -> np.ndarray:
    """[n, 2]. A code of one or two values is drawn as it is, since t-SNE could only distort it."""
    if points.shape[1] <= 2 or not points.std():
        spread = np.random.default_rng(0).random((len(points), 2))
        return np.hstack([points, spread])[:, :2]
    return TSNE(perplexity=min(30, (len(points) - 1) / 3), random_state=0, max_iter=500).fit_transform(
        points / points.std()
    )
