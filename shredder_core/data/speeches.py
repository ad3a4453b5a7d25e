"""Passages of twelve presidents' State of the Union addresses, labelled by era and by speaker.

The splits are made of whole addresses. Passages of one address share its subjects, so an attacker that had seen some
of them would recognise the year's news rather than the speaker.
"""

import re
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from shredder_core.data import text
from shredder_core.data.addresses import ARCHIVE, read_addresses
from shredder_core.data.splits import SPLIT_NAMES, Split, Splits
from shredder_core.system.arrays import Arrays
from shredder_core.system.cache import cached_arrays
from shredder_core.system.digest import digest, file_digest

SPEAKERS_BY_ERA = {
    "1817–1896": {
        "James Monroe": "Monroe",
        "Andrew Jackson": "Jackson",
        "Ulysses S Grant": "Grant",
        "Grover Cleveland": "Cleveland",
    },
    "1923–1961": {
        "Calvin Coolidge": "Coolidge",
        "Franklin D Roosevelt": "F. D. Roosevelt",
        "Harry S Truman": "Truman",
        "Dwight D Eisenhower": "Eisenhower",
    },
    "1982–2016": {
        "Ronald Reagan": "Reagan",
        "William J Clinton": "Clinton",
        "George W Bush": "G. W. Bush",
        "Barack Obama": "Obama",
    },
}
"""Each speaker's name in the addresses and on the pages. An era has several, so that knowing it does not name one."""
SPEAKERS = {name: shown for speakers in SPEAKERS_BY_ERA.values() for name, shown in speakers.items()}
MIN_WORDS = 35
MAX_WORDS = 80
TOKENS_PER_PASSAGE = 48
VOCABULARY_SIZE = 6000
# A speaker's addresses are dealt to the splits in this order, the oldest first, so every split spans his years.
_DEALING_ORDER = ("train", "attack", "test", "train", "holdout", "attack", "test", "train")
# Some addresses are several times as long as others. None gives more passages than this.
_MAX_PASSAGES_PER_ADDRESS = 165
_SENTENCE_END = re.compile(r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Dr|St|No)\.)(?<!\bMrs\.)\s+(?=[\"“]?[A-Z])")
_AUDIENCE = re.compile(r"\s*[\[(](?:applause|laughter)\.?[\])]", re.IGNORECASE)

# Pages show each speaker's first test passage. These are put first because they read well and would offend nobody.
_SAMPLE_OPENINGS = (
    "They are of the opinion that the waters of the Chesapeake",
    "A beneficent Providence has provided",
    "The electric telegraph has become",
    "The question thus imperatively presented",
    "This history is apparently beginning",
    "In our day these economic truths",
    "I think our businessmen know",
    "A major segment of our national scientific",
    "Tonight, I am directing NASA",
    "Now, let's do one more thing for our children",
)
# Raise this whenever the passages or their tokens change, because it is all that the cache's key knows of this file.
_VERSION = 2


class Passage(NamedTuple):
    text: str
    speaker: int
    """The speaker's position in SPEAKERS."""
    year: int


def split_passages(address: str) -> Iterator[str]:
    """Yield runs of whole sentences, of MIN_WORDS to MAX_WORDS each, that do not overlap."""
    words: list[str] = []
    for sentence in _SENTENCE_END.split(_AUDIENCE.sub("", address)):
        words += sentence.split()
        if len(words) >= MIN_WORDS:
            if len(words) <= MAX_WORDS:
                yield " ".join(words)
            words = []


def passages() -> dict[str, list[Passage]]:
    """Return each split's passages, shuffled."""
    random = np.random.default_rng(0)
    addresses = read_addresses()
    by_split: dict[str, list[Passage]] = {name: [] for name in SPLIT_NAMES}
    seen: set[str] = set()
    for speaker, name in enumerate(SPEAKERS):
        own = [address for address in addresses if address.speaker == name]
        for address, split_name in zip(own, cycle(_DEALING_ORDER)):
            texts = [passage for passage in dict.fromkeys(split_passages(address.text)) if passage not in seen]
            seen.update(texts)
            rows = [Passage(passage, speaker, address.year) for passage in texts]
            by_split[split_name] += _shuffled(rows, random)[:_MAX_PASSAGES_PER_ADDRESS]
    return {name: _shuffled(rows, random) for name, rows in by_split.items()}


def _shuffled(rows: list[Passage], random: np.random.Generator) -> list[Passage]:
    """Return passages in a random order, but with any samples first."""
    shuffled = [rows[index] for index in random.permutation(len(rows))]
    return sorted(shuffled, key=lambda passage: not passage.text.startswith(_SAMPLE_OPENINGS))


def splits() -> Splits:
    """Return the passages as tokens, with the era as the public label and the speaker as the private one."""
    arrays = _cached_tokens()
    era_of = np.array([era for era, speakers in enumerate(SPEAKERS_BY_ERA.values()) for _ in speakers], np.int64)

    def split(name: str) -> Split:
        speakers = arrays[f"{name}.speakers"]
        return Split(arrays[f"{name}.tokens"], public=era_of[speakers], private=speakers)

    return Splits(**{name: split(name) for name in SPLIT_NAMES})


def vocabulary() -> list[str]:
    """Return the word of each token. The words are those of the training split."""
    return _cached_tokens()["vocabulary"].tobytes().decode().split("\n")


def _cached_tokens() -> Arrays:
    return cached_arrays(digest("speeches", _VERSION, file_digest(ARCHIVE)), _tokenise_passages)


def _tokenise_passages() -> Arrays:
    by_split = passages()
    words = text.build_vocabulary((passage.text for passage in by_split["train"]), VOCABULARY_SIZE)
    tokenise = text.Tokeniser(words, TOKENS_PER_PASSAGE)
    arrays = {"vocabulary": np.frombuffer("\n".join(words).encode(), np.uint8)}
    for name, rows in by_split.items():
        arrays[f"{name}.tokens"] = np.stack([tokenise(passage.text) for passage in rows])
        arrays[f"{name}.speakers"] = np.array([passage.speaker for passage in rows], np.int64)
    return arrays
