"""Results on standard output: JSON for programs, tables for people."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shredder_core.spec.report import Report
from shredder_core.views.wording import percent, points, report_facts, rounded


def console() -> Console:
    plain = Console(markup=False, highlight=False, emoji=False)
    # Piped output is not wrapped to a terminal that is not there.
    return plain if plain.is_terminal else Console(markup=False, highlight=False, emoji=False, width=200)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=lambda model: model.model_dump(mode="json")))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(columns))
    for index, column in enumerate(columns):
        table.add_column(column, no_wrap=index == 0, overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console().print(table)


def print_report(report: Report) -> None:
    out = console()
    title = ", ".join(filter(None, [report.scenario, f"cut at {report.cut}", report.method, report.setting]))
    out.print(f"Run {report.id}: {title}, seed {report.seed}", style="bold")
    if report.status != "finished":
        out.print(" ".join(filter(None, [f"It is {report.status}.", report.stage, report.error])))
        return
    out.print(f"\n{report.verdict}\n")
    print_table(["", ""], report_facts(report).items())
    for warning in report.warnings:
        out.print(f"\nWarning: {warning}", style="yellow")


def print_reports(reports: Sequence[Report]) -> None:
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
