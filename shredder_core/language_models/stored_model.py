"""A trained language model as arrays, and completing what a visitor types with it."""

import numpy as np

from shredder_core.language_models.corpus import MAX_PASSAGE_WORDS, words_of
from shredder_core.language_models.dataset import CANARY_WORDS, UNKNOWN
from shredder_core.language_models.model import LanguageModel, accept_suggestions
from shredder_core.language_models.result import Completion
from shredder_core.ml.modules import load_arrays, state_arrays
from shredder_core.ml.randomness import seeded
from shredder_core.system.arrays import Arrays, add_prefix, select_prefix


def model_arrays(model: LanguageModel, vocabulary: list[str]) -> Arrays:
    """Return the arrays from which `StoredModel` makes the model again."""
    words = np.frombuffer("\n".join(vocabulary).encode(), np.uint8)
    return add_prefix("weights", state_arrays(model)) | {"vocabulary": words}


class StoredModel:
    """A model that was trained earlier, on the CPU."""

    def __init__(self, arrays: Arrays) -> None:
        self._vocabulary = arrays["vocabulary"].tobytes().decode().split("\n")
        self._token_of = {word: token for token, word in enumerate(self._vocabulary)}
        with seeded(0, "architecture"):
            self._model = LanguageModel(len(self._vocabulary)).eval()
        load_arrays(self._model, select_prefix("weights", arrays))

    def complete(self, text: str) -> Completion:
        """Accept the model's suggestions after a text, to the length of a canary, or four times after a longer text."""
        typed = words_of(text)[-MAX_PASSAGE_WORDS:]
        tokens = np.array([[self._token_of.get(word, UNKNOWN) for word in typed]], np.int64)
        count = CANARY_WORDS - (len(typed) if len(typed) < CANARY_WORDS else 1)
        (suggested,) = accept_suggestions(self._model, tokens, count)
        return Completion(
            typed=typed,
            unknown=[word for word in typed if word not in self._token_of],
            suggested=[self._vocabulary[token] for token in suggested],
        )
