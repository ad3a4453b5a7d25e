"""Measuring a network on its data, in order to write a scenario's manifest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shredder_core.data.splits import Splits
from shredder_core.errors import ShredderError
from shredder_core.ml.task import Scoring, scoring_for
from shredder_core.networks.splitter import Splitter
from shredder_core.scenarios.printed_digest import printed_digest
from shredder_core.scenarios.samples import InputDisplay, describe_samples, sample_rows
from shredder_core.scenarios.workload import Workload, network_digest
from shredder_core.spec.scenario import Cut, Preprocessing, Scenario
from shredder_core.spec.task import TASKS, Task
from shredder_core.system.digest import digest

# To beat chance, a network must close this share of the gap between chance and a perfect score.
_MIN_SHARE_OF_GAP = 0.1
# Without labels, agreement says little if one answer is given to more than this share of the inputs.
_MAX_COMMONEST_ANSWER = 0.9


def build_workload(
    network: Splitter, splits: Splits, vocabulary: Sequence[str] = (), *, as_in_release_1: bool = False, **fields: Any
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
    task = TASKS[fields.get("task", "classes")]
    scoring = scoring_for(task.name, fields["public"].classes, fields.get("outputs"))
    clean_accuracy = scoring.measure(network.whole, test.inputs, test.truth)
    notices = _chance_notices(task, scoring, clean_accuracy, test.truth)
    if network.notice:
        notices.append(network.notice)
    has_named_architecture = bool(fields.get("architecture")) and not (fields.get("code_folder") or fields.get("hub"))
    if has_named_architecture or as_in_release_1:
        network_key = printed_digest(network.whole)
    else:
        network_key = network_digest(network.whole, splits)
        if not network.keeps_legacy_cuts:  # An earlier run of the same graph may mean another place by a cut's name.
            network_key = digest(network_key, [cut.name for cut in network.cuts])
    time_first = fields.get("preprocessing", Preprocessing()).time_first
    display = InputDisplay(
        fields.get("kind", "picture"), value_range, vocabulary, fields.get("value_names", ()), time_first
    )
    if fields.get("kind") == "signal" and not as_in_release_1:
        # The same arrays are audited otherwise as a signal, or with their axes the other way round.
        network_key = digest(network_key, "signal", time_first)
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
        "samples": describe_samples(test.take(sample_rows(test)), display, scoring),
        "notices": [*notices, *fields.get("notices", ())],
    }
    return Workload(Scenario(**fields | measured), network, splits, vocabulary)


def input_range(inputs: np.ndarray) -> tuple[float, float]:
    """Return the values that stand for black and white: 0 and 1, or wider where float inputs go beyond them."""
    if inputs.dtype.kind != "f":
        return 0.0, 1.0
    return min(0.0, float(inputs.min())), max(1.0, float(inputs.max()))


def chance_score(scoring: Scoring, truth: np.ndarray) -> float:
    """Return the score of giving every input the same answer."""
    return float(scoring.utility(scoring.constant_answer(truth), truth).mean().clip(0, 1))


def beats_chance(scoring: Scoring, score: float, truth: np.ndarray) -> bool:
    """Say whether a score on these rows is clearly better than that of always giving the same answer."""
    chance = chance_score(scoring, truth)
    standard_error = np.sqrt(chance * (1 - chance) / len(truth))
    return bool(score > chance + max(_MIN_SHARE_OF_GAP * (1 - chance), 2 * standard_error))


def _chance_notices(task: Task, scoring: Scoring, clean_accuracy: float, truth: np.ndarray) -> list[str]:
    """Warn if always giving the same answer would score about as well as the network does."""
    chance = chance_score(scoring, truth)
    if task.has_labels and not beats_chance(scoring, clean_accuracy, truth):
        return [
            f"Warning: the clean {task.noun}, {clean_accuracy:.1%}, is near chance ({chance:.1%}), so "
            "no privacy figure will mean much. Check the weights, the class order, the size and the normalisation."
        ]
    if not task.has_labels and chance > _MAX_COMMONEST_ANSWER:
        return [
            f"Warning: the network gives one answer to {chance:.1%} of the test inputs, so even a high agreement is "
            "near chance. Check the weights, the size and the normalisation."
        ]
    return []


def _default_cut(cuts: Sequence[Cut]) -> Cut:
    """Return the last cut before the network's classifier, where the papers cut, or else the last of all.

    A segmentation network is cut at its input.
    """
    if cuts[0].is_input:
        return cuts[0]
    natural = [cut for cut in cuts if cut.natural]
    before_classifier = [cut for cut in natural if cut.layer not in ("dense", "pooling")]
    return (before_classifier or natural)[-1]
