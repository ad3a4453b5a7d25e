"""Saving a scenario's network and data, and loading them again."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from shredder_core.data.splits import SPLIT_NAMES, Split, Splits
from shredder_core.data.subwords import Subwords
from shredder_core.errors import ShredderError
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.ml.randomness import seeded
from shredder_core.ml.task import scoring_of
from shredder_core.networks.splitter import Splitter
from shredder_core.networks.user_code import build_from_code
from shredder_core.scenarios import registry
from shredder_core.scenarios.embedded import EMBEDDED_SCENARIOS
from shredder_core.scenarios.workload import EXAMPLE_ROWS, Workload, trace_network, untrained_network
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import LIVE, Scenario
from shredder_core.system.arrays import Arrays, load_arrays_file, save_arrays_file
from shredder_core.system.cache import NPY_ERRORS, load_rows, write_rows
from shredder_core.system.download import Progress, no_progress

# An added scenario's folder holds these, its manifest, and one .npy file of inputs for each split.
_LABELS_FILE = "labels.safetensors"
_WEIGHTS_FILE = "weights.safetensors"
_VOCABULARY_FILE = "vocabulary.txt"
_TOKENIZER_FILE = "tokenizer.json"
_BYTES_PER_WRITE = 2**24
# A scenario whose labels file lacks this array has release 1's scores and cuts.
_TRACING_KEY = "tracing_version"


def workload_for(request: Request, live: Workload | None = None, progress: Progress = no_progress) -> Workload:
    """Return the network and data that a request was made with: `live` if it is given, or else the stored scenario.

    Raises ShredderError if they are no longer the same.
    """
    if live is not None:
        if live.scenario.fingerprint != request.fingerprint and live.as_in_release_1:
            live = live.as_in_release_1()
        if live.scenario.fingerprint != request.fingerprint:
            raise ShredderError("This is not the network and data that the run was made with.")
        return live
    if request.scenario.startswith(LIVE):
        raise ShredderError(
            "This run was made from live Python objects, so only the Python API, given them, can use it."
        )
    scenario = registry.find_scenario(request.scenario)
    if scenario.fingerprint != request.fingerprint:
        raise ShredderError(
            f"The network or the data of {scenario.name} has changed since this run was asked for. "
            f"Run it again with: {request.command}"
        )
    return load_workload(scenario, progress=progress)


def load_workload(scenario: Scenario, folder: Path | None = None, progress: Progress = no_progress) -> Workload:
    """Load a scenario's network and data. An added scenario is read from `folder`, or else from the registry.

    `progress` is told of any download.
    """
    if scenario.embedded_data is None:
        return _load_added(scenario, folder or registry.added_folder() / scenario.name)
    embedded = EMBEDDED_SCENARIOS[scenario.name]
    embedded.download(progress)
    return embedded.load(scenario)


def save_workload(workload: Workload, network: nn.Module, folder: Path) -> None:
    """Write all that an added scenario needs, so that the user's own files may be moved or deleted."""
    # The scores are kept in order to notice later if the user's code has changed.
    labels = {"scores": _example_scores(workload.network, workload.splits), _TRACING_KEY: np.array([2])}
    for name, split in workload.splits.named().items():
        batches = np.array_split(split.inputs, 1 + split.inputs.nbytes // _BYTES_PER_WRITE)
        write_rows(folder / f"{name}.npy", len(split), batches)
        labels[f"{name}.public"] = split.public
        if split.targets is not None:
            labels[f"{name}.targets"] = split.targets
        if split.private is not None:
            labels[f"{name}.private"] = split.private
        for position, classes in enumerate(split.other_private):
            labels[f"{name}.other_private.{position}"] = classes
    save_arrays_file(folder / _LABELS_FILE, labels)
    save_arrays_file(folder / _WEIGHTS_FILE, state_arrays(network))
    if isinstance(workload.vocabulary, Subwords):
        (folder / _TOKENIZER_FILE).write_text(workload.vocabulary.json, "utf-8")
    elif workload.vocabulary:
        (folder / _VOCABULARY_FILE).write_text("\n".join(workload.vocabulary), "utf-8")
    (folder / registry.MANIFEST).write_text(workload.scenario.model_dump_json(indent=1), "utf-8")


def _load_added(scenario: Scenario, folder: Path) -> Workload:
    """Read what `save_workload` wrote."""
    try:
        labels = load_arrays_file(folder / _LABELS_FILE)
        weights = load_arrays_file(folder / _WEIGHTS_FILE)
        inputs = {name: load_rows(folder / f"{name}.npy") for name in SPLIT_NAMES}
        vocabulary = _stored_vocabulary(scenario, folder)
        splits = Splits(**{name: _stored_split(scenario, name, inputs[name], labels) for name in SPLIT_NAMES})
    except (*NPY_ERRORS, KeyError) as error:
        raise registry.damaged_error(scenario.name, folder) from error
    network = _restore_network(scenario, weights, len(vocabulary))
    traced = trace_network(
        network, splits.train.inputs, scenario.preprocessing, scoring_of(scenario), legacy=_TRACING_KEY not in labels
    )
    if scenario.code_folder and not np.allclose(
        _example_scores(traced, splits), labels["scores"], rtol=1e-3, atol=1e-3
    ):
        raise _changed_network_error(scenario)
    return Workload(scenario, traced, splits, vocabulary)


def _stored_vocabulary(scenario: Scenario, folder: Path) -> Sequence[str]:
    if scenario.sends_tokens:
        return Subwords((folder / _TOKENIZER_FILE).read_text("utf-8"))
    return (folder / _VOCABULARY_FILE).read_text("utf-8").split("\n") if scenario.kind == "text" else []


def _stored_split(scenario: Scenario, name: str, inputs: np.ndarray, labels: Arrays) -> Split:
    other_private = tuple(labels[f"{name}.other_private.{position}"] for position in range(len(scenario.other_private)))
    targets = labels[f"{name}.targets"] if scenario.outputs else None
    return Split(inputs, labels[f"{name}.public"], labels.get(f"{name}.private"), other_private, targets=targets)


def _restore_network(scenario: Scenario, weights: Arrays, vocabulary_size: int) -> nn.Module:
    """Build a scenario's architecture, from the user's code or by name, and load its weights."""
    with seeded(0, "architecture"):
        if scenario.code_folder:
            network = build_from_code(scenario.architecture, scenario.code_folder)
        else:
            network = untrained_network(scenario, vocabulary_size)
    try:
        load_arrays(network, weights)
    except RuntimeError as error:
        raise _changed_network_error(scenario) from error
    return network


def _changed_network_error(scenario: Scenario) -> ShredderError:
    return ShredderError(
        f"{scenario.architecture} is no longer the network that {scenario.name} was added with. Add it again "
        "with --replace."
    )


@torch.no_grad()
def _example_scores(network: Splitter, splits: Splits) -> np.ndarray:
    """Return the network's class scores for the first few training inputs."""
    return network.whole(as_tensor(splits.train.inputs[:EXAMPLE_ROWS]).clone()).numpy()
