"""A transformer's own tokenizer, which splits a text into pieces of words."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from shredder_core.errors import ShredderError
from shredder_core.spec.scenario import PADDING
from shredder_core.system.extras import import_extra


class Subwords(Sequence[str]):
    """A tokenizer, as a vocabulary: item i is the text of token i, with a space before it if it starts a word.

    `json` is the tokenizer in the format of the tokenizers library, which holds no code.
    """

    def __init__(self, json: str) -> None:
        self.json = json
        try:
            self._tokenizer = import_extra("tokenizers", "hub").Tokenizer.from_str(json)
        except ShredderError:
            raise
        except Exception as error:  # The library raises plain Exceptions.
            raise ShredderError(f"The tokenizer is damaged: {error}.") from error
        self._tokenizer.no_padding()

    def truncating(self, length: int | None) -> "Subwords":
        """Return a tokenizer that truncates longer texts to this length or, with None, one that never does."""
        changed = Subwords(self.json)
        if length is None:
            changed._tokenizer.no_truncation()
        else:
            changed._tokenizer.enable_truncation(length)
        changed.json = changed._tokenizer.to_str()
        return changed

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, token: Any) -> Any:
        if not 0 <= token < len(self):
            raise IndexError(token)
        # A token is decoded after another, since a decoder treats the first of a text differently.
        after_anchor = self._tokenizer.decode([self._anchor, int(token)], skip_special_tokens=False)
        return after_anchor[len(self._tokenizer.decode([self._anchor])) :]

    @cached_property
    def special_tokens(self) -> list[int]:
        """The tokens that mark a text's start, its end and the like, and say nothing of it."""
        return sorted(token for token, added in self._tokenizer.get_added_tokens_decoder().items() if added.special)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(self._tokenizer.encode(text)) for text in texts]

    def encode(self, text: str, length: int) -> np.ndarray:
        """Return a text's tokens, followed by PADDING up to `length`."""
        tokens = self._tokenizer.encode(text).ids
        if not tokens:
            raise ShredderError("The text has no tokens. Give some words.")
        if len(tokens) > length:
            raise ShredderError(
                f"The text has {len(tokens):,} tokens, and the scenario was made for at most {length:,}. Shorten it, "
                "or add the scenario again with a greater --length."
            )
        return np.array(tokens + [PADDING] * (length - len(tokens)), dtype=np.int32)

    def decode(self, tokens: np.ndarray) -> str:
        return self._tokenizer.decode(tokens[tokens != PADDING].tolist())

    @cached_property
    def _size(self) -> int:
        return self._tokenizer.get_vocab_size()

    @cached_property
    def _anchor(self) -> int:
        """An ordinary token that is a whole word."""
        for word in ("a", "1"):
            tokens = self._tokenizer.encode(word, add_special_tokens=False).ids
            if tokens and tokens[-1] not in self.special_tokens:
                return tokens[-1]
        return next(token for token in range(len(self)) if token not in self.special_tokens)
