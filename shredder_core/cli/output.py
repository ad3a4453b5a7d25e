"""Results on standard output: JSON for programs, tables for people."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shredder_core.spec.report import Report
from shredder_core.views.facts import report_facts
from shredder_core.views.wording import percent, points, rounded

# Piped output has no terminal to fit, so it is wrapped less than Rich's 80 columns would.
_PIPED_WIDTH = 200


def console() -> Console:
    """Return a console that prints text as it is, so that a user's names are never read as markup."""
    width = None if Console().is_terminal else _PIPED_WIDTH
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_json(value: Any) -> None:
    """Print a value, which may hold pydantic models, as JSON."""
    print(json.dumps(value, indent=2, default=lambda model: model.model_dump(mode="json")))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. If every column's title is empty, it has no header."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(columns))
    for index, column in enumerate(columns):
        table.add_column(column, no_wrap=index == 0, overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console().print(table)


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
    for warning in report.warnings:
        out.print(f"\nWarning: {warning}", style="yellow")


def print_reports(reports: Sequence[Report]) -> None:
    """Print a table with a row for each run."""
    print_table(
        ["Run", "Status", "Scenario", "Cut", "Method", "Setting", "Seed", "Points lost", "MI loss", "Attacker", "SSIM"],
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
                rounded(report.reconstruction.ssim),
            ]
            for report in reports
        ),
    )
