"""`shredder compare`."""

from pathlib import Path
from typing import Annotated

import typer

from shredder_core.analysis.comparison import DEFAULT_BUDGET, budget_requests
from shredder_core.cli.options import Device, Json, ScenarioName, Scheduler
from shredder_core.cli.output import print_json, print_table
from shredder_core.cli.run import complete, insist_on_finished
from shredder_core.scenarios.registry import find_scenario
from shredder_core.system.files import atomic_output
from shredder_core.views.comparison_table import as_latex, comparison_rows


def compare(
    scenario: ScenarioName,
    cut: Annotated[str | None, typer.Option(help="By default, the end of the convolutions.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Repeatable. By default, all that suit.")] = None,
    budget: Annotated[str, typer.Option(metavar="POINTS")] = f"{DEFAULT_BUDGET:g}",
    seeds: Annotated[int, typer.Option(metavar="N", help="Average over seeds 0 to N − 1.")] = 1,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as CSV.")] = None,
    latex: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the table as LaTeX.")] = None,
    device: Device = "auto",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Tune defences to one budget of accuracy, attack each, and tabulate."""
    found = find_scenario(scenario)
    reports = complete(
        found, budget_requests(found, cut=cut, methods=method or (), budget=budget, seeds=seeds), device, scheduler
    )
    rows = comparison_rows(reports)
    if as_json:
        print_json(reports)
    elif rows:
        print_table(list(rows[0]), ([str(cell) for cell in row.values()] for row in rows))
    if csv:
        import pandas as pd  # half a second that other commands can save

        from shredder_core.views.run_table import csv_bytes

        with atomic_output(csv) as scratch:
            scratch.write_bytes(csv_bytes(pd.DataFrame(comparison_rows(reports, exact=True))))
    if latex:
        with atomic_output(latex) as scratch:
            scratch.write_text(as_latex(rows), "utf-8")
    insist_on_finished(reports)
