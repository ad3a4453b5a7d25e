"""The few test inputs that pages show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shredder_core.data import text
from shredder_core.data.splits import Split
from shredder_core.ml.batches import as_tensor
from shredder_core.spec.scenario import UNLABELLED, Sample
from shredder_core.system.pictures import data_uri

SAMPLES = 10


def display_input(
    values: np.ndarray, kind: str, span: tuple[float, float], vocabulary: Sequence[str]
) -> dict[str, Any]:
    if kind == "picture":
        return {"picture": data_uri(((as_tensor(values) - span[0]) / (span[1] - span[0])).numpy())}
    numbers = " ".join(f"{value:.3g}" for value in values.ravel()[:8])
    return {"text": text.excerpt(values, vocabulary) if kind == "text" else numbers}


def samples_of(rows: Split, kind: str, span: tuple[float, float], vocabulary: Sequence[str]) -> list[Sample]:
    private = [UNLABELLED] * len(rows) if rows.private is None else rows.private.tolist()
    return [
        Sample(
            **display_input(values, kind, span, vocabulary),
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
