"""Measuring a network on its data, to write a scenario's manifest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shredder_core.data.splits import Splits
from shredder_core.errors import ShredderError
from shredder_core.ml.modules import module_key
from shredder_core.networks.cutting import CutNetwork
from shredder_core.networks.training import accuracy
from shredder_core.scenarios.samples import sample_rows, samples_of
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.system.digest import digest


def build_workload(whole: CutNetwork, splits: Splits, vocabulary: Sequence[str] = (), **facts: Any) -> Workload:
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
