"""A report as one line of text, and as the HTML that a notebook shows."""

from html import escape
from pathlib import Path

from shredder_core.analysis.targets import targets
from shredder_core.spec.report import Report
from shredder_core.views import markup
from shredder_core.views.facts import attacks_not_made, budget_trial_facts, report_facts
from shredder_core.views.status import statuses_line, tile_badge, verdict_banner
from shredder_core.views.tiles import report_tiles
from shredder_core.views.wording import MISSING, job_state, percent, points

_MAX_ERROR_LENGTH = 80


def summary_line(report: Report) -> str:
    """Say in one line which run this is, how it stands, and what its headline figures are."""
    setting = f" ({report.setting})" if report.setting else ""
    seed = f", seed {report.seed}" if report.seed else ""
    line = f"{report.id}: {report.scenario} at {report.cut}, {report.method}{setting}{seed}, {report.status}"
    if report.error:
        line += f": {_shorten(report.error)}"
    elif figures := _headline_figures(report):
        line += f": {', '.join(figures)}"
    if any(target.status for target in targets(report)):
        line += f"; {statuses_line(report)} at {report.effort} effort"
    return " ".join(line.split())


def summary_html(report: Report) -> str:
    """Return the verdict, warnings and figures as HTML with its own styles and no scripts."""
    title = f"{report.method_info.title} on {report.scenario}, cut at {report.cut}"
    effort = f"{report.effort} effort" if report.effort else None
    subtitle = " · ".join(filter(None, [report.setting, f"seed {report.seed}", effort, f"run {report.id}"]))
    parts = [
        f'<p class="shredder-title"><b>{escape(title)}</b> <small>{escape(subtitle)}</small></p>',
        _status_banner(report),
        *(f'<p class="shredder-warning">{escape(warning)}</p>' for warning in report.warnings),
        _tiles(report),
    ]
    if report.status == "finished":
        parts.append(_folded_table("Every figure", report_facts(report)))
        if not_made := attacks_not_made(report):
            parts.append(_folded_table("Attacks that this audit did not make", not_made))
    if tries := budget_trial_facts(report):
        parts.append(_folded_table("The budget's tries, on held-out rows", tries))
    if report.settings:
        parts.append(_folded_table("Settings", _settings(report)))
    style = Path(__file__).with_name("notebook.css").read_text("utf-8")
    # The last two classes stop Jupyter from typesetting a user's dollar signs as mathematics.
    return f'<div class="shredder-report tex2jax_ignore mathjax_ignore"><style>{style}</style>{"".join(parts)}</div>'


def _shorten(error: str) -> str:
    return error if len(error) <= _MAX_ERROR_LENGTH else error[:_MAX_ERROR_LENGTH] + "…"


def _headline_figures(report: Report) -> list[str]:
    """List the main figures that have been measured so far, each in a few characters."""
    figures = []
    if report.accuracy.defended is not None:
        figures.append(
            f"{report.task_info.noun} {percent(report.accuracy.defended)} ({points(report.accuracy.loss)} points lost)"
        )
    if report.private.best is not None:
        figures.append(f"attacker {percent(report.private.best)}")
    if main := report.reconstruction.main:
        is_share = main.measure.is_share
        figures.append(
            f"{main.measure.name} {percent(main.defended)}" if is_share else main.measure.brief(main.defended)
        )
    if report.mutual_information.loss is not None:
        figures.append(f"MI loss {percent(report.mutual_information.loss, 0)}")
    return figures


def _status_banner(report: Report) -> str:
    """Give the verdict, or how far the run has come, or why it stopped."""
    if report.status == "finished":
        return verdict_banner(report)
    if report.active:
        state = job_state(report.stage, report.queue_position)
        return markup.banner(f"This run is {report.status}. {state} ({report.progress:.0%} done).", quiet=True)
    opening = "This run failed." if report.status == "failed" else f"This run was {report.status}."
    return f'<p class="shredder-error">{escape(opening)} {escape(report.error or "")}</p>'


def _tiles(report: Report) -> str:
    """Show each headline figure that has a value. Its meaning is the tile's tooltip."""
    tiles = "".join(
        f'<div title="{escape(tile.meaning)}"><span>{escape(tile.title)}</span>'
        f"<strong>{escape(tile.value)}</strong><small>{escape(tile.note or '')}</small>"
        f"{tile_badge(tile.status)}</div>"
        for tile in report_tiles(report)
        if tile.value != MISSING
    )
    return f'<div class="shredder-tiles">{tiles}</div>' if tiles else ""


def _settings(report: Report) -> dict[str, str]:
    return {name: "auto" if value is None else str(value) for name, value in report.settings.items()}


def _folded_table(title: str, facts: dict[str, str]) -> str:
    return f"<details><summary>{escape(title)}</summary>{markup.fact_table({'': facts})}</details>"
