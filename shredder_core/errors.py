"""Errors whose message is written for the user, and functions that help to word them."""

import difflib
import re
from collections.abc import Iterable, Sequence
from numbers import Integral

# How alike a mistyped name and a valid one must be, from 0 to 1, for the valid one to be suggested.
_SUGGESTION_CUTOFF = 0.7

FIELD_LABELS = {
    "--author": "Author column",
    "--channels": "Channels",
    "--classes": "Class order",
    "--data": "Path on the server",
    "--encoding": "Text encoding",
    "--epochs": "Epochs",
    "--group": "Groups of classes",
    "--input": "Input column",
    "--kind": "Kind of input",
    "--length": "Tokens per text",
    "--mean": "Mean",
    "--network": "Architecture",
    "--private": "Private label",
    "--public": "Public label",
    "--replace": "Replace",
    "--resize": "Resize",
    "--size": "Size",
    "--std": "Std",
    "--task": "Task",
    "--text": "Text column",
    "--unlabelled": "No labels",
    "--vocabulary": "Vocabulary",
    "--weights": "Upload weights",
}
"""The label of the dashboard's field that does the work of each flag. The fields take their labels from here."""

MAKE_ROOM = "To make room, use `shredder cache --clear`, or delete old runs with `shredder prune`."

# Patterns that need more than a label in place of a flag, each with what a page says instead.
_PAGE_PHRASES = {
    r"`shredder add \S+ --data PATH` reads it from a local copy": "The host can add a local copy under Your model",
    r"`shredder add \S+` downloads ([\d,]+ MB), or add --data PATH for a local copy": (
        r"The host can download it (\1) from the list of networks"
    ),
    re.escape(MAKE_ROOM): "To make room, the host can clear the cache or prune old runs on the Runs page.",
    r"To repair it, run: .*": "To repair it, open it in Explore and press Run.",
    r"`shredder delete \S+` removes it": "the Runs page can delete it",
    r"Run it again with: .*": "Retry it on the Runs page.",
    r"Add it again with --replace": "Add it again under Your model with --replace ticked",
    r"Add it again with --private to name one": "Add it again under Your model, and choose its --private",
    r"Give the values to try with --values": "Choose another setting",
    r"\b(?:use|with) --replace(?! ticked)": "tick --replace",
    r"\badd --unlabelled": "tick --unlabelled",
    r"Use --network (\S+)\.": r"Choose \1 as the --network.",
    r"give the folder that holds it with --data": "add your copy under Your model",
    r"Leave --weights out": "Take the weights out",
    r"Leave (--[a-z]+) out": r"Clear \1",
    r"(another --encoding), or leave it out": r"\1, or clear it",
    r"(--[a-z]+) [A-Z]{3,}\b": r"\1",
}
_FLAG = re.compile(r"(?<![^\s(])--[a-z][a-z-]*")


class ShredderError(Exception):
    """Raised when Shredder cannot do what was asked. The message names the cause and the remedy.

    The command prints the message without a traceback and exits with status 2. The dashboard shows `for_page`.

    Example:
        try:
            shredder_core.run("lenet-mnist", cut="conv9")
        except shredder_core.ShredderError as error:
            print(error)
    """

    @property
    def for_page(self) -> str:
        """The message in a page's words: it names fields and buttons, where the message names flags and commands."""
        return page_wording(str(self))


def page_wording(message: str) -> str:
    """Reword a message for a page. Unlike `for_page`, this also serves a job's error and a scenario's notices.

    Messages are written once, for the command line, because they reach the store and other processes as plain text.
    """
    for pattern, replacement in _PAGE_PHRASES.items():
        message = re.sub(pattern, replacement, message)
    return _FLAG.sub(lambda flag: f"“{FIELD_LABELS[flag[0]]}”" if flag[0] in FIELD_LABELS else flag[0], message)


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """Write a count with its noun: `1 run`, `1,200 runs`. Give `plural` unless it is the noun and an s."""
    number = f"{count:,}" if isinstance(count, Integral) else f"{count:,g}"
    return f"{number} {noun if number == '1' else plural or noun + 's'}"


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
