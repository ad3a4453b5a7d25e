"""Saving a scenario's network and data, and loading them again."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import nn

from shredder_core.data import mnist
from shredder_core.data.splits import SPLITS, Split, Splits
from shredder_core.errors import ShredderError
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.ml.randomness import seeded
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork
from shredder_core.networks.own_code import build_from_code
from shredder_core.scenarios import registry
from shredder_core.scenarios.workload import EXAMPLE_ROWS, Workload, trace_network
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import LIVE, Scenario
from shredder_core.system.arrays import load_arrays_file, save_arrays_file
from shredder_core.system.cache import NPY_ERRORS, load_rows, write_rows
from shredder_core.system.paths import ASSETS

EMBEDDED: dict[str, Callable[[], Splits]] = {"mnist-digits": mnist.digits, "mnist-above-five": mnist.above_five}


def workload_for(request: Request, live: Workload | None = None) -> Workload:
    """The network and data that a request was made with: `live` objects if they are given, else from the shelf."""
    if live is not None:
        if live.scenario.fingerprint != request.fingerprint:
            raise ShredderError(f"This is not the network and data that run {request.id} was made with.")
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
    return load_workload(scenario)


def load_workload(scenario: Scenario, folder: Path | None = None) -> Workload:
    if scenario.embedded_data is None:
        return _load_added(scenario, folder or registry.folder() / scenario.name)
    splits = EMBEDDED[scenario.embedded_data]()
    network = _network(scenario, load_file(ASSETS / "weights" / f"{scenario.name}.safetensors"), 0)
    return Workload(scenario, trace_network(network, splits.train.inputs), splits)


def _load_added(scenario: Scenario, folder: Path) -> Workload:
    try:
        labels, weights = (load_arrays_file(folder / f"{name}.safetensors") for name in ("labels", "weights"))
        inputs = {name: load_rows(folder / f"{name}.npy") for name in SPLITS}
        vocabulary = (folder / "vocabulary.txt").read_text("utf-8").split("\n") if scenario.kind == "text" else []
    except NPY_ERRORS as error:
        raise registry.damaged_error(scenario.name, folder) from error
    splits = Splits(**{n: Split(inputs[n], labels[f"{n}.public"], labels.get(f"{n}.private")) for n in SPLITS})
    whole = trace_network(_network(scenario, weights, len(vocabulary)), splits.train.inputs, scenario.preprocessing)
    if scenario.code_folder and not np.allclose(_scores(whole, splits), labels["scores"], rtol=1e-3, atol=1e-3):
        raise _changed(scenario)
    return Workload(scenario, whole, splits, vocabulary)


def save_workload(workload: Workload, network: nn.Module, folder: Path) -> None:
    """Write all that an added scenario needs, so that the user's own files may move or go."""
    labels = {"scores": _scores(workload.network, workload.splits)}
    for name, split in workload.splits.named().items():
        write_rows(folder / f"{name}.npy", len(split), np.array_split(split.inputs, 1 + split.inputs.nbytes // 2**24))
        labels[f"{name}.public"] = split.public
        labels |= {} if split.private is None else {f"{name}.private": split.private}
    save_arrays_file(folder / "labels.safetensors", labels)
    save_arrays_file(folder / "weights.safetensors", state_arrays(network))
    if workload.vocabulary:
        (folder / "vocabulary.txt").write_text("\n".join(workload.vocabulary), "utf-8")
    (folder / registry.MANIFEST).write_text(workload.scenario.model_dump_json(indent=1), "utf-8")


def _network(scenario: Scenario, weights: dict[str, np.ndarray], words: int) -> nn.Module:
    with seeded(0, "architecture"):
        if scenario.code_folder:
            network = build_from_code(scenario.architecture, scenario.code_folder)
        else:
            network = build(scenario.architecture, len(scenario.public.classes), scenario.input_shape, words)
    try:
        load_arrays(network, weights)
    except RuntimeError as error:
        raise _changed(scenario) from error
    return network


def _changed(scenario: Scenario) -> ShredderError:
    return ShredderError(
        f"{scenario.architecture} is no longer the network that {scenario.name} was added with. Add it again "
        "with --replace."
    )


@torch.no_grad()
def _scores(whole: CutNetwork, splits: Splits) -> np.ndarray:
    return whole.whole(as_tensor(splits.train.inputs[:EXAMPLE_ROWS]).clone()).numpy()
