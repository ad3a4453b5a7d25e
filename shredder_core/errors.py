"""Errors whose message is written for the user, and functions that help to word them."""

import difflib
from collections.abc import Iterable, Sequence

# How alike a mistyped name and a valid one must be, from 0 to 1, for the valid one to be suggested.
_SUGGESTION_CUTOFF = 0.7


class ShredderError(Exception):
    """Raised when Shredder cannot do what was asked. The message names the cause and the remedy.

    The command prints the message without a traceback and exits with status 2. The dashboard shows it on the page.

    Example:
        try:
            shredder_core.run("lenet-mnist", cut="conv9")
        except shredder_core.ShredderError as error:
            print(error)
    """


def unknown_name(what: str, given: object, choices: Iterable[str], *, where: str = "") -> ShredderError:
    """Return the error for a name that is not among `choices`. It lists them, and suggests the closest."""
    valid = list(choices)
    closest = difflib.get_close_matches(str(given), valid, n=1, cutoff=_SUGGESTION_CUTOFF)
    hint = f" Did you mean {closest[0]}?" if closest else ""
    place = f" {where}" if where else ""
    listing = f"Choose from: {', '.join(valid)}." if valid else "There are none to choose from."
    return ShredderError(f"Unknown {what} {quoted(given)}{place}.{hint} {listing}")


def quoted(value: object, limit: int = 60) -> str:
    """Return the repr of a user's value for a message, cut to `limit` characters."""
    text = repr(value)
    return text if len(text) <= limit else text[:limit] + "…"


def short_list(names: Sequence[str], limit: int = 8) -> str:
    """Join the first `limit` names with commas, and say how many more there are."""
    remainder = f", and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + remainder
