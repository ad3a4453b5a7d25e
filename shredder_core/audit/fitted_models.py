"""Two classifiers that are fitted in one go rather than trained: a linear one, and a forest of extra trees.

Each is given whole draws of the attack split, and returns a function from a batch of what is sent to class scores in
which all classes count the same.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shredder_core.audit.private_label import PrivateLabel
from shredder_core.audit.traffic import TrafficView
from shredder_core.data.splits import take_rows
from shredder_core.ml.batches import as_tensor, batch_slices, map_all
from shredder_core.ml.layers import ChannelStatistics
from shredder_core.spec.audit_plan import FIRST_PASS_WORK
from shredder_core.spec.effort import Effort

Model = Callable[[Tensor], Tensor]

# The linear attacker's rows are limited by all three: the side of the matrix it solves, memory, and work.
_MAX_MATRIX_SIDE = 4096
_MAX_LINEAR_VALUES = 3e7
_LINEAR_OPERATIONS = 1e11
# As shares of a standardised value's variance. The first leaves in every direction that float32 can hold.
_RIDGES = (1e-11, 1e-5, 1e-2, 0.3, 10)

MAX_FOREST_ROWS = 8000
"""With more labelled rows than this, networks beat a forest."""
_TREES = 200
_MAX_FOREST_FEATURES = 2048
# Every node holds a value for each class, which limits the trees' size where classes are many.
_MAX_FOREST_VALUES = 2e7


def fit_linear(label: PrivateLabel, view: TrafficView, effort: Effort) -> Model | None:
    """Fit ridge regression to the classes, in float64 and on every value. None if that would take too much memory.

    With the least ridge it is blind to scale, so it finds a label in a direction far too quiet for gradient descent.
    """
    size = math.prod(view.shape)
    if size * max(label.classes, 16) > _MAX_LINEAR_VALUES:
        return None
    operations = _LINEAR_OPERATIONS * FIRST_PASS_WORK[effort]
    affordable_rows = (
        operations / size**2 if size <= _MAX_MATRIX_SIDE else min(_MAX_MATRIX_SIDE, (operations / size) ** 0.5)
    )
    rows, labels = _training_rows(
        label, view, max_rows=int(min(affordable_rows, _MAX_LINEAR_VALUES / max(size, label.classes)))
    )
    values = torch.as_tensor(view.traffic.attack[rows]).flatten(1).double()
    mean = values.mean(0)
    deviation = values.sub_(mean).square().mean(0).sqrt().clamp_min(1e-30)
    values /= deviation
    one_hot = F.one_hot(torch.as_tensor(labels), label.classes).double()
    # Regressing on this gives (P(class | sent) − P(class)) / P(class), which is the evidence where it is small.
    targets = one_hot / one_hot.mean(0).clamp_min(1 / len(rows)) - one_hot.any(0).double()
    has_more_rows = len(rows) >= size
    products = values.T @ values if has_more_rows else values @ values.T
    correlations = values.T @ targets if has_more_rows else targets

    def fitted(ridge: float) -> Model:
        factor, _ = torch.linalg.cholesky_ex(products + ridge * len(rows) * torch.eye(len(products)))
        solution = torch.cholesky_solve(correlations, factor)
        weights = (solution if has_more_rows else values.T @ solution) / deviation[:, None]
        return lambda sent: ((sent.flatten(1).cpu().double() - mean) @ weights).float()

    validation = label.validation
    validation_traffic = take_rows(view.traffic.attack, validation.rows)

    def validation_score(model: Model) -> float:
        return validation.balanced_mean(validation.are_right(map_all(model, validation_traffic)))

    # Of two that tie, the one with the larger ridge is the safer.
    return max(map(fitted, reversed(_RIDGES)), key=validation_score)


def fit_forest(label: PrivateLabel, view: TrafficView, effort: Effort, seed: int) -> Model | None:
    """Fit extremely randomised trees to each channel's statistics, or to a vector's values. None for many rows."""
    if len(label.attack) > MAX_FOREST_ROWS:
        return None
    from sklearn.ensemble import ExtraTreesClassifier  # This takes a second, which runs on many rows are spared.

    features_of = _forest_features(view.shape)
    rows, labels = _training_rows(label, view, MAX_FOREST_ROWS)
    batches = batch_slices(0, len(rows), math.prod(view.shape))
    features = np.concatenate([features_of(as_tensor(view.traffic.attack[rows[batch]])) for batch in batches])
    trees = math.ceil(_TREES * FIRST_PASS_WORK[effort] ** 2)
    affordable_leaves = max(8, int(_MAX_FOREST_VALUES / (2 * trees * label.classes)))
    max_leaves = affordable_leaves if affordable_leaves < len(rows) else None
    forest = ExtraTreesClassifier(trees, max_leaf_nodes=max_leaves, random_state=seed, n_jobs=torch.get_num_threads())
    # Threads would add the trees' votes in no fixed order, and so change the last digits from run to run.
    forest.fit(features, labels).set_params(n_jobs=1)
    prior = label.log_prior.exp()

    def scores(sent: Tensor) -> Tensor:
        votes = torch.zeros(len(sent), label.classes)
        votes[:, forest.classes_] = torch.as_tensor(forest.predict_proba(features_of(sent.cpu()))).float()
        # One more tree that knows only the classes' frequencies keeps the logarithm finite.
        return (votes / prior + 1 / trees).log()

    return scores


def _forest_features(sent_shape: tuple[int, ...]) -> Callable[[Tensor], np.ndarray]:
    """Return a function that gives the values which the trees split on."""
    channels = sent_shape[0]
    positions = math.prod(sent_shape[1:])
    statistics = ChannelStatistics()

    def features(sent: Tensor) -> Tensor:
        if positions == 1:
            return sent.flatten(1)
        # A signal that was read as a picture has a row for each sensor, and those are best kept apart.
        if len(sent_shape) == 3 and 3 * channels * sent_shape[1] <= _MAX_FOREST_FEATURES:
            return torch.cat([statistics(sent), statistics(sent.flatten(1, 2))], 1)
        return statistics(sent)

    return lambda sent: features(sent).nan_to_num().numpy()


def _training_rows(label: PrivateLabel, view: TrafficView, max_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in the stored traffic of the first training rows, draw after draw, and their classes."""
    draw_starts = np.arange(0, len(view.traffic.attack), len(label.attack_labels))
    rows = (draw_starts[:, None] + label.training.rows).ravel()[:max_rows]
    return rows, label.attack_labels[rows % len(label.attack_labels)]
