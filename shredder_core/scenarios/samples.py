"""The few test inputs that pages show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from shredder_core.data import text
from shredder_core.data.splits import Split
from shredder_core.data.subwords import Subwords
from shredder_core.ml.batches import as_tensor
from shredder_core.ml.task import Scoring
from shredder_core.spec.query_trace import Display
from shredder_core.spec.scenario import UNLABELLED, Sample, Scenario
from shredder_core.system.line_plot import signal_uri
from shredder_core.system.numbers import plain_number
from shredder_core.system.pictures import data_uri

SAMPLE_COUNT = 10
_LISTED_VALUES = 8


def to_unit_range(inputs: Tensor, input_range: tuple[float, float]) -> Tensor:
    """Turn a network's inputs into pictures in [0, 1]. `input_range` holds the values of black and white."""
    black, white = input_range
    return ((inputs - black) / (white - black)).clamp(0, 1)


@dataclass(frozen=True)
class InputDisplay:
    """Shows a scenario's inputs as pages do."""

    kind: str
    input_range: tuple[float, float] = (0, 1)
    vocabulary: Sequence[str] = ()
    value_names: Sequence[str] = ()
    time_first: bool = False

    @classmethod
    def of(cls, scenario: Scenario, vocabulary: Sequence[str] = ()) -> "InputDisplay":
        time_first = scenario.preprocessing.time_first
        return cls(scenario.kind, scenario.input_range, vocabulary, scenario.value_names, time_first)

    def __call__(self, row: np.ndarray) -> Display:
        """Return one input as a picture, a plot, the start of a text, or its first few values."""
        show = {"picture": self._picture, "text": self._text, "signal": self.signal, "values": self._values}
        return show[self.kind](row)

    def signal(self, row: np.ndarray, original: np.ndarray | None = None) -> Display:
        """Plot a signal, over its `original` if it is a reconstruction."""
        if self.time_first:
            return Display(picture=signal_uri(row.T, None if original is None else original.T))
        return Display(picture=signal_uri(row, original))

    def listed_values(self, row: np.ndarray) -> list[str]:
        """Write the first few values of a row, each after its column's name if it has one."""
        values = [plain_number(value, 3) for value in row.ravel()[:_LISTED_VALUES]]
        named = [f"{name} {value}" for name, value in zip(self.value_names, values, strict=False)]
        return [*(f"{each}," for each in named[:-1]), *named[-1:]] or values

    def _picture(self, row: np.ndarray) -> Display:
        return Display(picture=data_uri(unit_pictures(row, self.input_range)))

    def _text(self, row: np.ndarray) -> Display:
        if isinstance(self.vocabulary, Subwords):
            return Display(text=text.opening(self.vocabulary.decode(row)))
        return Display(text=text.excerpt(row, self.vocabulary))

    def _values(self, row: np.ndarray) -> Display:
        return Display(text=" ".join(self.listed_values(row)))


def describe_samples(split: Split, display: InputDisplay, scoring: Scoring | None = None) -> list[Sample]:
    """Describe every row of a small split for a manifest. `scoring` puts its targets into words, if it has any."""
    private_labels = [UNLABELLED] * len(split) if split.private is None else split.private.tolist()
    answers = [None] * len(split) if split.targets is None or not scoring else map(scoring.describe, split.targets)
    drawn = scoring.draw(split.truth, unit_pictures(split.inputs, display.input_range)) if scoring else None
    masks = [None] * len(split) if drawn is None else map(data_uri, drawn)
    return [
        Sample(
            **display(row).model_dump(exclude_none=True),
            public=public,
            answer=answer,
            mask=mask,
            private=None if private == UNLABELLED else private,
        )
        for row, public, answer, mask, private in zip(
            split.inputs, split.public.tolist(), answers, masks, private_labels, strict=True
        )
    ]


def unit_pictures(inputs: np.ndarray | Tensor, input_range: tuple[float, float]) -> np.ndarray:
    """Turn stored inputs, or a network's, into pictures in [0, 1]."""
    return to_unit_range(as_tensor(inputs), input_range).cpu().numpy()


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
