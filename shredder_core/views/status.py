"""How the status of a leak is shown: its word, its colour and its meaning, as a badge or around a verdict.

The colours are Okabe and Ito's, which colour-blind readers can tell apart, and they never appear without the word.
A badge sets both its fill and its text's colour, so it reads the same in light and dark themes and needs no sheet.
"""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple, Self

from shredder_core.analysis.targets import targets, worst_status
from shredder_core.spec.leaks import LeakStatus
from shredder_core.spec.report import Report
from shredder_core.views.wording import MISSING


class StatusStyle(NamedTuple):
    """How one status looks."""

    word: str
    colour: str
    text_colour: str
    """Black or white, whichever is legible on `colour`."""
    meaning: str


STYLES: dict[LeakStatus, StatusStyle] = {
    "exposed": StatusStyle(
        "exposed",
        "#D55E00",
        "#000000",
        "The best attacker gets over 60% of the way from the floor to the undefended one.",
    ),
    "reduced": StatusStyle(
        "reduced",
        "#F0E442",
        "#000000",
        "The best attacker gets part of the way from the floor to the undefended one.",
    ),
    "hidden": StatusStyle(
        "hidden",
        "#0072B2",
        "#FFFFFF",
        "Even with its margin, the best attacker gets under 10% of the way from the floor to the undefended one.",
    ),
    "inconclusive": StatusStyle(
        "inconclusive", "#CC79A7", "#000000", "The audit could not tell. This is no evidence of privacy."
    ),
}
NOT_JUDGED = StatusStyle(
    "not judged", "#C6CAD0", "#000000", "The audit has not finished, or was made before runs had a status."
)


def status_style(status: LeakStatus | None) -> StatusStyle:
    """Return how a status looks. A missing one is grey, and never reassuring."""
    return NOT_JUDGED if status is None else STYLES[status]


class StatusCell(str):
    """A status's word in a table of text. Whatever can show colours finds the status here."""

    status: LeakStatus | None

    @classmethod
    def of(cls, status: LeakStatus | None) -> Self:
        cell = cls(status_style(status).word)
        cell.status = status
        return cell


def cell_css(cell: object) -> str:
    """Return the CSS that fills a `StatusCell` with its colour, for a pandas Styler. Any other cell gets none."""
    if not isinstance(cell, StatusCell):
        return ""
    style = status_style(cell.status)
    return f"background-color:{style.colour};color:{style.text_colour}"


def statuses(report: Report) -> list[tuple[str, LeakStatus | None]]:
    """Name the private label, each other private label and reconstruction, each with its status."""
    return [(target.name, target.status) for target in targets(report)]


def statuses_line(report: Report) -> str:
    """Give all of a run's statuses in words: `digit hidden, reconstruction reduced`."""
    return ", ".join(f"{name} {status_style(status).word}" for name, status in statuses(report)) or MISSING


def badge(status: LeakStatus | None, subject: str | None = None) -> str:
    """Return the HTML of a status's word on its colour, after the `subject` that it is about."""
    style = status_style(status)
    label = f"{escape(subject)}: " if subject else ""
    css = (
        f"background:{style.colour};color:{style.text_colour};display:inline-block;padding:0.05em 0.6em;"
        "border-radius:0.8em;font-size:0.9em;line-height:1.5"
    )
    return f'<span class="shredder-badge" style="{css}" title="{style.meaning}">{label}<b>{style.word}</b></span>'


def tile_badge(status: LeakStatus | None) -> str:
    """Return the HTML of a badge on a line of its own, or nothing for a figure that has no status."""
    return f"<div>{badge(status)}</div>" if status else ""


def badges(report: Report) -> str:
    """Return the HTML of a row of badges, one for each of a run's statuses."""
    return badge_row([badge(status, name) for name, status in statuses(report)])


def badge_row(items: Sequence[str], lead: str = "") -> str:
    """Return the HTML of badges in a row after the words in `lead`, or nothing if there are no badges."""
    row = " ".join(filter(None, [escape(lead), *items]))
    return f'<div class="shredder-badges" style="line-height:1.9;margin-bottom:0.4em">{row}</div>' if items else ""


def status_banner(text: str, status: LeakStatus | None, heading: str = "") -> str:
    """Return a highlighted sentence in a status's colour. `heading` is HTML that goes before it, such as badges."""
    colour = status_style(status).colour
    css = f"border-left-color:{colour};background:{colour}22"
    return f'{heading}<div class="shredder-verdict" role="status" style="{css}">{escape(text)}</div>'


def verdict_banner(report: Report) -> str:
    """Return a finished run's verdict under its badges, in the colour of its worst status."""
    return status_banner(report.verdict or "This run has finished.", worst_status(report), badges(report))
