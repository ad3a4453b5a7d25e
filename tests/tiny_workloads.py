"""Untrained networks on random data, one for each form of input and of activation that a defence may meet."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from tiny_networks import transformer
from torch import nn

from shredder_core.data.splits import Split, Splits, split_indices
from shredder_core.ml.randomness import seeded
from shredder_core.ml.task import scoring_for
from shredder_core.networks.architectures import build
from shredder_core.scenarios.manifest import build_workload
from shredder_core.scenarios.workload import trace_network
from shredder_core.spec.scenario import UNLABELLED, Label, Outputs, Preprocessing

ROWS = 150
WORDS = 40
PUBLIC = Label(name="a", classes=tuple("vwxyz"))
PRIVATE = Label(name="b", classes=tuple("pqr"))
MASK_CLASSES = Outputs(names=PUBLIC.classes, mask_size=(14, 18))

_RANDOM = np.random.default_rng(0)
_PICTURES = _RANDOM.integers(0, 256, (ROWS, 3, 32, 32), dtype=np.uint8)
_TOKENS = _RANDOM.integers(0, WORDS, (ROWS, 200), dtype=np.int32)
_VALUES = _RANDOM.normal(size=(ROWS, 7)).astype(np.float32)


@dataclass(frozen=True)
class Form:
    kind: str
    inputs: np.ndarray
    architecture: str
    """Empty for a network that is not built in."""
    make_network: Callable[[], nn.Module]
    cut: str | None
    """None for the second natural cut."""


FORMS = {
    "text": Form("text", _TOKENS, "text", lambda: build("text", 5, vocabulary_size=WORDS), "conv2"),
    "values": Form("values", _VALUES, "mlp", lambda: build("mlp", 5, (7,)), "fc1"),
    "odd sides": Form(
        "picture", _PICTURES[..., :14, :18].copy(), "cifar", lambda: build("cifar", 5, (3, 14, 18)), "conv1"
    ),
    "residual": Form("picture", _PICTURES, "resnet14", lambda: build("resnet14", 5, (3, 32, 32)), "layer2"),
    "patches": Form("picture", _PICTURES, "", transformer, None),
    "masks": Form("picture", _PICTURES[..., :14, :18].copy(), "unet", lambda: build("unet", 5, (3, 14, 18)), "input"),
}


@cache
def tiny_workload(name):
    form = FORMS[name]
    rows = np.arange(ROWS)
    public = rows % len(PUBLIC.classes)
    private = np.where(rows % 7 == 0, UNLABELLED, rows % len(PRIVATE.classes))
    task = {"task": "segmentation", "outputs": MASK_CLASSES} if form.architecture == "unet" else {}
    everything = Split(form.inputs, public, private, targets=(form.inputs[:, 0] % 5).astype(np.int8) if task else None)
    indices = split_indices(public, private, np.full(ROWS, "train"))
    splits = Splits(**{split: everything.take(split_rows) for split, split_rows in indices.items()})
    preprocessing = Preprocessing(mean=(0.5 if form.kind == "picture" else 0.0,))
    scoring = scoring_for(classes=PUBLIC.classes, **task) if task else None
    with seeded(0, name):
        network = trace_network(form.make_network(), form.inputs, preprocessing, scoring)
    return build_workload(
        network,
        splits,
        [str(word) for word in range(WORDS)],
        name=name,
        title=name,
        architecture=form.architecture,
        kind=form.kind,
        preprocessing=preprocessing,
        public=PUBLIC,
        private=PRIVATE,
        **task,
    )


def tiny_cut(name):
    scenario = tiny_workload(name).scenario
    cut_name = FORMS[name].cut
    return scenario.cut(cut_name) if cut_name else scenario.natural_cuts[1]
