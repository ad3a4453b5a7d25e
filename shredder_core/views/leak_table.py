"""A table of what the attackers got of each target, with the figures by which its status is judged."""

from html import escape

from shredder_core.analysis.targets import Target, targets
from shredder_core.spec.leaks import Private, Reconstruction
from shredder_core.spec.report import Report
from shredder_core.views.status import badge
from shredder_core.views.wording import MISSING, percent, rounded

LEAK_TABLE_CAPTION = (
    "The share is how far the best attacker gets from the floor (0%) to the undefended attacker (100%), with its 95% "
    "interval, and decides the status. A label is scored by balanced accuracy, which counts each class equally."
)
_HEADINGS = ("Target", "Status", "Measure", "Best attacker", "Undefended", "Floor", "Share")


def leak_table(report: Report) -> str:
    """Return the HTML of a row for each target that has figures or a status, or nothing if none has."""
    rows = [row for target in targets(report) for row in _rows(target)]
    if not rows:
        return ""
    head = "".join(f'<th scope="col">{heading}</th>' for heading in _HEADINGS)
    table = f'<table class="shredder-facts leaks"><tr>{head}</tr>{"".join(rows)}</table>'
    return f'<div class="shredder-scroll">{table}</div>'


def _rows(target: Target) -> list[str]:
    """Return a row for each of a target's measures. The first is the one that its status rests on."""
    section = target.section
    measures = _label_measures(section) if isinstance(section, Private) else _reconstruction_measures(section)
    if not measures and target.status:
        measures = [(MISSING,) * 4]
    rows = []
    for index, measure in enumerate(measures):
        lead = '<td colspan="2"></td>'
        share = ""
        if index == 0:
            lead = f'<th scope="row">{escape(target.name)}</th><td>{badge(target.status)}</td>'
            share = _share(section)
        # On a phone, the style sheet puts each cell's heading beside it.
        named = zip(_HEADINGS[2:], (*measure, share), strict=True)
        cells = "".join(f'<td data-heading="{heading}">{escape(cell)}</td>' for heading, cell in named)
        rows.append(f"<tr>{lead}{cells}</tr>")
    return rows


def _label_measures(private: Private) -> list[tuple[str, ...]]:
    measures: list[tuple[str, ...]] = []
    if private.balanced is not None:
        best = _rate_with_margin(private.balanced, private.balanced_ci95)
        measures.append(("Balanced accuracy", best, percent(private.balanced_clean), percent(private.balanced_floor)))
    elif private.best is not None:
        best = _rate_with_margin(private.best, private.ci95)
        measures.append(("Accuracy", best, percent(private.clean), percent(private.floor)))
    if private.auc is not None:
        measures.append(("AUC (chance is 0.5)", rounded(private.auc), rounded(private.clean_auc), MISSING))
    return measures


def _reconstruction_measures(scores: Reconstruction) -> list[tuple[str, ...]]:
    if (main := scores.main) is None:
        return []
    if main.measure.is_share:
        best = _rate_with_margin(main.defended, scores.ci95)
        return [(main.measure.title, best, percent(main.clean), percent(main.floor))]
    margin = "" if scores.ci95 is None else f" ± {rounded(scores.ci95)}"
    columns = [
        (f"R² of {each.name}", rounded(each.r2), rounded(each.clean_r2), MISSING) for each in scores.best_columns
    ]
    return [(main.measure.title, rounded(main.defended) + margin, rounded(main.clean), rounded(main.floor)), *columns]


def _rate_with_margin(rate: float, margin: float | None) -> str:
    return percent(rate) if margin is None else f"{percent(rate)} ± {100 * margin:.1f}"


def _share(section: Private | Reconstruction) -> str:
    if section.share is None or section.share_interval is None:
        return percent(section.share, 0)
    low, high = section.share_interval
    return f"{percent(section.share, 0)} ({percent(low, 0)} to {percent(high, 0)})"
