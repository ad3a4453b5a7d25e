"""Training a candidate on the training split, for a number of operations."""

import math
from collections.abc import Callable
from itertools import islice

import torch

from shredder_core.audit.device_only.candidate import Candidate, DeviceProblem
from shredder_core.ml.batches import as_tensor, map_batches, shuffled_batches
from shredder_core.ml.operations import layer_outputs
from shredder_core.ml.optimiser import CosineMuon
from shredder_core.system.cache import concatenate_batches

_MIN_BATCH = 16
_MAX_BATCH = 64
_MIN_STEPS = 10
_STEPS_BETWEEN_UPDATES = 25
# A batch shrinks until there are this many steps.
_ENOUGH_STEPS = 300
# In small networks, much of the time goes on other things than products. A step's overhead, a value of an input, a
# value that a frozen layer computes, and one that a trained layer computes take about as long as this many operations.
_STEP_OPERATIONS = 1e8
_INPUT_VALUE_OPERATIONS = 300
_FROZEN_VALUE_OPERATIONS = 60
_TRAINED_VALUE_OPERATIONS = 400
_PASSES_PER_EXAMPLE = 2
# If frozen layers are too costly to run for this many epochs, their outputs are stored, which rules out augmentation.
_MIN_AUGMENTED_EPOCHS = 2
_STORING_SHARE = 0.7
_MAX_STORED_VALUES = 1 << 28

_ADAM_RATE = 0.02
_MUON_RATE = 0.04
_WEIGHT_DECAY = 0.05
_PRETRAINED_RATE_FACTOR = 0.2
_LABEL_SMOOTHING = 0.1


def train(
    candidate: Candidate,
    problem: DeviceProblem,
    share: float,
    random: torch.Generator,
    on_progress: Callable[[float], None],
) -> int:
    """Spend a share of the plan on a candidate's trainable part. Returns how many examples it saw, if any."""
    network = candidate.trainable
    assert network is not None
    operations = share * problem.plan.operations
    rows = problem.workload.splits.train.inputs
    with torch.no_grad():
        features = candidate.frozen(problem.example)
    trained_values = sum(layer_outputs(network, features).values())
    frozen_values = sum(layer_outputs(candidate.frozen, problem.example).values())
    training_cost = _PASSES_PER_EXAMPLE * candidate.trainable_operations + _TRAINED_VALUE_OPERATIONS * trained_values
    frozen_cost = candidate.frozen_operations + _FROZEN_VALUE_OPERATIONS * frozen_values
    reading_cost = frozen_cost + _INPUT_VALUE_OPERATIONS * rows[0].size
    is_stored = frozen_cost > max(training_cost, operations / (_MIN_AUGMENTED_EPOCHS * len(rows)))
    if is_stored:
        values = features[0].numel()
        count = max(_MIN_BATCH, int(min(_STORING_SHARE * operations / reading_cost, _MAX_STORED_VALUES / values)))
        rows = concatenate_batches(map_batches(candidate.frozen, rows[:count], problem.device))
        operations *= 1 - _STORING_SHARE
        reading_cost = _INPUT_VALUE_OPERATIONS * values

    max_examples = share * problem.plan.epochs * len(rows)
    example_cost = training_cost + reading_cost
    batch_size = _batch_size(min(max_examples, operations / example_cost))
    steps = int(min(max_examples / batch_size, operations / (_STEP_OPERATIONS + batch_size * example_cost)))
    if candidate.is_pretrained and steps < _MIN_STEPS:
        return 0
    steps = max(_MIN_STEPS, steps)

    factor = _PRETRAINED_RATE_FACTOR if candidate.is_pretrained else 1
    network.train().requires_grad_(True)
    optimiser = CosineMuon(network, factor * _ADAM_RATE, factor * _MUON_RATE, steps, weight_decay=_WEIGHT_DECAY)
    for step, chosen in enumerate(islice(shuffled_batches(len(rows), batch_size, random), steps), 1):
        batch = as_tensor(rows[chosen])
        if not is_stored and problem.augment:
            batch = problem.augment(batch, random)
        batch = batch.to(problem.device)
        with torch.no_grad():
            features = batch if is_stored else candidate.frozen(batch)
        labels = as_tensor(problem.labels[chosen], problem.device)
        optimiser.minimise(problem.scoring.loss(network(features), labels, smoothing=_LABEL_SMOOTHING))
        if step % _STEPS_BETWEEN_UPDATES == 0:
            on_progress(step / steps)
    network.eval()
    return steps * batch_size


def _batch_size(examples: float) -> int:
    return int(max(_MIN_BATCH, min(_MAX_BATCH, 2 ** math.floor(math.log2(max(1, examples / _ENOUGH_STEPS))))))
