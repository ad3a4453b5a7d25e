"""Texts with authors, cut into short passages and divided for training, validation and testing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from shredder_core.data.text import find_words
from shredder_core.errors import ShredderError, counted
from shredder_core.spec.effort import Effort
from shredder_core.system.digest import digest

MAX_AUTHORS = 20
MIN_PASSAGES_PER_AUTHOR = 30
MIN_PASSAGE_WORDS = 4
MAX_PASSAGE_WORDS = 24
WORDS_BY_EFFORT: dict[Effort, int] = {"quick": 60_000, "standard": 200_000, "thorough": 800_000}
"""About how many words of a corpus each effort uses, in all three splits together."""
# In a large table most authors have written next to nothing, so only those with most text are chosen from.
_MAX_CANDIDATE_AUTHORS = 100
_HELD_OUT_SHARE = 0.1
_MAX_WORD_LENGTH = 40

_SENTENCE_END = re.compile(r"[.?!]+[\"'”’)]*\s|[。？！।]|\n\s*\n")
_LETTER_OR_NUMBER = re.compile(r"[^\W_]+")


class AuthorTexts(BaseModel):
    """One author's passages. Each is words in lower case, with spaces between them."""

    name: str
    train: list[str]
    validation: list[str]
    test: list[str]

    @property
    def word_count(self) -> int:
        return sum(passage.count(" ") + 1 for passage in (*self.train, *self.validation, *self.test))

    def first_share(self, share: float) -> "AuthorTexts":
        """Keep this share of each split, but no fewer passages than an author needs."""
        share = min(1, max(share, MIN_PASSAGES_PER_AUTHOR / (len(self.train) + len(self.validation) + len(self.test))))
        train, validation, test = (
            passages[: round(share * len(passages))] for passages in (self.train, self.validation, self.test)
        )
        return AuthorTexts(name=self.name, train=train, validation=validation, test=test)


class Corpus(BaseModel):
    """The texts that models are trained on. The author with the most text comes first."""

    name: str
    authors: list[AuthorTexts]
    notices: list[str] = []
    """What was left out, and why."""

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the authors and their passages."""
        return digest([author.model_dump() for author in self.authors])[:16]

    @cached_property
    def word_count(self) -> int:
        return sum(author.word_count for author in self.authors)

    def at_effort(self, effort: Effort) -> "Corpus":
        """Keep as much text as an effort uses. Authors lose the same share, so some still have far more than others."""
        share = WORDS_BY_EFFORT[effort] / self.word_count
        authors = [author.first_share(share) for author in self.authors]
        return Corpus(name=self.name, authors=authors, notices=self.notices)


def words_of(text: str) -> list[str]:
    """Return a text's words in lower case. Unlike a classifier, a language model needs "a", "I" and numbers too."""
    folded = unicodedata.normalize("NFC", text.casefold())
    words = []
    position = 0
    for match in find_words(folded):
        words += [*_LETTER_OR_NUMBER.findall(folded, position, match.start()), match[0]]
        position = match.end()
    words += _LETTER_OR_NUMBER.findall(folded, position)
    return [word[:_MAX_WORD_LENGTH] for word in words]


def passages_of(text: str) -> Iterator[str]:
    """Yield a text's sentences. A long one comes in several pieces, and a very short one is left out."""
    for sentence in _SENTENCE_END.split(text):
        words = words_of(sentence)
        for start in range(0, len(words), MAX_PASSAGE_WORDS):
            if len(piece := words[start : start + MAX_PASSAGE_WORDS]) >= MIN_PASSAGE_WORDS:
                yield " ".join(piece)


def make_corpus(name: str, documents: Iterable[tuple[str, str]]) -> Corpus:
    """Make a corpus of (author, text) pairs. Raises `ShredderError` unless two authors have enough text."""
    by_author = _distinct_passages(documents)
    usable = [author for author, passages in by_author.items() if len(passages) >= MIN_PASSAGES_PER_AUTHOR]
    if len(usable) < 2:
        raise ShredderError(
            f"{name} has {counted(len(usable), 'author')} with at least {MIN_PASSAGES_PER_AUTHOR} different sentences "
            f"of {MIN_PASSAGE_WORDS} or more words, and two are needed. Check the columns, or give more text."
        )
    notices = []
    if too_short := len(by_author) - len(usable):
        notices.append(
            f"Left out, with fewer than {MIN_PASSAGES_PER_AUTHOR} sentences: {counted(too_short, 'author')}."
        )
    usable.sort(key=lambda author: (-len(by_author[author]), author))
    if len(usable) > MAX_AUTHORS:
        candidates = usable[:_MAX_CANDIDATE_AUTHORS]
        among = f" among the first {len(candidates)}" if len(candidates) < len(usable) else ""
        notices.append(
            f"Of {len(usable):,} authors, ranked by amount of text, {MAX_AUTHORS} were taken at even steps{among}."
        )
        usable = [candidates[round(rank)] for rank in np.linspace(0, len(candidates) - 1, MAX_AUTHORS)]
    random = np.random.default_rng(0)
    authors = [_divide(author, by_author[author], random) for author in usable]
    return Corpus(name=name, authors=authors, notices=notices).at_effort("thorough")


def _distinct_passages(documents: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Return each author's passages in order. One that recurs is kept once, so that no test passage is trained on."""
    by_author: dict[str, list[str]] = defaultdict(list)
    seen: set[str] = set()
    for author, text in documents:
        new = [passage for passage in dict.fromkeys(passages_of(text)) if passage not in seen]
        seen.update(new)
        by_author[author] += new
    return by_author


def _divide(author: str, passages: list[str], random: np.random.Generator) -> AuthorTexts:
    """Hold out an author's last passages, which seldom share a document with the others, and shuffle each split."""
    held_out = round(_HELD_OUT_SHARE * len(passages))
    parts = (passages[: -2 * held_out], passages[-2 * held_out : -held_out], passages[-held_out:])
    train, validation, test = ([part[index] for index in random.permutation(len(part))] for part in parts)
    return AuthorTexts(name=author, train=train, validation=validation, test=test)
