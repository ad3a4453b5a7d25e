"""Results on standard output: JSON for programs, tables for people."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shredder_core.analysis.targets import targets
from shredder_core.spec.leaks import LeakStatus
from shredder_core.spec.measures import INPUT_MEASURES, InputMeasure
from shredder_core.spec.report import Report
from shredder_core.system.terminal import escape_controls
from shredder_core.views.facts import attacks_not_made, report_facts
from shredder_core.views.status import StatusCell, status_style
from shredder_core.views.wording import MISSING, percent, points

# Piped output has no terminal to fit, so it is wrapped less than Rich's 80 columns would.
_PIPED_WIDTH = 280


class _EscapingConsole(Console):
    """A console that shows the control characters in a string. Rich itself lets most of them through."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(escape_controls(text), **options)


def console() -> Console:
    """Return a console that prints text as it is, so that a user's names are never read as markup or as controls."""
    width = None if Console().is_terminal else _PIPED_WIDTH
    return _EscapingConsole(markup=False, highlight=False, emoji=False, width=width)


def print_json(value: Any) -> None:
    """Print a value, which may hold pydantic models, as JSON."""
    print(json.dumps(value, indent=2, default=lambda model: model.model_dump(mode="json")))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Print a table. If every column's title is empty, it has no header."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(columns))
    for index, column in enumerate(columns):
        table.add_column(column, no_wrap=index == 0, overflow="fold")
    for row in rows:
        table.add_row(*map(_as_text, row))
    console().print(table)


def _as_text(cell: str | Text) -> Text:
    if isinstance(cell, StatusCell):
        return _status_word(cell.status)
    escaped = escape_controls(str(cell))
    return cell if isinstance(cell, Text) and cell.plain == escaped else Text(escaped)


def _status_word(status: LeakStatus | None) -> Text:
    style = status_style(status)
    return Text.assemble((style.word, f"{style.text_colour} on {style.colour}"))


def _score(report: Report, measure: InputMeasure) -> str:
    score = getattr(report.reconstruction, measure.name)
    return MISSING if score is None else measure.format(score, extra_digits=1)


def _statuses(report: Report) -> Text:
    """Name each of a finished run's targets with its status."""
    if report.status != "finished" or not targets(report):
        return Text(MISSING)
    return Text(", ").join(
        Text.assemble(f"{escape_controls(each.name)} ", _status_word(each.status)) for each in targets(report)
    )


def print_facts(facts: Mapping[str, str]) -> None:
    """Print names and their values in two columns."""
    print_table(["", ""], facts.items())


def print_report(report: Report) -> None:
    """Print one run: its verdict, figures and warnings, or its state if it has not finished."""
    out = console()
    title = ", ".join(filter(None, [report.scenario, f"cut at {report.cut}", report.method, report.setting]))
    out.print(f"Run {report.id}: {title}, seed {report.seed}", style="bold")
    if report.status != "finished":
        out.print(" ".join(filter(None, [f"It is {report.status}.", report.stage, report.error])))
        return
    out.print(f"\n{report.verdict}\n")
    print_facts(report_facts(report))
    if not_made := attacks_not_made(report):
        out.print("\nAttacks that this audit did not make:")
        print_facts(not_made)
    print_warnings(report.warnings)


def print_warnings(warnings: Sequence[str]) -> None:
    """Print each warning as a paragraph of its own."""
    for warning in warnings:
        console().print(f"\nWarning: {warning}", style="yellow")


def print_reports(reports: Sequence[Report]) -> None:
    """Print a table with a row for each run."""
    request_columns = ["Run", "Status", "Scenario", "Cut", "Method", "Setting", "Seed"]
    in_use = {"ssim", *(report.measure.name for report in reports)}
    measures = [measure for measure in INPUT_MEASURES.values() if measure.name in in_use]
    figure_columns = ["Points lost", "MI loss", "Attacker", *(measure.title for measure in measures)]
    print_table(
        [*request_columns, *figure_columns, "Leak", "Effort"],
        (
            [
                report.id,
                report.status,
                report.scenario,
                report.cut,
                report.method,
                report.setting,
                str(report.seed),
                points(report.accuracy.loss),
                percent(report.mutual_information.loss),
                percent(report.private.best),
                *(_score(report, measure) for measure in measures),
                _statuses(report),
                report.effort or MISSING,
            ]
            for report in reports
        ),
    )
