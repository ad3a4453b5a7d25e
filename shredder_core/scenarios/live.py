"""Making a workload from live Python objects: a module and a data set that have no files."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from shredder_core.data import live
from shredder_core.data.division import LabelledRows, divide_rows
from shredder_core.data.labels import NumberedLabel
from shredder_core.data.splits import Splits
from shredder_core.errors import ShredderError, counted
from shredder_core.ml.batches import as_tensor
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.workload import EXAMPLE_ROWS, Workload, trace_network
from shredder_core.spec.scenario import LIVE, Label


def live_workload(network: object, data: Dataset | None, test_data: Dataset | None) -> Workload:
    """Check a user's network and data, split the data and measure the network on it."""
    if not isinstance(network, nn.Module):
        raise ShredderError(f"Give a scenario's name or a torch.nn.Module, not {type(network).__name__}.")
    if data is None:
        raise ShredderError("A network needs its data: pass a torch Dataset as `data`.")
    arrays = live.read_datasets(data) if test_data is None else live.read_datasets(data, test_data)
    inputs = arrays.inputs
    public, *private_columns = arrays.labels.T
    private = [_private_label(column, position) for position, column in enumerate(private_columns, 1)]
    rows = LabelledRows(
        public=public,
        private={numbered.label.name: numbered.indices for numbered in private},
        parts=np.array(["train", "test"])[arrays.parts],
    )
    division = divide_rows(rows, trained_elsewhere=True)
    traced = trace_network(network, inputs)
    with torch.no_grad():
        outputs = traced.whole(as_tensor(inputs[:EXAMPLE_ROWS]).clone()).shape[1]
    class_name = type(network).__name__
    measure = partial(
        build_workload,
        traced,
        name=LIVE + re.sub(r"\W", "", class_name).lower(),
        title=f"{class_name}, from Python",
        kind="picture" if _are_pictures(inputs) else "values",
        public=_public_label(data, public, outputs),
        private=private[0].label if private else None,
        other_private=[numbered.label for numbered in private[1:]],
    )
    workload = measure(division.splits(inputs), holdout_is_unseen=division.holdout_is_unseen, notices=division.notices)

    def as_in_release_1() -> Workload:
        return measure(Splits.of(rows.with_inputs(inputs), rows.plain_indices()), as_in_release_1=True)

    return replace(workload, as_in_release_1=as_in_release_1)


def _private_label(values: np.ndarray, position: int) -> NumberedLabel:
    """Number the classes of the first, second or later private label."""
    name = "private label" if position == 1 else f"private label {position}"
    classes, indices = np.unique(values, return_inverse=True)
    if len(classes) < 2:
        raise ShredderError(f"The {name} has only one class, so there is nothing to guess. Leave it out.")
    return NumberedLabel(Label(name=name, classes=tuple(map(str, classes))), indices)


def _public_label(data: Dataset, labels: np.ndarray, outputs: int) -> Label:
    """Check the labels against the network's outputs, and name the classes as the data set does, or by number."""
    if labels.min() < 0 or labels.max() >= outputs:
        raise ShredderError(
            f"The public labels run from {labels.min()} to {labels.max()}, but the network has "
            f"{counted(outputs, 'output')}. Number them from 0 to {outputs - 1}."
        )
    names = getattr(data, "classes", ())
    if len(names) != outputs:
        names = range(outputs)
    return Label(name="public label", classes=tuple(map(str, names)))


def _are_pictures(inputs: np.ndarray) -> bool:
    """Say whether inputs are [n, channels, height, width], grey or in colour, and large enough for SSIM."""
    return inputs.ndim == 4 and inputs.shape[1] in (1, 3) and min(inputs.shape[2:]) >= 3
