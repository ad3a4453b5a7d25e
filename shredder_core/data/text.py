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

# Hebrew, Arabic, the scripts of India, Thai, Lao, Tibetan, Myanmar and Khmer write vowels as combining marks.
_MARKED_SCRIPTS = [chr(code) for code in (*range(0x0590, 0x10A0), *range(0x1780, 0x1800))]
_MARKS = "".join(sign for sign in _MARKED_SCRIPTS if unicodedata.category(sign).startswith("M"))
_MARKED_LETTERS = "".join(filter(str.isalpha, _MARKED_SCRIPTS))
_MARK = re.compile(f"[{_MARKS}]")
_CJK = r"\u3040-\u30ff\u4e00-\u9fff"
_UNSPACED = r"\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"

# Chinese and Japanese put no spaces between words, so each of their characters is one.
# Any other word is a letter followed by 1 to 24 letters, digits or underscores.
_UNMARKED_WORD = re.compile(rf"[{_CJK}]|[^\W\d_{_CJK}][^\W{_CJK}]{{1,24}}")
# A word with marks runs on to its last letter or mark, across any zero-width joiner that follows a mark.
_WORD = re.compile(
    rf"[^\W\d_{_CJK}][^\W{_CJK}]{{0,24}}[{_MARKS}](?:[\u200c\u200d]?[{_MARKED_LETTERS}{_MARKS}])*|{_UNMARKED_WORD.pattern}"
)
# Thai, Lao, Myanmar and Khmer put spaces only between phrases. A run that is too long to be one word would never be
# seen twice, so each of its consonants is a word, together with the vowels before, above, below and after it.
_PHRASE = re.compile(rf"[{_UNSPACED}]{{21}}")
_CLUSTER = re.compile(
    rf"[^\W{_UNSPACED}]+|[เ-ไເ-ໄ]?\w(?:[\u1039\u17d2]\w|[{_MARKS}ะาำๅະາຳ])*",
)


def split_words(text: str) -> list[str]:
    """Return a text's words in lower case."""
    return [match[0] for match in find_words(_fold(text))]


def find_words(text: str) -> Iterator[re.Match[str]]:
    """Yield where each word of a text in NFC stands. A match's `casefold` is the word that `split_words` gives."""
    if not _MARK.search(text):
        yield from _UNMARKED_WORD.finditer(text)
        return
    for word in _WORD.finditer(text):
        if _PHRASE.search(word[0]):
            yield from _CLUSTER.finditer(text, *word.span())
        else:
            yield word


def _split_at_marks(text: str) -> list[str]:
    """Return the pieces between a text's marks, which are what the vocabularies of release 1 hold."""
    return _UNMARKED_WORD.findall(_fold(text))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold())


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
    If no word of the vocabulary has a vowel sign, texts are split at those signs, as its own texts were.
    """

    def __init__(self, vocabulary: Sequence[str], length: int = TOKENS_PER_TEXT) -> None:
        self._length = length
        self._token_of = {word: token for token, word in enumerate(vocabulary)}
        self._split = split_words if _MARK.search("".join(vocabulary)) else _split_at_marks

    def __call__(self, text: str) -> np.ndarray:
        tokens = [self._token_of[word] for word in self._split(text) if word in self._token_of]
        return np.resize(np.array(tokens or [0], dtype=np.int32), self._length)


def excerpt(tokens: np.ndarray, vocabulary: Sequence[str], count: int = 14) -> str:
    """Return the first `count` distinct words that the tokens stand for."""
    distinct_tokens = list(dict.fromkeys(tokens.tolist()))
    return " ".join(vocabulary[token] for token in distinct_tokens[:count])
