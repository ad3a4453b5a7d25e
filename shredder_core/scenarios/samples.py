"""The few test inputs that pages show."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from shredder_core.data import text
from shredder_core.data.splits import Split
from shredder_core.ml.batches import as_tensor
from shredder_core.spec.query_trace import Display
from shredder_core.spec.scenario import UNLABELLED, Sample, Scenario
from shredder_core.system.pictures import data_uri

SAMPLE_COUNT = 10
_LISTED_VALUES = 8


def to_unit_range(inputs: Tensor, input_range: tuple[float, float]) -> Tensor:
    """Turn a network's inputs into pictures in [0, 1]. `input_range` holds the values of black and white."""
    black, white = input_range
    return ((inputs - black) / (white - black)).clamp(0, 1)


def display_input(row: np.ndarray, kind: str, input_range: tuple[float, float], vocabulary: Sequence[str]) -> Display:
    """Return one input as a page shows it: a picture, the start of a text, or the first few values."""
    if kind == "picture":
        return Display(picture=data_uri(to_unit_range(as_tensor(row), input_range).numpy()))
    if kind == "text":
        return Display(text=text.excerpt(row, vocabulary))
    return Display(text=" ".join(f"{value:.3g}" for value in row.ravel()[:_LISTED_VALUES]))


def describe_samples(
    split: Split, kind: str, input_range: tuple[float, float], vocabulary: Sequence[str]
) -> list[Sample]:
    """Describe every row of a small split for a manifest."""
    private_labels = [UNLABELLED] * len(split) if split.private is None else split.private.tolist()
    return [
        Sample(
            **display_input(row, kind, input_range, vocabulary).model_dump(exclude_none=True),
            public=public,
            private=None if private == UNLABELLED else private,
        )
        for row, public, private in zip(split.inputs, split.public.tolist(), private_labels, strict=True)
    ]


def with_original_texts(scenario: Scenario, texts: Sequence[str]) -> Scenario:
    """Return a manifest whose samples are these texts as they were written, and not the words of their tokens."""
    samples = tuple(
        sample.model_copy(update={"text": text.opening(original)})
        for sample, original in zip(scenario.samples, texts, strict=True)
    )
    return scenario.model_copy(update={"samples": samples})


def sample_rows(split: Split) -> np.ndarray:
    """Return the rows that pages show: the first of each class, unless the data comes with some to show."""
    if split.shown_rows:
        return np.arange(split.shown_rows)
    labels = split.public if split.private is None else split.private
    classes, first_rows = np.unique(labels, return_index=True)
    first_rows = first_rows[classes != UNLABELLED][:SAMPLE_COUNT]
    other_rows = np.setdiff1d(np.arange(min(len(split), 2 * SAMPLE_COUNT)), first_rows)
    return np.concatenate([first_rows, other_rows])[:SAMPLE_COUNT]
