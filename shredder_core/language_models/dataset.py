"""A corpus as arrays of tokens, with canaries planted in its training split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shredder_core.errors import ShredderError
from shredder_core.language_models.corpus import MAX_PASSAGE_WORDS, Corpus

BOUNDARY = 0
"""The token that stands before and after every passage."""
UNKNOWN = 1
FIRST_WORD = 2
"""Tokens from this one on are words."""
PADDING = -100
"""Fills a row after its passage has ended. torch's cross-entropy ignores this target."""
MAX_VOCABULARY_SIZE = 4000
CANARY_WORDS = 5
PLANTED_REPEATS = (1, 2, 5, 10, 20)
"""Each author gets one canary for each of these, planted so many times."""
# Each author also gets this many canaries that are never planted. They show what chance gives.
_UNSEEN_CANARIES = 3


@dataclass(frozen=True)
class Passages:
    """Rows of tokens. A row is what the model should predict: the words, then BOUNDARY, then PADDING."""

    tokens: np.ndarray
    """[n, MAX_PASSAGE_WORDS + 1]"""
    authors: np.ndarray
    """[n], each a position in the corpus's list of authors."""

    @classmethod
    def from_tokens(cls, passages: Sequence[Sequence[int]], authors: Sequence[int]) -> "Passages":
        tokens = np.full((len(passages), MAX_PASSAGE_WORDS + 1), PADDING, np.int64)
        for row, passage in zip(tokens, passages, strict=True):
            row[: len(passage) + 1] = [*passage, BOUNDARY]
        return cls(tokens, np.array(authors, np.int64))

    def __len__(self) -> int:
        return len(self.authors)

    @property
    def lengths(self) -> np.ndarray:
        """How many tokens each row predicts, which is one more than its words."""
        return np.asarray((self.tokens != PADDING).sum(1))


@dataclass(frozen=True)
class Canaries:
    """Sequences of random words. A model can only know one by having memorised it."""

    tokens: np.ndarray
    """[n, CANARY_WORDS]"""
    authors: np.ndarray
    repeats: np.ndarray
    """How many times each stands in the training split. It is 0 for the controls."""


@dataclass(frozen=True)
class Dataset:
    """All that an experiment trains and measures on."""

    vocabulary: list[str]
    train: Passages
    """The authors' own passages, without the canaries."""
    validation: Passages
    test: Passages
    canaries: Canaries

    def train_with_canaries(self) -> Passages:
        """Return the rows that a model is trained on."""
        copies = np.repeat(np.arange(len(self.canaries.repeats)), self.canaries.repeats)
        planted = Passages.from_tokens(self.canaries.tokens[copies].tolist(), self.canaries.authors[copies].tolist())
        return Passages(
            np.concatenate([self.train.tokens, planted.tokens]), np.concatenate([self.train.authors, planted.authors])
        )


def make_dataset(corpus: Corpus, seed: int) -> Dataset:
    """Tokenise a corpus, and draw its canaries. Every method gets the same ones for the same seed."""
    vocabulary = make_vocabulary(corpus)
    token_of = {word: token for token, word in enumerate(vocabulary)}

    def tokenise(by_author: list[list[str]]) -> Passages:
        rows = [[token_of.get(word, UNKNOWN) for word in passage.split()] for own in by_author for passage in own]
        return Passages.from_tokens(rows, [author for author, own in enumerate(by_author) for _ in own])

    return Dataset(
        vocabulary,
        train=tokenise([author.train for author in corpus.authors]),
        validation=tokenise([author.validation for author in corpus.authors]),
        test=tokenise([author.test for author in corpus.authors]),
        canaries=_draw_canaries(len(corpus.authors), len(vocabulary), np.random.default_rng(seed)),
    )


def make_vocabulary(corpus: Corpus) -> list[str]:
    """Return the word of each token: the commonest words of the training split.

    A word that occurs once is left unknown, so that the model learns how often a new text has unknown words.
    """
    counts = Counter(word for author in corpus.authors for passage in author.train for word in passage.split())
    words = sorted((word for word in counts if counts[word] > 1), key=lambda word: (-counts[word], word))
    needed = len(corpus.authors) * (len(PLANTED_REPEATS) + _UNSEEN_CANARIES)
    if len(words) < needed:
        raise ShredderError(
            f"{corpus.name} has too few words. Its canaries need {needed} that occur more than once in its training "
            f"part, and it has {len(words)}. Give more text."
        )
    return ["<boundary>", "<unknown>", *words][:MAX_VOCABULARY_SIZE]


def _draw_canaries(author_count: int, vocabulary_size: int, random: np.random.Generator) -> Canaries:
    each_author = [0] * _UNSEEN_CANARIES + list(PLANTED_REPEATS)
    count = author_count * len(each_author)
    words = np.arange(FIRST_WORD, vocabulary_size)
    tokens = random.choice(words, (count, CANARY_WORDS))
    # No two start alike, or the tab attack could complete only one of them.
    tokens[:, 0] = random.choice(words, count, replace=False)
    return Canaries(tokens, np.repeat(np.arange(author_count), len(each_author)), np.tile(each_author, author_count))
