"""Making a workload from live Python objects: a module and a data set that have no files."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from shredder_core.data import live
from shredder_core.data.splits import Split, Splits, split_indices
from shredder_core.data.unseen_holdout import hold_out_unseen_rows
from shredder_core.errors import ShredderError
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
    rows = live.read_datasets(data) if test_data is None else live.read_datasets(data, test_data)
    inputs = rows.inputs
    public = rows.labels[:, 0]
    private = None
    private_label = None
    if rows.labels.shape[1] == 2:
        private_classes, private = np.unique(rows.labels[:, 1], return_inverse=True)
        if len(private_classes) < 2:
            raise ShredderError("The private label has only one class, so there is nothing to guess. Leave it out.")
        private_label = Label(name="private label", classes=tuple(map(str, private_classes)))

    all_rows = Split(inputs, public, private)
    parts = np.array(["train", "test"])[rows.parts]
    indices = split_indices(public, private, parts)
    holdout = hold_out_unseen_rows(indices, public, private, parts)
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
        private=private_label,
    )
    workload = measure(
        Splits.of(all_rows, holdout.indices), holdout_is_unseen=holdout.is_unseen, notices=holdout.notices
    )
    return replace(workload, as_in_release_1=lambda: measure(Splits.of(all_rows, indices)))


def _public_label(data: Dataset, labels: np.ndarray, outputs: int) -> Label:
    """Check the labels against the network's outputs, and name the classes as the data set does, or by number."""
    if labels.min() < 0 or labels.max() >= outputs:
        raise ShredderError(
            f"The public labels run from {labels.min()} to {labels.max()}, but the network has {outputs} outputs. "
            f"Number them from 0 to {outputs - 1}."
        )
    names = getattr(data, "classes", ())
    if len(names) != outputs:
        names = range(outputs)
    return Label(name="public label", classes=tuple(map(str, names)))


def _are_pictures(inputs: np.ndarray) -> bool:
    """Say whether inputs are [n, channels, height, width], grey or in colour, and large enough for SSIM."""
    return inputs.ndim == 4 and inputs.shape[1] in (1, 3) and min(inputs.shape[2:]) >= 3
