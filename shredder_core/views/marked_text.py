"""Texts as table cells, with the words that an attacker recovered marked in them. All text is escaped here."""

import unicodedata
from collections.abc import Collection, Sequence
from html import escape

from shredder_core.data.text import find_words
from shredder_core.spec.query_trace import Display
from shredder_core.views.markup import picture_cell

SHOWN_SAMPLES = slice(0, 10, 2)
"""Texts need wider columns than pictures do, so a grid shows every other sample. Those still span the classes."""
_MAX_LISTED_WORDS = 8


def text_cell(text: str) -> str:
    """Return a table cell that holds a text as it is."""
    return f'<td class="words">{escape(text)}</td>'


def display_cell(item: Display, description: str, original: Display | None = None) -> str:
    """Return a table cell for a picture or a text. A reconstruction comes with its `original`."""
    if item.picture:
        return picture_cell(item.picture, description)
    if item.pieces is not None:
        return f'<td class="words">{"".join(_piece(*piece) for piece in item.pieces)}</td>'
    if original is None:
        return text_cell(item.text or "")
    return recovered_words_cell(original.text or "", item.text or "")


def _piece(text: str, is_right: bool) -> str:
    word = text.lstrip()
    return text[: len(text) - len(word)] + (_mark(word) if is_right else escape(word))


def recovered_words_cell(original: str, guesses: str) -> str:
    """Return a table cell that holds `original` with the attacker's right guesses marked, and the rest under it.

    `guesses` is a line of words as a run stores it: the likeliest first, with a star before each right one.
    """
    original = unicodedata.normalize("NFC", original)
    right = [guess.removeprefix("*") for guess in guesses.split() if guess.startswith("*")]
    wrong = [guess for guess in guesses.split() if not guess.startswith("*")]
    shown = {match.group().casefold() for match in find_words(original)}
    # Only the start of a long text is shown, and a right guess may be of the rest.
    elsewhere = [_mark(word) for word in right if word not in shown]
    notes = _small_print("Also recovered", elsewhere) + _small_print("Wrong guesses", list(map(escape, wrong)))
    return f'<td class="words">{_with_marks(original, set(right))}{notes}</td>'


def _with_marks(text: str, words: Collection[str]) -> str:
    pieces = []
    position = 0
    for match in find_words(text):
        if match.group().casefold() in words:
            pieces += [escape(text[position : match.start()]), _mark(match.group())]
            position = match.end()
    return "".join(pieces) + escape(text[position:])


def _mark(word: str) -> str:
    return f"<mark>{escape(word)}</mark>"


def _small_print(title: str, words: Sequence[str]) -> str:
    """List words that are HTML already."""
    if not words:
        return ""
    unlisted = len(words) - _MAX_LISTED_WORDS
    ending = f" and {unlisted} more" if unlisted > 0 else ""
    return f'<small class="guesses">{title}: {", ".join(words[:_MAX_LISTED_WORDS])}{ending}</small>'
