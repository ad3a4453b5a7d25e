"""Numbers and states as short texts, which read the same in the terminal and on the pages."""

import re
import string

from shredder_core.analysis.rounding import rounded_up

MISSING = "–"
"""Stands for a figure that does not apply, or has not been measured."""


def as_percentage(rate: float | None) -> float | None:
    """Scale a fraction to a percentage, and leave None as it is."""
    return None if rate is None else 100 * rate


def percent(rate: float | None, digits: int = 1) -> str:
    """Write a fraction as a percentage: 0.123 is `12.3%`."""
    return MISSING if rate is None else f"{100 * rate:z.{digits}f}%"


def points(rate: float | None) -> str:
    """Write a difference of fractions in percentage points: 0.0123 is `1.23`."""
    return MISSING if rate is None else f"{100 * rate:z.2f}"


def rounded(value: float | None, digits: int = 3) -> str:
    """Write a number to so many decimal places."""
    return MISSING if value is None else f"{value:z.{digits}f}"


def bound(value: float | None, digits: int = 2) -> str:
    """Write an upper bound to so many decimal places, rounded up."""
    return MISSING if value is None else rounded_up(value, digits)


def with_margin(rate: float | None, margin: float | None) -> str:
    """Write a rate as a percentage with its margin in points, if it has one: `12.3% ± 1.5`."""
    return percent(rate) if rate is None or margin is None else f"{percent(rate)} ± {100 * margin:.1f}"


def format_bytes(count: float) -> str:
    """Write a size to three significant figures: 12,345 is `12.3 kB`."""
    for unit in ("B", "kB", "MB"):
        if count < 999.5:  # anything more would round to 1e+03
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def format_count(count: float) -> str:
    """Write a count to three significant figures: 12,345 is `12.3 k`."""
    return format_bytes(count).removesuffix("B").strip()


def format_shape(sides: tuple[int, ...]) -> str:
    """Write a tensor's shape: `16×5×5`."""
    return "×".join(map(str, sides))


def job_state(stage: str | None, position: int | None) -> str:
    """Say where an unfinished job is: its place in the queue, or else the stage that it has reached."""
    if position:
        return f"Waiting: number {position} in the queue"
    return stage or "Starting"


def escape_markdown(text: str) -> str:
    """Return Markdown that shows `text` as it is."""
    escaped = re.sub(f"([{re.escape(string.punctuation)}])", r"\\\1", text)
    # Streamlit finds emoji codes and links even in escaped text. A zero-width space breaks them up.
    return re.sub(r"(\\[:@]|www)(?=\S)", "\\1\u200b", escaped).replace("\n", "  \n")
