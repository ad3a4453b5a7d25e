"""A scenario in memory: its manifest with the network and the data that it describes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import nn

from shredder_core.data import mnist, text
from shredder_core.data.splits import SPLITS, UNLABELLED, Split, Splits
from shredder_core.errors import ShredderError
from shredder_core.ml.batches import as_tensor, load_arrays, module_key, seeded, state_arrays
from shredder_core.networks.architectures import build
from shredder_core.networks.cutting import CutNetwork, Normalise
from shredder_core.networks.own_code import build_from_code
from shredder_core.networks.training import accuracy
from shredder_core.scenarios import registry as shelf
from shredder_core.spec.input_format import Form
from shredder_core.spec.request import Request
from shredder_core.spec.scenario import LIVE, Cut, Preprocessing, Sample, Scenario
from shredder_core.system.cache import UNREADABLE, checked_rows, write_rows
from shredder_core.system.files import ASSETS, digest, save_arrays, stored_arrays
from shredder_core.system.pictures import data_uri

EMBEDDED: dict[str, Callable[[], Splits]] = {"mnist-digits": mnist.digits, "mnist-above-five": mnist.above_five}
SAMPLES = 10
_EXAMPLES = 3


@dataclass(frozen=True)
class Workload:
    scenario: Scenario
    network: CutNetwork
    splits: Splits
    vocabulary: Sequence[str] = ()

    @property
    def form(self) -> Form:
        return Form.of(self.scenario, self.splits.test.inputs.dtype.name, len(self.vocabulary))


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
    scenario = shelf.find_scenario(request.scenario)
    if scenario.fingerprint != request.fingerprint:
        raise ShredderError(
            f"The network or the data of {scenario.name} has changed since this run was asked for. "
            f"Run it again with: {request.command}"
        )
    return load_workload(scenario)


def load_workload(scenario: Scenario, folder: Path | None = None) -> Workload:
    if scenario.embedded_data is None:
        return _load_added(scenario, folder or shelf.folder() / scenario.name)
    splits = EMBEDDED[scenario.embedded_data]()
    network = _network(scenario, load_file(ASSETS / "weights" / f"{scenario.name}.safetensors"), 0)
    return Workload(scenario, cut_up(network, splits.train.inputs), splits)


def _load_added(scenario: Scenario, folder: Path) -> Workload:
    try:
        labels, weights = (stored_arrays(folder / f"{name}.safetensors") for name in ("labels", "weights"))
        inputs = {name: checked_rows(folder / f"{name}.npy") for name in SPLITS}
        vocabulary = (folder / "vocabulary.txt").read_text("utf-8").split("\n") if scenario.kind == "text" else []
    except UNREADABLE as error:
        raise shelf.damaged(scenario.name, folder) from error
    splits = Splits(**{n: Split(inputs[n], labels[f"{n}.public"], labels.get(f"{n}.private")) for n in SPLITS})
    whole = cut_up(_network(scenario, weights, len(vocabulary)), splits.train.inputs, scenario.preprocessing)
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
    save_arrays(folder / "labels.safetensors", labels)
    save_arrays(folder / "weights.safetensors", state_arrays(network))
    if workload.vocabulary:
        (folder / "vocabulary.txt").write_text("\n".join(workload.vocabulary), "utf-8")
    (folder / shelf.MANIFEST).write_text(workload.scenario.model_dump_json(indent=1), "utf-8")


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
    return whole.whole(as_tensor(splits.train.inputs[:_EXAMPLES]).clone()).numpy()


def cut_up(network: nn.Module, inputs: np.ndarray, preprocessing: Preprocessing | None = None) -> CutNetwork:
    return CutNetwork(network, as_tensor(inputs[:_EXAMPLES]), normaliser(preprocessing or Preprocessing()))


def normaliser(preprocessing: Preprocessing) -> Normalise | None:
    plain = set(preprocessing.mean) == {0} and set(preprocessing.std) == {1}
    return None if plain else Normalise(preprocessing.mean, preprocessing.std)


def describe(whole: CutNetwork, splits: Splits, vocabulary: Sequence[str] = (), **facts: Any) -> Workload:
    """Measure a network on its data. `facts` are the manifest's fields that cannot be measured."""
    if not whole.cuts:
        raise ShredderError(
            "The network has nowhere to cut: a cut needs a layer on each side, and one tensor between them."
        )
    test = splits.test
    measured = {
        "fingerprint": digest(module_key(whole.whole), splits.key),
        "input_shape": test.inputs.shape[1:],
        "input_range": (span := input_range(splits.train.inputs)),
        "sizes": {name: len(split) for name, split in splits.named().items()},
        "clean_accuracy": (right := accuracy(whole.whole, test.inputs, test.public)),
        "cuts": whole.cuts,
        "default_cut": _end_of_convolutions(whole.cuts).name,
        "samples": samples_of(test.take(sample_rows(test)), facts.get("kind", "picture"), span, vocabulary),
        "notices": [*filter(None, [_near_chance(right, test.public), whole.notice]), *facts.get("notices", ())],
    }
    return Workload(Scenario(**facts | measured), whole, splits, vocabulary)


def input_range(inputs: np.ndarray) -> tuple[float, float]:
    return (min(0.0, float(inputs.min())), max(1.0, float(inputs.max()))) if inputs.dtype.kind == "f" else (0.0, 1.0)


def shown_input(values: np.ndarray, kind: str, span: tuple[float, float], vocabulary: Sequence[str]) -> dict[str, Any]:
    if kind == "picture":
        return {"picture": data_uri(((as_tensor(values) - span[0]) / (span[1] - span[0])).numpy())}
    numbers = " ".join(f"{value:.3g}" for value in values.ravel()[:8])
    return {"text": text.excerpt(values, vocabulary) if kind == "text" else numbers}


def samples_of(rows: Split, kind: str, span: tuple[float, float], vocabulary: Sequence[str]) -> list[Sample]:
    private = [UNLABELLED] * len(rows) if rows.private is None else rows.private.tolist()
    return [
        Sample(
            **shown_input(values, kind, span, vocabulary),
            public=public,
            private=None if secret == UNLABELLED else secret,
        )
        for values, public, secret in zip(rows.inputs, rows.public.tolist(), private, strict=True)
    ]


def sample_rows(split: Split) -> np.ndarray:
    """The rows that pages show: the first of each class, so that nothing is picked for its looks."""
    classes, firsts = np.unique(split.public if split.private is None else split.private, return_index=True)
    firsts = firsts[classes != UNLABELLED][:SAMPLES]
    others = np.setdiff1d(np.arange(min(len(split), 2 * SAMPLES)), firsts)
    return np.concatenate([firsts, others])[:SAMPLES]


def beats_chance(right: float, labels: np.ndarray) -> bool:
    """Is this accuracy clearly better than always answering with the commonest class?"""
    chance = np.bincount(labels).max() / len(labels)
    return bool(right > chance + max(0.1 * (1 - chance), 2 * np.sqrt(chance * (1 - chance) / len(labels))))


def _near_chance(right: float, labels: np.ndarray) -> str | None:
    if beats_chance(right, labels):
        return None
    return (
        f"Warning: the clean accuracy, {right:.1%}, is near chance ({np.bincount(labels).max() / len(labels):.1%}), so "
        "no privacy figure will mean much. Check the weights, the class order, the size and the normalisation."
    )


def _end_of_convolutions(cuts: tuple[Cut, ...]) -> Cut:
    natural = [cut for cut in cuts if cut.natural]
    return ([cut for cut in natural if cut.layer not in ("dense", "pooling")] or natural)[-1]
