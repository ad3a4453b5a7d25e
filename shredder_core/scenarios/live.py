"""A workload made of live Python objects: a module and a data set that have no files."""

import re

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from shredder_core.data import live
from shredder_core.data.splits import Split, Splits, split_indices
from shredder_core.errors import ShredderError
from shredder_core.ml.batches import as_tensor
from shredder_core.networks.cutting import CutNetwork
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.workload import Workload
from shredder_core.spec.scenario import LIVE, Label


def live_workload(network: object, data: Dataset | None, test_data: Dataset | None) -> Workload:
    if not isinstance(network, nn.Module):
        raise ShredderError(f"Give a scenario's name or a torch.nn.Module, not {type(network).__name__}.")
    if data is None:
        raise ShredderError("A network needs its data: pass a torch Dataset as `data`.")
    rows = live.read(data, *([] if test_data is None else [test_data]))
    inputs, public = rows.inputs, rows.labels[:, 0]
    private, secret = None, None
    if rows.labels.shape[1] == 2:
        values, private = np.unique(rows.labels[:, 1], return_inverse=True)
        if len(values) < 2:
            raise ShredderError("The private label has only one class, so there is nothing to guess. Leave it out.")
        secret = Label(name="private label", classes=tuple(map(str, values)))
    everything, parts = Split(inputs, public, private), np.array(["train", "test"])[rows.parts]
    splits = Splits(**{name: everything.take(found) for name, found in split_indices(public, private, parts).items()})
    example = as_tensor(inputs[:3])
    whole = CutNetwork(network, example)
    with torch.no_grad():
        outputs = whole.whole(example.clone()).shape[1]
    if public.min() < 0 or public.max() >= outputs:
        raise ShredderError(
            f"The public labels run from {public.min()} to {public.max()}, but the network has {outputs} outputs. "
            f"Number them from 0 to {outputs - 1}."
        )
    names = getattr(data, "classes", ())
    is_picture = inputs.ndim == 4 and inputs.shape[1] in (1, 3) and min(inputs.shape[2:]) >= 3
    name = re.sub(r"\W", "", type(network).__name__).lower()
    return build_workload(
        whole,
        splits,
        name=LIVE + name,
        title=f"{type(network).__name__}, from Python",
        kind="picture" if is_picture else "values",
        public=Label(name="public label", classes=tuple(map(str, names if len(names) == outputs else range(outputs)))),
        private=secret,
    )
