"""Turning text into a fixed number of tokens."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

TOKENS = 200
MAX_WORDS = 20_000
UNKNOWN = "…"
# Chinese and Japanese put no spaces between words, so each of their characters is one.
_WORD = re.compile(
    r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\d_\u3040-\u30ff\u4e00-\u9fff][^\W\u3040-\u30ff\u4e00-\u9fff]{1,24}"
)
# Words in more than this share of texts say little, and would crowd out those that do.
_TOO_COMMON = 0.2


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text.casefold()))


def build_vocabulary(texts: Iterable[str]) -> list[str]:
    """Token 0 stands for no known word. The rest are in falling order of how many texts hold them."""
    documents = [set(words(text)) for text in texts]
    counts = Counter(word for document in documents for word in document)
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    telling = [word for word in ranked if 1 < counts[word] <= _TOO_COMMON * len(documents)]
    return [UNKNOWN, *(telling if len(telling) > 2000 else ranked)][:MAX_WORDS]


class Tokeniser:
    def __init__(self, vocabulary: Sequence[str]) -> None:
        self._numbers = {word: number for number, word in enumerate(vocabulary)}

    def __call__(self, text: str) -> np.ndarray:
        """A short text is repeated to fill the tokens. Padding would need a mask sent across every cut."""
        known = [self._numbers[word] for word in words(text) if word in self._numbers]
        return np.resize(np.array(known or [0], dtype=np.int32), TOKENS)


def excerpt(tokens: np.ndarray, vocabulary: Sequence[str], count: int = 14) -> str:
    """The first distinct words that the network sees."""
    return " ".join(vocabulary[token] for token in list(dict.fromkeys(tokens.tolist()))[:count])
