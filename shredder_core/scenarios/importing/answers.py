"""Labelling unlabelled data with the clean network's own answers."""

from collections.abc import Sequence

import numpy as np

from shredder_core.errors import ShredderError, counted, quoted
from shredder_core.ml.batches import Rows, map_batches
from shredder_core.networks.splitter import Splitter
from shredder_core.spec.scenario import Label
from shredder_core.system.download import Progress

ANSWER = "answer"
"""The name of the public label of unlabelled data."""


def answer_label(output_names: Sequence[Sequence[str]] | None, output_count: int) -> Label:
    """Return the label whose classes are a network's outputs. Outputs that have no names go by their numbers."""
    if output_names is None:
        return Label(name=ANSWER, classes=tuple(map(str, range(output_count))))
    if len(output_names) != output_count:
        raise ShredderError(
            f"The list has {counted(len(output_names), 'class', 'classes')}, but the network has "
            f"{counted(output_count, 'output')}. List them all."
        )
    return Label(name=ANSWER, classes=tuple(names[-1] for names in output_names))


def token_label(vocabulary: Sequence[str], output_count: int) -> Label:
    """Return the label whose classes are a language model's next tokens. White space is written as Python does."""
    pieces = [vocabulary[token] if token < len(vocabulary) else str(token) for token in range(output_count)]
    return Label(name="next token", classes=tuple(piece.strip() or repr(piece) for piece in pieces))


def clean_answers(network: Splitter, inputs: Rows, label: Label, progress: Progress) -> np.ndarray:
    """Return the network's answer to each input. Raises ShredderError if they are all the same."""
    answers: list[int] = []
    for batch in map_batches(lambda batch: network.whole(batch.clone()).argmax(1), inputs):
        answers += batch.tolist()
        progress("Asking the network for its answers", len(answers) / len(inputs))
    if len(set(answers)) == 1:
        raise ShredderError(
            f"The network answers {quoted(label.classes[answers[0]])} to every input, so any defence would seem to "
            "agree with it. Check the weights, the size and the normalisation."
        )
    return np.array(answers, dtype=np.int64)
