"""Reading all of the data, giving the network its weights, and putting the scenario on the shelf."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from shredder_core.analysis.time_estimate import describe_duration, seconds_for
from shredder_core.data import labels, text
from shredder_core.data.splits import Split, Splits, split_indices
from shredder_core.errors import short_list
from shredder_core.ml.batches import LazyRows, Rows, as_tensor, map_batches
from shredder_core.ml.devices import choose_device
from shredder_core.ml.randomness import seeded
from shredder_core.networks import training
from shredder_core.networks.pretrained import fetch_weights
from shredder_core.networks.weights import read_weights
from shredder_core.scenarios import registry
from shredder_core.scenarios.importing.draft import Draft, read_data
from shredder_core.scenarios.manifest import beats_chance, build_workload
from shredder_core.scenarios.storage import save_workload
from shredder_core.scenarios.workload import normaliser, trace_network
from shredder_core.spec.recipe import RANDOM, SOURCES, Recipe
from shredder_core.spec.scenario import Label, Scenario
from shredder_core.system.cache import concatenate_batches
from shredder_core.system.download import Progress

# Automatic training spends about this many operations, within these numbers of epochs and steps.
_TRAINING_OPERATIONS, _MIN_STEPS = 8e12, 300
_MAX_EPOCHS = {"picture": 20, "text": 8, "values": 20}


def add(recipe: Recipe, progress: Progress, device: str = "auto") -> Scenario:
    registry.check_name_is_free(recipe.name, replace=recipe.replace)
    registry.folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{os.getpid()}.", registry.folder()) as name:
        scratch = Path(name)
        progress("Looking at the data", 0)
        draft = Draft(recipe, read_data(recipe, scratch / "source", progress))
        if draft.remote:
            draft.state = read_weights(fetch_weights(draft.remote, draft.network_name, progress))
        splits, private, vocabulary = _read_all(draft, progress)
        network = _with_weights(draft, splits.train, len(vocabulary), progress, choose_device(device))
        progress("Measuring the network", 0.95)
        if draft.skipped:
            draft.notices.insert(0, f"Skipped {len(draft.skipped):,}: {short_list(draft.skipped)}.")
        workload = build_workload(
            trace_network(network, splits.train.inputs, draft.preprocessing),
            splits,
            vocabulary,
            name=recipe.name,
            title=recipe.title or recipe.name,
            architecture=draft.network_name,
            code_folder=recipe.code_folder,
            credit=recipe.credit or (SOURCES[recipe.source].credit if recipe.source else ""),
            kind=draft.raw.kind,
            preprocessing=draft.preprocessing,
            public=draft.public,
            private=private,
            notices=draft.notices,
            skipped=draft.skipped,
        )
        save_workload(workload, network, scratch / "scenario")
        registry.install(recipe.name, scratch / "scenario", replace=recipe.replace)
    return workload.scenario


def _read_all(draft: Draft, progress: Progress) -> tuple[Splits, Label | None, Sequence[str]]:
    kept: list[int] = []

    def items() -> Iterator[np.ndarray | str]:
        for row, item in draft.decoded(draft.labelled.tolist(), draft.skipped):
            if len(kept) % 500 == 0:
                progress("Reading the data", 0.25 * len(kept) / len(draft.labelled))
            kept.append(row)
            yield item

    is_text = draft.raw.kind == "text"
    texts = [str(item) for item in items()] if is_text else []
    inputs = np.empty(0) if is_text else concatenate_batches(draft.prepare(item)[None] for item in items())
    rows, secret, private = np.array(kept), None, None
    if draft.private:
        secret, private, notices = labels.private_label(draft.private, rows)
        draft.notices += notices
    parts = np.array(draft.raw.parts or ["train"] * len(draft.numbers))[rows]
    found = split_indices(draft.numbers[rows], private, parts)
    vocabulary: Sequence[str] = ()
    if is_text:
        vocabulary = draft.recipe.vocabulary or text.build_vocabulary(texts[row] for row in found["train"])
        inputs = np.stack(list(map(text.Tokeniser(vocabulary), texts)))
    everything = Split(inputs, draft.numbers[rows], private)
    return Splits(**{name: everything.take(positions) for name, positions in found.items()}), secret, vocabulary


def automatic_epochs(kind: str, rows: int, operations: int) -> float:
    affordable = _TRAINING_OPERATIONS / (3 * operations * rows)
    return max(1, min(affordable, max(_MAX_EPOCHS[kind], _MIN_STEPS * training.BATCH / rows)))


def _with_weights(draft: Draft, train: Split, words: int, progress: Progress, device: torch.device) -> nn.Module:
    """The network as it was given, or trained as far as it has to be, on the training split alone."""
    recipe, classes = draft.recipe, len(draft.public.classes)
    network = draft.network(words, 1000 if draft.remote and draft.imagenet else classes)
    whole = trace_network(network, train.inputs, draft.preprocessing)
    operations = max([1, *(cut.edge_operations + cut.cloud_operations for cut in whole.cuts)])
    inputs: Rows = LazyRows(normaliser(draft.preprocessing) or nn.Identity(), train.inputs, "cpu")

    def features(trunk: nn.Module) -> Rows:
        progress(f"Training the last layer ({describe_duration(seconds_for(operations * len(train)))})", 0.3)
        return concatenate_batches(map_batches(trunk.to(device), inputs, device))

    with seeded(0, "training") as random:
        if draft.imagenet and (recipe.weights == RANDOM or (draft.remote and classes != 1000)):
            if recipe.weights == RANDOM:
                _keep_scale(network, as_tensor(inputs[:32]))
            training.fit_last_layer(network, features, train.public, classes, random)
            rest = "random" if recipe.weights == RANDOM else "pretrained on ImageNet"
            draft.notices.append(f"The last layer was trained on this data. The rest started {rest}.")
            has_weights = True
        elif draft.architecture is None and draft.state is None:
            # The user's function may have loaded weights itself.
            has_weights = beats_chance(
                training.accuracy(whole.whole, train.inputs[:500], train.public[:500]), train.public[:500]
            )
        else:
            has_weights = draft.state is not None
        if recipe.epochs or not has_weights:
            epochs = recipe.epochs or automatic_epochs(draft.raw.kind, len(train), operations)
            stage = f"Training the network ({describe_duration(seconds_for(3 * operations * len(train) * epochs))})"
            progress(stage, 0.25)
            if draft.network_name == "text" and not has_weights:
                training.start_embedding(
                    next(m for m in network.modules() if isinstance(m, nn.Embedding)), train.inputs
                )
            training.train_network(
                network,
                inputs,
                train.public,
                epochs=epochs,
                random=random,
                augment=_augmentation(draft.raw.kind, train),
                device=device,
                progress=lambda fraction: progress(stage, 0.25 + 0.7 * fraction),
            )
            draft.notices.append(
                f"The network was trained for {epochs:.3g} epochs on the {len(train):,} training rows."
            )
    return network.cpu().eval()


def _augmentation(kind: str, train: Split) -> Callable[[torch.Tensor, torch.Generator], torch.Tensor] | None:
    if kind == "picture":
        return training.jitter_and_mirror if training.is_symmetric(train.inputs, train.public) else training.jitter
    return training.drop_words if kind == "text" else None


def _keep_scale(network: nn.Module, pictures: torch.Tensor) -> None:
    """Make random layers pass the input on. As torchvision starts them, it fades or swells with depth."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        elif isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        network.train()(pictures)
