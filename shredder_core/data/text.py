"""Turning text into a fixed number of tokens, one for each word."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

TOKENS_PER_TEXT = 200
MAX_VOCABULARY_SIZE = 20_000
UNKNOWN_WORD = "…"
"""The word of token 0, which stands for a text that has no known word."""
# Words in more than this share of texts say little, and would crowd out those that do.
MAX_DOCUMENT_SHARE = 0.2
# Words that are too common or too rare are dropped only if more than this many others remain.
MIN_FILTERED_WORDS = 2000
MAX_SHOWN_CHARACTERS = 400

# Chinese and Japanese put no spaces between words, so each of their characters is one.
# Any other word is a letter followed by 1 to 24 letters, digits or underscores.
_CJK = r"\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_CJK}]|[^\W\d_{_CJK}][^\W{_CJK}]{{1,24}}")


def split_words(text: str) -> list[str]:
    """Return a text's words in lower case."""
    return _WORD.findall(unicodedata.normalize("NFC", text.casefold()))


def find_words(text: str) -> Iterator[re.Match[str]]:
    """Yield where each word of a text in NFC stands. A match's `casefold` is the word that `split_words` gives."""
    return _WORD.finditer(text)


def opening(text: str) -> str:
    """Return as much of a text as a page shows, on one line."""
    line = " ".join(text.split())
    if len(line) <= MAX_SHOWN_CHARACTERS:
        return line
    start = line[:MAX_SHOWN_CHARACTERS]
    return f"{start.rpartition(' ')[0] or start} …"


def build_vocabulary(texts: Iterable[str], size: int = MAX_VOCABULARY_SIZE) -> list[str]:
    """Return the word of each token: UNKNOWN_WORD, then the others in falling order of how many texts hold them."""
    documents = [set(split_words(text)) for text in texts]
    document_counts = Counter(word for document in documents for word in document)
    words = sorted(document_counts, key=lambda word: (-document_counts[word], word))
    informative = [word for word in words if 1 < document_counts[word] <= MAX_DOCUMENT_SHARE * len(documents)]
    if len(informative) > MIN_FILTERED_WORDS:
        words = informative
    return [UNKNOWN_WORD, *words][:size]


class Tokeniser:
    """Turns a text into exactly `length` tokens, leaving out words that are not in the vocabulary.

    A short text is repeated and not padded, because padding would need a mask to be sent across every cut.
    """

    def __init__(self, vocabulary: Sequence[str], length: int = TOKENS_PER_TEXT) -> None:
        self._length = length
        self._token_of = {word: token for token, word in enumerate(vocabulary)}

    def __call__(self, text: str) -> np.ndarray:
        tokens = [self._token_of[word] for word in split_words(text) if word in self._token_of]
        return np.resize(np.array(tokens or [0], dtype=np.int32), self._length)


def excerpt(tokens: np.ndarray, vocabulary: Sequence[str], count: int = 14) -> str:
    """Return the first `count` distinct words that the tokens stand for."""
    distinct_tokens = list(dict.fromkeys(tokens.tolist()))
    return " ".join(vocabulary[token] for token in distinct_tokens[:count])
