"""Giving a new scenario's network its weights: keeping those that it came with, or training as much as is needed."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from shredder_core.analysis.time_estimate import describe_duration, seconds_for
from shredder_core.data.splits import Split
from shredder_core.errors import counted
from shredder_core.ml.augmentation import training_augmentation
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, map_batches
from shredder_core.ml.randomness import seeded
from shredder_core.networks import training
from shredder_core.networks.splitter import Splitter
from shredder_core.scenarios.importing.draft import Draft
from shredder_core.scenarios.manifest import beats_chance
from shredder_core.scenarios.workload import normaliser, trace_network
from shredder_core.spec.effort import LEARNING_WORK, Effort
from shredder_core.spec.input_kind import INPUT_KINDS
from shredder_core.spec.recipe import RANDOM
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.download import Progress

# Training on a row costs about as much as this many forward passes.
PASSES_PER_TRAINING_ROW = 3
# Unless the user gives --epochs, training at standard effort spends at most about this many operations.
TRAINING_OPERATIONS = 1.5e13
# Within that, it runs for its kind's default epochs, or for longer if they make fewer steps than this.
MIN_STEPS = 300
# This many rows show whether the user's own network is trained already.
ACCURACY_CHECK_ROWS = 500
# This many rows set the batch statistics of a network with random weights.
CALIBRATION_ROWS = 32
# The fractions of the progress bar between which the network is trained.
TRAINING_STARTS = 0.25
TRAINING_ENDS = 0.95


def forward_operations(network: Splitter) -> int:
    """Return the operations that one input costs, on the edge and in the cloud together."""
    return max([1, *(cut.edge_operations + cut.cloud_operations for cut in network.cuts)])


def automatic_epochs(kind: str, row_count: int, operations: int, effort: Effort) -> float:
    """Return how long to train on `row_count` rows, if one forward pass costs `operations`."""
    affordable = TRAINING_OPERATIONS / (PASSES_PER_TRAINING_ROW * operations * row_count)
    wanted = max(INPUT_KINDS[kind].default_epochs, MIN_STEPS * training.BATCH_SIZE / row_count)
    return max(1, LEARNING_WORK[effort] * min(affordable, wanted))


def arrives_trained(draft: Draft, inputs: np.ndarray, truth: np.ndarray, train_rows: np.ndarray) -> bool:
    """Say whether the network comes with weights that were trained elsewhere."""
    if draft.recipe.unlabelled:
        return True  # The draft has refused any other.
    if draft.has_weights or draft.architecture is not None:
        return draft.has_weights
    # The user's function may have loaded weights itself.
    rows = train_rows[:ACCURACY_CHECK_ROWS]
    scoring = draft.question.for_a_trained_network().scoring
    with seeded(0, "training"):
        traced = trace_network(draft.build_network(), inputs[rows], draft.preprocessing, scoring)
        return beats_chance(scoring, scoring.measure(traced.whole, inputs[rows], truth[rows]), truth[rows])


def fit_network(
    draft: Draft, train: Split, vocabulary_size: int, progress: Progress, device: torch.device, *, is_trained: bool
) -> nn.Module:
    """Return the draft's network with weights, on the CPU. Any training uses `train` alone, and adds a notice.

    `is_trained` is the answer of `arrives_trained`.
    """
    recipe = draft.recipe
    if recipe.unlabelled:
        return draft.build_network(vocabulary_size).eval()
    question = draft.question
    has_random_backbone = draft.is_imagenet_network and recipe.weights == RANDOM
    network = draft.build_network(vocabulary_size)
    traced = draft.trace(network, train.inputs)
    operations = forward_operations(traced)
    output_layer = question.scoring.output_layer() or nn.Identity()

    def loss(outputs: Tensor, truth: Tensor) -> Tensor:
        return question.scoring.loss(output_layer.to(outputs.device)(outputs), truth)

    inputs: Rows = LazyRows(normaliser(draft.preprocessing) or nn.Identity(), train.inputs, "cpu")

    def extract_features(backbone: nn.Module) -> Rows:
        duration = describe_duration(seconds_for(operations * len(train)))
        progress(f"Training the last layer ({duration})", TRAINING_STARTS)
        return concatenate_batches(map_batches(backbone.to(device), inputs, device))

    with seeded(0, "training") as random:
        if has_random_backbone or question.needs_new_head:
            if has_random_backbone:
                _initialise_backbone(network, as_tensor(inputs[:CALIBRATION_ROWS]))
            training.fit_last_layer(network, extract_features, train.truth, question.output_count, random, loss)
            start = "pretrained on ImageNet" if draft.is_imagenet_network and not draft.recipe.weights else "pretrained"
            start = "random" if has_random_backbone else start
            draft.notices.append(f"The last layer was trained on this data. The rest started {start}.")
            is_trained = True
        if is_trained and not recipe.epochs:
            return network.cpu().eval()

        epochs = recipe.epochs or automatic_epochs(draft.raw.kind, len(train), operations, recipe.effort)
        duration = describe_duration(seconds_for(PASSES_PER_TRAINING_ROW * operations * len(train) * epochs))

        def report_training(fraction: float) -> None:
            progress(
                f"Training the network ({duration})", TRAINING_STARTS + (TRAINING_ENDS - TRAINING_STARTS) * fraction
            )

        report_training(0)
        if draft.architecture and draft.raw.kind == "text" and not is_trained:
            embedding = next(layer for layer in network.modules() if isinstance(layer, nn.Embedding))
            training.initialise_embedding(embedding, train.inputs)
        move_with_masks = partial(training.jitter_with_masks, classes=question.output_count)
        training.train_network(
            traced.for_training(network),
            inputs,
            train.truth,
            loss=loss,
            epochs=epochs,
            random=random,
            augment=_choose_augmentation(draft.raw.kind, train),
            augment_labelled=move_with_masks if question.scoring.takes_maps else None,
            device=device,
            on_progress=report_training,
            muon=draft.raw.kind == "picture" and not is_trained,
        )
    draft.notices.append(
        f"The network was trained for {counted(float(f'{epochs:.3g}'), 'epoch')} on the {len(train):,} training rows."
    )
    return network.cpu().eval()


def _choose_augmentation(kind: str, train: Split) -> Callable[[Tensor, torch.Generator], Tensor] | None:
    # Moving or mirroring a picture may change a number that is read from it, such as a position or an angle.
    if kind == "picture" and train.targets is None:
        return training_augmentation(train.inputs, train.public)
    if kind == "text":
        return training.drop_words
    return None


def _initialise_backbone(network: nn.Module, pictures: Tensor) -> None:
    """Make random layers keep the input's scale. As torchvision initialises them, it fades or swells with depth."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        elif isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None  # The running statistics become those of the one batch below.
    with torch.no_grad():
        network.train()(pictures)
