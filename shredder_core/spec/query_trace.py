"""What happens to one query: what the edge sends, what the cloud answers, and what an attacker gets."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

# Starts a stored row that holds a whole `Display`. No user's text can, since this counts as white space.
_DISPLAY_MARK = "\x1f"


class Display(BaseModel):
    """An input or a tensor in a form that a page can show: a picture or a text."""

    picture: str | None = None
    """A data URI: a PNG, or the plot of a signal."""
    text: str | None = None
    """In a list of recovered words, a star before a word says that the input really holds it."""
    pieces: list[tuple[str, bool]] | None = None
    """A text that was recovered piece by piece, and whether each piece is right."""

    @classmethod
    def from_row(cls, row: np.ndarray) -> "Display":
        """Read one of the rows that `as_byte_rows` made."""
        line = row.tobytes().decode(errors="ignore").rstrip()
        return cls.model_validate_json(line[1:]) if line.startswith(_DISPLAY_MARK) else cls(text=line)


def as_byte_rows(items: Sequence[str | Display]) -> np.ndarray:
    """Return texts or displays as rows of UTF-8 bytes, padded with spaces, because a run can store only arrays."""
    lines = [item if isinstance(item, str) else _DISPLAY_MARK + item.model_dump_json() for item in items]
    encoded = [line.encode() for line in lines]
    width = max([1, *map(len, encoded)])
    return np.array([list(line.ljust(width)) for line in encoded], dtype=np.uint8)


class Prediction(BaseModel):
    """An answer in words, and how likely the network takes it to be. A regression's has no probability."""

    name: str
    probability: float | None
    picture: str | None = None
    """A data URI of an answer that is a mask."""


class QueryOutcome(BaseModel):
    """All that follows from sending one query, with the defence or without it."""

    sent: Display
    first_values: list[float]
    """The first few numbers that are sent."""
    answer: Prediction
    """The cloud's answer."""
    guess: Prediction | None
    """The attacker's guess at the private label, if the scenario has one."""
    recovered: Display | None
    """The attacker's reconstruction of the input."""
    ssim: float | None = None
    """How like the input a reconstructed picture is."""


class QueryTrace(BaseModel):
    """One input at each stage, and its outcome with the defence and without it."""

    input: Display
    activation: Display
    noise: Display | None
    """None if the defence sends something other than the activation with noise on it."""
    clean: QueryOutcome
    defended: QueryOutcome
