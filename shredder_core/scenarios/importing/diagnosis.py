"""Finding why weights that were trained elsewhere score badly, by trying the usual causes on some training rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from shredder_core.data.splits import Split
from shredder_core.errors import counted, short_list
from shredder_core.ml.batches import as_tensor, map_all
from shredder_core.networks.cutting import Normalise
from shredder_core.networks.splitter import Splitter
from shredder_core.scenarios.importing.draft import Draft
from shredder_core.spec.architectures import IMAGENET_MEAN, IMAGENET_STD

# Each cause is tried on as many rows as cost this much, within the two limits.
_OPERATIONS = 1e11
_MIN_ROWS = 40
_MAX_ROWS = 500
# A cause is named if it closes this share of the gap between the present accuracy and a perfect one.
_MIN_SHARE_OF_GAP = 0.4
# Above this accuracy nothing is looked for.
_GOOD_ACCURACY = 0.75
# Any order of the classes can be fitted to a few rows, so the best-fitting one needs this many for each class.
_MIN_ROWS_PER_CLASS = 8
_LISTED_CLASSES = 200


class _Cause(NamedTuple):
    accuracy: float
    finding: str
    """The end of the warning's first sentence, such as "with red and blue swapped"."""
    remedy: str


def diagnose(draft: Draft, network: Splitter, train: Split) -> list[str]:
    """Return a warning that names the class order, or the scale of the inputs, that fits the weights far better."""
    if draft.question.task not in ("classes", "one-logit") or draft.question.needs_new_head or not network.cuts:
        return []
    operations = network.cuts[0].edge_operations + network.cuts[0].cloud_operations
    sample = train.take(np.arange(min(len(train), int(np.clip(_OPERATIONS / (operations + 1), _MIN_ROWS, _MAX_ROWS)))))

    def answers_after(change: Callable[[Tensor], Tensor]) -> np.ndarray:
        return map_all(lambda batch: network.whole(change(batch).clone()).argmax(1), sample.inputs).numpy()

    answers = answers_after(lambda batch: batch)
    accuracy = float((answers == sample.public).mean())
    if accuracy >= _GOOD_ACCURACY:
        return []
    causes = list(_class_orders(draft.question.public.label.classes, answers, sample.public))
    if draft.raw.kind == "picture":
        for finding, remedy, change in _picture_changes(network, as_tensor(sample.inputs)):
            causes.append(_Cause(float((answers_after(change) == sample.public).mean()), finding, remedy))
    best = max(causes, key=lambda cause: cause.accuracy, default=None)
    if best is None or best.accuracy - accuracy < _MIN_SHARE_OF_GAP * (1 - accuracy):
        return []
    return [
        f"Warning: the network is right on {accuracy:.0%} of {counted(len(sample), 'training row')}, and on "
        f"{best.accuracy:.0%} {best.finding}. {best.remedy}"
    ]


def _class_orders(classes: Sequence[str], answers: np.ndarray, labels: np.ndarray) -> Iterator[_Cause]:
    """Try the classes sorted as text, as ImageFolder sorts them, and then the order that fits best of all."""

    def cause(order: np.ndarray, finding: str) -> _Cause:
        names = short_list([classes[index] for index in order], _LISTED_CLASSES)
        remedy = f"That order fits the weights: add it again with --classes and these names: {names}."
        return _Cause(float((order[answers] == labels).mean()), finding, remedy)

    yield cause(np.argsort(np.array(classes), kind="stable"), "if the classes are sorted as text")
    if len(labels) >= _MIN_ROWS_PER_CLASS * len(classes):
        confusion = np.zeros((len(classes), len(classes)))
        np.add.at(confusion, (answers, labels), 1)
        yield cause(linear_sum_assignment(confusion, maximize=True)[1], "if the classes are in another order")


def _picture_changes(network: Splitter, pictures: Tensor) -> Iterator[tuple[str, str, Callable[[Tensor], Tensor]]]:
    """Yield each usual way of preparing pictures: its name, how to ask for it, and a change that has its effect."""
    present = network.normalise if isinstance(network.normalise, Normalise) else Normalise([0], [1])
    undo = Normalise((-present.mean / present.std).flatten().tolist(), (1 / present.std).flatten().tolist())
    own_mean, own_std = pictures.mean((0, 2, 3)).tolist(), pictures.std((0, 2, 3)).clamp_min(1e-6).tolist()
    normalisations: dict[str, tuple[Sequence[float], Sequence[float]]] = {
        "values from 0 to 1": ([0], [1]),
        "values from 0 to 255": ([0], [1 / 255]),
        "values from −1 to 1": ([0.5], [0.5]),
        "pictures that are standardised by their own mean and deviation": (own_mean, own_std),
    }
    if pictures.shape[1] == len(IMAGENET_MEAN):
        normalisations["ImageNet's normalisation"] = (IMAGENET_MEAN, IMAGENET_STD)
        yield "with red and blue swapped", "Save the pictures in that order.", lambda batch: batch.flip(1)
    yield "with black and white swapped", "Invert the pictures.", lambda batch: 1 - batch
    for name, (mean, std) in normalisations.items():
        flags = f"--mean {_with_commas(mean)} --std {_with_commas(std)}"
        # The network's own normalisation follows, so it is undone first.
        undone = nn.Sequential(Normalise(mean, std), undo)
        yield f"with {name}", f"That scale fits the weights: add it again with {flags}.", undone


def _with_commas(values: Sequence[float]) -> str:
    return ",".join(f"{value:.6g}" for value in values)
