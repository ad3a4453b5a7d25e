"""A scenario in memory: its manifest with the network and the data that it describes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors.torch import load_file
from torch import nn

from shredder_core.data import mnist
from shredder_core.data.splits import Split, Splits
from shredder_core.errors import ShredderError
from shredder_core.files import ASSETS, digest
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork
from shredder_core.networks.training import accuracy
from shredder_core.pictures import data_uri
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import LIVE, Cut, Sample, Scenario, find_scenario
from shredder_core.tensors import as_tensor, module_key

DATA: dict[str, Callable[[], Splits]] = {"mnist-digits": mnist.digits, "mnist-above-five": mnist.above_five}
SAMPLES = 10


@dataclass(frozen=True)
class Workload:
    scenario: Scenario
    network: CutNetwork
    splits: Splits


def load_workload(scenario: Scenario) -> Workload:
    network = build(scenario.architecture, len(scenario.public.classes))
    network.load_state_dict(load_file(ASSETS / "weights" / scenario.weights))
    splits = DATA[scenario.data]()
    return Workload(scenario, cut_up(network, splits), splits)


def workload_for(request: Request) -> Workload:
    if request.scenario.startswith(LIVE):
        raise ShredderError(
            "This run was made from live Python objects, so only the Python API, given them, can use it."
        )
    scenario = find_scenario(request.scenario)
    if scenario.fingerprint != request.fingerprint:
        raise ShredderError(
            f"The network or the data of {scenario.name} has changed since this run was asked for. "
            f"Run it again with: {request.command}"
        )
    return load_workload(scenario)


def describe(whole: CutNetwork, splits: Splits, **facts: Any) -> Workload:
    """Measure a network on its data. `facts` are the manifest's fields that cannot be measured."""
    if not whole.cuts:
        raise ShredderError(
            "The network has nowhere to cut: a cut needs a layer on each side, and one tensor between them."
        )
    test = splits.test
    low, high = facts.get("input_range", (0, 1))
    is_picture = facts.get("kind", "picture") == "picture"
    samples = [
        Sample(
            picture=data_uri(((as_tensor(test.inputs[row]) - low) / (high - low)).numpy()) if is_picture else None,
            public=int(test.public[row]),
            private=None if test.private is None else int(test.private[row]),
        )
        for row in sample_rows(test)
    ]
    measured = {
        "fingerprint": digest(module_key(whole.whole), splits.key),
        "input_shape": test.inputs.shape[1:],
        "sizes": {name: len(split) for name, split in splits.named().items()},
        "clean_accuracy": accuracy(whole.whole, test.inputs, test.public),
        "cuts": whole.cuts,
        "default_cut": _end_of_convolutions(whole.cuts).name,
        "samples": samples,
    }
    facts["notices"] = [*facts.get("notices", ()), *filter(None, [whole.notice])]
    return Workload(Scenario(**measured | facts), whole, splits)


def sample_rows(split: Split) -> np.ndarray:
    """The rows that pages show: the first of each class, so that nothing is picked for its looks."""
    labels = split.public if split.private is None else split.private
    firsts = np.unique(labels, return_index=True)[1][:SAMPLES]
    others = np.setdiff1d(np.arange(min(len(split), 2 * SAMPLES)), firsts)
    return np.concatenate([firsts, others])[:SAMPLES]


def cut_up(network: nn.Module, splits: Splits) -> CutNetwork:
    return CutNetwork(network, as_tensor(splits.train.inputs[:3]))


def _end_of_convolutions(cuts: tuple[Cut, ...]) -> Cut:
    natural = [cut for cut in cuts if cut.natural]
    return ([cut for cut in natural if cut.layer not in ("dense", "pooling")] or natural)[-1]
