"""Errors whose message is written for the user."""

import difflib
from collections.abc import Iterable, Sequence


class ShredderError(Exception):
    """Something cannot be done. The message names the cause and the remedy."""


def unknown_name(what: str, given: object, choices: Iterable[str], *, where: str = "") -> ShredderError:
    """The error for a name that is not among `choices`, which it lists."""
    valid = list(choices)
    close = difflib.get_close_matches(str(given), valid, n=1, cutoff=0.7)
    hint = f" Did you mean {close[0]}?" if close else ""
    place = f" {where}" if where else ""
    listing = f"Choose from: {', '.join(valid)}." if valid else "There are none to choose from."
    return ShredderError(f"Unknown {what} {quoted(given)}{place}.{hint} {listing}")


def quoted(value: object, limit: int = 60) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= limit else text[:limit] + "…"


def short_list(names: Sequence[str], most: int = 8) -> str:
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
