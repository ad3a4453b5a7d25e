"""A check of a run against limits, as rows of text and as HTML."""

from html import escape

from shredder_core.analysis.limit_check import written
from shredder_core.spec.check import LIMIT_KINDS, Check, LimitResult, Outcome
from shredder_core.views.status import STYLES, StatusStyle
from shredder_core.views.wording import MISSING

COLUMNS = ("Figure", "Measured ± margin", "Limit", "Result")
# An outcome has the colours of the status that is as reassuring.
OUTCOME_STYLES: dict[Outcome, StatusStyle] = {
    "pass": STYLES["hidden"],
    "fail": STYLES["exposed"],
    "inconclusive": STYLES["inconclusive"],
}


def limit_cells(result: LimitResult) -> list[str]:
    """Return the text under each of `COLUMNS` but the last."""
    kind = LIMIT_KINDS[result.name]
    numbers = [] if result.value is None else [result.value, result.margin]
    measured = " ± ".join(written(kind, number) for number in numbers if number is not None)
    return [result.title, measured or MISSING, written(kind, result.limit)]


def check_command(check: Check) -> str:
    """Return the command that makes the same check."""
    limits = {LIMIT_KINDS[result.name].flag: result.limit for result in check.limits}
    return " ".join(["shredder check", check.id, *(f"{flag} {limit:.10g}" for flag, limit in limits.items())])


def check_html(check: Check) -> str:
    """Return the result in a banner, over a table of the limits and the notes."""
    colour = OUTCOME_STYLES["pass" if check.passed else "fail"].colour
    first, *others = COLUMNS
    head = f'<th scope="col" style="width:55%">{first}</th>' + "".join(
        f'<th scope="col" style="width:auto;white-space:nowrap">{title}</th>' for title in others
    )
    notes = "".join(f'<p style="margin:0.5em 0 0">{escape(note)}</p>' for note in check.notes)
    return (
        f'<div class="shredder-verdict" role="status" style="border-left-color:{colour};background:{colour}22">'
        f"{_badge('pass' if check.passed else 'fail')} {escape(check.summary)}</div>"
        f'<table class="shredder-facts wide" style="margin-top:0.6em"><tr>{head}</tr>'
        f"{''.join(map(_row, check.limits))}</table>{notes}"
    )


def _row(result: LimitResult) -> str:
    title, measured, limit = map(escape, limit_cells(result))
    if result.reason:
        title = f'<div>{title}<div style="font-weight:400;opacity:0.8">{escape(result.reason)}</div></div>'
    cells = zip(COLUMNS, (title, measured, limit, _badge(result.outcome)), strict=True)
    return "<tr>" + "".join(f'<td data-heading="{heading}">{cell}</td>' for heading, cell in cells) + "</tr>"


def _badge(outcome: Outcome) -> str:
    style = OUTCOME_STYLES[outcome]
    css = f"background:{style.colour};color:{style.text_colour};padding:0.05em 0.6em;border-radius:0.8em"
    return f'<b style="{css}">{outcome}</b>'
