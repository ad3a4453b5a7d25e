"""Measuring a network on its data, in order to write a scenario's manifest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shredder_core.data.splits import Splits
from shredder_core.errors import ShredderError
from shredder_core.networks.cutting import CutNetwork
from shredder_core.networks.training import accuracy
from shredder_core.scenarios.printed_digest import printed_digest
from shredder_core.scenarios.samples import describe_samples, sample_rows
from shredder_core.scenarios.workload import Workload, network_digest
from shredder_core.spec.scenario import Cut, Scenario
from shredder_core.spec.task import TASKS, Task
from shredder_core.system.digest import digest

# To beat chance, a network must close this share of the gap between chance and a perfect score.
_MIN_SHARE_OF_GAP = 0.1
# Without labels, agreement says little if one answer is given to more than this share of the inputs.
_MAX_COMMONEST_ANSWER = 0.9


def build_workload(
    network: CutNetwork, splits: Splits, vocabulary: Sequence[str] = (), *, as_in_release_1: bool = False, **fields: Any
) -> Workload:
    """Measure a network on its data. `fields` are those of `Scenario` that cannot be measured, such as its name.

    With `as_in_release_1`, the fingerprint is the one that release 1 gave the same network and splits.
    """
    if not network.cuts:
        raise ShredderError(
            "The network has nowhere to cut: a cut needs a layer on each side, and one tensor between them."
        )
    test = splits.test
    value_range = input_range(splits.train.inputs)
    clean_accuracy = accuracy(network.whole, test.inputs, test.public)
    notices = _chance_notices(TASKS[fields.get("task", "classes")], clean_accuracy, test.public)
    if network.notice:
        notices.append(network.notice)
    has_named_architecture = bool(fields.get("architecture")) and not fields.get("code_folder")
    if has_named_architecture or as_in_release_1:
        network_key = printed_digest(network.whole)
    else:
        network_key = network_digest(network.whole, splits)
    # Reports list the further private labels by name.
    other_private_names = [label.name for label in fields.get("other_private", ())]
    measured = {
        "fingerprint": digest(network_key, splits.key, *other_private_names),
        "input_shape": test.inputs.shape[1:],
        "input_range": value_range,
        "sizes": {name: len(split) for name, split in splits.named().items()},
        "clean_accuracy": clean_accuracy,
        "cuts": network.cuts,
        "default_cut": _default_cut(network.cuts).name,
        "samples": describe_samples(
            test.take(sample_rows(test)), fields.get("kind", "picture"), value_range, vocabulary
        ),
        "notices": [*notices, *fields.get("notices", ())],
    }
    return Workload(Scenario(**fields | measured), network, splits, vocabulary)


def input_range(inputs: np.ndarray) -> tuple[float, float]:
    """Return the values that stand for black and white: 0 and 1, or wider where float inputs go beyond them."""
    if inputs.dtype.kind != "f":
        return 0.0, 1.0
    return min(0.0, float(inputs.min())), max(1.0, float(inputs.max()))


def beats_chance(measured_accuracy: float, labels: np.ndarray) -> bool:
    """Say whether an accuracy on these labels is clearly better than always answering with the commonest class."""
    chance = _chance(labels)
    standard_error = np.sqrt(chance * (1 - chance) / len(labels))
    return bool(measured_accuracy > chance + max(_MIN_SHARE_OF_GAP * (1 - chance), 2 * standard_error))


def _chance_notices(task: Task, clean_accuracy: float, labels: np.ndarray) -> list[str]:
    """Warn if always answering with the commonest class would score about as well as the network does."""
    chance = _chance(labels)
    if task.has_labels and not beats_chance(clean_accuracy, labels):
        return [
            f"Warning: the clean accuracy, {clean_accuracy:.1%}, is near chance ({chance:.1%}), so "
            "no privacy figure will mean much. Check the weights, the class order, the size and the normalisation."
        ]
    if not task.has_labels and chance > _MAX_COMMONEST_ANSWER:
        return [
            f"Warning: the network gives one answer to {chance:.1%} of the test inputs, so even a high agreement is "
            "near chance. Check the weights, the size and the normalisation."
        ]
    return []


def _chance(labels: np.ndarray) -> float:
    return np.bincount(labels).max() / len(labels)


def _default_cut(cuts: Sequence[Cut]) -> Cut:
    """Return the last cut before the network's classifier, where the papers cut, or else the last of all."""
    natural = [cut for cut in cuts if cut.natural]
    before_classifier = [cut for cut in natural if cut.layer not in ("dense", "pooling")]
    return (before_classifier or natural)[-1]
